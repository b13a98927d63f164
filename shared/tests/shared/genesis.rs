//! What a genesis may say, and what its hash covers.

use neurochain_shared::limits::MAX_SUPPLY;
use neurochain_shared::{Amount, Genesis, GenesisError, GenesisSpec};
use neurochain_testkit::fixture::Fixture;

fn changed(change: impl FnOnce(&mut GenesisSpec)) -> Result<Genesis, GenesisError> {
    let mut spec = Fixture::new(2, 2).genesis.spec().clone();
    change(&mut spec);
    Genesis::new(spec)
}

type Change = fn(&mut GenesisSpec);

#[test]
fn a_faulty_genesis_names_its_fault() {
    let faults: [(Change, &str); 17] = [
        (|spec| spec.name.clear(), "name must have 1 to 64 bytes"),
        (|spec| spec.name = "x".repeat(65), "name must have 1 to 64 bytes"),
        (|spec| spec.name = "main\u{1b}[2J".into(), "no control characters"),
        (|spec| spec.shards = 0, "1 to 64 shards, not 0"),
        (|spec| spec.shards = 65, "1 to 64 shards, not 65"),
        (|spec| spec.validators.retain(|entry| entry.address.shard(2) == 0), "shard 1 has no validators"),
        (|spec| spec.accounts.push(spec.accounts[0].clone()), "is listed twice"),
        (|spec| spec.validators.push(spec.validators[0].clone()), "is listed twice"),
        (|spec| spec.validators[0].consensus_key = spec.validators[3].consensus_key.clone(), "another validator's"),
        (|spec| spec.validators[0].address = spec.validators[0].address.owner(), "does not end in \".node\""),
        (|spec| spec.validators[0].stake = Amount::from_nro(9_999), "min_stake is 10000 NRO"),
        (|spec| spec.parameters.max_validators = 1, "has 2 validators, and max_validators is 1"),
        (|spec| spec.parameters.max_validators = 129, "max_validators must be from 1 to 128"),
        (|spec| spec.parameters.epoch_blocks = 0, "epoch_blocks must be from 1"),
        (|spec| spec.parameters.relay_timeout_blocks = 0, "relay_timeout_blocks must be from 1"),
        (|spec| spec.parameters.fee_reward_pool_bps = 6_001, "fee_reward_pool_bps must be from 0 to 6000"),
        (|spec| spec.accounts.iter_mut().for_each(|entry| entry.balance.0 = u64::MAX), "is above the limit"),
    ];
    for (change, cause) in faults {
        let message = changed(change).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn the_supply_may_reach_a_third_of_u64_and_no_more() {
    let room = MAX_SUPPLY - changed(|_| ()).unwrap().network().supply.0;
    let full = changed(|spec| spec.accounts[0].balance.0 += room).unwrap();
    assert_eq!(full.shard_supply(0) + full.shard_supply(1), Amount(u64::MAX / 3));
    assert!(matches!(changed(|spec| spec.accounts[0].balance.0 += room + 1), Err(GenesisError::TooMuchSupply(_))));
    assert!(matches!(changed(|spec| spec.reward_pool.0 = room / 2 + 1), Err(GenesisError::TooMuchSupply(_))));
}

#[test]
fn the_hash_covers_the_contents_and_not_their_order() {
    let hash = |change: Change| changed(change).unwrap().hash();
    assert_eq!(hash(|spec| spec.accounts.reverse()), hash(|spec| spec.validators.reverse()));
    let changes: [Change; 5] = [
        |spec| spec.name.push('2'),
        |spec| spec.parameters.jail_blocks += 1,
        |spec| spec.reward_pool.0 += 1,
        |spec| spec.accounts[0].balance.0 += 1,
        |spec| spec.validators[0].stake.0 += 1,
    ];
    for change in changes {
        assert_ne!(hash(change), hash(|_| ()));
    }
}
