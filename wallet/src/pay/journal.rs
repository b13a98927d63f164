//! One account's orders on disk, shared by every command that pays from it.
//!
//! `open/` holds the orders that are unfinished, or neither proven to be in a block nor given up. Finished ones with
//! a reference, and lists, move to `done/`, so that asking for them again pays nothing. The rest are deleted.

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
        let mut order = self.named(&repeats::list_name(outputs.iter(), reference))?;
        order.reference = reference.map(Into::into);
        let due = repeats::uncovered(outputs, order.parts.iter().filter(|part| part.holds_nonce()));
        self.check_other_lists(&order, outputs, &due)?;
        if !order.parts.is_empty() && reference.is_none() && !self.resumes {
            repeats::check_unreported(&order, outputs)?;
            repeats::check_recent(&order)?;
        }
        Ok(order)
    }

    /// All that is not proven to be in a block and was not given up, and all of each interrupted order.
    /// [`Self::settle`] brings it up to date.
    pub async fn pending(&self) -> Result<Vec<Part>, Error> {
        // No order's lock may outlast the turn: a rerun would take the order for a running one, and pay again.
        let _turn = self.lock().await?;
        let (checkpoint, orders) = self.advance(Checkpoint::default(), None)?;
        let is_pending = |order: &Order, part: &Part| match part.state {
            PartState::Forgotten => false,
            _ => order.is_interrupted() || !(part.is_included() || is_over(order, part, checkpoint)),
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

        let included = parts().filter(|part| part.is_included());
        let winners: BTreeMap<_, _> = included.map(|part| (part.transaction.nonce, part.transaction.id())).collect();
        orders.retain(|order| own.is_none_or(|own| order.dir != own.dir));
        let mut open = Vec::new();
        for mut order in orders {
            if !order.is_running() {
                retire_dead_parts(&mut order, checkpoint, &winners)?;
            }
            if order.is_running() || !order.parts.iter().all(|part| is_over(&order, part, checkpoint)) {
                open.push(order);
            } else if order.parts.is_empty() || !order.kind().is_remembered() {
                order.remove()?;
            } else {
                fs::rename(&order.dir, self.dir.join(DONE).join(name_of(&order.dir))).at(&order.dir)?;
            }
        }
        Ok((checkpoint, open))
    }

    /// Fails if another list may have paid one of the `outputs` that are `due`, by their positions.
    pub(super) fn check_other_lists(&self, list: &Order, outputs: &[Output], due: &[usize]) -> Result<(), Error> {
        let mut lists = [disk::list(&self.dir.join(OPEN))?, disk::list(&self.dir.join(DONE))?].concat();
        lists.retain(|dir| !due.is_empty() && Kind::of(dir) == Kind::List && *dir != list.dir);
        repeats::check_overlap(list, outputs, due, lists)
    }

    /// The journal took the nonce for its own as long as `part` held it. Its rival is in the block at `height`.
    pub(super) fn note_rival(&self, part: &Part, height: u64) -> Result<(), FileError> {
        if !part.holds_nonce() {
            return Ok(());
        }
        let (orders, nonce) = (self.open_orders()?, part.transaction.nonce);
        let parts: Vec<_> = orders.iter().flat_map(|order| &order.parts).collect();
        Elsewhere::note(&self.dir, std::iter::once(nonce..nonce + 1), part.signed_after, height, &parts)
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

/// A used nonce does not say which transaction used it, so it is enough only where nobody waits for the payment.
fn is_over(order: &Order, part: &Part, checkpoint: Checkpoint) -> bool {
    order.closed && part.transaction.nonce < checkpoint.nonce && (part.is_included() || !is_wanted(order, part))
}

fn is_wanted(order: &Order, part: &Part) -> bool {
    order.kind() != Kind::Void && part.state != PartState::Forgotten
}

/// A dead part stays if it is wanted, since the user may think it paid.
pub(super) fn retire(order: &mut Order, index: usize, death: PartState) -> Result<(), FileError> {
    if is_wanted(order, &order.parts[index]) { order.set_state(index, death) } else { order.discard_at(index) }
}

/// `winners` are the transactions that used each nonce.
fn retire_dead_parts(
    order: &mut Order,
    checkpoint: Checkpoint,
    winners: &BTreeMap<u64, Hash>,
) -> Result<(), FileError> {
    for index in (0..order.parts.len()).rev() {
        let part = &order.parts[index];
        if part.is_included() || part.is_dead() {
            continue;
        }
        if winners.get(&part.transaction.nonce).is_some_and(|id| *id != part.transaction.id()) {
            retire(order, index, PartState::Replaced)?;
        } else if checkpoint.outlives(&part.transaction) {
            retire(order, index, PartState::Expired)?;
        }
    }
    Ok(())
}
