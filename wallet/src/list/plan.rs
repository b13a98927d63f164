//! Which rows of a list are still due, and what became of each.

use std::collections::BTreeMap;

use neurochain_shared::limits::MAX_OUTPUTS;
use neurochain_shared::{Action, Address, Amount, Hash, Output, RefundReason, Total, TransferState};
use serde::Serialize;

use super::PaymentList;
use crate::{Declined, Fees, Outcome, Part, Terms};

/// What a run has left to sign.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    pub due: Vec<Output>,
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
        let mut covered = BTreeMap::<_, usize>::new();
        for output in signed.iter().flat_map(Part::live_outputs) {
            *covered.entry(key(output)).or_default() += 1;
        }
        let mut due = Vec::new();
        for output in &list.outputs {
            match covered.get_mut(&key(output)) {
                Some(count @ 1..) => *count -= 1,
                _ => due.push(output.clone()),
            }
        }
        Self { due }
    }

    pub fn actions(&self) -> Vec<Action> {
        self.due.chunks(MAX_OUTPUTS).map(|outputs| Action::Pay(outputs.into())).collect()
    }

    pub fn total(&self) -> Total {
        self.due.iter().map(|output| output.amount).sum()
    }

    pub fn fees(&self, fees: &Fees, terms: &Terms) -> Result<Total, Declined> {
        self.actions().iter().map(|action| fees.of(action, terms)).sum()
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
