//! Floods through the mesh, from strangers and from a validator with little stake.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use neurochain_node::message::{Message, Status};
use neurochain_node::p2p::{Chunks, Handler, Options, SnapshotPosition, Transport};
use neurochain_node::peer::{Lane, PeerId};
use neurochain_shared::merkle::Hashed;
use neurochain_shared::{Amount, Hash, MlDsa65, SecretKey, ShardId, SignedVote, Vote, VoteKind, decode, encode};
use tokio::sync::watch;
use tokio::time::timeout;

use super::{DESTINATION, Flood, SOURCE, assert_serves, forge, junk_delivery, spoil};
use crate::harness::{Network, PATIENCE, Plan};

/// A peer of one node. The transport dials again whenever it is dropped.
struct Intruder {
    transport: Transport,
    target_key: Hash,
    heard: watch::Sender<Heard>,
}

#[derive(Default)]
struct Heard {
    link: Option<PeerId>,
    /// The one that the node is deciding.
    height: u64,
    answers: usize,
}

impl Handler for Intruder {
    async fn connected(&self, peer: PeerId, key_hash: Hash) {
        self.heard.send_modify(|heard| heard.link = Some(peer).filter(|_| key_hash == self.target_key).or(heard.link));
    }

    async fn disconnected(&self, peer: PeerId) {
        self.heard.send_modify(|heard| heard.link = heard.link.filter(|link| *link != peer));
    }

    async fn frame(&self, _: PeerId, _: Lane, bytes: Bytes) -> Result<(), String> {
        self.heard.send_modify(|heard| match decode(&bytes).unwrap() {
            Message::Status(status) => heard.height = heard.height.max(status.height + 1),
            Message::LastVotes(_) => heard.answers += 1,
            _ => {}
        });
        Ok(())
    }

    fn snapshot(&self, _: Option<SnapshotPosition>) -> Option<Chunks> {
        None
    }
}

impl Intruder {
    fn join(network: &Network, name: &str, key: SecretKey) -> Arc<Self> {
        let (node, chain) = (network.node(name), network.genesis().network());
        let options = Options {
            key,
            domain: chain.domain(node.shard),
            listen: ([127, 0, 0, 1], 0).into(),
            advertise: None,
            seeds: vec![node.quic.to_string()],
            is_hidden: false,
            remembered: Default::default(),
            max_frame_bytes: 2 * chain.limits().message_bytes,
            handshake_rate_limit: 0,
            validator_keys: watch::channel(BTreeSet::new()).1,
        };
        let (transport, target_key) =
            (Transport::bind(options).unwrap(), network.consensus_key(name).public_key().hash());
        let intruder = Arc::new(Self { transport, target_key, heard: watch::Sender::default() });
        intruder.transport.start(intruder.clone());
        intruder
    }

    async fn until(&self, holds: impl Fn(&Heard) -> bool) -> Option<PeerId> {
        let mut heard = self.heard.subscribe();
        timeout(PATIENCE, heard.wait_for(holds)).await.expect("the node reacts").unwrap().link
    }

    async fn link(&self) -> PeerId {
        self.until(|heard| heard.link.is_some() && heard.height > 0).await.unwrap()
    }

    /// True once the node has worked through those on the lane of votes, and false if the link ends first.
    async fn send(&self, messages: &[(Message, usize)]) -> bool {
        let (link, answers) = (self.link().await, self.heard.borrow().answers);
        for (message, times) in messages.iter().chain(&[(Message::GetLastVotes(Vec::new()), 1)]) {
            let bytes = Bytes::from(encode(message));
            (0..*times).for_each(|_| self.transport.send(link, message.lane(), bytes.clone()));
        }
        self.until(|heard| heard.answers > answers || heard.link != Some(link)).await == Some(link)
    }
}

fn forged_vote(network: &Network, shard: ShardId) -> SignedVote {
    let (name, domain) = (format!("shard-{shard}-node-1"), network.genesis().network().domain(shard));
    let vote = Vote { domain, height: 1, round: 0, kind: VoteKind::Precommit, block: Some(Hash::of(b"no block")) };
    let signed = vote.sign(network.node(&name).address, &network.consensus_key(&name), &MlDsa65);
    SignedVote { signature: spoil(&signed.signature), ..signed }
}

