//! Stands where the replica does in a node: it keeps the mempool, and answers what the handle asks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use neurochain_ledger::{BlockBuilder, Committed, State};
use neurochain_shared::merkle::Hashed;
use neurochain_shared::{ProtocolVersion, PublicKey, SecretKey};
use tokio::sync::watch;

use crate::flow::Ration;
use crate::handle::{Job, Queues, Request};
use crate::health::{Condition, Health};
use crate::ingress::Ingress;
use crate::mempool::Mempool;
use crate::replica::{Input, Outcomes};

/// The mempool's clock stands still, so that nothing leaves it while a test is paused.
const NOW: Duration = Duration::ZERO;
/// The handle takes a long silence for a frozen node.
const REPORT_INTERVAL: Duration = Duration::from_secs(1);

type Report = (Health, Instant);

pub(super) struct Desk {
    state: State,
    pub mempool: Mempool,
    pub ingress: Ingress,
    /// Each node's consensus keys, and where it reads its health.
    reports: Vec<(Vec<PublicKey>, watch::Sender<Report>)>,
}

pub(super) async fn serve(desk: Arc<Mutex<Desk>>, Queues { mut urgent, mut bulk }: Queues) {
    loop {
        let job = tokio::select! {
            Some(job) = urgent.recv() => Some(job),
            Some(job) = bulk.recv() => Some(job),
            () = tokio::time::sleep(REPORT_INTERVAL) => None,
        };
        let mut desk = desk.lock().unwrap_or_else(PoisonError::into_inner);
        desk.report();
        job.into_iter().for_each(|job| desk.answer(job));
    }
}

/// Every node is up, so each of their keys gives the note that is due.
pub(super) fn add_ready_notes(state: &State, keys: &[SecretKey], block: &mut BlockBuilder) {
    for key in keys {
        if let Some(note) = state.note_for(key.public_key().hash(), ProtocolVersion::NEWEST) {
            // One that does not fit waits for the next block.
            let _ = block.add_note(Hashed::new(note.sign(key, state.network().scheme)));
        }
    }
}

impl Desk {
    pub fn new(state: State, mempool: Mempool) -> Self {
        Self { state, mempool, ingress: Ingress::default(), reports: Vec::new() }
    }

    /// The health of the node that has these keys.
    pub fn report_as(&mut self, keys: &[SecretKey]) -> watch::Receiver<Report> {
        let keys: Vec<_> = keys.iter().map(|key| key.public_key().clone()).collect();
        let (sender, receiver) = watch::channel(self.health(&keys));
        self.reports.push((keys, sender));
        receiver
    }

    /// With no flow control: the block takes all that the rules allow.
    pub fn fill(&mut self, block: &mut BlockBuilder) {
        self.mempool.fill(&self.state, block, |state| Ration::new(usize::MAX, BTreeMap::new(), state.height(), NOW));
    }

    pub fn after_commit(&mut self, Committed { parent, state, .. }: &Committed) {
        self.mempool.after_commit(parent, state, NOW);
        self.state = state.clone();
        self.report();
    }

    /// A caller that has left gets no answer.
    fn answer(&mut self, job: Job) {
        let (state, pool) = (&self.state, &self.mempool.transactions);
        match job.request {
            Request::NextNonce(address, reply) => _ = reply.send((pool.next_nonce(state, &address), state.height())),
            Request::Waiting(id, reply) => _ = reply.send((pool.status(&id), state.height())),
            Request::Height(reply) => _ = reply.send(((), state.height())),
            Request::Input(input, reply) => {
                let outcomes = self.take(input);
                self.report();
                _ = reply.map(|reply| reply.send(outcomes));
            }
        }
    }

    fn take(&mut self, input: Input) -> Outcomes {
        let Self { state, mempool, ingress, .. } = self;
        match input {
            Input::Transactions(transactions) => {
                let add =
                    |transaction| mempool.transactions.add(state, ingress.readmit(state, transaction)?, true, NOW);
                transactions.iter().map(add).collect()
            }
            Input::Delivery(delivery) => {
                vec![mempool.deliveries.add(state, &delivery, |_| true).map(drop).map_err(Into::into)]
            }
            // All else comes from peers.
            _ => Outcomes::new(),
        }
    }

    fn report(&self) {
        self.reports.iter().for_each(|(keys, sender)| _ = sender.send_replace(self.health(keys)));
    }

    fn health(&self, keys: &[PublicKey]) -> Report {
        let seat = self.state.set().members().iter().find(|member| keys.contains(&member.key));
        let transactions = &self.mempool.transactions;
        let health = Health {
            condition: Condition::Ok,
            height: self.state.height(),
            round: 0,
            peers: 0,
            newest_version: ProtocolVersion::NEWEST,
            sync_target: None,
            validator: seat.map(|member| member.address),
            not_signing: None,
            is_signing: seat.is_some(),
            signer: None,
            clock: None,
            clock_offset_ms: None,
            checks: Vec::new(),
            awaiting_check: BTreeSet::new(),
            mempool_transactions: transactions.count(),
            mempool_bytes: transactions.bytes(),
            crowding: transactions.crowding(),
        };
        (health, Instant::now())
    }
}
