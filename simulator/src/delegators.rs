//! Users who delegate, take their rewards, move and leave, and owners who set a name and a commission.

use neurochain_shared::{Action, Address, Amount, DelegationAction, DelegationReport, ProtocolVersion, ShardId};

use super::agenda::Event;
use super::world::World;

/// The state that an action meets may no longer allow it. It then expires.
const VALID_BLOCKS: Option<u64> = Some(6);

impl World {
    pub fn delegate(&mut self) {
        self.agenda.after(self.dice.millis(0..=2_000), Event::Delegate);
        let shard = self.any_shard();
        let (user, state) = (self.any_user(shard), self.judge.state(shard));
        if state.version() == ProtocolVersion::V1 {
            return;
        }
        if self.dice.chance(10) {
            return self.describe_a_validator(shard);
        }
        let validators: Vec<_> = state.validators().map(|(address, _)| address).collect();
        let held: Vec<_> = state.delegations_of(user.address, None).collect();
        let to = self.dice.pick(&validators);
        // Up to more than the whole set has, also for a cheat or a key that never runs.
        let amount = Amount(self.dice.pick(&[1, 999_999_999, 7_000_000_001, 7_000_000_001, 150_000_000_000]));
        let is_affordable = state.account(&user.address).balance > amount + Amount::from_nro(100_000);
        let action = if held.is_empty() || self.dice.chance(25) {
            is_affordable.then_some(DelegationAction::Delegate { validator: to, amount })
        } else {
            self.change_of(&held, to)
        };
        // The user's payments would expire behind one that cannot run, so most of those are left out.
        let state = self.judge.state(shard);
        let can_run = |action: &Action| state.check_action(&user.act(state, action.clone())).is_ok();
        if let Some(action) = action.map(Action::Delegation).filter(can_run) {
            self.submit(&user, action, VALID_BLOCKS);
        }
    }

    fn change_of(&mut self, held: &[DelegationReport], to: Address) -> Option<DelegationAction> {
        let DelegationReport { validator, stake, .. } = self.dice.pick(held);
        let amount = self.dice.chance(50).then(|| Amount(self.dice.within(1..=stake.0.max(1))));
        match self.dice.index(3) {
            0 => Some(DelegationAction::ClaimRewards(held.iter().map(|delegation| delegation.validator).collect())),
            1 => (validator != to).then_some(DelegationAction::Redelegate { from: validator, to, amount }),
            _ => Some(DelegationAction::Undelegate { validator, amount }),
        }
    }

    fn describe_a_validator(&mut self, shard: ShardId) {
        let id = self.any_node_of(shard);
        let Some(owner) = self.nodes[id].owner.clone() else { return };
        if self.judge.state(shard).validator(&owner.address).is_some() {
            let commission_bps = Some(self.dice.pick(&[0, 333, 2_500, 10_000]));
            let action = DelegationAction::Describe { name: Some(format!("node {id}")), commission_bps };
            self.submit(&owner, Action::Delegation(action), VALID_BLOCKS);
        }
    }
}
