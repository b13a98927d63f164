//! One account's orders on disk, shared by every command that pays from it.
//!
//! `open/` holds the orders that are unfinished or whose nonces are not yet proven used. Finished ones with a
//! reference, and lists, move to `done/`, so that asking for them again pays nothing. The rest are deleted.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use neurochain_files::{FileError, parse_versioned, read_text};
use neurochain_shared::{Action, Address, Genesis, Hash, Output, encode};
use serde::{Deserialize, Serialize};

use super::order::{At, Checkpoint, list, sync_name, write_whole};
use super::{Order, Part};
use crate::Error;
use crate::text::{FORMAT, json_file};

const OPEN: &str = "open";
const DONE: &str = "done";
const CHECKPOINT: &str = "checkpoint.json";
const UNNAMED: &str = "once-";
const LIST: &str = "list-";

#[derive(Clone, Debug)]
pub struct Journal {
    dir: PathBuf,
    pub(super) sender: Address,
}

#[derive(Serialize, Deserialize)]
struct CheckpointFile {
    format: u32,
    checkpoint: Checkpoint,
}

impl Journal {
    /// One `root` serves any number of accounts and networks.
    pub fn open(root: &Path, genesis: &Genesis, sender: Address) -> Result<Self, FileError> {
        let root = std::path::absolute(root).at(root)?;
        let dir = root.join(format!("{:.16}-{sender}", genesis.hash()));
        if !dir.join(DONE).exists() {
            for folder in [dir.join(OPEN), dir.join(DONE)] {
                DirBuilder::new().recursive(true).mode(0o700).create(&folder).at(&root)?;
            }
            [&root, &dir, &dir.join(DONE)].into_iter().try_for_each(|path| sync_name(path))?;
        }
        Ok(Self { dir, sender })
    }

    /// With a `reference`, always the same order. Without one, a new order, unless a run with the same
    /// action was interrupted.
    pub async fn order(&self, action: &Action, reference: Option<&str>) -> Result<Order, Error> {
        let _turn = self.lock().await?;
        if let Some(reference) = reference {
            let order = self.named(&format!("ref-{}", Hash::of(reference.as_bytes())))?;
            return match order.parts.iter().find(|part| part.transaction.action != *action) {
                Some(other) => Err(Error::ReferenceTaken { id: other.transaction.id() }),
                None => Ok(order),
            };
        }
        let prefix = format!("{UNNAMED}{:.32}-", Hash::of(&encode(action)));
        let mut orders = self.open_orders()?.into_iter();
        if let Some(order) = orders.find(|order| order.name().starts_with(&prefix) && order.is_interrupted()) {
            return Ok(order);
        }
        let open = self.dir.join(OPEN);
        let dir = tempfile::Builder::new().prefix(&prefix).tempdir_in(&open).at(&open)?.keep();
        sync_name(&dir)?;
        Ok(Order::read(dir)?)
    }

    /// Always the same order for the same payments, in any sequence, and the same `reference`.
    pub async fn list_order(&self, outputs: &[Output], reference: Option<&str>) -> Result<Order, Error> {
        let mut payments: Vec<_> = outputs.iter().map(encode).collect();
        payments.sort();
        let name = format!("{LIST}{}", Hash::of(&encode(&(reference, &payments))));
        let _turn = self.lock().await?;
        let order = self.named(&name)?;
        // An interrupted list that was then edited would pay most of its people again.
        let others = if order.parts.is_empty() { self.open_orders()? } else { Vec::new() };
        for other in others.iter().filter(|other| other.name().starts_with(LIST) && !other.closed) {
            let signed = other.parts.iter().flat_map(Part::live_outputs);
            let shared = signed.filter(|output| payments.binary_search(&encode(output)).is_ok()).count();
            if shared > 0 {
                return Err(Error::Overlap { id: other.parts[0].transaction.id(), payments: shared });
            }
        }
        Ok(order)
    }

