//! Validators' owners, who change the set and its rules while it runs.
//!
//! Under version 1 they do nothing that could halt a shard. From version 2 the rules must see to that.

use neurochain_keyring::{self as keyring, Signer, double_sign};
use neurochain_shared::{Action, Amount, Governed, ProtocolVersion, ShardId};

use super::agenda::Event;
use super::node::NodeId;
use super::plan::Theme;
use super::world::World;

/// Each change is reckoned on the state that it meets, so it must not come much later.
const VALID_BLOCKS: Option<u64> = Some(6);

impl World {
    pub fn restake(&mut self) {
        let longest_gap_ms = if self.plan.theme == Theme::Turnover { 5_000 } else { 2_500 };
        self.agenda.after(self.dice.millis(0..=longest_gap_ms), Event::Restake);
        let id = self.dice.index(self.nodes.len());
        let shard = self.nodes[id].shard;
        let is_busy =
            self.wallets.waiting().any(|waiting| waiting.domain.shard == shard && waiting.sender.is_validator());
        let Some(owner) = self.nodes[id].owner.clone().filter(|_| !is_busy) else { return };
        if !self.nodes[id].is_honest() {
            return self.report_offence(shard, &owner);
        }
        let has_seat_rules = self.judge.state(shard).version() >= ProtocolVersion::V2;
        match self.dice.index(100) {
            0..10 => self.vote(shard, Governed::JailBlocks),
            10..20 if has_seat_rules => self.vote(shard, Governed::MinStake),
            20..26 if has_seat_rules => {
                let fee = self.dice.pick(&[Governed::FeeBase, Governed::FeePerOutput, Governed::FeePerByte]);
                self.vote(shard, fee);
            }
            26..36 if has_seat_rules => self.stake_without_a_node(shard),
            36..44 if has_seat_rules => self.replace_by_idle_key(id, &owner),
            _ => {
                if let Some(action) = self.change_of_stake(id, &owner) {
                    self.submit(&owner, action, VALID_BLOCKS);
                }
            }
        }
    }

    /// Nobody unbonds so much that those who cheat would have a third of the stake.
    fn change_of_stake(&mut self, id: NodeId, owner: &Signer) -> Option<Action> {
        let (node, amount) = (&self.nodes[id], Amount::from_nro(self.dice.pick(&[10_000, 20_000])));
        let state = self.judge.state(node.shard);
        let prove = |key| owner.consensus_key(state.network(), key);
        let Some(record) = state.validator(&owner.address) else {
            let stake = amount.max(state.parameters().min_stake);
            return Some(Action::Register { key: prove(&node.keys[0]), stake });
        };
        match self.dice.index(4) {
            0 => Some(Action::Stake(amount)),
            1 => node.keys.iter().find(|key| *key.public_key() != record.key).map(|key| Action::ReplaceKey(prove(key))),
            _ => {
                let amount = self.dice.pick(&[record.stake, amount.min(record.stake)]);
                let (mut honest, mut byzantine) = (0, 0);
                for (address, validator) in state.validators() {
                    let stake = if address == owner.address { validator.stake - amount } else { validator.stake };
                    if self.is_cheat(&address) {
                        byzantine += stake.0.max(validator.epoch_stake.0);
                    } else if stake >= state.parameters().min_stake && self.is_reliable(&address) {
                        honest += stake.0;
                    }
                }
                (amount > Amount::ZERO && (byzantine == 0 || honest > 2 * byzantine)).then_some(Action::Unbond(amount))
            }
        }
    }

    /// An outsider stakes the least, a third or most of the shard's stake, under a key that never runs.
    fn stake_without_a_node(&mut self, shard: ShardId) {
        let (owner, state) = (self.plan.outsider(shard), self.judge.state(shard));
        let (min_stake, power) = (state.parameters().min_stake, state.set().total_power());
        let stake = Amount(self.dice.pick(&[0, power.div_ceil(2), 3 * power])).max(min_stake);
        let action = match state.validator(&owner.address) {
            None => {
                let key = keyring::key(&format!("outsider's key of shard {shard}"));
                Action::Register { key: owner.consensus_key(state.network(), &key), stake }
            }
            Some(record) if record.stake > Amount::ZERO => Action::Unbond(record.stake),
            Some(_) => Action::Stake(stake),
        };
        self.submit(&owner, action, VALID_BLOCKS);
    }

    fn replace_by_idle_key(&mut self, id: NodeId, owner: &Signer) {
        let state = self.judge.state(self.nodes[id].shard);
        if state.validator(&owner.address).is_some() {
            let key = owner.consensus_key(state.network(), &keyring::key(&format!("idle key {id}")));
            self.submit(owner, Action::ReplaceKey(key), VALID_BLOCKS);
        }
    }

    /// Every member votes for the same value.
    fn vote(&mut self, shard: ShardId, parameter: Governed) {
        let value = match parameter {
            Governed::JailBlocks => self.dice.within(1..=12),
            Governed::MinStake => Amount::from_nro(self.dice.pick(&[10_000, 15_000, 20_000, 25_000, 50_000])).0,
            _ => self.judge.state(shard).governed(parameter) + self.dice.within(1..=1_000),
        };
        for id in self.nodes_of(shard) {
            let is_member = |owner: &Signer| self.judge.state(shard).set().member(&owner.address).is_some();
            if let Some(owner) = self.nodes[id].owner.clone().filter(is_member) {
                self.submit(&owner, Action::Vote { parameter, value }, VALID_BLOCKS);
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
