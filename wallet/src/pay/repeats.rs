//! Telling a retry from a new payment that looks the same. Where the journal cannot, the user must.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use neurochain_files::FileError;
use neurochain_shared::{Address, Amount, Hash, Output, encode};

use super::order::Kind;
use super::{Declined, Order, Part, PartState, disk};
use crate::Error;

/// Longer than the pauses of a retrying script, and shorter than those of an hourly payment.
const RETRY_WINDOW: Duration = Duration::from_secs(30 * 60);
/// In a list's folder, with the hash of its reference after it. Release 0.1.0 wrote none.
const REFERENCE_MARK: &str = "reference-";

/// Payments that differ only in how a memo was quoted or padded count as equal.
pub(super) fn likeness(to: Address, amount: Amount, memo: &str) -> Hash {
    Hash::of(&encode(&(to, amount, memo.replace('"', "").trim())))
}

pub(super) fn likeness_of(output: &Output) -> Hash {
    likeness(output.to, output.amount, &output.memo)
}

pub(super) fn list_name<'a>(outputs: impl Iterator<Item = &'a Output>, reference: Option<&str>) -> String {
    let mut payments: Vec<_> = outputs.map(encode).collect();
    payments.sort();
    format!("{}{}", Kind::List.prefix(), Hash::of(&encode(&(reference, &payments))))
}

/// For an order that is known only by its payments.
pub(super) fn check_recent(order: &Order) -> Result<(), Error> {
    let may_pay = |part: &&Part| part.holds_nonce() || part.state == PartState::Forgotten;
    let at = order.last_run()?;
    match order.parts.iter().filter(may_pay).find(|part| part.live_outputs().next().is_some() || part.ended.is_none()) {
        Some(part) if at.elapsed().is_ok_and(|age| age > RETRY_WINDOW) => {
            Err(Declined::OldRun { id: part.transaction.id(), at }.into())
        }
        _ => Ok(()),
    }
}

pub(super) fn check_unreported(list: &Order, outputs: &[Output]) -> Result<(), Error> {
    let paid = list.parts.iter().filter(|part| part.ended.is_some()).flat_map(Part::live_outputs).count();
    if list.closed && paid >= outputs.len() {
        return Err(Declined::ListPaid { at: list.last_run()? }.into());
    }
    Ok(())
}

/// A list that shares payments with an earlier one may be that list, edited. Only another reference says that
/// it is not, and only once the earlier one is finished.
pub(super) fn check_new_list(
    new: &Order,
    outputs: &[Output],
    reference: Option<&str>,
    earlier: Vec<PathBuf>,
) -> Result<(), Error> {
    let mark = format!("{REFERENCE_MARK}{}", Hash::of(&encode(&reference)));
    let payments: Vec<_> = outputs.iter().map(likeness_of).collect();
    for dir in earlier {
        let has_other_reference = reference.is_some() && reference_mark(&dir)?.is_some_and(|other| other != mark);
        // Saves reading every list that was ever paid.
        if has_other_reference && Order::is_closed(&dir)? {
            continue;
        }
        let other = Order::read(dir)?;
        let is_unfinished = !other.closed;
        if !is_unfinished && reference.is_some() && !other.dir.join(&mark).exists() && !is_named(&other, reference) {
            continue;
        }
        let parts = || other.parts.iter().filter(|part| is_unfinished || part.state != PartState::Expired);
        let signed: BTreeSet<_> = parts().flat_map(Part::live_outputs).map(likeness_of).collect();
        let shared: Vec<_> = (0..payments.len()).filter(|index| signed.contains(&payments[*index])).collect();
        if let (false, Some(id)) = (shared.is_empty(), parts().next().map(|part| part.transaction.id())) {
            return Err(match is_unfinished {
                true => Error::Overlap { id, payments: shared.len() },
                false => Declined::PaidInOtherList { id, at: other.last_run()?, payments: shared }.into(),
            });
        }
    }
    Ok(disk::set_mark(&new.dir.join(mark), true)?)
}

fn reference_mark(list: &Path) -> Result<Option<String>, FileError> {
    let mut names = disk::list(list)?.into_iter().map(|path| disk::name_of(&path).to_owned());
    Ok(names.find(|name| name.starts_with(REFERENCE_MARK)))
}

/// For a list without a mark. Its rows are what stayed paid or, if some are still refunded, what its first run signed.
fn is_named(list: &Order, reference: Option<&str>) -> bool {
    let first_run = list.parts.iter().filter(|part| part.signed_after == list.parts[0].signed_after);
    let names = [
        list_name(list.parts.iter().flat_map(Part::live_outputs), reference),
        list_name(first_run.flat_map(|part| part.transaction.action.outputs()), reference),
    ];
    names.iter().any(|name| name == disk::name_of(&list.dir))
}
