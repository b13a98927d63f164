//! One account's orders on disk, shared by every command that pays from it.
//!
//! `open/` holds the orders that are unfinished or whose nonces are not yet proven used. Finished ones with a
//! reference, and lists, move to `done/`, so that asking for them again pays nothing. The rest are deleted.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use neurochain_files::FileError;
use neurochain_shared::{Action, Address, Genesis, Hash, Output, encode};
use serde::{Deserialize, Serialize};

use super::disk::{self, At, name_of};
use super::elsewhere::Elsewhere;
use super::order::{Checkpoint, Kind, signed_files};
use super::{Declined, Order, Part, PartState, repeats};
use crate::text::FORMAT;
use crate::{Balance, Error};

const OPEN: &str = "open";
const DONE: &str = "done";
const CHECKPOINT: &str = "checkpoint.json";

#[derive(Clone, Debug)]
pub struct Journal {
    pub(super) dir: PathBuf,
    pub(super) sender: Address,
    /// The account's other journals that were found. They are only read.
    pub(super) others: Vec<PathBuf>,
    resumes: bool,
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
        let dir = root.join(folder_name(genesis, sender));
        if !dir.join(DONE).exists() {
            for folder in [dir.join(OPEN), dir.join(DONE)] {
                DirBuilder::new().recursive(true).mode(0o700).create(&folder).at(&root)?;
            }
            [&root, &dir, &dir.join(DONE)].into_iter().try_for_each(|path| disk::sync_name(path))?;
        }
        Ok(Self { dir, sender, others: Vec::new(), resumes: false })
    }

    /// With `true`, a payment or list without a reference is the earlier equal one, however old that is.
    pub fn resuming(self, resumes: bool) -> Self {
        Self { resumes, ..self }
    }

    /// With a `reference`, always the same order. Without one, a new order, unless a run with the same
    /// action was interrupted.
    pub async fn order(&self, action: &Action, reference: Option<&str>) -> Result<Order, Error> {
        let _turn = self.lock().await?;
        if let Some(reference) = reference {
            let order = self.named(&format!("{}{}", Kind::Reference.prefix(), Hash::of(reference.as_bytes())))?;
            return match order.parts.iter().find(|part| part.transaction.action != *action) {
                Some(other) => Err(Error::ReferenceTaken { id: other.transaction.id() }),
                None => Ok(order),
            };
        }
        let prefix = format!("{}{:.32}-", Kind::Unnamed.prefix(), Hash::of(&encode(action)));
        let is_equal = |order: &Order| name_of(&order.dir).starts_with(&prefix) && order.is_interrupted();
        let equal = self.open_orders()?.into_iter().filter(is_equal);
        let Some(order) = equal.max_by_key(|order| order.last_run().ok()) else { return Ok(self.create(&prefix)?) };
        if !self.resumes {
            repeats::check_recent(&order)?;
        }
        Ok(order)
    }

    /// Always the same order for the same payments, in any sequence, and the same `reference`.
    pub async fn list_order(&self, outputs: &[Output], reference: Option<&str>) -> Result<Order, Error> {
        let _turn = self.lock().await?;
        let order = self.named(&repeats::list_name(outputs.iter(), reference))?;
        if order.parts.is_empty() {
            let mut lists = [disk::list(&self.dir.join(OPEN))?, disk::list(&self.dir.join(DONE))?].concat();
            lists.retain(|dir| Kind::of(dir) == Kind::List && *dir != order.dir);
            repeats::check_new_list(&order, outputs, reference, lists)?;
        } else if reference.is_none() && !self.resumes {
            repeats::check_unreported(&order, outputs)?;
            repeats::check_recent(&order)?;
        }
        Ok(order)
    }

    /// What the wallet would still send, what has expired unseen, and all of each interrupted order. Without a
    /// `balance`, it cannot leave out what has reached a block since the last payment.
    pub async fn pending(&self, balance: Option<&Balance>) -> Result<Vec<Part>, Error> {
        // No order's lock may outlast the turn: a rerun would take the order for a running one, and pay again.
        let _turn = self.lock().await?;
        let (checkpoint, orders) = self.advance(balance.map(checkpoint_of).unwrap_or_default(), None)?;
        let is_pending = |order: &Order, part: &Part| match part.state {
            PartState::Forgotten => false,
            PartState::Expired => true,
            _ => order.is_interrupted() || (part.ended.is_none() && part.transaction.nonce >= checkpoint.nonce),
        };
        let parts = orders.iter().flat_map(|order| order.parts.iter().filter(|part| is_pending(order, part)));
        Ok(parts.cloned().collect())
    }

    /// Whether an order that is unfinished, or was until lately, has this transaction.
    pub async fn has(&self, id: Hash) -> Result<bool, Error> {
        let _turn = self.lock().await?;
        Ok(self.open_orders()?.iter().any(|order| order.has(id)))
    }

    /// Stops sending the order that has this transaction. What it signed stays valid until it expires.
    pub async fn forget(&self, id: Hash) -> Result<(), Error> {
        let _turn = self.lock().await?;
        Ok(self.idle_order_with(id)?.forget()?)
    }

    /// Keeps other commands from choosing nonces or claiming orders. The methods below need it.
    pub(super) async fn lock(&self) -> Result<File, FileError> {
        let folder = File::open(&self.dir).at(&self.dir)?;
        let locked = tokio::task::spawn_blocking(move || folder.lock().map(|()| folder)).await;
        locked.map_err(std::io::Error::from).flatten().at(&self.dir)
    }

    /// The order that has this transaction, if no running command would go on sending it.
    pub(super) fn idle_order_with(&self, id: Hash) -> Result<Order, Error> {
        let mut orders = self.open_orders()?;
        let position = orders.iter().position(|order| order.has(id)).ok_or(Declined::NotPending { id })?;
        let order = orders.swap_remove(position);
        // A command keeps alive all that must go before its own transaction.
        let running = orders.iter().filter(|other| other.is_running()).flat_map(|other| &other.parts);
        let last = running.filter(|part| part.ended.is_none()).map(|part| part.transaction.nonce).max();
        let is_carried = |part: &Part| part.is_waiting() && Some(part.transaction.nonce) < last;
        if order.is_running() || order.parts.iter().any(is_carried) {
            return Err(Declined::BeingSent { id }.into());
        }
        Ok(order)
    }

    /// Records what the chain has proven, and clears away what that makes needless. Returns the newest
    /// checkpoint ever seen, which a stale node cannot turn back, and the open orders other than `own`.
    pub(super) fn advance(
        &self,
        proven: Checkpoint,
        own: Option<&Order>,
    ) -> Result<(Checkpoint, Vec<Order>), FileError> {
        let path = self.dir.join(CHECKPOINT);
        let stored = disk::read_if_there(&path)?.map(|file: CheckpointFile| file.checkpoint).unwrap_or_default();
        let mut orders = self.open_orders()?;
        let parts = || orders.iter().flat_map(|order| &order.parts);
        if proven.nonce > stored.nonce {
            // Before the checkpoint moves, or a crash would lose them.
            Elsewhere::note_unheld(&self.dir, stored, proven, &parts().collect::<Vec<_>>())?;
            disk::write(&path, &CheckpointFile { format: FORMAT, checkpoint: proven })?;
        }
        let checkpoint = stored.max(proven);

        let ended = parts().filter(|part| part.ended.is_some());
        let winners: BTreeMap<_, _> = ended.map(|part| (part.transaction.nonce, part.transaction.id())).collect();
        orders.retain(|order| own.is_none_or(|own| order.dir != own.dir));
        let mut open = Vec::new();
        for mut order in orders {
            if !order.is_running() {
                retire_dead_parts(&mut order, checkpoint, &winners)?;
            }
            let is_over = |part: &Part| {
                order.closed && part.state != PartState::Expired && part.transaction.nonce < checkpoint.nonce
            };
            if order.is_running() || !order.parts.iter().all(is_over) {
                open.push(order);
            } else if order.parts.is_empty() || !order.kind().is_remembered() {
                fs::remove_dir_all(&order.dir).at(&order.dir)?;
            } else {
                fs::rename(&order.dir, self.dir.join(DONE).join(name_of(&order.dir))).at(&order.dir)?;
            }
        }
        Ok((checkpoint, open))
    }

    pub(super) fn create(&self, prefix: &str) -> Result<Order, FileError> {
        let open = self.dir.join(OPEN);
        let dir = tempfile::Builder::new().prefix(prefix).tempdir_in(&open).at(&open)?.keep();
        disk::sync_name(&dir)?;
        Order::read(dir)
    }

    pub(super) fn open_orders(&self) -> Result<Vec<Order>, FileError> {
        disk::list(&self.dir.join(OPEN))?.into_iter().filter(|path| path.is_dir()).map(Order::read).collect()
    }

    fn named(&self, name: &str) -> Result<Order, Error> {
        let (open, done) = (self.dir.join(OPEN).join(name), self.dir.join(DONE).join(name));
        if disk::exists(&done)? { fs::rename(&done, &open) } else { fs::create_dir_all(&open) }.at(&open)?;
        disk::sync_name(&open)?;
        let order = Some(Order::read(open)?).filter(|order| !order.is_running()).ok_or(Error::Busy)?;
        let knows_it = |other: &&PathBuf| [OPEN, DONE].iter().any(|folder| has_parts(&other.join(folder).join(name)));
        match self.others.iter().find(knows_it).and_then(|other| other.parent()) {
            Some(root) if order.parts.is_empty() => Err(Declined::OtherJournal { root: root.into() }.into()),
            _ => Ok(order),
        }
    }
}

