//! What a light client asks for, over gRPC and HTTP alike.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use neurochain_shared::limits::HEADERS_PER_PAGE;
use neurochain_shared::state_tree::StateProof;
use neurochain_shared::{Account, AccountKeys, Address, CertifiedHeader, Hash, Header, Parameters, ShardId, encode};

use super::backend::{ApiError, Backend};
use crate::handle::{Found, Unavailable};
use crate::store::{EventProof, History, View};

/// With the largest one on top, an answer stays under the 4 MiB that gRPC clients take by default.
const SET_CHANGE_PAGE_BYTES: usize = 2 << 20;

/// An entry of the state under a header's `prev_state_root`.
pub(crate) struct ProvenEntry<T> {
    pub value: T,
    pub proof: StateProof,
}

pub(crate) struct AccountProof<'a> {
    pub certified: &'a CertifiedHeader,
    pub account: ProvenEntry<Account>,
    pub keys: ProvenEntry<AccountKeys>,
}

/// `None` before the first block. The newest certified state is the one before the view's.
pub(crate) fn prove_account(view: &View, address: Address) -> Option<AccountProof<'_>> {
    let (state, certified) = view.parent.as_ref().zip(view.tip.as_ref())?;
    Some(AccountProof {
        certified,
        account: ProvenEntry { value: state.account(&address), proof: state.prove_account(&address) },
        keys: ProvenEntry { value: state.account_keys(&address), proof: state.prove_account_keys(&address) },
    })
}

pub(crate) fn prove_parameters(view: &View) -> Option<(&CertifiedHeader, ProvenEntry<Parameters>)> {
    let (state, certified) = view.parent.as_ref().zip(view.tip.as_ref())?;
    Some((certified, ProvenEntry { value: *state.parameters(), proof: state.prove_parameters() }))
}

/// The shard, height and hash of this shard's last restart, and of the last that it has accepted of each other.
pub(crate) fn last_restarts(view: &View) -> impl Iterator<Item = (ShardId, u64, Hash)> {
    let shards = 0..view.state.network().shards;
    shards.filter_map(|shard| view.state.last_restart(shard).map(|last| (shard, last.height, last.hash)))
}

impl Backend {
    /// The events behind a transaction's status. None until it is in a block.
    pub async fn prove_transaction(&self, found: &Found) -> Result<Vec<EventProof>, Unavailable> {
        let Found::Included(located) = found else { return Ok(Vec::new()) };
        let events = located.events.clone();
        self.read(&self.view(), move |history, view| history.prove(view, events)).await
    }

    pub async fn prove_events(&self, height: u64, indexes: Vec<usize>) -> Result<EventProof, ApiError> {
        let proving = move |history: &History, view: &View| {
            let block = if height <= view.height() { history.events(height)? } else { None };
            if let Some(count) = block.as_ref().map(|block| block.events.len())
                && indexes.iter().any(|index| *index >= count)
            {
                return Ok(Err(ApiError::Unknown(format!("block {height} has only {count} events"))));
            }
            let proof = block.map(|_| history.prove(view, BTreeMap::from([(height, indexes)]))).transpose()?;
            let unproven = || ApiError::Unknown(format!("this node cannot prove the events of block {height}"));
            Ok(proof.and_then(|mut proofs| proofs.pop()).ok_or_else(unproven))
        };
        self.read(&self.view(), proving).await?
    }

    /// One page, newest first, and on request the last height's certificate unless that is pruned.
    pub async fn headers(
        &self,
        heights: RangeInclusive<u64>,
        certify: bool,
    ) -> Result<(Vec<Header>, Option<CertifiedHeader>), Unavailable> {
        let page = move |history: &History, view: &View| {
            let (last, headers) = (*heights.end(), history.headers(view, heights, HEADERS_PER_PAGE)?);
            let certified = if certify && !headers.is_empty() { history.certified_header(last)? } else { None };
            Ok((headers, certified))
        };
        self.read(&self.view(), page).await
    }

    /// One page of canonical bytes, oldest first.
    pub async fn set_changes(&self, trusted_set: u64) -> Result<Vec<Vec<u8>>, Unavailable> {
        let page = move |history: &History, view: &View| {
            let (mut changes, mut page, mut bytes) =
                (history.set_changes(trusted_set, view.state.set().id().number), vec![], 0);
            while bytes < SET_CHANGE_PAGE_BYTES
                && let Some(change) = changes.next()
            {
                let change = encode(&change?);
                bytes += change.len();
                page.push(change);
            }
            Ok(page)
        };
        self.read(&self.view(), page).await
    }
}
