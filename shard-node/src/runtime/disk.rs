//! The two threads that write: one makes effects durable and sends them, the other archives decided blocks.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender};
use std::thread::{Scope, ScopedJoinHandle};
use std::time::{Duration, Instant};

use bytes::Bytes;
use neurochain_shared::encode;
use tokio::sync::{oneshot, watch};

use super::signer::Outbox;
use crate::api::Metrics;
use crate::gaps::FilledBlock;
use crate::mark::SigningMark;
use crate::p2p::Transport;
use crate::replica::{Decided, Effects};
use crate::store::{Archive, History, Snapshot, Snapshots, StoreError, View, Writer};

/// Past these, a slow disk slows consensus rather than filling memory.
pub(super) const QUEUED_EFFECTS: usize = 16;
pub(super) const QUEUED_BLOCKS: usize = 8;

pub(super) enum Archiving {
    Decided(Arc<Decided>),
    /// With whom to tell how long it took.
    Filled(Vec<FilledBlock>, oneshot::Sender<Duration>),
}

pub(super) fn write(
    mut writer: Writer,
    mut mark: SigningMark,
    queue: &Receiver<Effects>,
    transport: &Transport,
    signer: Option<&Outbox>,
    archive: &SyncSender<Archiving>,
) -> Result<(), StoreError> {
    while let Ok(mut effects) = queue.recv() {
        queue.try_iter().take(QUEUED_EFFECTS).for_each(|later| effects.extend(later));
        let signed_at = effects.journal.iter().rfind(|entry| entry.is_signature()).map(|entry| entry.height);
        if effects.record_is_whole {
            mark.note_whole();
        }
        let requests = std::mem::take(&mut effects.requests);
        let (messages, decisions) = writer.persist(effects)?;
        signed_at.into_iter().for_each(|height| mark.note_signed(height));
        if let Some(outbox) = signer.filter(|_| !(requests.is_empty() && decisions.is_empty())) {
            outbox.add(&decisions, requests);
        }
        for (peers, message) in messages.into_iter().filter(|(peers, _)| !peers.is_empty()) {
            let bytes = Bytes::from(encode(&message));
            peers.into_iter().for_each(|peer| transport.send(peer, message.lane(), bytes.clone()));
        }
        if decisions.into_iter().any(|decided| archive.send(Archiving::Decided(decided)).is_err()) {
            break;
        }
    }
    mark.save();
    Ok(())
}

pub(super) struct Archiver {
    pub archive: Archive,
    pub snapshots: Snapshots,
    pub history: History,
    pub metrics: Arc<Metrics>,
    pub min_validators: usize,
    pub view: watch::Sender<Arc<View>>,
}

type Saving<'scope> = ScopedJoinHandle<'scope, Result<(), StoreError>>;

impl Archiver {
    pub fn run(mut self, queue: &Receiver<Archiving>) -> Result<(), StoreError> {
        std::thread::scope(|scope| {
            let mut saving = None;
            while let Ok(first) = queue.recv() {
                let (mut blocks, mut fillings) = (Vec::new(), Vec::new());
                for job in std::iter::once(first).chain(queue.try_iter().take(QUEUED_BLOCKS)) {
                    match job {
                        Archiving::Decided(decided) => blocks.push(decided),
                        Archiving::Filled(filled, done) => fillings.push((filled, done)),
                    }
                }
                if !blocks.is_empty() {
                    self.archive.append(&blocks)?;
                    self.publish(&blocks);
                }
                for (filled, done) in fillings {
                    let started = Instant::now();
                    self.archive.fill(&filled)?;
                    let _ = done.send(started.elapsed());
                }
                saving.take_if(|saving: &mut Saving| saving.is_finished()).map(finish).transpose()?;
                saving = saving.or_else(|| self.save_snapshot_if_due(scope));
            }
            saving.map_or(Ok(()), finish)
        })
    }

    fn publish(&self, blocks: &[Arc<Decided>]) {
        let view = self.archive.view();
        blocks.iter().for_each(|decided| self.metrics.count_block(&decided.committed, decided.certificate.round));
        if view.state.set().members().len() != self.view.borrow().state.set().members().len() {
            super::warn_if_few(&view.state, self.min_validators);
        }
        self.view.send_replace(view);
    }

    fn save_snapshot_if_due<'scope>(&self, scope: &'scope Scope<'scope, '_>) -> Option<Saving<'scope>> {
        let view = Some(self.archive.view()).filter(|view| self.snapshots.is_due(view))?;
        let (history, snapshots) = (self.history.clone(), self.snapshots.clone());
        Some(scope.spawn(move || Snapshot::of(&view, &history)?.map_or(Ok(()), |snapshot| snapshots.save(snapshot))))
    }
}

fn finish(saving: Saving) -> Result<(), StoreError> {
    saving.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
