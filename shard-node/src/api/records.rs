//! The answers about one account's past that gRPC and HTTP share.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::sync::Arc;

use neurochain_proto::AccountEvent;
use neurochain_shared::{Address, Amount, BalanceChange, Hash};

use super::backend::{ApiError, Backend};
use super::feed::{Effort, changes_of, genesis_changes, message, page_limit};
use crate::gaps::Gap;
use crate::store::{Credit, History, StoreError, View};

const DEFAULT_PAGE_EVENTS: usize = 100;

pub(crate) struct HistoryRequest {
    pub address: String,
    pub before: String,
    pub limit: Option<usize>,
    pub from_ms: Option<u64>,
    pub to_ms: Option<u64>,
}

/// Only earlier changes are given. Its text is a change's id, or `HEIGHT` for the start of that block.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Before {
    height: u64,
    index: usize,
}

pub(crate) struct HistoryPage {
    /// Newest first.
    pub events: Vec<AccountEvent>,
    pub cursor: Before,
    pub more: bool,
    address: Address,
    limit: usize,
}

impl Before {
    fn block(height: u64) -> Self {
        Self { height, index: 0 }
    }

    /// The newest block that has something before it.
    fn last_block(self) -> Option<u64> {
        self.height.checked_sub((self.index == 0).into())
    }
}

impl FromStr for Before {
    type Err = ApiError;

    fn from_str(text: &str) -> Result<Self, ApiError> {
        let (height, index) = text.split_once('-').unwrap_or((text, "0"));
        let parsed = height.parse().ok().zip(index.parse().ok()).map(|(height, index)| Self { height, index });
        parsed.ok_or_else(|| ApiError::malformed("a cursor is an event's id, such as 41-6, or a height"))
    }
}

impl fmt::Display for Before {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.index {
            0 => write!(f, "{}", self.height),
            index => write!(f, "{}-{index}", self.height),
        }
    }
}

impl Backend {
    pub async fn history(self: &Arc<Self>, request: HistoryRequest) -> Result<HistoryPage, ApiError> {
        let (address, limit) = (self.local_address(&request.address)?, page_limit(request.limit, DEFAULT_PAGE_EVENTS)?);
        let times = request.from_ms.unwrap_or(0)..=request.to_ms.unwrap_or(u64::MAX);
        if times.is_empty() {
            return Err(ApiError::malformed("from_ms is after to_ms"));
        }
        let (backend, view) = (self.clone(), self.view());
        let cursor =
            if request.before.is_empty() { Before::block(view.height() + 1) } else { request.before.parse()? };
        // Going on from here would leave out the blocks between.
        require_block(&view, cursor.last_block().unwrap_or(0))?;
        let fill = move |history: &History, view: &View| {
            let mut page = HistoryPage { events: Vec::new(), cursor, more: false, address, limit };
            let (first, last) = history.heights_within(view, times)?.into_inner();
            let Some(last) = cursor.last_block().map(|block| block.min(last)).filter(|last| first <= *last) else {
                return Ok(Ok(page));
            };
            let gap = history.catalog.heights().last_gap_in(first.max(1)..=last);
            let first = gap.as_ref().map_or(first, |gap| gap.end() + 1);
            if let Some(gap) = gap.clone().filter(|_| first > last) {
                return Ok(Err(ApiError::HistoryGone(Gap(gap))));
            }
            page.add_blocks(history, first.max(1)..=last)?;
            if first == 0 && !page.more {
                page.add_block(0, 0, genesis_changes(&backend.genesis, view.state.shard()));
            }
            if gap.is_some() && !page.more {
                (page.cursor, page.more) = (Before::block(first), true);
            }
            Ok(Ok(page))
        };
        self.read(&view, fill).await?
    }

    /// The spendable balance after a block.
    pub async fn past_balance(self: &Arc<Self>, address: Address, height: u64) -> Result<Amount, ApiError> {
        let (backend, view) = (self.clone(), self.view());
        require_block(&view, height)?;
        let lookup = move |history: &History, view: &View| {
            let genesis_balance = || {
                let changes = genesis_changes(&backend.genesis, view.state.shard());
                changes.filter(|(_, change)| change.address == address).map(|(_, change)| change.amount).sum()
            };
            history.balance_at(view, address, height, genesis_balance)
        };
        self.read(&view, lookup).await?.map_err(|gap| {
            ApiError::BlocksMissing(format!(
                "this node cannot tell a balance at height {height}: it lacks {gap}, since it started from a snapshot"
            ))
        })
    }

    /// The transaction that used the nonce, and its block.
    pub async fn nonce_user(&self, address: &str, nonce: u64) -> Result<(Hash, u64), ApiError> {
        let (sender, view) = (self.local_address(address)?, self.view());
        let lookup = move |history: &History, view: &View| {
            let (next, height) = (view.state.account(&sender).nonce, view.height());
            if nonce >= next {
                let unused = format!("nonce {nonce} is unused as of height {height}: the account's next is {next}");
                return Ok(Err(ApiError::Unknown(unused)));
            }
            let skipped = || {
                ApiError::BlocksMissing(format!(
                    "nonce {nonce} is used, in a block that this node lacks since it started from a snapshot"
                ))
            };
            Ok(history.nonce_user(view, sender, nonce)?.ok_or_else(skipped))
        };
        self.read(&view, lookup).await?
    }

    pub async fn credit(&self, id: Hash) -> Result<Credit, ApiError> {
        let unknown =
            || ApiError::Unknown(format!("this node has no record of {id}, which does not mean that it is unpaid"));
        self.read(&self.view(), move |history, view| history.credit(view, id)).await?.ok_or_else(unknown)
    }
}

fn require_block(view: &View, block: u64) -> Result<(), ApiError> {
    let (shard, height) = (view.state.shard(), view.height());
    if block <= height { Ok(()) } else { Err(ApiError::HeightAhead { block, shard, height }) }
}

impl HistoryPage {
    fn add_blocks(&mut self, history: &History, heights: RangeInclusive<u64>) -> Result<(), StoreError> {
        // The cursor's block may have no more to give, and one block more shows that the page is not the last.
        let (blocks, mut effort) = (history.catalog.last_blocks(self.address, heights, self.limit + 2)?, Effort::new());
        for height in blocks.into_iter().rev() {
            self.more |= self.events.len() == self.limit || effort.is_spent();
            if self.more {
                break;
            }
            let block = history.catalogued_events(height)?;
            effort.spend_on(&block);
            self.add_block(height, history.time_of(height)?, changes_of(&block.events, 0));
        }
        Ok(())
    }

    fn add_block<'a>(&mut self, height: u64, time_ms: u64, changes: impl Iterator<Item = (usize, BalanceChange<'a>)>) {
        let is_wanted = |index, address| address == self.address && Before { height, index } < self.cursor;
        let wanted: Vec<_> = changes.filter(|(index, change)| is_wanted(*index, change.address)).collect();
        for (index, change) in wanted.into_iter().rev() {
            if self.events.len() == self.limit {
                self.more = true;
                return;
            }
            self.cursor = Before { height, index };
            self.events.push(message(height, index, time_ms, &change));
        }
        self.cursor = Before::block(height);
    }
}
