//! Sending a whole balance.
//!
//! A sweep asks for an empty account, not for an amount. So a repeat cannot pay too much, and it needs no reference.

use std::time::Duration;

use neurochain_shared::{Action, Address, Amount, Output};

use super::{Order, Payer};
use crate::{Error, Outcome};

/// One transaction of a sweep, at its end.
#[derive(Clone, Debug)]
pub struct Swept {
    pub amount: Amount,
    pub outcome: Outcome,
    /// Whether an interrupted sweep had signed it.
    pub resumed: bool,
}

impl Payer {
    /// Sees interrupted sweeps with this `to` and `memo` to their end. Then sends all that is left after the fee and
    /// the journal's waiting payments, if that is anything. `report` gets each transaction before the journal lets
    /// go of it.
    pub async fn sweep(
        &self,
        to: Address,
        memo: &str,
        patience: Duration,
        mut report: impl FnMut(Swept),
    ) -> Result<(), Error> {
        // No payment is of zero, so this names sweeps alone. The amount is set when it is signed.
        let action = Action::Pay(vec![Output { to, amount: Amount::ZERO, memo: memo.into() }]);
        let journal = self.journal.clone().resuming(true);
        loop {
            let mut order = journal.order(&action, None).await?;
            order.takes_all = true;
            let resumed = !order.parts.is_empty();
            match self.sweep_once(&mut order, &action, patience).await {
                Ok(outcome) => {
                    let amount = order.parts[0].transaction.action.outputs()[0].amount;
                    report(Swept { amount, outcome, resumed });
                    order.close()?;
                }
                Err(Error::InsufficientBalance { .. }) => return Ok(()),
                // As after a rise of the fees. Should it pay after all, its successor finds less to send.
                Err(Error::Refused(_) | Error::Undecided { .. }) if resumed => {
                    let _turn = journal.lock().await?;
                    order.forget()?;
                }
                Err(error) => return Err(error),
            }
            if !resumed {
                return Ok(());
            }
        }
    }

    async fn sweep_once(&self, order: &mut Order, action: &Action, patience: Duration) -> Result<Outcome, Error> {
        let mut unsigned = Vec::new();
        if order.parts.is_empty() {
            // Only what is proven is sent, and this waits for the proof of the latest deposit.
            self.client.balance(self.journal.sender).await?;
            unsigned.push(action.clone());
        }
        self.send(order, unsigned).await?;
        Ok(self.finish(order, patience, |_| {}).await?.remove(0))
    }
}
