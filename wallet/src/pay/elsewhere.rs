//! What the account has sent without this journal: before its key was recovered, from another machine, or offline.
//!
//! References are not on the chain, so any of those payments may have had the one that is asked for now. The
//! journal notes their nonces, and reads them back before it signs for a reference or a list.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use neurochain_files::FileError;
use neurochain_shared::{Action, Address, Hash, TransferState};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::nonces::users_of;
use super::order::Checkpoint;
use super::repeats::{likeness, likeness_of};
use super::{Declined, Part, disk};
use crate::text::FORMAT;
use crate::{Client, Error};

const FILE: &str = "elsewhere.json";
/// Each takes a proof to read.
const MAX_UNREAD: u64 = 1_000;
/// They fill about 3 MB.
const MAX_PAYMENTS: usize = 20_000;
const READ_TIME: Duration = Duration::from_secs(60);
/// The likeness of every action that is no payment.
const NO_PAYMENT: Hash = Hash([0; 32]);

#[derive(Serialize, Deserialize)]
pub(super) struct Elsewhere {
    format: u32,
    unread: Vec<Gap>,
    /// The nonces that came after `MAX_UNREAD` others, and are only counted.
    overflow: u64,
    /// A transaction that made each payment, by the payment's likeness.
    payments: BTreeMap<Hash, Hash>,
}

/// Nonces that were used between a checkpoint and a later block.
#[derive(Serialize, Deserialize)]
struct Gap {
    nonces: Range<u64>,
    after: Checkpoint,
    until: u64,
    /// The journal's own transactions that may have used them.
    own: Vec<Hash>,
}

impl Elsewhere {
    /// Notes the nonces between two checkpoints that none of the journal's `parts` holds.
    pub fn note_unheld(dir: &Path, after: Checkpoint, until: Checkpoint, parts: &[&Part]) -> Result<(), FileError> {
        let holders = parts.iter().filter(|part| part.holds_nonce());
        let held: BTreeSet<_> = holders.map(|part| part.transaction.nonce).collect();
        let (mut start, mut gaps) = (after.nonce, Vec::new());
        for &end in held.range(after.nonce..until.nonce).chain([&until.nonce]) {
            gaps.extend((start < end).then_some(start..end));
            start = end.saturating_add(1);
        }
        Self::note(dir, gaps.into_iter(), after, until.height, parts)
    }

    pub fn note(
        dir: &Path,
        gaps: impl ExactSizeIterator<Item = Range<u64>>,
        after: Checkpoint,
        until: u64,
        parts: &[&Part],
    ) -> Result<(), FileError> {
        if gaps.len() == 0 {
            return Ok(());
        }
        let mut elsewhere = Self::read(dir)?;
        for nonces in gaps {
            if elsewhere.count() > MAX_UNREAD {
                elsewhere.overflow += nonces.end - nonces.start;
                continue;
            }
            let own = parts.iter().filter(|part| nonces.contains(&part.transaction.nonce));
            elsewhere.unread.push(Gap { own: own.map(|part| part.transaction.id()).collect(), nonces, after, until });
        }
        disk::write(&dir.join(FILE), &elsewhere)
    }

    /// Fails if one of `actions` may have been made already. A user who `trusts` the journal says that none was,
    /// and lets go of what cannot be read.
    pub async fn check(
        dir: &Path,
        client: &Client,
        sender: Address,
        actions: &[Action],
        trusts: bool,
    ) -> Result<(), Error> {
        let mut elsewhere = Self::read(dir)?;
        let count = elsewhere.count();
        if count > 0 {
            let reading = timeout(READ_TIME, elsewhere.read_back(client, sender)).await;
            match reading.unwrap_or_else(|_| Err("the nodes take too long".into())) {
                Ok(payments) => elsewhere.payments = payments,
                Err(_) if trusts => {}
                Err(cause) => return Err(Declined::UnknownPast { count, cause, are_waiting: false }.into()),
            }
            (elsewhere.unread, elsewhere.overflow) = (Vec::new(), 0);
            disk::write(&dir.join(FILE), &elsewhere)?;
        }
        let mut likenesses = actions.iter().flat_map(|action| match action.outputs() {
            [] => vec![NO_PAYMENT],
            outputs => outputs.iter().map(likeness_of).collect(),
        });
        match likenesses.find_map(|likeness| elsewhere.payments.get(&likeness)) {
            Some(&id) if !trusts => Err(Declined::PaidElsewhere { id }.into()),
            _ => Ok(()),
        }
    }

    fn read(dir: &Path) -> Result<Self, FileError> {
        let nothing = Self { format: FORMAT, unread: Vec::new(), overflow: 0, payments: BTreeMap::new() };
        Ok(disk::read_if_there(&dir.join(FILE))?.unwrap_or(nothing))
    }

    fn count(&self) -> u64 {
        let lengths = self.unread.iter().map(|gap| gap.nonces.end.saturating_sub(gap.nonces.start));
        lengths.fold(self.overflow, u64::saturating_add)
    }

    /// The payments that are known, and those that the unread transactions are proven to have made.
    async fn read_back(&self, client: &Client, sender: Address) -> Result<BTreeMap<Hash, Hash>, String> {
        if self.count() > MAX_UNREAD {
            return Err(format!("it reads at most {MAX_UNREAD}"));
        }
        let mut payments = self.payments.clone();
        for gap in &self.unread {
            let users = users_of(client, sender, gap.nonces.clone(), gap.after, Some(gap.until)).await;
            for user in users.map_err(|cause| cause.to_string())? {
                let status = user.transaction.status;
                if gap.own.contains(&status.id) {
                    continue;
                }
                if !user.is_whole {
                    return Err(format!("no node proves all of {}", status.id));
                }
                let paid = status.outputs.iter().filter(|output| output.state != TransferState::Refunded);
                payments.extend(paid.map(|output| (likeness(output.to, output.amount, &output.memo), status.id)));
                payments.extend(status.outputs.is_empty().then_some((NO_PAYMENT, status.id)));
            }
            if payments.len() > MAX_PAYMENTS {
                return Err(format!("it keeps at most {MAX_PAYMENTS} such payments"));
            }
        }
        Ok(payments)
    }
}
