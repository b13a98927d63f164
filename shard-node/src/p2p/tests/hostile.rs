//! Peers of another chain, and peers that break the rules.

use neurochain_shared::encode;

use super::address::PeerAddress;
use super::control::Notice;
use super::frame::End;
use super::hello::{Hello, Identity, Introduction, PROTOCOL_VERSION, Purpose, Session};
use super::mesh::Hint;
use super::warrant::{Terms, Warrant};
use super::*;

/// Speaks the protocol by hand, up to the hello.
async fn knock(target: &Peer, number: u8, version: u32, domain: Domain, instance: u128) -> Session {
    knock_showing(target, number, version, domain, instance, None).await
}

async fn knock_showing(
    target: &Peer,
    number: u8,
    version: u32,
    domain: Domain,
    instance: u128,
    warrant: Option<Warrant>,
) -> Session {
    let endpoint = endpoint::dialling(&key(number), ([127, 0, 0, 1], 0).into()).unwrap();
    let connection = dial::connect(&endpoint, vec![target.transport.local_addr()]).await.unwrap();
    let mut session = Session::open(connection).await.unwrap();
    let address = Some(endpoint.local_addr().unwrap().to_string());
    let purpose = Purpose::Mesh(Introduction { instance, address, release: String::new(), warrant });
    frame::write(&mut session.send, encode(&Hello { version, domain, purpose })).await.unwrap();
    session
}

async fn join(target: &Peer, number: u8, instance: u128) -> Result<Session, End> {
    enter(knock(target, number, PROTOCOL_VERSION, DOMAIN, instance).await).await
}

async fn enter(mut session: Session) -> Result<Session, End> {
    session.hear_hello(DOMAIN).await?;
    session.say_welcome().await?;
    session.hear_welcome().await?;
    // The first directory shows that the link is admitted.
    frame::read(&mut session.receive, 1 << 20).await?;
    Ok(session)
}

async fn refusal(session: &Session) -> String {
    End::from(in_time(session.connection.closed()).await).to_string()
}

#[tokio::test]
async fn another_genesis_shard_or_version_is_refused_by_name() {
    let node = Peer::start(0, &[]);
    let cases = [
        (
            PROTOCOL_VERSION,
            Domain { genesis_hash: Hash([9; 32]), ..DOMAIN },
            "genesis 070707070707, not genesis 090909090909",
        ),
        (PROTOCOL_VERSION, Domain { shard: 3, ..DOMAIN }, "serves shard 1, not shard 3"),
        (1, DOMAIN, "protocol version 2, not version 1"),
    ];
    for (version, domain, expected) in cases {
        let said = refusal(&knock(&node, 1, version, domain, 0).await).await;
        assert!(said.contains(expected), "{said}");
    }
    assert_eq!(node.heard().connections, 0);
    // The next release must be able to join one node at a time.
    let mut later = knock(&node, 1, PROTOCOL_VERSION + 1, DOMAIN, 0).await;
    assert!(later.hear_hello(DOMAIN).await.is_ok() && later.say_welcome().await.is_ok());
    assert!(later.hear_welcome().await.is_ok());
}

#[tokio::test]
async fn strangers_cannot_take_a_validators_place_nor_one_key_many_places() {
    let node = Peer::start(0, &[]);
    let mut held = Vec::new();
    for number in 0..mesh::MAX_STRANGERS as u8 {
        held.push(join(&node, VALIDATORS + number, 0).await.unwrap());
    }
    let full = join(&node, 200, 0).await.err().unwrap().to_string();
    assert!(full.contains("all 64 places"), "{full}");
    for instance in 0..3 {
        held.push(join(&node, 1, instance).await.unwrap());
    }
    let crowded = join(&node, 1, 3).await.err().unwrap().to_string();
    assert!(crowded.contains("3 processes with that key"), "{crowded}");
    node.until_peers(held.len()).await;
}

#[tokio::test]
async fn only_a_validators_own_warrant_for_that_very_key_gets_a_sentry_past_the_strangers() {
    let node = Peer::start(0, &[]);
    let mut held = Vec::new();
    for number in 0..mesh::MAX_STRANGERS as u8 {
        held.push(join(&node, VALIDATORS + number, 0).await.unwrap());
    }
    let warrant = |issuer, domain, sentry| {
        Terms { domain, issued_ms: 1, sentries: vec![key_hash(sentry)] }.sign(&key(issuer), None)
    };
    let show = async |warrant| enter(knock_showing(&node, 200, PROTOCOL_VERSION, DOMAIN, 0, Some(warrant)).await).await;
    let mut forged = encode(&warrant(1, DOMAIN, 200));
    *forged.last_mut().unwrap() ^= 1;
    for (shown, expected) in [
        (warrant(1, DOMAIN, 201), "all 64 places"),
        (warrant(200, DOMAIN, 200), "all 64 places"),
        (warrant(1, Domain { shard: 2, ..DOMAIN }, 200), "all 64 places"),
        (neurochain_shared::decode(&forged).unwrap(), "a warrant is forged"),
    ] {
        let said = show(shown).await.err().unwrap().to_string();
        assert!(said.contains(expected), "{said}");
    }
    let _sentry = show(warrant(1, DOMAIN, 200)).await.unwrap();
    node.until(|heard| heard.ties.values().eq([&Tie::SentryOf([key_hash(1)].into())])).await;
}

