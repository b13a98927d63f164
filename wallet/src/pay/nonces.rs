//! Which nonces are free, and proof of which transaction used one.

use std::collections::BTreeSet;
use std::ops::Range;

use neurochain_shared::{Address, ChangeKind};

use super::Part;
use super::order::Checkpoint;
use crate::endpoints::Node;
use crate::error::Fault;
use crate::history::read_feed;
use crate::{Client, Error, IncludedTransaction};

pub(super) struct NonceUser {
    pub transaction: IncludedTransaction,
    /// Whether it is also proven that none of its outputs is left out.
    pub is_whole: bool,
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
        let height = match until {
            Some(height) => height,
            None => node.status().await?.height,
        };
        let entries = read_feed(node.clone(), sender, &after.height.to_string(), height).await?;
        // Each nonce pays one fee. The feed only says where to look; the proof follows.
        let fees: Vec<_> = entries.iter().filter(|entry| entry.kind == ChangeKind::Fee).collect();
        let mut users = Vec::new();
        for nonce in nonces.clone() {
            let fee = nonce.checked_sub(after.nonce).and_then(|earlier| fees.get(earlier as usize));
            let id = fee.and_then(|fee| fee.transaction).ok_or(Fault::Unproven)?;
            let finding = client.finding(node.clone(), shard, id, None).await?.ok_or(Fault::Unproven)?;
            let proven = finding.inclusion.filter(|proven| (proven.sender, proven.nonce) == (sender, nonce));
            users.push(NonceUser { transaction: proven.ok_or(Fault::Unproven)?, is_whole: finding.outcome.verified });
        }
        Ok(users)
    };
    client.endpoints(shard)?.ask(question).await
}
