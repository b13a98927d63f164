//! Real transports on loopback, and what their tests share.

mod frames;
mod hostile;
mod membership;
mod sentries;
mod snapshots;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use neurochain_shared::{Domain, Hash, SecretKey};
use tokio::sync::watch;

use super::*;
use crate::peer::{Lane, PeerId, Tie};

const DOMAIN: Domain = Domain { genesis_hash: Hash([7; 32]), shard: 1 };
const MAX_FRAME_BYTES: usize = 4 << 20;
const PATIENCE: Duration = Duration::from_secs(60);
/// The keys numbered below this are validators'.
const VALIDATORS: u8 = 10;

fn key(number: u8) -> SecretKey {
    SecretKey::from_seed(&[number; 32])
}

fn key_hash(number: u8) -> Hash {
    key(number).public_key().hash()
}

fn options(number: u8, seeds: &[&Peer]) -> Options {
    Options {
        key: key(number),
        domain: DOMAIN,
        listen: ([127, 0, 0, 1], 0).into(),
        advertise: None,
        seeds: seeds.iter().map(|seed| seed.address()).collect(),
        is_hidden: false,
        remembered: AddressBook::default(),
        max_frame_bytes: MAX_FRAME_BYTES,
        // The lowest there is, so that every test shows that loopback is exempt.
        handshake_rate_limit: 1,
        validator_keys: watch::channel((0..VALIDATORS).map(key_hash).collect()).1,
    }
}

#[derive(Default)]
struct Heard {
    live: BTreeMap<PeerId, Hash>,
    ties: BTreeMap<PeerId, Tie>,
    connections: usize,
    frames: Vec<(Lane, Bytes)>,
    out_of_order: bool,
}

#[derive(Default)]
struct Recorder {
    heard: watch::Sender<Heard>,
    /// Frames on this lane are not handled until it changes.
    blocked: watch::Sender<Option<Lane>>,
    snapshot: Mutex<Vec<Chunks>>,
}

impl Handler for Recorder {
    async fn connected(&self, peer: PeerId, key_hash: Hash) {
        tokio::task::yield_now().await;
        self.heard.send_modify(|heard| {
            heard.connections += 1;
            heard.out_of_order |= heard.live.insert(peer, key_hash).is_some();
        });
    }

    async fn tied(&self, peer: PeerId, tie: Tie) {
        self.heard.send_modify(|heard| {
            heard.out_of_order |= !heard.live.contains_key(&peer);
            heard.ties.insert(peer, tie);
        });
    }

    async fn disconnected(&self, peer: PeerId) {
        self.heard.send_modify(|heard| {
            heard.out_of_order |= heard.live.remove(&peer).is_none();
            heard.ties.remove(&peer);
        });
    }

    async fn frame(&self, peer: PeerId, lane: Lane, bytes: Bytes) -> Result<(), String> {
        self.blocked.subscribe().wait_for(|blocked| *blocked != Some(lane)).await.map(drop).unwrap();
        if bytes == "junk" {
            return Err("that was junk".into());
        }
        self.heard.send_modify(|heard| {
            heard.out_of_order |= !heard.live.contains_key(&peer);
            heard.frames.push((lane, bytes));
        });
        Ok(())
    }

    fn snapshot(&self, _: Option<SnapshotPosition>) -> Option<Chunks> {
        self.snapshot.lock().unwrap().pop()
    }
}

struct Peer {
    transport: Transport,
    recorder: Arc<Recorder>,
}

impl Peer {
    fn start(number: u8, seeds: &[&Peer]) -> Self {
        Self::run(Transport::bind(options(number, seeds)).unwrap())
    }

    fn run(transport: Transport) -> Self {
        let recorder = Arc::new(Recorder::default());
        transport.start(recorder.clone());
        Self { transport, recorder }
    }

    fn address(&self) -> String {
        self.transport.local_addr().to_string()
    }

    fn heard(&self) -> watch::Ref<'_, Heard> {
        self.recorder.heard.borrow()
    }

    async fn until(&self, condition: impl Fn(&Heard) -> bool) {
        in_time(self.recorder.heard.subscribe().wait_for(condition)).await.map(drop).unwrap();
        assert!(!self.heard().out_of_order, "the handler heard of a peer out of order");
    }

    async fn until_peers(&self, count: usize) {
        self.until(|heard| heard.live.len() == count).await;
    }

    async fn only_peer(&self) -> PeerId {
        self.until_peers(1).await;
        *self.heard().live.keys().next().unwrap()
    }
}

async fn in_time<T>(step: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, step).await.expect("the condition came about in time")
}

async fn eventually<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    in_time(async {
        loop {
            match attempt() {
                Some(value) => return value,
                None => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    })
    .await
}
