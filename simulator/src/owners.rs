//! Validators' owners, who change the set while it runs. They keep the Byzantine stake under a third.

use neurochain_keyring::{Signer, double_sign};
use neurochain_shared::{Action, Amount, Governed, ShardId};

use super::agenda::Event;
use super::node::NodeId;
use super::world::World;

/// Each change is reckoned on the state that it meets, so it must not come much later.
const VALID_BLOCKS: Option<u64> = Some(6);

impl World {
    pub fn restake(&mut self) {
        self.agenda.after(self.dice.millis(0..=2_500), Event::Restake);
        let id = self.dice.index(self.nodes.len());
        let shard = self.nodes[id].shard;
        let is_busy =
            self.wallets.waiting().any(|waiting| waiting.domain.shard == shard && waiting.sender.is_validator());
        let Some(owner) = self.nodes[id].owner.clone().filter(|_| !is_busy) else { return };
        if !self.nodes[id].is_honest() {
            self.report_offence(shard, &owner);
        } else if self.dice.chance(10) {
            self.vote_on_jail_term(shard);
        } else if let Some(action) = self.change_of_stake(id, &owner) {
            self.submit(&owner, action, VALID_BLOCKS);
        }
    }

    fn change_of_stake(&mut self, id: NodeId, owner: &Signer) -> Option<Action> {
        let (node, amount) = (&self.nodes[id], Amount::from_nro(self.dice.pick(&[10_000, 20_000])));
        let state = self.judge.state(node.shard);
        let prove = |key| owner.consensus_key(state.network(), key);
        let Some(record) = state.validator(&owner.address) else {
            return Some(Action::Register { key: prove(&node.keys[0]), stake: amount });
        };
        match self.dice.index(4) {
            0 => Some(Action::Stake(amount)),
            1 => node.keys.iter().find(|key| *key.public_key() != record.key).map(|key| Action::ReplaceKey(prove(key))),
            _ => {
                let amount = self.dice.pick(&[record.stake, amount.min(record.stake)]);
                let (mut honest, mut byzantine) = (0, 0);
                for (address, validator) in state.validators() {
                    let stake = if address == owner.address { validator.stake - amount } else { validator.stake };
                    if self.judge.is_byzantine(&address) {
                        byzantine += stake.0.max(validator.epoch_stake.0);
                    } else if stake >= state.parameters().min_stake {
                        honest += stake.0;
                    }
                }
                (amount > Amount::ZERO && (byzantine == 0 || honest > 2 * byzantine)).then_some(Action::Unbond(amount))
            }
        }
    }

    fn vote_on_jail_term(&mut self, shard: ShardId) {
        let value = self.dice.within(1..=12);
        for id in self.nodes_of(shard) {
            let is_member = |owner: &Signer| self.judge.state(shard).set().member(&owner.address).is_some();
            if let Some(owner) = self.nodes[id].owner.clone().filter(is_member) {
                self.submit(&owner, Action::Vote { parameter: Governed::JailBlocks, value }, VALID_BLOCKS);
            }
        }
    }

    /// A user reports two votes of a Byzantine validator that no node has seen.
    fn report_offence(&mut self, shard: ShardId, offender: &Signer) {
        let state = self.judge.state(shard);
        let Some(member) = state.previous_set().member(&offender.address).filter(|_| state.height() > 0) else {
            return;
        };
        let evidence = double_sign(state.network(), member, state.height());
        let reporter = self.any_user(shard);
        self.submit(&reporter, Action::Report(Box::new(evidence)), VALID_BLOCKS);
    }
}
