//! From version 2, the keys that run keep their quorum. The judge goes by the processes, not by the ledger's attendance.

use std::collections::{BTreeMap, BTreeSet};

use neurochain_ledger::Committed;
use neurochain_shared::{Action, Address, Event, Governed, Hash, Member, ProtocolVersion, PublicKey, SecretKey};

use super::{Judge, is_quorum};
use crate::report::{Checked, require};

/// A block records the precommits for its parent, which a node sends while its own chain is one shorter still.
const RECORD_LAG: u64 = 2;
/// How long a ready note counts. Stated here, so that a wrong value in the product cannot vouch for itself.
const NOTE_BLOCKS: u64 = 8;

#[derive(Default)]
pub struct Seats {
    /// By key hash: the greatest height that a process with that key has reached, and the newest version that it runs.
    ran: BTreeMap<Hash, (u64, ProtocolVersion)>,
    /// By key hash: the height that its latest note in a block names.
    noted: BTreeMap<Hash, u64>,
    /// Those who lost their seat for absence, and are not back.
    unseated: BTreeSet<Address>,
}

impl Seats {
    pub(super) fn has_recent_note(&self, key: &PublicKey, height: u64) -> bool {
        self.noted.get(&key.hash()).is_some_and(|noted| noted + NOTE_BLOCKS >= height)
    }

    pub(super) fn is_unseated(&self, address: &Address) -> bool {
        self.unseated.contains(address)
    }

    /// Whether the key ran when block `height` could last have heard from it. A later death is nobody's fault.
    fn ran_lately(&self, key: &PublicKey, height: u64, version: ProtocolVersion) -> bool {
        let lag = if self.has_recent_note(key, height) { NOTE_BLOCKS } else { RECORD_LAG };
        self.ran.get(&key.hash()).is_some_and(|&(reached, newest)| reached + lag >= height && newest >= version)
    }
}

impl Judge {
    /// A process with these keys has reached `height`.
    pub fn ran(&mut self, keys: &[SecretKey], height: u64, version: ProtocolVersion) {
        for key in keys {
            let record = self.seats.ran.entry(key.public_key().hash()).or_insert((height, version));
            *record = (height.max(record.0), version.max(record.1));
        }
    }

    pub(super) fn check_live_quorum(&mut self, Committed { block, parent, state, .. }: &Committed) -> Checked {
        self.seats.noted.extend(block.body.notes.iter().map(|signed| (signed.note.key_hash, signed.note.height)));
        let (shard, height, set, version) = (state.shard(), state.height(), state.set(), state.version());
        let is_unchanged = (set.id(), version) == (parent.set().id(), parent.version());
        // The set of a restart is its operators' choice.
        if version == ProtocolVersion::V1 || is_unchanged || block.body.restart.is_some() {
            return Ok(());
        }
        let live = set.power_of(|member| self.seats.ran_lately(&member.key, height, version));
        require!(
            LiveQuorum,
            is_quorum(live, set),
            "after block {height} of shard {shard}, the keys that run version {version} have a power of {live} out of {}",
            set.total_power()
        );
        Ok(())
    }

    pub(super) fn tally_seats(&mut self, Committed { block, parent, state, events, .. }: &Committed) {
        let Self { tally, seats, .. } = self;
        tally.versions_begun += u64::from(state.version() != parent.version());
        tally.changes_that_waited += u64::from(state.set_change_waits() && !parent.set_change_waits());
        for Member { address, .. } in parent.set().members() {
            let qualifies = state.validator(address).is_some_and(|record| {
                record.jailed_until.is_none() && record.epoch_stake >= state.parameters().min_stake
            });
            if qualifies && state.set().member(address).is_none() {
                tally.seats_lost += u64::from(seats.unseated.insert(*address));
            }
        }
        for member in state.set().members() {
            tally.seats_regained += u64::from(seats.unseated.remove(&member.address));
        }
        for transaction in &block.body.transactions {
            if let Action::Register { key, .. } | Action::ReplaceKey(key) = &transaction.action {
                tally.keys_never_run += u64::from(!seats.ran.contains_key(&key.public_key.hash()));
            }
        }
        tally.restarts += u64::from(block.body.restart.is_some());
        for event in events {
            tally.restarts_accepted += u64::from(matches!(event, Event::RestartAccepted { .. }));
            let &Event::ParameterChanged { parameter, value } = event else { continue };
            let is_raise = value > parent.governed(parameter);
            tally.min_stake_raises += u64::from(is_raise && parameter == Governed::MinStake);
            tally.fee_raises += u64::from(is_raise && parameter.is_fee());
        }
    }
}
