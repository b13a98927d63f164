//! How many more validators a shard can lose. No rule reads it.

use neurochain_shared::Address;

use crate::State;

/// A record lacks a late vote now and then. A member that this many in a row lack is not voting.
const SILENT_RECORDS: u32 = 3;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Margin {
    /// The rest keep a quorum even if these are the largest.
    pub can_lose: usize,
    pub voting: usize,
    pub not_voting: Vec<Address>,
}

impl State {
    /// By the latest records of precommits, so it tells nothing new of a shard that has halted.
    pub fn margin(&self) -> Margin {
        let is_voting = |address| self.participation_of(address).missed_in_a_row() < SILENT_RECORDS;
        let (voting, silent): (Vec<_>, Vec<_>) = self.set().members().iter().partition(|it| is_voting(&it.address));
        let mut powers: Vec<_> = voting.iter().map(|member| member.power).collect();
        powers.sort_unstable();
        let mut kept = 0;
        let spare = powers.into_iter().filter(|power| {
            let has_quorum = kept >= self.set().quorum_power();
            kept += power;
            has_quorum
        });
        let not_voting = silent.iter().map(|member| member.address).collect();
        Margin { can_lose: spare.count(), voting: voting.len(), not_voting }
    }
}
