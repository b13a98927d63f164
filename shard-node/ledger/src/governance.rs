//! Counting the validators' votes on parameters.

use std::collections::BTreeMap;
use std::sync::Arc;

use neurochain_shared::{Amount, Event, Governed, Member, ParameterError, ProtocolVersion};

use crate::draft::Draft;
use crate::{Key, State, Value};

impl State {
    pub(crate) fn check_vote(&self, parameter: Governed, value: u64) -> Result<(), ParameterError> {
        // The first release's wallets and receipts take a fee that could not pay for one more output as proof
        // that none is left out. They work that out from the genesis.
        let has_floor = parameter.is_fee() && self.genesis_protocol.version == ProtocolVersion::V1;
        parameter.check_from(self.genesis_parameters.get(parameter).filter(|_| has_floor).unwrap_or(0), value)
    }

    /// The value that has the votes of over two thirds of the set's power.
    fn winning_value(&self, parameter: Governed) -> Option<u64> {
        let mut power_by_value = BTreeMap::new();
        for member in self.set().members() {
            if let Some(value) = self.validator(&member.address).and_then(|record| record.votes.get(&parameter)) {
                *power_by_value.entry(*value).or_insert(0) += member.power;
            }
        }
        power_by_value.into_iter().find(|(_, power)| *power >= self.set().quorum_power()).map(|(value, _)| value)
    }

    /// A higher `min_stake` that has won its vote, and waits until members with a quorum have staked that much.
    /// Otherwise the set would vote itself out, and leave the shard to whoever has.
    pub fn waiting_min_stake(&self) -> Option<Amount> {
        let voted = Amount(self.winning_value(Governed::MinStake)?);
        let meets = |member: &Member| {
            self.validator(&member.address).is_some_and(|record| record.stake >= voted && record.jailed_until.is_none())
        };
        let is_raise = voted > self.parameters().min_stake;
        let is_met = self.set().power_of(meets) >= self.set().quorum_power();
        (self.version() >= ProtocolVersion::V2 && is_raise && !is_met).then_some(voted)
    }
}

impl Draft {
    /// A value that applies clears the votes on its parameter.
    pub(crate) fn count_parameter_votes(&mut self) {
        for parameter in Governed::ALL {
            let Some(value) = self.state.winning_value(parameter) else { continue };
            if parameter == Governed::MinStake && self.state.waiting_min_stake().is_some() {
                continue;
            }
            let mut parameters = *self.state.parameters();
            if let Some(field) = parameters.get_mut(parameter) {
                *field = value;
                self.put(Key::Parameters, Value::Parameters(Arc::new(parameters)));
            } else {
                self.put(Key::Governed(parameter), Value::Number(value));
            }
            self.update_validators(|_, validator| validator.votes.retain(|voted, _| *voted != parameter));
            self.events.push(Event::ParameterChanged { parameter, value });
        }
    }
}
