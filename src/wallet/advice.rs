//! What the user can do about a payment that did not go through.

use anyhow::anyhow;
use neurochain_shared::{Amount, SignerError};
use neurochain_wallet::{Declined, Error, RefusalCode};

pub fn with_advice(error: impl Into<Error>) -> anyhow::Error {
    let error = error.into();
    let advice = match &error {
        Error::Unfinished { .. } => "it may still pay, so run the same command again to follow it, or `wallet cancel`",
        Error::Undecided { .. } => "it may have paid, so see `wallet history`, and then `wallet pending --forget`",
        Error::Overlap { .. } => "finish that list first, or give it up with `wallet cancel`",
        Error::InsufficientBalance { address, .. } if address.is_validator() => {
            "a validator pays from its \".node\" account, so send the coins there first"
        }
        Error::InsufficientBalance { available: Amount::ZERO, .. } => {
            "if the key signs for another account, name that one with --account"
        }
        Error::Refused(refusal) if refusal.code == RefusalCode::FeeTooLow => {
            "a signed transaction keeps its fee, so give it up with `wallet cancel` (`wallet pending` shows its ID), \
             and then run the same command again"
        }
        Error::Signers(cause) if matches!(**cause, SignerError::TooFew { .. }) => {
            "write it to a file with --account, --nonce and --sign-to, for the others to `wallet sign`"
        }
        Error::Declined(declined) => way_on(declined),
        _ => return error.into(),
    };
    anyhow!("{error}: {advice}")
}

fn way_on(declined: &Declined) -> &'static str {
    match declined {
        Declined::ListPaid { .. } => "to pay it again, give it a --reference; to see its report, pass --resume",
        Declined::OldRun { .. } => "pass --resume to go on with that run, or a new --reference to pay again",
        Declined::PaidInOtherList { .. } => "take those rows out or, to pay them again, give it a new --reference",
        Declined::UnsettledInOtherList { .. } => {
            "`wallet cancel` with that ID stops it or proves that it is in a block; then run this again"
        }
        Declined::UnknownPast { are_waiting: true, .. } => {
            "run this again once they are in a block, or name the key's earlier journal with --journal. \
             `wallet history` does not show them, so pass --trust-journal only if you know that none pays this"
        }
        Declined::PaidElsewhere { .. } | Declined::UnknownPast { .. } => {
            "name the key's earlier journal with --journal, or pass --trust-journal if `wallet history` shows that \
             this is not paid yet"
        }
        Declined::OtherJournal { .. } => "name that one with --journal",
        Declined::NotPending { .. } => "`wallet status` tells whether it has paid",
        Declined::BeingSent { .. } => "stop that command first",
        Declined::FeeTooLow { .. } => "pass that as --fee",
        Declined::FeeTooHigh { .. } => "--fee is in NRO; if you mean it, add --allow-high-fee",
        Declined::NodesAskTooMuch { .. } => "they may be lying or behind; to pay it anyway, pass --allow-high-fee",
        Declined::PastValidity { .. } => "pass a later --valid-until, or none",
    }
}
