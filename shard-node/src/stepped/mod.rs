//! A shard for tests, which makes a block only when it is told to.
//!
//! Its APIs, ingress, mempool, ledger and store are those of any node. It has no consensus and no peers: it holds
//! every validator's key, and signs each block with all of them. Its disk is in memory. [`crate::run`] uses none of it.

mod desk;
mod memory_disk;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use neurochain_ledger::{BlockBuilder, BlockError, State};
use neurochain_shared::merkle::Hashed;
use neurochain_shared::{Certificate, Delivery, Header, SecretKey, Vote, VoteKind};
use neurochain_stepping::Shard;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use self::desk::Desk;
use self::memory_disk::MemoryDisk;
use crate::api::{Backend, ListenError, Listeners, Metrics, Switch};
use crate::config::Config;
use crate::handle::{Inbox, NodeHandle, Wiring};
use crate::mempool::Mempool;
use crate::replica::{BlockWrite, Decided, Effects};
use crate::store::{Disk, Snapshot, Store, StoreError, View};
use crate::workers::Workers;

const IN_MEMORY: &str = "a disk in memory does not fail";

#[derive(Debug, thiserror::Error)]
pub enum SteppedError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Listen(#[from] ListenError),
    #[error(transparent)]
    Block(#[from] BlockError),
    #[error("the keys in the nodes' homes are no quorum of shard {0}")]
    NoQuorum(u32),
}

/// Serves the ports of all the shard's nodes until it is dropped.
pub struct SteppedShard {
    nodes: Vec<(Config, Switch)>,
    keys: Vec<SecretKey>,
    course: Course,
    _servers: JoinSet<()>,
}

/// A shard's chain and mempool at one moment. Clones share their memory.
#[derive(Clone, Default)]
pub struct Saved {
    disk: MemoryDisk,
    mempool: Mempool,
}

/// All that a revert replaces. When it is dropped, the streams that clients opened on it end.
struct Course {
    disk: MemoryDisk,
    store: Store,
    view: Arc<View>,
    views: watch::Sender<Arc<View>>,
    desk: Arc<Mutex<Desk>>,
    metrics: Arc<Metrics>,
    _tasks: JoinSet<()>,
}

impl SteppedShard {
    /// Starts at the genesis. `configs` are those of one shard's nodes, and there must be one at least.
    pub async fn start(configs: Vec<Config>) -> Result<Self, SteppedError> {
        let (mut nodes, mut servers) = (Vec::new(), JoinSet::new());
        for config in configs {
            let switch = Switch::serve(Listeners::bind(&config, 0).await?, &mut servers);
            nodes.push((config, switch));
        }
        let keys = nodes.iter().flat_map(|(config, _)| config.keys.iter().cloned()).collect();
        Ok(Self { course: Course::open(&nodes, &Saved::default())?, nodes, keys, _servers: servers })
    }

    pub fn save(&self) -> Saved {
        Saved { disk: self.course.disk.copy(), mempool: self.course.desk().mempool.clone() }
    }

    /// Connections stay open, and their next requests meet the saved shard.
    pub fn revert(&mut self, saved: &Saved) -> Result<(), SteppedError> {
        self.course = Course::open(&self.nodes, saved)?;
        Ok(())
    }

    fn certify(&self, header: &Header) -> Certificate {
        let state = self.state();
        let vote = Vote {
            domain: state.domain(),
            height: header.height,
            round: header.round,
            kind: VoteKind::Precommit,
            block: Some(header.hash()),
        };
        let precommits = state.set().members().iter().filter_map(|member| {
            let key = self.keys.iter().find(|key| *key.public_key() == member.key)?;
            Some(vote.sign(member.address, key, state.network().scheme))
        });
        Certificate::new(header.round, precommits)
    }
}

impl Shard for SteppedShard {
    type Error = SteppedError;

    fn state(&self) -> &State {
        &self.course.view.state
    }

    fn delivery_for(&self, destination: &State) -> Option<Delivery> {
        let (Course { store, view, .. }, position) = (&self.course, destination.position(self.state().shard())?);
        let made = store.history.delivery(view, destination.shard(), position.received, position.trusted_set);
        let (delivery, _) = made.expect(IN_MEMORY)?;
        Some(delivery.trimmed(position)).filter(|delivery| destination.delivery_advance(delivery).is_ok())
    }

    /// Also after a block in which something happened, since only the next certifies the balances that it left.
    fn wants_block(&self) -> bool {
        let last = self.course.store.history.events(self.state().height()).expect(IN_MEMORY);
        self.course.desk().mempool.has_work() || last.is_some_and(|block| !block.events.is_empty())
    }

    fn begin(&mut self) -> Result<BlockBuilder, SteppedError> {
        let View { state, tip, .. } = &*self.course.view;
        let is_ours = |key: &_| self.keys.iter().any(|ours| ours.public_key() == key);
        if state.set().power_of(|member| is_ours(&member.key)) < state.set().quorum_power() {
            return Err(SteppedError::NoQuorum(state.shard()));
        }
        let certified = tip.as_ref().filter(|_| state.tip_has_certificate());
        let last_commit = certified.map(|tip| Hashed::new(tip.certificate.clone()));
        // It made those precommits itself.
        let mut block = BlockBuilder::new_knowing(state, 0, last_commit, |_, _| true)?;
        desk::add_ready_notes(state, &self.keys, &mut block);
        Ok(block)
    }

    /// Returns once the APIs show the block.
    fn decide(&mut self, mut block: BlockBuilder) -> Result<(), SteppedError> {
        let mut desk = self.course.desk();
        desk.fill(&mut block);
        let committed = block.finish(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64).commit();
        desk.after_commit(&committed);
        drop(desk);
        let certificate = self.certify(&committed.block.header);
        Ok(self.course.record(Arc::new(Decided { committed, certificate }))?)
    }
}

impl Course {
    fn open(nodes: &[(Config, Switch)], saved: &Saved) -> Result<Self, StoreError> {
        let (first, disk) = (&nodes[0].0, saved.disk.copy());
        let shared: Arc<dyn Disk> = Arc::new(disk.clone());
        let (store, _) = Store::open(&shared, &first.genesis, first.shard, first.sync_history_blocks)?;
        let (view, (inbox, queues), metrics) = (store.archive.view(), Inbox::new(), Arc::new(Metrics::new()));
        let (views, mut desk) =
            (watch::Sender::new(view.clone()), Desk::new(view.state.clone(), saved.mempool.clone()));
        for (config, switch) in nodes {
            let node = NodeHandle::new(Wiring {
                views: views.subscribe(),
                health: desk.report_as(&config.keys),
                history: store.history.clone(),
                inbox: inbox.clone(),
                workers: Workers::new(),
                ingress: desk.ingress.clone(),
                damage: mpsc::channel(1).0,
            });
            switch.turn_to(Backend { is_stepped: true, ..Backend::new(node, metrics.clone(), config) });
        }
        let (desk, mut tasks) = (Arc::new(Mutex::new(desk)), JoinSet::new());
        tasks.spawn(desk::serve(desk.clone(), queues));
        Ok(Self { disk, store, view, views, desk, metrics, _tasks: tasks })
    }

    fn desk(&self) -> MutexGuard<'_, Desk> {
        self.desk.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn record(&mut self, decided: Arc<Decided>) -> Result<(), StoreError> {
        let Store { writer, archive, history, snapshots } = &mut self.store;
        let body = BlockWrite::Body(Box::new(decided.committed.block.clone()));
        let blocks = vec![body, BlockWrite::Decision(decided.clone())];
        let (_, decisions) = writer.persist(Effects { blocks, ..Effects::default() })?;
        archive.append(&decisions)?;
        self.metrics.count_block(&decided.committed, decided.certificate.round);
        self.view = archive.view();
        self.views.send_replace(self.view.clone());
        // Without snapshots no old block would ever be pruned.
        let due = if snapshots.is_due(&self.view) { Snapshot::of(&self.view, history)? } else { None };
        due.map_or(Ok(()), |snapshot| snapshots.save(snapshot))
    }
}
