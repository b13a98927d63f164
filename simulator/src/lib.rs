//! A whole network in one thread: the production node, store and relayer on a virtual clock,
//! network and disk, under faults that a seed draws.
//!
//! ```
//! let run = neurochain_simulator::run(7);
//! assert_eq!(run.violation, None);
//! assert!(run.tally.blocks > 0);
//! ```

mod agenda;
mod byzantine;
mod captor;
mod channels;
mod checkers;
mod delegators;
mod dice;
mod disk;
mod faults;
mod forger;
mod holders;
mod judge;
mod links;
mod losses;
mod node;
mod operator;
mod owners;
mod plan;
mod relayers;
mod report;
mod restarts;
mod sentries;
mod settle;
#[cfg(test)]
mod single_faults;
#[cfg(test)]
mod tests;
mod wallets;
mod world;

pub use self::disk::SimDisk;
pub use self::plan::uses_real_signatures;
pub use self::report::{Check, Failure, Run, Summary, Tally, Violation};
use self::world::World;

/// Runs one seed. The same seed always gives the same result.
pub fn run(seed: u64) -> Run {
    World::new(seed).run(|_| {})
}

/// Runs each seed in turn. A failure does not stop the rest.
pub fn run_all(seeds: impl IntoIterator<Item = u64>) -> Summary {
    let mut summary = Summary::default();
    seeds.into_iter().for_each(|seed| summary.add(run(seed)));
    summary
}
