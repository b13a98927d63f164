//! A shard's state at height 0.

use std::sync::Arc;

use neurochain_shared::{Account, Amount, Genesis, LightClient, ShardId};

use crate::{Attendance, Channel, Flow, Key, Protocol, State, Tip, Treasury, Validator, Value};

impl State {
    /// `None` if the genesis has no such shard.
    pub fn genesis(genesis: &Genesis, shard: ShardId) -> Option<Self> {
        let set = genesis.validator_set(shard)?;
        let spec = genesis.spec();
        let mut entries = vec![
            (Key::Tip, Value::Tip(Arc::new(Tip { height: 0, hash: genesis.hash(), time_ms: 0 }))),
            (Key::Parameters, Value::Parameters(Arc::new(spec.parameters))),
            (Key::Treasury, Value::Treasury(Treasury { reward_pool: spec.reward_pool, burned: Amount::ZERO })),
            (Key::Set, Value::Set(set.clone())),
            (Key::PreviousSet, Value::Set(set.clone())),
            (Key::Participation, Value::Participation(Arc::default())),
        ];
        if let Some(protocol) = spec.protocol {
            entries.push((Key::Protocol, Value::Protocol(Protocol::beginning(protocol.version, 0))));
            entries.push((Key::Attendance, Value::Attendance(Arc::new(Attendance::of(set)))));
        }
        for counterparty in genesis.network().counterparties_of(shard) {
            entries.push((Key::Channel(counterparty), Value::Channel(Arc::new(Channel::default()))));
            if let Some(protocol) = spec.protocol {
                let flow = Flow::founding(&genesis.network(), protocol.channel_limit_bps);
                entries.push((Key::Flow(counterparty), Value::Flow(Arc::new(flow))));
            }
            entries.push((
                Key::Trust(counterparty),
                Value::Trust(Arc::new(LightClient::trusting(
                    counterparty,
                    genesis.validator_set(counterparty)?.clone(),
                ))),
            ));
        }
        for member in set.members() {
            entries.push((Key::Validator(member.address), Value::Validator(Arc::new(Validator::founding(member)))));
            entries.push((Key::KeyOwner(member.key.hash()), Value::KeyOwner(member.address)));
        }
        for account in genesis.accounts_of(shard).filter(|account| account.balance > Amount::ZERO) {
            let funded = Account { balance: account.balance, ..Account::default() };
            entries.push((Key::Account(account.address), Value::Account(funded)));
        }
        Some(Self::from_entries(genesis, shard, entries))
    }
}
