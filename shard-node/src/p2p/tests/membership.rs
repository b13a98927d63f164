//! Who ends up connected to whom.

use super::*;
use crate::p2p::hello::Session;
use crate::p2p::{Endorsement, dial};

#[tokio::test]
async fn validators_and_an_observer_find_a_full_mesh_from_one_seed() {
    let seed = Peer::start(0, &[]);
    let numbers = [1, 2, 3, 4, 5, 50];
    let others = numbers.map(|number| Peer::start(number, &[&seed]));
    for peer in others.iter().chain([&seed]) {
        peer.until_peers(numbers.len()).await;
    }
    let keys: BTreeSet<Hash> = seed.heard().live.values().copied().collect();
    assert_eq!(keys, numbers.map(key_hash).into());
}

#[tokio::test]
async fn simultaneous_dials_end_in_one_connection_and_none_to_oneself() {
    let mut transports: Vec<_> = (0..5).map(|number| Transport::bind(options(number, &[])).unwrap()).collect();
    let seeds: Vec<_> = transports.iter().map(|transport| transport.local_addr().to_string()).collect();
    for transport in &mut transports {
        Arc::get_mut(&mut transport.0).unwrap().options.seeds = seeds.clone();
    }
    let peers: Vec<_> = transports.into_iter().map(Peer::run).collect();
    for peer in &peers {
        peer.until_peers(4).await;
        peer.heard().live.keys().for_each(|other| peer.transport.send(*other, Lane::Votes, "once".into()));
    }
    for peer in &peers {
        peer.until(|heard| heard.frames.len() == 4).await;
        eventually(|| (peer.transport.0.endpoint.open_connections() == 4).then_some(())).await;
        assert_eq!(peer.heard().connections, 4);
    }
}

#[tokio::test]
async fn a_seed_may_be_a_host_name_and_may_start_later() {
    let late = Transport::bind(options(0, &[])).unwrap();
    let seeds = vec![format!("localhost:{}", late.local_addr().port())];
    let early = Peer::run(Transport::bind(Options { seeds, ..options(1, &[]) }).unwrap());
    eventually(|| (early.transport.0.endpoint.open_connections() > 1).then_some(())).await;
    let late = Peer::run(late);
    tokio::join!(early.until_peers(1), late.until_peers(1));
}

#[tokio::test]
async fn twins_both_stay_connected_and_meet_each_other() {
    let seed = Peer::start(0, &[]);
    let twins = [Peer::start(1, &[&seed]), Peer::start(1, &[&seed])];
    seed.until_peers(2).await;
    for twin in &twins {
        twin.until_peers(2).await;
        assert!(twin.heard().live.values().any(|key| *key == key_hash(1)));
    }
    assert_eq!(seed.heard().connections, 2);
}

#[tokio::test]
async fn a_node_that_changes_its_key_is_known_by_the_new_one_and_the_old_is_not_dialled() {
    let seed = Peer::start(0, &[]);
    let (changing, other) = (Peer::start(1, &[&seed]), Peer::start(2, &[&seed]));
    tokio::join!(changing.until_peers(2), other.until_peers(2));
    changing.transport.use_key(&key(3), None);
    for (peer, expected) in [(&seed, [2, 3]), (&other, [0, 3]), (&changing, [0, 2])] {
        peer.until(|heard| heard.live.values().copied().collect::<BTreeSet<_>>() == expected.map(key_hash).into())
            .await;
        eventually(|| peer.transport.0.dialling().is_empty().then_some(())).await;
    }
    Peer::start(4, &[&changing]).until(|heard| heard.live.values().any(|key| *key == key_hash(3))).await;
}

#[tokio::test]
async fn an_endorsed_node_is_known_by_the_validators_key_and_the_endorsement_serves_no_other() {
    let (seed, endorsement) = (Peer::start(0, &[]), Endorsement::new(&key(1), key_hash(100)));
    let endorsed = |number| {
        let transport = Transport::bind(options(number, &[&seed])).unwrap();
        transport.use_key(&key(number), Some(&endorsement));
        transport
    };
    let thief = endorsed(101);
    let credentials = thief.0.credentials.borrow().clone();
    let connection = dial::connect(&credentials.endpoint, vec![seed.transport.local_addr()]).await.unwrap();
    let mut session = Session::open(connection).await.unwrap();
    let greeting = async {
        session.say_hello(thief.0.options.domain, thief.0.introduction()).await?;
        session.hear_hello(thief.0.options.domain).await
    };
    assert!(in_time(greeting).await.is_err());

    let _node = Peer::run(endorsed(100));
    seed.until(|heard| heard.live.values().eq([&key_hash(1)])).await;
    assert_eq!(seed.heard().connections, 1);
}

/// A node on a runtime of its own, which can vanish without a word, as under `kill -9`.
struct Killable(Option<tokio::runtime::Runtime>, SocketAddr);

impl Killable {
    fn start(options: Options) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let address = {
            let _inside = runtime.enter();
            Peer::run(Transport::bind(options).unwrap()).transport.local_addr()
        };
        Self(Some(runtime), address)
    }
}

impl Drop for Killable {
    fn drop(&mut self) {
        self.0.take().unwrap().shutdown_background();
    }
}

#[tokio::test]
async fn a_killed_validator_is_noticed_and_redialled_though_it_has_no_seeds() {
    let survivor = Peer::start(0, &[]);
    let victim = Killable::start(options(1, &[&survivor]));
    survivor.until_peers(1).await;
    let listen = victim.1;
    drop(victim);
    survivor.until_peers(0).await;
    let back = Peer::run(eventually(|| Transport::bind(Options { listen, ..options(1, &[]) }).ok()).await);
    tokio::join!(back.until_peers(1), survivor.until_peers(1));
}

#[tokio::test]
async fn a_restart_ends_the_old_connection_without_waiting_for_it_to_time_out() {
    let survivor = Peer::start(0, &[]);
    let victim = Killable::start(options(1, &[&survivor]));
    let old = survivor.transport.0.link(survivor.only_peer().await).unwrap();
    let (listen, again) = (victim.1, options(1, &[]));
    drop(victim);
    eventually(|| std::net::UdpSocket::bind(listen).ok()).await;
    let back = Peer::run(Transport::bind(Options { listen, ..again }).unwrap());
    assert_eq!(in_time(old.connection.closed()).await, quinn::ConnectionError::Reset);
    back.until_peers(1).await;
}

#[tokio::test]
async fn closing_tells_both_handlers() {
    let one = Peer::start(0, &[]);
    let other = Peer::start(1, &[&one]);
    tokio::join!(one.until_peers(1), other.until_peers(1));
    one.transport.close().await;
    tokio::join!(one.until_peers(0), other.until_peers(0));
}

#[tokio::test]
async fn a_busy_port_and_a_mistyped_seed_are_named() {
    let first = Peer::start(0, &[]);
    let listen = first.transport.local_addr();
    let busy = Transport::bind(Options { listen, ..options(1, &[]) }).err().unwrap().to_string();
    assert!(busy.contains(&listen.to_string()) && busy.contains("in use"), "{busy}");
    let mistyped = Transport::bind(Options { seeds: vec!["no-port".into()], ..options(1, &[]) }).err().unwrap();
    assert_eq!(mistyped.to_string(), "the peer address \"no-port\" is not of the form host:port");
}