    /// The parts of the orders that no command is running, and whose end nobody was told.
    pub async fn interrupted(&self) -> Result<Vec<Part>, Error> {
        // No order's lock may outlast the turn: a rerun would take the order for a running one, and pay again.
        let _turn = self.lock().await?;
        Ok(self.open_orders()?.into_iter().filter(Order::is_interrupted).flat_map(|order| order.parts).collect())
    }

    /// Closes the interrupted order that has this transaction, if there is one. What it signed stays valid.
    pub async fn forget(&self, id: Hash) -> Result<bool, Error> {
        let _turn = self.lock().await?;
        let has_it = |order: &Order| order.parts.iter().any(|part| part.transaction.id() == id);
        let order = self.open_orders()?.into_iter().filter(Order::is_interrupted).find(has_it);
        Ok(order.map(Order::close).transpose()?.is_some())
    }

    /// Keeps other commands from choosing nonces or claiming orders.
    pub(super) async fn lock(&self) -> Result<File, FileError> {
        let folder = File::open(&self.dir).at(&self.dir)?;
        let locked = tokio::task::spawn_blocking(move || folder.lock().map(|()| folder)).await;
        locked.map_err(std::io::Error::from).flatten().at(&self.dir)
    }

    /// Records what the chain has proven, and clears away what that makes needless. Returns the newest
    /// checkpoint ever seen, which a stale node cannot turn back, and the open orders other than `own`.
    pub(super) fn advance(&self, proven: Checkpoint, own: &Order) -> Result<(Checkpoint, Vec<Order>), FileError> {
        let path = self.dir.join(CHECKPOINT);
        let stored = match path.try_exists().at(&path)? {
            true => parse_versioned::<CheckpointFile>(&path, &read_text(&path)?)?.checkpoint,
            false => Checkpoint::default(),
        };
        if proven.nonce > stored.nonce {
            write_whole(&path, &json_file(&CheckpointFile { format: FORMAT, checkpoint: proven }))?;
        }
        let checkpoint = stored.max(proven);

        let mut orders = self.open_orders()?;
        let ended = orders.iter().flat_map(|order| &order.parts).filter(|part| part.ended.is_some());
        let winners: BTreeMap<_, _> = ended.map(|part| (part.transaction.nonce, part.transaction.id())).collect();
        let lost = |part: &Part| winners.get(&part.transaction.nonce).is_some_and(|id| *id != part.transaction.id());
        orders.retain(|order| order.dir != own.dir);
        for order in orders.iter_mut().filter(|order| order.lock.is_some()) {
            order.discard(lost)?;
        }
        let mut open = Vec::new();
        for order in orders {
            let is_over = |part: &Part| order.closed && (part.refused || part.transaction.nonce < checkpoint.nonce);
            if order.lock.is_none() || !order.parts.iter().all(is_over) {
                open.push(order);
            } else if order.parts.is_empty() || order.name().starts_with(UNNAMED) {
                fs::remove_dir_all(&order.dir).at(&order.dir)?;
            } else {
                fs::rename(&order.dir, self.dir.join(DONE).join(order.name())).at(&order.dir)?;
            }
        }
        Ok((checkpoint, open))
    }

    fn open_orders(&self) -> Result<Vec<Order>, FileError> {
        list(&self.dir.join(OPEN))?.into_iter().filter(|path| path.is_dir()).map(Order::read).collect()
    }

    fn named(&self, name: &str) -> Result<Order, Error> {
        let (open, done) = (self.dir.join(OPEN).join(name), self.dir.join(DONE).join(name));
        if done.try_exists().at(&done)? { fs::rename(&done, &open) } else { fs::create_dir_all(&open) }.at(&open)?;
        sync_name(&open)?;
        Some(Order::read(open)?).filter(|order| order.lock.is_some()).ok_or(Error::Busy)
    }
}

/// The nonces from `first` on that no part holds.
pub(super) fn free_nonces<'a>(
    first: u64,
    parts: impl Iterator<Item = &'a Part>,
) -> impl Iterator<Item = u64> + 'static {
    let holders = parts.filter(|part| !part.refused || part.ended.is_some());
    let held: BTreeSet<_> = holders.map(|part| part.transaction.nonce).collect();
    (first..).filter(move |nonce| !held.contains(nonce))
}
