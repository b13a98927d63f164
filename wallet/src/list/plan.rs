//! Which rows of a list are still due, and what became of each.

use std::collections::BTreeMap;

use neurochain_shared::limits::MAX_OUTPUTS;
use neurochain_shared::{Action, Address, Amount, Hash, Output, RefundReason, Total, Transaction, TransferState};
use serde::Serialize;

use super::PaymentList;
use crate::pay::uncovered;
use crate::{Declined, Fees, Outcome, Part, Terms};

/// What a run has left to pay.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    pub due: Vec<Output>,
    /// Of an earlier run's parts that can never pay. The payer signs these again by itself.
    pub renewed: Vec<Action>,
    /// An earlier run's parts that are not known to be in a block. The payer sends them as they are.
    pub resent: Vec<Transaction>,
}

/// One row, and its fate once it has one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Row {
    pub row: usize,
    pub to: Address,
    pub amount: Amount,
    pub memo: String,
    #[serde(flatten)]
    pub fate: Option<Fate>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Fate {
    pub id: Hash,
    pub state: TransferState,
    pub reason: Option<RefundReason>,
    pub verified: bool,
}

fn key(output: &Output) -> (Address, Amount, &str) {
    (output.to, output.amount, &output.memo)
}

impl Plan {
    /// A row is due unless an earlier run signed it and no refund of it is proven.
    pub fn new(list: &PaymentList, signed: &[Part]) -> Self {
        let due = uncovered(&list.outputs, signed.iter()).into_iter().map(|position| list.outputs[position].clone());
        let (dead, live): (Vec<_>, _) =
            signed.iter().filter(|part| !part.is_included()).partition(|part| part.is_dead());
        Self {
            due: due.collect(),
            renewed: dead.iter().map(|part| part.transaction.action.clone()).collect(),
            resent: live.iter().map(|part| part.transaction.clone()).collect(),
        }
    }

    pub fn actions(&self) -> Vec<Action> {
        self.due.chunks(MAX_OUTPUTS).map(|outputs| Action::Pay(outputs.into())).collect()
    }

    /// All that the run would pay.
    pub fn outputs(&self) -> impl Iterator<Item = &Output> {
        let earlier = self.renewed.iter().chain(self.resent.iter().map(|transaction| &transaction.action));
        self.due.iter().chain(earlier.flat_map(Action::outputs))
    }

    pub fn total(&self) -> Total {
        self.outputs().map(|output| output.amount).sum()
    }

    pub fn fees(&self, fees: &Fees, terms: &Terms) -> Result<Total, Declined> {
        let stored = self.resent.iter().map(|transaction| Ok(transaction.fee));
        self.actions().iter().chain(&self.renewed).map(|action| fees.of(action, terms)).chain(stored).sum()
    }
}

/// Pairs each row with an output of `outcomes`. A row that was refunded and paid again shows the payment.
pub fn report(list: &PaymentList, outcomes: &[Outcome]) -> Vec<Row> {
    let mut fates = BTreeMap::<_, Vec<_>>::new();
    for Outcome { status, verified } in outcomes {
        for output in &status.outputs {
            let fate = Fate { id: status.id, state: output.state, reason: output.reason, verified: *verified };
            fates.entry((output.to, output.amount, output.memo.as_str())).or_default().push(fate);
        }
    }
    for alike in fates.values_mut() {
        alike.sort_by_key(|fate| fate.state != TransferState::Refunded || !fate.verified);
    }
    let mut rows = Vec::new();
    for (output, &row) in list.outputs.iter().zip(&list.rows) {
        let fate = fates.get_mut(&key(output)).and_then(Vec::pop);
        rows.push(Row { row, to: output.to, amount: output.amount, memo: output.memo.clone(), fate });
    }
    rows
}
