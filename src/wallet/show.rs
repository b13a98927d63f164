//! Transactions in words, and the exit status that each end gives.

use neurochain_shared::{AccountKeys, Action, OutputStatus, RefundReason, TransactionStatus, TransferState};
use neurochain_wallet::{Notice, Part, Progress, printable};

use crate::{Outcome, output};

pub fn step(Progress { status, blocks_left }: &Progress) {
    let Some(output) = status.outputs.iter().find(|output| output.state == status.state) else { return };
    let detail = match (output.state, blocks_left) {
        (TransferState::Locked, Some(1)) => "1 block left before a refund".into(),
        (TransferState::Locked, Some(left)) => format!("{left} blocks left before a refund"),
        (TransferState::Committed, _) => "it can no longer be refunded".into(),
        (TransferState::Refunded, _) => why_refunded(output.reason).into(),
        _ => "the recipient can spend it".into(),
    };
    output::note(format_args!("{:<10} {detail}", output.state.to_string()));
}

pub fn notice(notice: Notice) {
    output::note(match notice {
        Notice::SendsAlong(part) => {
            format!("Also sending {}, which an earlier command signed: {}.", part.transaction.id(), purpose(&part))
        }
        Notice::Refused(part) => format!("warning: the nodes refuse {}, so it is sent no more.", part.transaction.id()),
        Notice::SignsAgain(part) => {
            format!("It is proven that {} can never pay, so a new transaction takes its place.", part.transaction.id())
        }
        Notice::Voids { nonce, fee } => {
            format!("Using up nonce {nonce} with a payment to yourself, for a fee of {fee}.")
        }
    });
}

pub fn purpose(part: &Part) -> String {
    match part.transaction.action.outputs() {
        _ if part.is_void() => "a cancellation".into(),
        [] if matches!(part.transaction.action, Action::Delegation(_)) => "a delegation's transaction".into(),
        [] if matches!(part.transaction.action, Action::SetKeys(_)) => "a change of keys".into(),
        [] => "a validator's transaction".into(),
        [output] => format!("{} to {}", output.amount, output.to),
        outputs => format!("{} in {} payments", part.transaction.action.spends(), outputs.len()),
    }
}

/// One line for each key, under a label of up to nine letters.
pub fn keys(label: &str, keys: &AccountKeys) -> String {
    match keys.keys().collect::<Vec<_>>().as_slice() {
        [key] => format!("{label:<9} {key} alone"),
        all => {
            let lines: String = all.iter().map(|key| format!("\n          {key}")).collect();
            format!("{label:<9} {} of these {} must sign{lines}", keys.threshold(), all.len())
        }
    }
}

pub fn why_refunded(reason: Option<RefundReason>) -> &'static str {
    match reason {
        Some(RefundReason::Backlog) => "the channel's backlog was full",
        Some(RefundReason::Limit) => "it was above what the channel's limit had left",
        _ => "the destination did not answer in time",
    }
}

pub fn transaction(status: &TransactionStatus, verified: bool) -> String {
    let state = match status.state {
        TransferState::Credited if status.outputs.is_empty() => "done".into(),
        state => state.to_string(),
    };
    let proof = match (verified, status.state) {
        (true, _) => "verified",
        (false, TransferState::Pending) => "in no block yet",
        (false, _) => "NOT VERIFIED: this is a node's word",
    };
    let mut text = format!("id      {}\nstate   {state} ({proof})\nfee     {}", status.id, status.fee);
    text.extend(status.height.map(|height| format!("\nheight  {height}")));
    text.extend(status.outputs.iter().map(output_line));
    text
}

fn output_line(output: &OutputStatus) -> String {
    let mut line = format!("\nto      {}  {}  {}", output.to, output.amount, output.state);
    match (output.state, output.deadline_height, output.settled_height) {
        (TransferState::Locked, Some(deadline), _) => line += &format!(" until height {deadline}"),
        (TransferState::Refunded, _, Some(height)) => {
            line += &format!(" at height {height}: {}", why_refunded(output.reason))
        }
        _ => {}
    }
    if !output.memo.is_empty() {
        line += &format!("\nmemo    {}", printable(&output.memo));
    }
    line
}

pub fn exit_status(status: &TransactionStatus) -> Outcome {
    match status.state {
        TransferState::Refunded | TransferState::Mixed => Outcome::Refunded,
        TransferState::Expired => Outcome::Failed,
        _ => Outcome::Done,
    }
}

/// For a command that paid: a script must not act on an end that nobody proves.
pub fn proven_exit_status(outcome: &neurochain_wallet::Outcome) -> Outcome {
    if outcome.verified || !outcome.status.state.is_final() { exit_status(&outcome.status) } else { Outcome::Failed }
}
