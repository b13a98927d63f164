//! Cancelling: a race for the nonce between a transaction and a void one with a higher fee.

use std::time::Duration;

use neurochain_shared::Hash;
use serde::Serialize;

use super::nonces::users_of;
use super::terms::outbidding;
use super::turn::Turn;
use super::{Declined, Part, Payer};
use crate::{Balance, Error};

/// Proven either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Cancellation {
    pub id: Hash,
    /// `false` if it was in a block first.
    pub cancelled: bool,
}

pub(super) async fn cancel(payer: &Payer, id: Hash, patience: Duration) -> Result<Vec<Cancellation>, Error> {
    let (client, sender) = (&payer.client, payer.journal.sender);
    let lock = payer.journal.lock().await?;
    let mut order = payer.journal.idle_order_with(id)?;
    let mut targets = order.parts.clone();
    targets.retain(|part| part.ended.is_none() || part.transaction.id() == id);
    // First, so that whatever fails below, the wallet sends them no more.
    order.forget()?;

    let mut turn = Turn::begin(payer, lock, &order).await?;
    let checkpoint = turn.checkpoint;
    let is_dead = |part: &Part| part.is_dead() || checkpoint.outlives(&part.transaction);
    let mut dead: Vec<_> = targets.iter().filter(|part| is_dead(part)).map(|part| part.transaction.id()).collect();
    let racing: Vec<_> = targets.iter().filter(|part| part.ended.is_none() && !is_dead(part)).collect();
    if let (Some(first), Some(last)) = (racing.first(), racing.last()) {
        let nonces = first.transaction.nonce..last.transaction.nonce + 1;
        turn.send_along(last.transaction.nonce).await?;
        let voids = turn.plan_voids(&order, nonces.end).await?;
        for void in &voids {
            let rivals = racing.iter().filter(|part| part.transaction.nonce == void.nonce);
            if let Some(least) = rivals.map(|part| outbidding(part.transaction.fee)).find(|least| void.fee < *least) {
                return Err(Declined::FeeTooLow { fee: void.fee, least }.into());
            }
        }
        turn.send_voids(&order, voids).await?;
        let others = turn.others.iter().flat_map(|other| &other.parts);
        let holder = others.filter(|part| part.holds_nonce()).find(|part| part.transaction.nonce + 1 == nonces.end);
        let holder = holder.map(|part| part.transaction.clone());
        drop(turn);

        let waited = match holder {
            Some(holder) => client.follow(&holder, &payer.queue(&order).await?, patience, |_| {}).await.map(drop),
            None => Ok(()),
        };
        if let Err(Error::Unfinished { last, .. }) = waited {
            return Err(Error::Unfinished { id, last });
        }
        let is_used = |balance: &Balance| balance.account.nonce >= nonces.end;
        if !is_used(&client.await_balance(sender, client.newest_balance(sender).await?, is_used).await?) {
            waited?;
            return Err(Error::Undecided { id });
        }
        let after = racing.iter().map(|part| part.signed_after).min().unwrap_or_default();
        let users = users_of(client, sender, nonces, after, None).await?;
        let ids = racing.iter().map(|part| part.transaction.id());
        dead.extend(ids.filter(|id| users.iter().all(|user| user.transaction.status.id != *id)));
    } else {
        drop(turn);
    }

    let _turn = payer.journal.lock().await?;
    order.discard(|part| dead.contains(&part.transaction.id()))?;
    drop(order);
    let ids = targets.iter().map(|part| part.transaction.id());
    Ok(ids.map(|id| Cancellation { id, cancelled: dead.contains(&id) }).collect())
}
