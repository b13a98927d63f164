//! Which keys are running, as far as the chain can tell.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_shared::{Address, Hash, Member, ValidatorSet};

use crate::draft::Draft;
use crate::entry::ordered_map;
use crate::{Key, State, Value};

/// A ready note counts for this many blocks after the one that it names.
pub const LIVE_BLOCKS: u64 = 8;

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Attendance {
    /// The blocks before the tip that a note may still name, newest first.
    earlier_blocks: VecDeque<Hash>,
    #[borsh(deserialize_with = "ordered_map")]
    members: BTreeMap<Address, Presence>,
    /// The power that may still lose its seat for absence in this epoch.
    pub(crate) allowance: u64,
    /// A change of set is due, and would leave the live keys without a quorum.
    pub(crate) change_waits: bool,
}

/// A member's record since its key took the seat.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Presence {
    pub has_signed: bool,
    /// The records in a row, up to the latest, that lack its precommit.
    pub missed: u64,
}

impl Attendance {
    pub(crate) fn of(set: &ValidatorSet) -> Self {
        let members = set.members().iter().map(|member| (member.address, Presence::default())).collect();
        Self { earlier_blocks: VecDeque::new(), members, allowance: under_a_third(set), change_waits: false }
    }

    /// Starts a new record for each key that is new in `next`.
    pub(crate) fn hand_over(&mut self, signing: &ValidatorSet, next: &ValidatorSet) {
        let presence = |member: &Member| match has_seat(signing, member) {
            true => self.members.get(&member.address).copied().unwrap_or_default(),
            false => Presence::default(),
        };
        self.members = next.members().iter().map(|member| (member.address, presence(member))).collect();
    }
}

pub(crate) fn under_a_third(set: &ValidatorSet) -> u64 {
    (set.total_power() - 1) / 3
}

/// Whether the set has this validator with this very key.
fn has_seat(set: &ValidatorSet, member: &Member) -> bool {
    set.member(&member.address).is_some_and(|seated| seated.key.hash() == member.key.hash())
}

impl State {
    /// A member that is in none of this many records in a row loses its seat.
    pub fn absence_blocks(&self) -> u64 {
        self.genesis_protocol.absence_blocks
    }

    pub(crate) fn presence(&self, member: &Address) -> Presence {
        self.attendance().and_then(|attendance| attendance.members.get(member)).copied().unwrap_or_default()
    }

    /// The records in a row, up to the latest, that lack this member's precommit.
    pub fn blocks_missed(&self, member: &Address) -> u64 {
        self.presence(member).missed
    }

    /// Whether a change of set is due and held back, because the live keys would have no quorum after it.
    pub fn set_change_waits(&self) -> bool {
        self.attendance().is_some_and(|attendance| attendance.change_waits)
    }

    /// Whether the key is in the latest record of precommits, or has a recent note that it runs the rules in force.
    pub(crate) fn is_live(&self, member: &Member) -> bool {
        let presence = self.presence(&member.address);
        let has_just_signed = has_seat(self.set(), member) && presence.has_signed && presence.missed == 0;
        // A node that was running before a restart may be among the lost.
        let restarted_at = self.last_restart(self.shard()).map_or(0, |restart| restart.height);
        let oldest = restarted_at.max((self.height() + 1).saturating_sub(LIVE_BLOCKS));
        let note = self.announcement(&member.address, &member.key.hash());
        has_just_signed || note.is_some_and(|note| note.height >= oldest && note.version >= self.version())
    }

    /// The hash of the block at `height`, if a note may still name it.
    pub(crate) fn recent_block(&self, height: u64) -> Option<Hash> {
        match self.height().checked_sub(height)? {
            0 => Some(self.tip().hash),
            age => self.attendance()?.earlier_blocks.get(usize::try_from(age - 1).ok()?).copied(),
        }
    }
}

impl Draft {
    /// Leaves a version 1 state alone until a block carries a ready note.
    pub(crate) fn record_attendance(&mut self) {
        let Some(protocol) = self.state.protocol() else { return };
        let (state, signers) = (self.state.clone(), self.signers.take());
        // A precommit under the old rules does not show that a node goes on under the new ones.
        let goes_on = |member| state.height() >= protocol.since || state.announced_version(member) >= state.version();
        self.update_attendance(|attendance| {
            attendance.earlier_blocks.push_front(state.tip().hash);
            attendance.earlier_blocks.truncate(LIVE_BLOCKS as usize - 1);
            let Some(signers) = signers else { return };
            for member in state.set().members().iter().filter(|member| has_seat(state.previous_set(), member)) {
                let presence = attendance.members.entry(member.address).or_default();
                if signers.contains(&member.address) && goes_on(member) {
                    *presence = Presence { has_signed: true, missed: 0 };
                } else {
                    presence.missed += 1;
                }
            }
        });
    }

    pub(crate) fn update_attendance(&mut self, change: impl FnOnce(&mut Attendance)) {
        if self.state.protocol().is_some() {
            let mut attendance = self.state.attendance().cloned().unwrap_or_else(|| Attendance::of(self.state.set()));
            change(&mut attendance);
            self.put(Key::Attendance, Value::Attendance(Arc::new(attendance)));
        }
    }
}
