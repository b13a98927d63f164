//! What the user can do about a payment that did not go through.

use anyhow::anyhow;
use neurochain_wallet::{Declined, Error};

pub fn with_advice(error: impl Into<Error>) -> anyhow::Error {
    let error = error.into();
    let advice = match &error {
        Error::Unfinished { .. } => "it may still pay, so run the same command again to follow it, or `wallet cancel`",
        Error::Undecided { .. } => "it may have paid, so see `wallet history`, and then `wallet pending --forget`",
        Error::Overlap { .. } => "finish that list first, or give it up with `wallet cancel`",
        Error::InsufficientBalance { address, .. } if address.is_validator() => {
            "a validator pays from its \".node\" account, so send the coins there first"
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