pub(super) fn folder_name(genesis: &Genesis, sender: Address) -> String {
    format!("{:.16}-{sender}", genesis.hash())
}

/// Whether an account's folder has ever been paid from. Looking at a journal makes an empty one.
pub(super) fn is_used(dir: &Path) -> bool {
    let has_orders = |folder| disk::list(&dir.join(folder)).is_ok_and(|all| all.iter().any(|order| has_parts(order)));
    dir.join(CHECKPOINT).exists() || has_orders(OPEN) || has_orders(DONE)
}

pub(super) fn checkpoint_of(balance: &Balance) -> Checkpoint {
    Checkpoint { height: balance.height, nonce: balance.account.nonce }
}

fn has_parts(order: &Path) -> bool {
    signed_files(order).is_ok_and(|files| !files.is_empty())
}

/// An expired part stays, since the user may think it paid. `winners` are the transactions that used each nonce.
fn retire_dead_parts(
    order: &mut Order,
    checkpoint: Checkpoint,
    winners: &BTreeMap<u64, Hash>,
) -> Result<(), FileError> {
    let has_expired = |part: &Part| part.ended.is_none() && checkpoint.outlives(&part.transaction);
    let has_lost = |part: &Part| winners.get(&part.transaction.nonce).is_some_and(|id| *id != part.transaction.id());
    order.discard(|part| match part.state {
        PartState::Expired => false,
        PartState::Forgotten => has_lost(part) || has_expired(part),
        PartState::Signed | PartState::Refused => has_lost(part),
    })?;
    for index in 0..order.parts.len() {
        if has_expired(&order.parts[index]) {
            order.set_state(index, PartState::Expired)?;
        }
    }
    Ok(())
}
