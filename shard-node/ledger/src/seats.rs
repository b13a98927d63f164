//! Who is in the next set.
//!
//! From version 2, a key takes a seat only while it is live, the absent lose theirs, and no change is made that
//! would leave the live keys without a quorum.

use std::cmp::Reverse;

use neurochain_shared::{Address, Amount, Member, ProtocolVersion, PublicKey, ValidatorSet};

use crate::draft::Draft;
use crate::staking::Term;
use crate::{Key, LIVE_BLOCKS, State, Validator, Value};

impl State {
    /// The `max_validators` largest of those that qualify, with `seat` giving each one's key and own
    /// stake, or `None` if it is out. What is `delegated` adds to its power. Equal powers rank by address bytes.
    pub(crate) fn qualifying(
        &self,
        delegated: fn(&Self, &Address) -> Amount,
        seat: impl Fn(Address, &Validator) -> Option<Member>,
    ) -> Vec<Member> {
        let seats = self.validators().filter_map(|(address, validator)| seat(address, validator));
        let mut members: Vec<_> = seats.filter(|member| member.power >= self.parameters().min_stake.0).collect();
        members.iter_mut().for_each(|member| member.power += delegated(self, &member.address).0);
        members.sort_by_key(|member| Reverse(member.power));
        members.truncate(self.parameters().max_validators as usize);
        members
    }

    pub(crate) fn is_jailed(&self, address: &Address) -> bool {
        self.validator(address).is_some_and(|validator| validator.jailed_until.is_some())
    }

    /// The set that this epoch's stakes give, with each validator under the key that `key_of` gives it, if any.
    /// An empty set cannot decide, so if nobody qualifies, `carrying_on` does.
    fn set_by_stake(
        &self,
        key_of: impl Fn(Address, &Validator) -> Option<PublicKey>,
        carrying_on: impl FnOnce() -> Vec<Member>,
    ) -> ValidatorSet {
        let qualified = self.qualifying(Self::epoch_delegated, |address, validator| {
            let key = key_of(address, validator).filter(|_| validator.jailed_until.is_none())?;
            Some(Member { address, key, power: validator.epoch_stake.0 })
        });
        let round_robin = qualified.is_empty();
        let members = if round_robin { carrying_on() } else { qualified };
        ValidatorSet::new(self.set().id().number + 1, round_robin, members).expect("stakes are within the supply")
    }

    fn set_of_version_1(&self) -> ValidatorSet {
        self.set_by_stake(|_, validator| Some(validator.epoch_key.clone()), || self.set().members().to_vec())
    }

    fn set_without(&self, absent: &[&Member]) -> ValidatorSet {
        let key_of = |address: Address, validator: &Validator| {
            let wanted = Member { address, key: validator.epoch_key.clone(), power: 0 };
            let seated = self.set().member(&address).map(|member| &member.key);
            if seated != Some(&wanted.key) && self.is_live(&wanted) {
                return Some(wanted.key);
            }
            seated.filter(|_| absent.iter().all(|member| member.address != address)).cloned()
        };
        self.set_by_stake(key_of, || {
            let with_key = |member: &Member| {
                Some(Member { key: key_of(member.address, self.validator(&member.address)?)?, ..*member })
            };
            let present = self.set().members().iter().filter_map(with_key);
            let (jailed, free): (Vec<_>, Vec<_>) = present.partition(|member| self.is_jailed(&member.address));
            if free.is_empty() { jailed } else { free }
        })
    }

    /// The members that have missed this many records, longest first, as far as the epoch's allowance goes.
    fn absent_for(&self, records: u64) -> Vec<&Member> {
        let missed = |member: &&Member| self.blocks_missed(&member.address);
        let mut absent: Vec<_> = self.set().members().iter().filter(|member| missed(member) >= records).collect();
        absent.sort_by_key(|member| Reverse(missed(member)));
        let mut allowance = self.attendance().map_or(0, |attendance| attendance.allowance);
        // A set that has shrunk since the epoch began still keeps most of its power, and so is never emptied.
        let mut spare = self.set().total_power() - self.set().quorum_power();
        absent.retain(|member| {
            let left = allowance.checked_sub(self.charge_for(member)).zip(spare.checked_sub(member.power));
            left.inspect(|left| (allowance, spare) = *left).is_some()
        });
        absent
    }

    /// A validator that comes and goes counts against an epoch's allowance once, or it could use all of it up.
    fn charge_for(&self, member: &Member) -> u64 {
        if self.was_unseated_this_epoch(&member.address) { 0 } else { member.power }
    }

    /// In the epoch of the next block.
    pub(crate) fn was_unseated_this_epoch(&self, validator: &Address) -> bool {
        let unseated_at = self.candidacy(validator).and_then(|candidacy| candidacy.unseated_at);
        unseated_at.is_some_and(|height| self.parameters().epoch_end(height) > self.height())
    }

    fn is_in_force(&self, set: &ValidatorSet) -> bool {
        (set.is_round_robin(), set.members()) == (self.set().is_round_robin(), self.set().members())
    }
}

impl Draft {
    /// Brings the set up to date, if anything may have changed it and the change is safe.
    /// Returns whether that gave each member the power of this epoch's delegations.
    pub(crate) fn choose_next_set(&mut self) -> bool {
        let state = self.state.clone();
        if state.version() == ProtocolVersion::V1 {
            if self.set_is_stale {
                self.seat(state.set_of_version_1());
            }
            return false;
        }
        let long_absent = state.absent_for(state.absence_blocks());
        if !self.set_is_stale && !state.set_change_waits() && long_absent.is_empty() {
            return false;
        }
        // Members who have only just gone missing leave too, but only if that is what makes the change safe.
        let safe = [long_absent, state.absent_for(LIVE_BLOCKS)].into_iter().find_map(|absent| {
            let next = state.set_without(&absent);
            let has_live_quorum = next.power_of(|member| state.is_live(member)) >= next.quorum_power();
            (has_live_quorum || state.is_in_force(&next)).then_some((next, absent))
        });
        self.update_attendance(|attendance| attendance.change_waits = safe.is_none());
        let Some((next, absent)) = safe else { return false };
        let height = self.height;
        for member in absent.into_iter().filter(|member| next.member(&member.address).is_none()) {
            self.update_attendance(|attendance| attendance.allowance -= state.charge_for(member));
            self.update_candidacy(member.address, |candidacy| candidacy.unseated_at = Some(height));
        }
        self.seat(next);
        !self.state.set().is_round_robin()
    }

    fn seat(&mut self, next: ValidatorSet) {
        if !self.state.is_in_force(&next) {
            self.hand_over(next);
        }
    }

    /// Makes `next` the set, and records whose terms end and begin.
    pub(crate) fn hand_over(&mut self, next: ValidatorSet) {
        let (signing, height) = (self.state.set().clone(), self.height);
        self.update_validators(|address, validator| {
            let [before, after] = [&signing, &next].map(|set| set.member(&address).map(|member| member.key.hash()));
            if before == after {
                return;
            }
            if let Some(term) = validator.terms.last_mut() {
                term.last_height.get_or_insert(height);
            }
            validator.terms.extend(after.map(|key_hash| Term {
                key_hash,
                first_height: height + 1,
                last_height: None,
            }));
        });
        self.update_attendance(|attendance| attendance.hand_over(&signing, &next));
        self.put(Key::Set, Value::Set(next));
    }
}
