//! The thread that owns the replica: it feeds it jobs and the time, and passes its effects on.

use std::sync::mpsc::SyncSender;
use std::time::{Duration, Instant, SystemTime};

use tokio::runtime::Handle;
use tokio::sync::watch;

use super::checking::CheckingNodes;
use crate::check::CheckHealth;
use crate::clock::Now;
use crate::handle::{Job, Queues, Request};
use crate::health::{Condition, Health};
use crate::replica::{Effects, Replica};

/// How long one queue is served before the timers and the other get their turn.
const TURN: Duration = Duration::from_millis(5);
const SYNC_REPORT_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub(super) struct Clock(Instant);

impl Clock {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    pub fn now(self) -> Now {
        let unix_ms = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        Now { elapsed: self.0.elapsed(), unix_ms }
    }
}

pub(super) struct Thread {
    pub replica: Replica,
    pub clock: Clock,
    pub queues: Queues,
    pub checking: CheckingNodes,
    pub effects: SyncSender<Effects>,
    pub health: watch::Sender<(Health, Instant)>,
    /// Closes when the node is to stop.
    pub stopped: watch::Receiver<()>,
}

impl Thread {
    pub fn run(mut self) {
        let (runtime, mut last_report) = (Handle::current(), Duration::ZERO);
        while let Some(job) = runtime.block_on(self.wait()) {
            job.into_iter().for_each(|job| serve(&mut self.replica, job, self.clock.now()));
            for queue in [&mut self.queues.urgent, &mut self.queues.bulk] {
                let turn_ends = Instant::now() + TURN;
                while Instant::now() < turn_ends
                    && let Ok(job) = queue.try_recv()
                {
                    serve(&mut self.replica, job, self.clock.now());
                }
            }
            let mut effects = self.replica.advance(self.clock.now());
            effects.questions.drain(..).for_each(|question| self.checking.ask(question));
            if !effects.is_empty() && self.effects.send(effects).is_err() {
                return;
            }
            self.report(&mut last_report);
        }
    }

    /// The next job, unless a deadline comes first. `None` when it is time to stop.
    async fn wait(&mut self) -> Option<Option<Job>> {
        let deadline = self.clock.0 + self.replica.deadline();
        tokio::select! {
            biased;
            _ = self.stopped.changed() => None,
            job = self.queues.urgent.recv() => job.map(Some),
            job = self.queues.bulk.recv() => job.map(Some),
            () = async {
                // A timer would round up to the next millisecond.
                if Instant::now() < deadline {
                    tokio::time::sleep_until(deadline.into()).await;
                }
            } => Some(None),
        }
    }

    /// Publishes the health, and logs each change of condition and the progress of catching up.
    fn report(&self, last_report: &mut Duration) {
        let (health, now) = (self.replica.health(), self.clock.0.elapsed());
        let (before, _) = self.health.send_replace((health.clone(), Instant::now()));
        let (has_changed, was_catching_up) =
            (health.condition.status() != before.condition.status(), before.sync_target.is_some());
        if let Some(fault) = health.clock.as_ref().filter(|_| before.clock.is_none()) {
            tracing::warn!("{fault}");
        }
        let changed = health.checks.iter().zip(&before.checks).filter(|(check, old)| check.state != old.state);
        for (CheckHealth { source, state, reason, .. }, _) in changed {
            match reason {
                Some(reason) => tracing::warn!("check of shard {source}: {}: {reason}", state.as_str()),
                None => tracing::info!("check of shard {source}: ok"),
            }
        }
        match &health.condition {
            Condition::Syncing(progress) if health.sync_target.is_some() => {
                if !was_catching_up || now >= *last_report + SYNC_REPORT_INTERVAL {
                    *last_report = now;
                    tracing::info!("syncing: {progress}");
                }
            }
            _ if !has_changed => {}
            Condition::Ok => tracing::info!("ok at height {}", health.height),
            condition => tracing::warn!("{}: {}", condition.status(), condition.reason().unwrap_or_default()),
        }
    }
}

/// A caller that has left gets no answer.
fn serve(replica: &mut Replica, Job { request, room }: Job, now: Now) {
    let (state, pool) = (replica.state(), &replica.mempool().transactions);
    match request {
        Request::NextNonce(address, reply) => _ = reply.send((pool.next_nonce(state, &address), state.height())),
        Request::Waiting(id, reply) => _ = reply.send((pool.status(&id), state.height())),
        Request::Height(reply) => _ = reply.send(((), state.height())),
        Request::Input(input, reply) => {
            let outcomes = replica.handle(input, now);
            _ = reply.map(|reply| reply.send(outcomes));
        }
    }
    drop(room);
}
