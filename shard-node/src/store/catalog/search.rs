//! The questions that the catalog answers. Each asks the recent entries, and then the runs of that same moment.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use neurochain_shared::{Address, Hash};

use super::Catalog;
use super::entry::{Entry, Key, Subject};
use super::run::{Reader, Run};
use crate::store::StoreError;

const ALL_HEIGHTS: RangeInclusive<u64> = 0..=u64::MAX;
/// How often one search may look for an address in a run.
const MAX_PROBES: usize = 10_000;

/// The recent entries, or a run.
trait Part {
    fn first_from(&mut self, key: Key) -> Result<Option<Entry>, StoreError>;
    fn last_up_to(&mut self, key: Key) -> Result<Option<Entry>, StoreError>;
    /// The sum of a balance's changes up to a height.
    fn sum(&mut self, subject: Subject, height: u64) -> Result<u64, StoreError>;

    /// The subject's first number from this one on, with its value.
    fn next(&mut self, subject: Subject, number: u64) -> Result<Option<(u64, u64)>, StoreError> {
        Ok(of(subject, self.first_from(subject.at(number))?))
    }

    /// The subject's last number up to this one, with its value.
    fn previous(&mut self, subject: Subject, number: u64) -> Result<Option<(u64, u64)>, StoreError> {
        Ok(of(subject, self.last_up_to(subject.at(number))?))
    }
}

fn of(subject: Subject, entry: Option<Entry>) -> Option<(u64, u64)> {
    entry.filter(|(key, _)| key.subject() == subject).map(|(key, value)| (key.number(), value))
}

impl Part for &BTreeMap<Key, u64> {
    fn first_from(&mut self, key: Key) -> Result<Option<Entry>, StoreError> {
        Ok(self.range(key..).next().map(|(key, value)| (*key, *value)))
    }

    fn last_up_to(&mut self, key: Key) -> Result<Option<Entry>, StoreError> {
        Ok(self.range(..=key).next_back().map(|(key, value)| (*key, *value)))
    }

    fn sum(&mut self, subject: Subject, height: u64) -> Result<u64, StoreError> {
        Ok(self.range(subject.at(0)..=subject.at(height)).fold(0, |sum, (_, change)| sum.wrapping_add(*change)))
    }
}

impl Part for Reader {
    fn first_from(&mut self, key: Key) -> Result<Option<Entry>, StoreError> {
        let (page, next) = self.leaf(&key)?;
        match (page.get(page.partition_point(|entry| entry.0 < key)), next) {
            (None, Some(next)) => Ok(self.leaf(&next)?.0.first().copied()),
            (found, _) => Ok(found.copied()),
        }
    }

    fn last_up_to(&mut self, key: Key) -> Result<Option<Entry>, StoreError> {
        let (page, _) = self.leaf(&key)?;
        Ok(page[..page.partition_point(|entry| entry.0 <= key)].last().copied())
    }

    fn sum(&mut self, subject: Subject, height: u64) -> Result<u64, StoreError> {
        Ok(self.previous(subject, height)?.map_or(0, |(_, sum)| sum))
    }
}

#[derive(PartialEq)]
enum Order {
    OldestFirst,
    NewestFirst,
}

impl Catalog {
    /// Shows `ask` each part that may have some of the `wanted` heights. It may narrow them, or end the search by
    /// giving `None`.
    fn search(
        &self,
        order: Order,
        wanted: RangeInclusive<u64>,
        mut ask: impl FnMut(&mut dyn Part, RangeInclusive<u64>) -> Result<Option<RangeInclusive<u64>>, StoreError>,
    ) -> Result<(), StoreError> {
        let parts = self.parts();
        let (mut wanted, mut runs) = (ask(&mut &parts.recent, wanted)?, parts.runs.clone());
        drop(parts);
        if order == Order::NewestFirst {
            runs.reverse();
        }
        for run in &runs {
            if let Some(heights) = wanted.take_if(|heights| run.coverage.heights.overlaps(heights)) {
                wanted = ask(&mut Reader::new(run), heights)?;
            }
        }
        Ok(())
    }

