//! The feed of final balance changes. Block 0 holds the genesis balances.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use neurochain_proto::AccountEvent;
use neurochain_shared::{Address, Amount, BalanceChange, ChangeKind, Event, Genesis, ShardId};

use super::backend::{ApiError, Backend};
use crate::health::Condition;
use crate::store::{BlockEvents, History, StoreError, View};

pub const MAX_PAGE_EVENTS: usize = 1_000;
/// A page ends once it has read this many events, however few matched.
const MAX_EVENTS_READ: usize = 500_000;
/// Finding a block costs about as much as reading this many events.
const EVENTS_PER_BLOCK_READ: usize = 25;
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
    effort: Effort,
}

/// What a page has read.
pub(super) struct Effort(usize);

impl Effort {
    pub fn new() -> Self {
        Self(0)
    }

    pub fn spend_on(&mut self, block: &BlockEvents) {
        self.0 += EVENTS_PER_BLOCK_READ + block.events.len();
    }

    pub fn is_spent(&self) -> bool {
        self.0 >= MAX_EVENTS_READ
    }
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
        let (backend, mut page) =
            (self.clone(), Page { events: Vec::new(), cursor, filter, limit, effort: Effort::new() });
        let fill = move |history: &History, view: &View| {
            if page.cursor.height == 0 {
                page.add_block(genesis_changes(&backend.genesis, view.state.shard()), || Ok(0))?;
            }
            if page.filter.0.is_empty() {
                page.add_blocks(history, view)?;
            } else {
                page.add_matching_blocks(history, view)?;
            }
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
        self.events.len() >= self.limit || self.effort.is_spent()
    }

    /// Stops before a block that has no receipts.
    fn add_blocks(&mut self, history: &History, view: &View) -> Result<(), StoreError> {
        while !self.is_full()
            && self.cursor.height <= view.height()
            && let Some(block) = history.events(self.cursor.height)?
        {
            self.add_events(history, &block)?;
        }
        Ok(())
    }

    /// The same, but reads only the blocks that the catalog names.
    fn add_matching_blocks(&mut self, history: &History, view: &View) -> Result<(), StoreError> {
        let first = self.cursor.height;
        let reach = history.catalog.reach(first, self.filter.0.len()).min(view.height());
        let last = history.catalog.heights().stretch_of(first).map(|known| reach.min(*known.end()));
        let Some(last) = last.filter(|last| first <= *last && !self.is_full()) else { return Ok(()) };
        let (blocks, last) = history.catalog.first_blocks(&self.filter.0, first..=last, self.limit)?;
        for height in blocks.into_iter().chain([last + 1]) {
            if height > self.cursor.height {
                self.cursor = Cursor { height, index: 0 };
            }
            if self.is_full() || height > last {
                break;
            }
            self.add_events(history, &*history.catalogued_events(height)?)?;
            if self.cursor.height == height {
                break;
            }
        }
        Ok(())
    }

    fn add_events(&mut self, history: &History, block: &BlockEvents) -> Result<(), StoreError> {
        self.effort.spend_on(block);
        self.add_block(changes_of(&block.events, self.cursor.index), || history.time_of(block.height))
    }

    fn add_block<'a>(
        &mut self,
        changes: impl Iterator<Item = (usize, BalanceChange<'a>)>,
        time_ms: impl FnOnce() -> Result<u64, StoreError>,
    ) -> Result<(), StoreError> {
        let (Cursor { height, index: first }, Filter(addresses)) = (self.cursor, &self.filter);
        let is_wanted = |address| addresses.is_empty() || addresses.contains(&address);
        let mut wanted = changes.filter(|(index, change)| *index >= first && is_wanted(change.address)).peekable();
        let time_ms = if wanted.peek().is_some() { time_ms()? } else { 0 };
        for (index, change) in wanted {
            if self.events.len() >= self.limit {
                return Ok(());
            }
            self.cursor.index = index + 1;
            self.events.push(message(height, index, time_ms, &change));
        }
        self.cursor = Cursor { height: height + 1, index: 0 };
        Ok(())
    }
}

pub(super) fn page_limit(asked: Option<usize>, default: usize) -> Result<usize, ApiError> {
    let limit = Some(asked.unwrap_or(default)).filter(|limit| (1..=MAX_PAGE_EVENTS).contains(limit));
    limit.ok_or_else(|| ApiError::malformed(format!("limit is from 1 to {MAX_PAGE_EVENTS}")))
}

/// Each with its index in the block, from the event that has the index `first` on.
pub(super) fn changes_of(events: &[Event], first: usize) -> impl Iterator<Item = (usize, BalanceChange<'_>)> {
    let events = events.iter().enumerate().skip(first / CHANGES_PER_EVENT);
    events.flat_map(|(at, event)| (at * CHANGES_PER_EVENT..).zip(event.balance_changes()))
}

pub(super) fn genesis_changes(genesis: &Genesis, shard: ShardId) -> impl Iterator<Item = (usize, BalanceChange<'_>)> {
    let funded = genesis.accounts_of(shard).filter(|account| account.balance > Amount::ZERO);
    let changes = funded.map(|account| BalanceChange {
        address: account.address,
        kind: ChangeKind::Genesis,
        amount: account.balance,
        transaction: None,
        transfer: None,
        validator: None,
    });
    changes.enumerate()
}

pub(super) fn message(height: u64, index: usize, time_ms: u64, change: &BalanceChange) -> AccountEvent {
    let is_deposit = change.kind == ChangeKind::Deposit;
    let counterparty = change.transfer.map(|transfer| if is_deposit { transfer.from } else { transfer.to });
    AccountEvent {
        id: format!("{height}-{index}"),
        height,
        time_ms,
        address: change.address.to_string(),
        kind: change.kind.to_string(),
        change: change.signed_amount(),
        counterparty: counterparty.or(change.validator).map(|address| address.to_string()).unwrap_or_default(),
        transaction_id: change.transaction.map(|id| id.0.into()).unwrap_or_default(),
        output: change.transfer.map(|transfer| transfer.output.into()),
        memo: change.transfer.map(|transfer| transfer.memo.clone()).unwrap_or_default(),
    }
}
