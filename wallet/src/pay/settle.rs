//! Learning what became of the parts that no command waits for, such as those of `--no-wait`.

use std::cmp::Reverse;
use std::time::Duration;

use futures::{StreamExt, stream};
use neurochain_shared::TransactionStatus;
use tokio::time::sleep;

use super::journal::{checkpoint_of, retire};
use super::nonces::rival_height;
use super::order::Kind;
use super::{Journal, Order, Part, PartState};
use crate::{Client, Error};

const SETTLE_TIME: Duration = Duration::from_secs(30);
const PARTS_ASKED_AT_ONCE: usize = 8;

/// Each is proven.
enum Fate {
    Ended(TransactionStatus),
    Included,
    Replaced { height: u64 },
}

impl Journal {
    /// Records what the nodes prove within 30 seconds about the transactions of finished commands.
    pub async fn settle(&self, client: &Client) -> Result<(), Error> {
        let checkpoint = checkpoint_of(&client.balance(self.sender).await?);
        let _turn = self.lock().await?;
        self.settle_below(client, checkpoint.nonce, SETTLE_TIME).await?;
        self.advance(checkpoint, None)?;
        Ok(())
    }

    /// The nonces below `used` are proven to be used. What is not proven in time stays as it is. Needs the lock.
    pub(super) async fn settle_below(&self, client: &Client, used: u64, patience: Duration) -> Result<(), Error> {
        let mut orders = self.open_orders()?;
        orders.retain(|order| order.closed && !order.is_running());
        let mut unsettled = Vec::new();
        for (position, order) in orders.iter().enumerate() {
            let parts = order.parts.iter().enumerate();
            let parts = parts.filter(|(_, part)| part.transaction.nonce < used && needs_proof(order, part));
            unsettled.extend(parts.map(|(index, part)| (position, index, part.clone())));
        }
        // The newest first, so that old ones which no node can prove hold up no others.
        unsettled.sort_by_key(|(_, _, part)| Reverse(part.transaction.nonce));
        let ask = |(position, index, part): (usize, usize, Part)| async move {
            fate_of(client, &part).await.map(|fate| (position, index, fate))
        };
        let answers = stream::iter(unsettled).map(ask).buffer_unordered(PARTS_ASKED_AT_ONCE);
        let answers: Vec<_> = answers.take_until(sleep(patience)).collect().await;
        let mut fates: Vec<_> = answers.into_iter().flatten().collect();
        // From the back, since a part that is discarded moves the later ones.
        fates.sort_by_key(|(_, index, _)| Reverse(*index));
        for (position, index, fate) in fates {
            let order = &mut orders[position];
            match fate {
                Fate::Ended(status) => order.set_ended(index, status)?,
                Fate::Included => order.set_state(index, PartState::Included)?,
                Fate::Replaced { height } => {
                    self.note_rival(&order.parts[index], height)?;
                    retire(order, index, PartState::Replaced)?;
                }
            }
        }
        Ok(())
    }
}

fn needs_proof(order: &Order, part: &Part) -> bool {
    let is_open = part.ended.is_none() && !part.is_dead();
    match order.kind() {
        Kind::Void => false,
        // An edited copy of it needs to know which rows are paid.
        Kind::List => is_open,
        Kind::Unnamed | Kind::Reference => is_open && matches!(part.state, PartState::Signed | PartState::Refused),
    }
}

async fn fate_of(client: &Client, part: &Part) -> Option<Fate> {
    let transaction = &part.transaction;
    let finding = client.best_finding(client.shard_of(transaction.sender), transaction.id(), Some(transaction)).await;
    match finding.ok().flatten() {
        Some(finding) if finding.outcome.verified && finding.outcome.status.state.is_final() => {
            Some(Fate::Ended(finding.outcome.status))
        }
        Some(finding) if finding.inclusion.is_some() => Some(Fate::Included),
        _ => rival_height(client, part).await.map(|height| Fate::Replaced { height }),
    }
}
