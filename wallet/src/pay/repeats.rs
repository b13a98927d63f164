//! Telling a retry from a new payment that looks the same. Where the journal cannot, the user must.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use neurochain_files::FileError;
use neurochain_shared::{Address, Amount, Hash, Output, encode};

use super::disk::{self, At};
use super::order::Kind;
use super::{Declined, Order, Part};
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

/// The positions of the `outputs` that `parts` have not signed, or whose refund is proven.
pub(crate) fn uncovered<'a>(outputs: &[Output], parts: impl Iterator<Item = &'a Part>) -> Vec<usize> {
    let mut covered = BTreeMap::<_, usize>::new();
    for output in parts.flat_map(Part::live_outputs) {
        *covered.entry(encode(output)).or_default() += 1;
    }
    let mut positions = Vec::new();
    for (position, output) in outputs.iter().enumerate() {
        match covered.get_mut(&encode(output)) {
            Some(count @ 1..) => *count -= 1,
            _ => positions.push(position),
        }
    }
    positions
}

/// For an order that is known only by its payments.
pub(super) fn check_recent(order: &Order) -> Result<(), Error> {
    // A dead part is signed anew, and so are a list's refunded rows. Any other would stand in for a new payment.
    let stands_in = |part: &&Part| !part.is_dead() && (order.kind() != Kind::List || part.live_outputs().count() > 0);
    let at = order.last_run()?;
    match order.parts.iter().find(stands_in) {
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

/// A list that shares payments with another may be that list, edited. Only another reference says that it is not,
/// and only once the other is finished.
pub(super) fn check_overlap(
    list: &Order,
    outputs: &[Output],
    due: &[usize],
    others: Vec<PathBuf>,
) -> Result<(), Error> {
    let reference = list.reference.as_deref();
    let mark = format!("{REFERENCE_MARK}{}", Hash::of(&encode(&reference)));
    let due: Vec<_> = due.iter().map(|position| (*position, likeness_of(&outputs[*position]))).collect();
    for dir in others {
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
        if is_unfinished {
            if let Some((id, payments)) = shared(&due, &other, |_| true) {
                return Err(Error::Overlap { id, payments: payments.len() });
            }
        } else if let Some((id, payments)) = shared(&due, &other, |part| part.ended.is_some()) {
            return Err(Declined::PaidInOtherList { id, at: other.last_run()?, payments }.into());
        } else if let Some((id, payments)) = shared(&due, &other, |part| !part.is_dead()) {
            // Only an open order can be settled or cancelled.
            fs::rename(&other.dir, list.dir.with_file_name(disk::name_of(&other.dir))).at(&other.dir)?;
            return Err(Declined::UnsettledInOtherList { id, payments: payments.len() }.into());
        }
    }
    Ok(disk::set_mark(&list.dir.join(mark), true)?)
}

/// The first of the `chosen` parts that has a payment which is `due`, and the positions of all that they have.
fn shared(due: &[(usize, Hash)], other: &Order, chosen: impl Fn(&Part) -> bool) -> Option<(Hash, Vec<usize>)> {
    let parts = || other.parts.iter().filter(|part| chosen(part));
    let wanted: BTreeSet<_> = due.iter().map(|(_, likeness)| *likeness).collect();
    let first = parts().find(|part| part.live_outputs().any(|output| wanted.contains(&likeness_of(output))))?;
    let signed: BTreeSet<_> = parts().flat_map(Part::live_outputs).map(likeness_of).collect();
    let positions = due.iter().filter(|(_, likeness)| signed.contains(likeness)).map(|(position, _)| *position);
    Some((first.transaction.id(), positions.collect()))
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