/// Each shard needs both of its running validators, so every block needs the flooded node to hear a vote.
#[tokio::test(flavor = "multi_thread")]
async fn junk_from_strangers_and_from_a_validator_stops_no_block() {
    let stakes = [100_000, 100_000, 10_000].map(Amount::from_nro).into();
    let network = Network::prepare(Plan { stakes, ..Plan::new(2, 3).pace(20, 2_000) }).await;
    futures::future::join_all(
        [SOURCE, "shard-0-node-1", DESTINATION, "shard-1-node-1"].map(|name| network.start(name)),
    )
    .await;
    let (delivery, mut flood) = (Hashed::new(junk_delivery(&network).await), Flood::default());

    let intruders = [
        Intruder::join(&network, SOURCE, SecretKey::generate()),
        Intruder::join(&network, DESTINATION, SecretKey::generate()),
        Intruder::join(&network, DESTINATION, network.consensus_key("shard-1-node-2")),
    ];
    let kinds = [("junk at the source", 0, 60), ("junk at the destination", 1, 60), ("a validator's junk", 1, 600)];
    for (intruder, (kind, shard, forgeries)) in intruders.iter().zip(kinds) {
        flood.add(kind, 1, |rounds| {
            let (intruder, forged, delivery) = (intruder.clone(), forged_vote(&network, shard), delivery.clone());
            let vote = move |height, round| {
                Message::Vote(SignedVote { vote: Vote { height, round, ..forged.vote }, ..forged.clone() })
            };
            async move {
                loop {
                    let height = intruder.heard.borrow().height;
                    let junk = [
                        (Message::Delivery { height, delivery: delivery.clone() }, 10),
                        (Message::GetBlock(1), 10),
                        (vote(u64::MAX, 0), 30),
                        (vote(height + 1_000, 0), 30),
                        (vote(height, u32::MAX), 30),
                        (vote(height, 0), forgeries),
                    ];
                    if intruder.send(&junk).await {
                        rounds.count_one();
                    }
                }
            }
        });
    }
    flood.assert_going().await;

    let claim = Message::Status(Status { height: u64::MAX, earliest: 0, state_root: Hash::default() });
    let liar = Intruder::join(&network, SOURCE, SecretKey::generate());
    while !liar.send(&[(claim.clone(), 1)]).await {}
    assert_ne!(network.health(SOURCE).await["status"], "syncing");

    flood.assert_survived(&network, 200).await;
    futures::future::join_all(intruders.iter().chain([&liar]).map(|intruder| intruder.transport.close())).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_peer_is_dropped_for_what_no_honest_one_sends() {
    let network = Network::prepare(Plan::new(2, 1).pace(20, 2_000)).await;
    tokio::join!(network.start("shard-0"), network.start("shard-1"));
    let payment = network.payment(&network.user(0, 1), 0, network.stranger("thief", 0), Amount(1));
    let pushed = |transactions| encode(&Message::Transactions { height: 1, transactions });
    let offences = [
        (Lane::Sync, vec![0; network.genesis().network().limits().message_bytes + 1]),
        (Lane::Proposals, vec![0xff; 1 << 20]),
        (Lane::Votes, encode(&Message::GetBlock(1))),
        (Lane::Transactions, pushed(vec![forge(&payment)])),
        (Lane::Transactions, pushed(vec![payment.clone(); 65])),
    ];
    let intruder = Intruder::join(&network, SOURCE, SecretKey::generate());
    for (lane, frame) in offences {
        let link = intruder.link().await;
        intruder.transport.send(link, lane, frame.into());
        intruder.until(|heard| heard.link != Some(link)).await;
    }
    assert_eq!(network.client.account(payment.sender).await.unwrap().next_nonce, 0);
    // What an observer passes on is taken.
    intruder.transport.send(intruder.link().await, Lane::Transactions, pushed(vec![payment.clone(); 64]).into());
    network.included(&payment).await;
    assert_serves(&network, 200).await;
    intruder.transport.close().await;
}
