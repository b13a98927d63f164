//! Which nonces are free, and proof of which transaction used one.

use std::collections::BTreeSet;
use std::ops::Range;

use neurochain_proto as pb;
use neurochain_shared::{Address, ChangeKind, DecodeError, Hash};
use tonic::Code;

use super::Part;
use super::order::Checkpoint;
use crate::endpoints::{Node, answer};
use crate::error::Fault;
use crate::history::read_feed;
use crate::{Client, Error, IncludedTransaction};

pub(super) struct NonceUser {
    pub transaction: IncludedTransaction,
    /// Whether it is also proven that none of its outputs is left out.
    pub is_whole: bool,
}

impl Client {
    /// The transaction that is proven to have used the sender's nonce. No other with that nonce can ever run.
    pub async fn nonce_user(&self, sender: Address, nonce: u64) -> Result<IncludedTransaction, Error> {
        let users = users_of(self, sender, nonce..nonce.saturating_add(1), Checkpoint::default(), None).await?;
        Ok(users.into_iter().next().ok_or(DecodeError::new("no transaction can use the last nonce"))?.transaction)
    }
}

/// The nonces from `first` on that no part holds.
pub(super) fn free_nonces<'a>(
    first: u64,
    parts: impl Iterator<Item = &'a Part>,
) -> impl Iterator<Item = u64> + 'static {
    let held: BTreeSet<_> = parts.filter(|part| part.holds_nonce()).map(|part| part.transaction.nonce).collect();
    (first..).filter(move |nonce| !held.contains(nonce))
}

/// The block in which another transaction is proven to have used this part's nonce.
pub(super) async fn rival_height(client: &Client, part: &Part) -> Option<u64> {
    let (id, sender, nonce) = (part.transaction.id(), part.transaction.sender, part.transaction.nonce);
    let users = users_of(client, sender, nonce..nonce + 1, part.signed_after, None).await.ok()?;
    users.into_iter().map(|user| user.transaction.status).find(|user| user.id != id)?.height
}

/// The transactions that used `nonces`, in order. They came `after` a checkpoint, and by the block `until` if known.
pub(super) async fn users_of(
    client: &Client,
    sender: Address,
    nonces: Range<u64>,
    after: Checkpoint,
    until: Option<u64>,
) -> Result<Vec<NonceUser>, Error> {
    let (shard, nonces) = (client.shard_of(sender), &nonces);
    let question = |node: Node| async move {
        let mut users = Vec::new();
        let ids = match ask_records(&node, sender, nonces.clone()).await {
            Err(Fault::Rpc(status)) if status.code() == Code::Unimplemented => {
                search_feed(&node, sender, nonces.clone(), after, until).await
            }
            ids => ids,
        };
        // The node only says where to look; the proof follows.
        for (nonce, id) in nonces.clone().zip(ids?) {
            let finding = client.finding(node.clone(), shard, id, None).await?.ok_or(Fault::Unproven)?;
            let proven = finding.inclusion.filter(|proven| (proven.sender, proven.nonce) == (sender, nonce));
            users.push(NonceUser { transaction: proven.ok_or(Fault::Unproven)?, is_whole: finding.outcome.verified });
        }
        Ok(users)
    };
    client.endpoints(shard)?.ask(question).await
}

async fn ask_records(node: &Node, sender: Address, nonces: Range<u64>) -> Result<Vec<Hash>, Fault> {
    let mut ids = Vec::new();
    for nonce in nonces {
        let user = answer(node.records().get_nonce(pb::GetNonceRequest { address: sender.to_string(), nonce })).await?;
        ids.push(user.transaction_id.as_slice().try_into()?);
    }
    Ok(ids)
}

/// For a node of release 0.1.0. Each nonce pays one fee.
async fn search_feed(
    node: &Node,
    sender: Address,
    nonces: Range<u64>,
    after: Checkpoint,
    until: Option<u64>,
) -> Result<Vec<Hash>, Fault> {
    let height = match until {
        Some(height) => height,
        None => node.status().await?.height,
    };
    let entries = read_feed(node.clone(), sender, &after.height.to_string(), height).await?;
    let fees: Vec<_> = entries.iter().filter(|entry| entry.kind == ChangeKind::Fee).collect();
    let id = |nonce: u64| fees.get(nonce.checked_sub(after.nonce)? as usize)?.transaction;
    nonces.map(id).collect::<Option<_>>().ok_or(Fault::Unproven)
}