    /// The last height that a search from `first` on can reach, if it is for so many addresses.
    pub fn reach(&self, first: u64, addresses: usize) -> u64 {
        let start = |run: &Arc<Run>| {
            let stretch = run.coverage.heights.stretches().find(|stretch| first <= *stretch.end())?;
            Some(first.max(*stretch.start()))
        };
        let starts: BTreeSet<_> = self.parts().runs.iter().filter_map(start).collect();
        let runs = MAX_PROBES.div_ceil(addresses.max(1));
        starts.into_iter().nth(runs).map_or(u64::MAX, |start| start - 1)
    }

    /// The blocks that change the balance of any of the addresses, and the height up to which those are all. It stops
    /// once they hold `limit` changes, not counting any at the first height, which a cursor may have passed.
    pub fn first_blocks(
        &self,
        addresses: &BTreeSet<Address>,
        heights: RangeInclusive<u64>,
        limit: usize,
    ) -> Result<(Vec<u64>, u64), StoreError> {
        let (first, mut last) = heights.clone().into_inner();
        // Were only blocks counted, each of many busy addresses would be followed through all of them.
        let (mut found, mut changes) = (BTreeMap::<u64, usize>::new(), 0);
        self.search(Order::OldestFirst, heights, |part, _| {
            for subject in addresses.iter().copied().map(Subject::balance) {
                let mut from = first;
                while let Some((height, _)) = part.next(subject, from)?.filter(|(height, _)| *height <= last) {
                    let counted = usize::from(height > first);
                    *found.entry(height).or_default() += counted;
                    changes += counted;
                    while let Some(surplus) = found.last_entry().filter(|block| changes - *block.get() >= limit) {
                        last = *surplus.key() - 1;
                        changes -= surplus.remove();
                    }
                    from = height + 1;
                }
            }
            Ok(Some(first..=last))
        })?;
        Ok((found.into_keys().collect(), last))
    }

    /// The last `limit` of these blocks that change the address's balance.
    pub fn last_blocks(
        &self,
        address: Address,
        heights: RangeInclusive<u64>,
        limit: usize,
    ) -> Result<BTreeSet<u64>, StoreError> {
        let (subject, mut found) = (Subject::balance(address), BTreeSet::new());
        self.search(Order::NewestFirst, heights, |part, heights| {
            let (mut first, last) = heights.into_inner();
            let mut up_to = last;
            while let Some((height, _)) = part.previous(subject, up_to)?.filter(|(height, _)| *height >= first) {
                found.insert(height);
                if found.len() > limit {
                    first = found.pop_first().map_or(first, |surplus| surplus + 1);
                }
                // No block has the height 0.
                up_to = height - 1;
            }
            Ok(Some(first..=last))
        })?;
        Ok(found)
    }

    /// What the blocks after `after` and up to `last` have added to the balance, wrapping around.
    pub fn balance_change(&self, address: Address, after: u64, last: u64) -> Result<u64, StoreError> {
        let (subject, mut change) = (Subject::balance(address), 0_u64);
        self.search(Order::OldestFirst, after..=last, |part, heights| {
            change = change.wrapping_add(part.sum(subject, last)?).wrapping_sub(part.sum(subject, after)?);
            Ok(Some(heights))
        })?;
        Ok(change)
    }

    /// The last block that used this nonce of the sender or an earlier one.
    pub fn block_of_nonce(&self, sender: Address, nonce: u64) -> Result<Option<u64>, StoreError> {
        let mut block = None;
        self.search(Order::NewestFirst, ALL_HEIGHTS, |part, _| {
            block = block.max(part.previous(Subject::nonces(sender), nonce)?.map(|(_, height)| height));
            Ok(Some(block.unwrap_or(0)..=u64::MAX))
        })?;
        Ok(block)
    }

    /// The block that included the transaction, and the index of its first event.
    pub fn inclusion(&self, transaction: Hash) -> Result<Option<(u64, u32)>, StoreError> {
        self.event_of(Subject::inclusion(transaction))
    }

    /// The block that credited another shard's transaction here, and the index of its first event.
    pub fn credit(&self, transaction: Hash) -> Result<Option<(u64, u32)>, StoreError> {
        self.event_of(Subject::credit(transaction))
    }

    fn event_of(&self, subject: Subject) -> Result<Option<(u64, u32)>, StoreError> {
        let mut found = None;
        self.search(Order::NewestFirst, ALL_HEIGHTS, |part, heights| {
            found = part.previous(subject, u64::MAX)?;
            Ok(found.is_none().then_some(heights))
        })?;
        Ok(found.map(|(height, index)| (height, index as u32)))
    }
}
