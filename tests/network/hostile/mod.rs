//! Floods on loopback, against nodes that each test starts: the shards keep committing, their memory
//! stays bounded, and an honest transfer beats its deadline.

mod clients;
mod host;
mod peers;
mod senders;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use neurochain_shared::{
    Amount, CertifiedHeader, Delivery, Header, SetChange, Signature, Transaction, TransferState, ValidatorSet, decode,
    encode,
};
use tokio::task::JoinSet;

use crate::harness::{Network, wait_until};

const SOURCE: &str = "shard-0-node-0";
const DESTINATION: &str = "shard-1-node-0";

/// Tasks that repeat something until the flood ends, each counting the rounds that had their effect.
#[derive(Default)]
struct Flood {
    tasks: JoinSet<()>,
    kinds: Vec<(&'static str, Rounds)>,
}

#[derive(Clone, Default)]
struct Rounds(Arc<AtomicUsize>);

impl Rounds {
    fn count_one(&self) {
        self.0.fetch_add(1, SeqCst);
    }
}

impl Flood {
    fn add<F>(&mut self, kind: &'static str, tasks: usize, mut task: impl FnMut(Rounds) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let rounds = Rounds::default();
        (0..tasks).for_each(|_| drop(self.tasks.spawn(task(rounds.clone()))));
        self.kinds.push((kind, rounds));
    }

    /// Waits for one more round of each kind.
    async fn assert_going(&mut self) {
        let before: Vec<_> = self.kinds.iter().map(|(_, rounds)| rounds.0.load(SeqCst)).collect();
        for ((kind, rounds), before) in self.kinds.iter().zip(before) {
            let has_gone_on = async || {
                assert!(self.tasks.try_join_next().is_none(), "a task of the flood failed");
                rounds.0.load(SeqCst) > before
            };
            wait_until(&format!("more {kind}"), has_gone_on).await;
        }
    }

    async fn assert_survived(mut self, network: &Network, most_mib: u64) {
        self.assert_going().await;
        assert_serves(network, most_mib).await;
        self.assert_going().await;
    }
}

/// A relayer that starts only now carries a transfer in time, and no node's memory has passed `most_mib`.
async fn assert_serves(network: &Network, most_mib: u64) {
    network.start("relayer").await;
    let payment = network.send(&network.user(0, 0), network.stranger("recipient", 1), Amount(7)).await;
    assert_eq!(network.ended(&payment).await.state, TransferState::Credited);
    for name in [SOURCE, DESTINATION].into_iter().filter(|_| cfg!(target_os = "linux")) {
        let status = std::fs::read_to_string(format!("/proc/{}/status", network.pid(name).unwrap())).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"));
        let peak_mib = peak.unwrap().parse::<u64>().unwrap() >> 10;
        println!("{name} took {peak_mib} MiB");
        assert!(peak_mib <= most_mib, "{name} took {peak_mib} MiB");
    }
}

/// Still well formed, so that it takes a whole verification to refuse.
fn spoil(signature: &Signature) -> Signature {
    let mut bytes = signature.to_bytes();
    bytes[0] ^= 1;
    bytes.as_slice().try_into().unwrap()
}

fn forge(transaction: &Transaction) -> Transaction {
    let intent = (**transaction).clone();
    Transaction::new(intent, transaction.public_key().cloned(), spoil(transaction.signature())).unwrap()
}

/// A change of shard 0's set that nobody signed. It would always advance the channel, so it is always verified.
async fn junk_delivery(network: &Network) -> Delivery {
    // Work makes the first block come at once.
    network.send(&network.user(0, 0), network.stranger("neighbour", 0), Amount(1)).await;
    let CertifiedHeader { header, certificate } = network.outbox(SOURCE, 1).await.outbox.unwrap().certified;
    let mut renumbered = encode(neurochain_ledger::State::genesis(network.genesis(), 0).unwrap().set());
    renumbered[0] += 1;
    let next: ValidatorSet = decode(&renumbered).unwrap();
    let certified = CertifiedHeader { header: Header { next_set: next.id(), ..header }, certificate };
    Delivery { source: 0, destination: 1, set_changes: vec![SetChange { certified, next }], outbox: None }
}
