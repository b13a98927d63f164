//! Payments on every route, and the proof that each ended exactly once.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;
use neurochain_shared::{Account, Amount, RefundReason, ShardId, Transaction, TransferState};
use tokio::time::timeout;

use super::{Network, STARTING_BALANCE, wait_until};

const RESEND_INTERVAL: Duration = Duration::from_secs(1);

/// Each shard's first user sends, and must send nothing else. Every payment has a recipient of its own.
pub struct Traffic<'a> {
    network: &'a Network,
    sent: Vec<Transaction>,
    rounds: u64,
    resends: bool,
}

/// How many were credited and how many refunded, by source and destination.
#[derive(Debug, Default)]
pub struct Tally(pub BTreeMap<(ShardId, ShardId), (usize, usize)>);

impl<'a> Traffic<'a> {
    pub fn new(network: &'a Network) -> Self {
        Self { network, sent: Vec::new(), rounds: 0, resends: false }
    }

    /// Sends again what is in no block yet, as a wallet does, since a node that stops forgets its mempool.
    pub fn resending(self) -> Self {
        Self { resends: true, ..self }
    }

    async fn submit(&self, batch: &[Transaction]) {
        if !self.resends {
            return self.network.submit(batch).await;
        }
        let attempt = async || {
            // A whole shard may be down.
            let Ok(results) = self.network.client.submit(batch).await else { return false };
            assert!(results.iter().filter_map(|result| result.as_ref().err()).all(|no| no.retryable), "{results:?}");
            let included = join_all(batch.iter().map(|transaction| self.network.included(transaction)));
            timeout(RESEND_INTERVAL, included).await.is_ok()
        };
        wait_until("the payments to be in blocks", attempt).await;
    }

    /// In each round, every shard pays every shard, and the next begins when those payments are in blocks.
    pub async fn send(&mut self, rounds: u64) {
        let (network, shards) = (self.network, self.network.client.shards());
        for round in self.rounds..self.rounds + rounds {
            let mut batch = Vec::new();
            for from in 0..shards {
                let sender = network.user(from, 0);
                batch.extend((0..shards).map(|to| {
                    let nonce = round * u64::from(shards) + u64::from(to);
                    let recipient = network.stranger(&format!("payment {nonce} of shard {from}"), to);
                    network.payment(&sender, nonce, recipient, Amount(1_000_000 + nonce))
                }));
            }
            self.submit(&batch).await;
            for transaction in &batch {
                network.included(transaction).await;
            }
            self.sent.extend(batch);
        }
        self.rounds += rounds;
    }

    /// Waits for every end, and requires that all accounts and the audit match those ends exactly.
    pub async fn settle(self) -> Tally {
        let (network, mut tally) = (self.network, Tally::default());
        let mut ends = Vec::new();
        for transaction in &self.sent {
            ends.push(network.ended(transaction).await);
        }
        network.assert_settled().await;

        let mut senders = BTreeMap::new();
        for (transaction, end) in self.sent.iter().zip(ends) {
            assert_eq!(network.ended(transaction).await, end, "an end is final");
            let (output, timeout) = (&end.outputs[0], network.genesis().spec().parameters.relay_timeout_blocks);
            let route = (transaction.domain.shard, network.client.shard_of(output.to));
            let (credited, refunded) = tally.0.entry(route).or_default();
            let blocks = output.settled_height.unwrap() - end.height.unwrap();
            let paid = match (end.state, output.reason) {
                (TransferState::Credited, None) if blocks <= timeout => output.amount,
                (TransferState::Refunded, Some(RefundReason::Timeout)) if blocks == timeout => Amount::ZERO,
                (TransferState::Refunded, Some(RefundReason::Backlog)) if blocks == 0 => Amount::ZERO,
                _ => panic!("no transfer may end like this: {end:?}"),
            };
            *(if paid == Amount::ZERO { refunded } else { credited }) += 1;
            assert_eq!(network.account(output.to).await, Account { balance: paid, ..Account::default() }, "{end:?}");
            let fresh = Account { balance: STARTING_BALANCE, ..Account::default() };
            let sender = senders.entry(transaction.sender).or_insert(fresh);
            sender.balance -= paid + end.fee;
            sender.nonce += 1;
        }
        for (address, expected) in senders {
            assert_eq!(network.account(address).await, expected);
        }
        tally
    }
}

impl Tally {
    #[track_caller]
    pub fn assert_every_route_credits(&self) {
        assert!(!self.0.is_empty() && self.0.values().all(|(credited, _)| *credited > 0), "{self:?}");
    }

    /// Every route credits, and so do 95% of the transfers between shards.
    #[track_caller]
    pub fn assert_healthy(&self) {
        self.assert_every_route_credits();
        let across = self.0.iter().filter(|((from, to), _)| from != to);
        let (credited, refunded) = across.fold((0, 0), |sum, (_, ends)| (sum.0 + ends.0, sum.1 + ends.1));
        assert!(credited * 100 >= (credited + refunded) * 95, "{self:?}");
    }
}
