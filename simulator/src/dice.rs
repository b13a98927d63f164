//! A run's only source of chance.

use std::ops::RangeInclusive;
use std::time::Duration;

use neurochain_shared::Hash;
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

pub struct Dice(ChaCha8Rng);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed))
    }

    pub fn bits(&mut self) -> u64 {
        self.0.next_u64()
    }

    pub fn within(&mut self, range: RangeInclusive<u64>) -> u64 {
        range.start() + self.bits() % (range.end() - range.start() + 1)
    }

    pub fn index(&mut self, count: usize) -> usize {
        (self.bits() % count as u64) as usize
    }

    pub fn chance(&mut self, percent: u64) -> bool {
        percent > 0 && self.bits() % 100 < percent
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.index(choices.len())].clone()
    }

    pub fn millis(&mut self, range: RangeInclusive<u64>) -> Duration {
        Duration::from_micros(self.within(range.start() * 1_000..=range.end() * 1_000))
    }

    /// How long a fault lasts: shorter than a block, about a round, or many rounds.
    pub fn spell(&mut self) -> Duration {
        let range = self.pick(&[5..=300, 300..=4_000, 300..=4_000, 4_000..=15_000]);
        self.millis(range)
    }

    pub fn hash(&mut self) -> Hash {
        Hash::of(&self.bits().to_le_bytes())
    }
}
