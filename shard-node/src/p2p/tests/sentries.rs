//! Hidden nodes, their sentries, and the addresses that a node remembers.

use super::address::PeerAddress;
use super::*;

fn hidden(number: u8, sentries: &[&Peer]) -> Peer {
    Peer::run(Transport::bind(Options { is_hidden: true, ..options(number, sentries) }).unwrap())
}

fn remembered_by(peer: &Peer) -> BTreeSet<String> {
    peer.transport.address_book().contacts().iter().map(|contact| contact.address.text.clone()).collect()
}

#[tokio::test]
async fn a_hidden_validator_is_known_only_by_its_sentries_warrants() {
    let direct = Peer::start(0, &[]);
    let sentries = [50, 51].map(|number| Peer::start(number, &[&direct]));
    let ward = hidden(1, &[&sentries[0], &sentries[1]]);
    let ties_are = |tie: Tie| move |heard: &Heard| heard.ties.values().eq([&tie, &tie]);
    direct.until(ties_are(Tie::SentryOf([key_hash(1)].into()))).await;
    ward.until(ties_are(Tie::OurSentry)).await;
    assert_eq!(remembered_by(&direct), sentries.each_ref().map(Peer::address).into());
    assert!(direct.heard().live.keys().all(|peer| direct.transport.standing(*peer) == Standing::Member));
    for sentry in &sentries {
        sentry.until(|heard| heard.ties.values().any(|tie| *tie == Tie::Ward)).await;
        assert!(sentry.transport.0.directory().iter().all(|hint| hint.who.key != key_hash(1)));
        assert!(!remembered_by(sentry).contains(&ward.address()));
        let listed = sentry.transport.listings().into_iter().find(|listed| listed.key == key_hash(1)).unwrap();
        assert_eq!((listed.role, listed.address, listed.direction), (Role::Hidden, None, Direction::Inbound));
    }
    assert_eq!((ward.heard().connections, direct.heard().connections), (2, 2));
}

#[tokio::test]
async fn a_hidden_node_answers_no_packet_but_a_sentrys() {
    let sentry = Peer::start(50, &[]);
    let ward = hidden(1, &[&sentry]);
    let link = ward.only_peer().await;
    let probe = tokio::net::UdpSocket::bind("127.0.0.1:0").await.unwrap();
    // For no connection that exists, which QUIC answers with a reset.
    for target in [&ward, &sentry] {
        probe.send_to(&[0x41; 1_200], target.transport.local_addr()).await.unwrap();
    }
    // The probe was ahead of this frame, and so would its answer be of the next.
    sentry.transport.send(sentry.only_peer().await, Lane::Votes, "there".into());
    ward.until(|heard| heard.frames.len() == 1).await;
    ward.transport.send(link, Lane::Votes, "back".into());
    sentry.until(|heard| heard.frames.len() == 1).await;
    assert_eq!(in_time(probe.recv_from(&mut [0; 1_200])).await.unwrap().1, sentry.transport.local_addr());
    assert!(probe.try_recv_from(&mut [0; 1_200]).is_err());
}

#[tokio::test]
async fn a_validator_that_hides_has_its_former_address_forgotten() {
    for link_lingers in [false, true] {
        let direct = Peer::start(0, &[]);
        let (before, sentry) = (Peer::start(1, &[&direct]), Peer::start(50, &[&direct]));
        direct.until_peers(2).await;
        assert_eq!(remembered_by(&direct), [before.address()].into());
        if !link_lingers {
            before.transport.close().await;
            direct.until_peers(1).await;
        }
        let _ward = hidden(1, &[&sentry]);
        eventually(|| (remembered_by(&direct) == [sentry.address()].into()).then_some(())).await;
    }
}

#[tokio::test]
async fn a_validator_that_comes_back_into_the_open_is_remembered_in_spite_of_its_last_warrant() {
    let direct = Peer::start(0, &[]);
    let sentry = Peer::start(50, &[&direct]);
    let ward = hidden(1, &[&sentry]);
    eventually(|| (remembered_by(&direct) == [sentry.address()].into()).then_some(())).await;
    ward.transport.close().await;
    let after = Peer::start(1, &[&direct]);
    eventually(|| remembered_by(&direct).contains(&after.address()).then_some(())).await;
}

#[tokio::test]
async fn a_node_with_no_seed_finds_the_validators_and_sentries_that_it_remembers() {
    let (direct, sentry) = (Peer::start(0, &[]), Peer::start(50, &[]));
    let _ward = hidden(1, &[&sentry]);
    let first = Peer::start(60, &[&direct, &sentry]);
    eventually(|| (remembered_by(&first).len() == 2).then_some(())).await;
    first.transport.close().await;
    let remembered: AddressBook = serde_json::from_value(serde_json::json!(first.transport.address_book())).unwrap();
    assert!(remembered.contacts().iter().any(|contact| contact.address == PeerAddress::configured(&direct.address())));
    let second = Peer::run(Transport::bind(Options { remembered, ..options(61, &[]) }).unwrap());
    second.until(|heard| heard.live.len() == 2 && heard.ties.len() == 1).await;
}
