//! The feed of final balance changes. Block 0 holds the genesis balances.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use neurochain_proto::AccountEvent;
use neurochain_shared::{Address, Amount, BalanceChange, ChangeKind};

use super::backend::{ApiError, Backend};
use crate::health::Condition;
use crate::store::{History, StoreError, View};

pub const MAX_PAGE_EVENTS: usize = 1_000;
/// A page ends after this many changes and blocks were looked at, however few matched.
const MAX_PAGE_STEPS: usize = 20_000;
const MAX_ADDRESSES: usize = 10_000;
/// A node may be this far behind the one that gave a cursor, without knowing it. That is 20 s of a busy shard.
const MAX_UNSEEN_BLOCKS: u64 = 100;
/// Each event has this many places in its block's numbering, so that an id leads straight to it.
const CHANGES_PER_EVENT: usize = 2;

/// The next change to give. Its text is the id of the one before: `HEIGHT-INDEX`, `HEIGHT` for the
/// end of that block, or nothing for the start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Cursor {
    height: u64,
    index: usize,
}

impl FromStr for Cursor {
    type Err = ApiError;

    fn from_str(text: &str) -> Result<Self, ApiError> {
        let parsed = || match text.split_once('-') {
            None if text.is_empty() => Some(Self::default()),
            None => Some(Self { height: text.parse::<u64>().ok()?.checked_add(1)?, index: 0 }),
            Some((height, index)) => {
                Some(Self { height: height.parse().ok()?, index: index.parse::<u32>().ok()? as usize + 1 })
            }
        };
        parsed().ok_or_else(|| ApiError::malformed("a cursor is an event's id, such as 41-6, or a height"))
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.height, self.index) {
            (0, 0) => Ok(()),
            (height, 0) => write!(f, "{}", height - 1),
            (height, index) => write!(f, "{height}-{}", index - 1),
        }
    }
}

impl Cursor {
    /// The block that it waits for or is in.
    pub fn height(self) -> u64 {
        self.height
    }
}

/// Empty for all accounts.
#[derive(Clone)]
pub(crate) struct Filter(Arc<BTreeSet<Address>>);

pub(crate) struct Page {
    pub events: Vec<AccountEvent>,
    pub cursor: Cursor,
    filter: Filter,
    limit: usize,
    steps: usize,
}

impl Backend {
    /// Refuses a cursor that no node of this shard is likely to have given.
    pub fn event_cursor(&self, text: &str) -> Result<Cursor, ApiError> {
        let (cursor, health, view) = (text.parse::<Cursor>()?, self.health(), self.view());
        let block = cursor.height - u64::from(cursor.index == 0 && cursor.height > 0);
        // A stepped shard has no node that is further on, so such a cursor is from before a revert.
        let unseen = if self.is_stepped { 0 } else { MAX_UNSEEN_BLOCKS };
        if block <= health.sync_target.unwrap_or(health.height).saturating_add(unseen) {
            return Ok(cursor);
        }
        let may_lag = health.condition != Condition::Ok;
        Err(ApiError::CursorAhead { block, shard: view.state.shard(), height: view.height(), may_lag })
    }

    pub fn event_filter(&self, addresses: Vec<String>) -> Result<Filter, ApiError> {
        if addresses.len() > MAX_ADDRESSES {
            return Err(ApiError::malformed(format!("a filter has at most {MAX_ADDRESSES} addresses")));
        }
        Ok(Filter(Arc::new(addresses.iter().map(|text| self.local_address(text)).collect::<Result<_, _>>()?)))
    }

    pub async fn events(self: &Arc<Self>, cursor: Cursor, filter: Filter, limit: usize) -> Result<Page, ApiError> {
        let (backend, mut page) = (self.clone(), Page { events: Vec::new(), cursor, filter, limit, steps: 0 });
        let fill = move |history: &History, view: &View| {
            if page.cursor.height == 0 {
                let funded =
                    backend.genesis.accounts_of(view.state.shard()).filter(|account| account.balance > Amount::ZERO);
                let kind = ChangeKind::Genesis;
                let changes = funded.map(|account| BalanceChange {
                    address: account.address,
                    kind,
                    amount: account.balance,
                    transaction: None,
                    transfer: None,
                    validator: None,
                });
                page.add_block(changes.enumerate());
            }
            page.add_blocks(history, view)?;
            if page.cursor != cursor || cursor.height > view.height() {
                return Ok(Ok(page));
            }
            let earliest = history.next_with_receipts(view, cursor.height)? - 1;
            Ok(Err(ApiError::CursorGone { missing: cursor.height, earliest }))
        };
        self.read(&self.view(), fill).await?
    }
}

impl Page {
    fn is_full(&self) -> bool {
        self.events.len() >= self.limit || self.steps >= MAX_PAGE_STEPS
    }

    /// Stops before a block that has no receipts.
    fn add_blocks(&mut self, history: &History, view: &View) -> Result<(), StoreError> {
        while !self.is_full()
            && self.cursor.height <= view.height()
            && let Some(block) = history.events(self.cursor.height)?
        {
            let events = block.events.iter().enumerate().skip(self.cursor.index / CHANGES_PER_EVENT);
            self.add_block(events.flat_map(|(at, event)| (at * CHANGES_PER_EVENT..).zip(event.balance_changes())));
        }
        Ok(())
    }

    fn add_block<'a>(&mut self, changes: impl Iterator<Item = (usize, BalanceChange<'a>)>) {
        let Cursor { height, index: first } = self.cursor;
        for (index, change) in changes.skip_while(|(index, _)| *index < first) {
            if self.is_full() {
                return;
            }
            (self.steps, self.cursor.index) = (self.steps + 1, index + 1);
            if self.filter.0.is_empty() || self.filter.0.contains(&change.address) {
                self.events.push(message(self.cursor, &change));
            }
        }
        (self.steps, self.cursor) = (self.steps + 1, Cursor { height: height + 1, index: 0 });
    }
}

fn message(after: Cursor, change: &BalanceChange) -> AccountEvent {
    let is_deposit = change.kind == ChangeKind::Deposit;
    let counterparty = change.transfer.map(|transfer| if is_deposit { transfer.from } else { transfer.to });
    AccountEvent {
        id: after.to_string(),
        height: after.height,
        address: change.address.to_string(),
        kind: change.kind.to_string(),
        change: change.signed_amount(),
        counterparty: counterparty.or(change.validator).map(|address| address.to_string()).unwrap_or_default(),
        transaction_id: change.transaction.map(|id| id.0.into()).unwrap_or_default(),
        output: change.transfer.map(|transfer| transfer.output.into()),
        memo: change.transfer.map(|transfer| transfer.memo.clone()).unwrap_or_default(),
    }
}
