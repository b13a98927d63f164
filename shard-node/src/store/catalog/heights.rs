//! A set of heights with few gaps.

use std::ops::RangeInclusive;

use borsh::{BorshDeserialize, BorshSerialize};

/// The first and last of each stretch, in order. No two stretches touch.
#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Heights(Vec<(u64, u64)>);

impl Heights {
    pub fn add(&mut self, heights: RangeInclusive<u64>) {
        let (first, last) = heights.into_inner();
        let start = self.0.partition_point(|stretch| stretch.1.saturating_add(1) < first);
        let end = self.0.partition_point(|stretch| stretch.0 <= last.saturating_add(1));
        let joined = self.0[start..end].iter().fold((first, last), |all, it| (all.0.min(it.0), all.1.max(it.1)));
        self.0.splice(start..end, [joined]);
    }

    pub fn add_all(&mut self, other: &Self) {
        other.stretches().for_each(|stretch| self.add(stretch));
    }

    pub fn stretches(&self) -> impl Iterator<Item = RangeInclusive<u64>> {
        self.0.iter().map(|&(first, last)| first..=last)
    }

    pub fn stretch_of(&self, height: u64) -> Option<RangeInclusive<u64>> {
        self.stretches().find(|stretch| stretch.contains(&height))
    }

    pub fn contains(&self, height: u64) -> bool {
        self.stretch_of(height).is_some()
    }

    /// 0 if there is none.
    pub fn last(&self) -> u64 {
        self.0.last().map_or(0, |stretch| stretch.1)
    }

    pub fn overlaps(&self, heights: &RangeInclusive<u64>) -> bool {
        self.stretches().any(|stretch| stretch.start() <= heights.end() && heights.start() <= stretch.end())
    }

    /// The last stretch of `heights` that the set lacks.
    pub fn last_gap_in(&self, heights: RangeInclusive<u64>) -> Option<RangeInclusive<u64>> {
        let (first, last) = heights.into_inner();
        let end = self.stretch_of(last).map_or(Some(last), |stretch| stretch.start().checked_sub(1))?;
        let start = self.0.iter().rfind(|stretch| stretch.1 < end).map_or(0, |stretch| stretch.1 + 1);
        (first <= end).then_some(start.max(first)..=end)
    }

    /// The stretches from 1 to `height` that the set lacks, newest first.
    pub fn gaps(&self, height: u64) -> impl Iterator<Item = RangeInclusive<u64>> {
        std::iter::successors(self.last_gap_in(1..=height), |gap| self.last_gap_in(1..=gap.start() - 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stretches_join_in_any_order_and_leave_their_gaps() {
        let mut heights = Heights::default();
        [9, 1, 5, 2, 7, 8, 2].into_iter().for_each(|height| heights.add(height..=height));
        assert_eq!(heights.0, [(1, 2), (5, 5), (7, 9)]);
        let gaps = [1..=9, 1..=5, 4..=5, 7..=9, 1..=2, 8..=12, RangeInclusive::new(7, 6)];
        assert_eq!(
            gaps.map(|it| heights.last_gap_in(it)),
            [Some(6..=6), Some(3..=4), Some(4..=4), None, None, Some(10..=12), None]
        );
        assert_eq!(heights.gaps(10).collect::<Vec<_>>(), [10..=10, 6..=6, 3..=4]);
        heights.add(3..=6);
        assert_eq!(heights.0, [(1, 9)]);
    }
}