#[tokio::test]
async fn a_warrant_from_the_future_voids_no_present_one() {
    let (node, mut held) = (Peer::start(0, &[]), Vec::new());
    let now_ms = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    for (sentry, issued_ms) in [(200, 2 * now_ms), (201, now_ms)] {
        let warrant = Terms { domain: DOMAIN, issued_ms, sentries: vec![key_hash(sentry)] }.sign(&key(1), None);
        held.push(enter(knock_showing(&node, sentry, PROTOCOL_VERSION, DOMAIN, 0, Some(warrant)).await).await.unwrap());
    }
    assert_eq!(node.transport.0.links().iter().filter(|link| link.is_sentry()).count(), 2);
}

#[tokio::test]
async fn a_retired_key_is_a_stranger_and_stays_only_if_strangers_have_room() {
    let (keys, validator_keys) = watch::channel([1, 2].map(key_hash).into());
    let node = Peer::run(Transport::bind(Options { validator_keys, ..options(0, &[]) }).unwrap());
    let (_first, second) = (join(&node, 1, 0).await.unwrap(), join(&node, 2, 0).await.unwrap());
    node.until_peers(2).await;
    let first = *node.heard().live.iter().find(|(_, key)| **key == key_hash(1)).unwrap().0;
    assert_eq!(node.transport.standing(first), Standing::Member);
    keys.send_replace([key_hash(2)].into());
    let mut held = Vec::new();
    for number in 1..mesh::MAX_STRANGERS as u8 {
        held.push(join(&node, VALIDATORS + number, 0).await.unwrap());
    }
    keys.send_replace(BTreeSet::new());
    assert!(refusal(&second).await.contains("all 64 places"));
    assert_eq!(node.transport.standing(first), Standing::Stranger);
}

#[tokio::test]
async fn an_oversized_frame_or_an_unknown_lane_is_refused_at_once() {
    let node = Peer::start(0, &[]);
    let cases = [
        (0, MAX_VOTE_FRAME_BYTES + 1, "the limit is 1048576"),
        (3, MAX_FRAME_BYTES + 1, "the limit is 4194304"),
        (4, 0, "no such lane"),
    ];
    for (lane, length, expected) in cases {
        let session = join(&node, 50 + lane, 0).await.unwrap();
        let mut stream = session.connection.open_uni().await.unwrap();
        stream.write_all(&[&[lane][..], &(length as u32).to_be_bytes()].concat()).await.unwrap();
        let said = refusal(&session).await;
        assert!(said.contains(expected), "{said}");
    }
}

#[tokio::test]
async fn strangers_that_never_read_share_one_memory_budget() {
    let node = Peer::start(0, &[]);
    let mut held = Vec::new();
    for number in 0..6 {
        held.push(join(&node, 50 + number, 0).await.unwrap());
    }
    let _validator = join(&node, 1, 0).await.unwrap();
    node.until_peers(7).await;
    let frame = Bytes::from(vec![0; MAX_FRAME_BYTES]);
    for peer in node.heard().live.keys() {
        for lane in [Lane::Proposals, Lane::Sync].repeat(4) {
            node.transport.send(*peer, lane, frame.clone());
        }
    }
    node.until(|heard| heard.live.len() < 7).await;
    assert!(node.heard().live.values().any(|key| *key == key_hash(1)));
}

#[tokio::test]
async fn a_strangers_directory_causes_few_dials_and_hides_no_validator() {
    let node = Peer::start(0, &[]);
    let decoys: Vec<_> = (0..100).map(|_| std::net::UdpSocket::bind("127.0.0.1:0").unwrap()).collect();
    let lie = |decoy: &std::net::UdpSocket| {
        let address = PeerAddress::configured(&decoy.local_addr().unwrap().to_string());
        Hint { who: Identity { instance: 0, key: key_hash(2) }, address, is_sentry: true }
    };
    let mut stranger = join(&node, 50, 0).await.unwrap();
    frame::write(&mut stranger.send, encode(&Notice::Directory(decoys.iter().map(lie).collect()))).await.unwrap();
    eventually(|| (node.transport.0.stranger_dials.available_permits() == 0).then_some(())).await;
    assert_eq!(node.transport.0.dialling().len(), mesh::MAX_STRANGER_DIALS);

    let slandered = Peer::start(2, &[]);
    let _go_between = Peer::start(1, &[&node, &slandered]);
    node.until(|heard| heard.live.values().any(|key| *key == key_hash(2))).await;
}
