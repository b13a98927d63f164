//! No transaction and no dead validator takes a shard's quorum, and `validator status` tells what waits.

use neurochain_shared::{Action, Amount, GenesisProtocol, Governed, SecretKey};
use serde_json::Value;

use crate::harness::{Network, Plan, STARTING_BALANCE, wait_for};

const WITNESS: &str = "shard-0-node-0";
const LEAVER: &str = "shard-0-node-2";
const SLEEPER: &str = "shard-0-node-3";
/// Only its owner acts.
const GHOST: &str = "shard-0-observer-0";
const OUTSIDER: &str = "shard-0-observer-1";

const EPOCH: u64 = 10;
const ABSENCE: u64 = 30;
const STAKE: Amount = Amount::from_nro(20_000);
const MIN_STAKE: Amount = Amount::from_nro(1_000);
/// Just above the others, and about a quarter of all.
const OUTSIDERS_STAKE: Amount = Amount::from_nro(21_000);

/// Sends it straight to a node, and returns the end of the epoch that includes it.
async fn act(network: &Network, name: &str, action: Action) -> u64 {
    let transaction = network.act(&network.node(name).owner().unwrap(), action).await;
    network.included(&transaction).await.height.unwrap().next_multiple_of(EPOCH)
}

async fn register(network: &Network, name: &str, key: &SecretKey, stake: Amount) -> u64 {
    let key = network.node(name).owner().unwrap().consensus_key(&network.genesis().network(), key);
    act(network, name, Action::Register { key, stake }).await
}

async fn wait_for_standing(network: &Network, name: &str, words: &str) -> Value {
    let has_it = |entry: &Value| entry["standing"].as_str().is_some_and(|standing| standing.contains(words));
    let entry = async || Some(network.validator_entry(WITNESS, name).await).filter(has_it);
    wait_for(&format!("{name} to stand as {words:?}"), entry).await
}

async fn assert_status_says(network: &Network, name: &str, words: &str) {
    let status = network.run(&["validator", "status", &network.node(name).address.to_string()]).await;
    assert!(status.ok().stdout.contains(words), "expected {words:?}: {status:?}");
}

async fn a_third_of_the_stake_with_a_key_that_never_runs_gets_no_seat(network: &Network) {
    let epoch_end = register(network, GHOST, &SecretKey::generate(), Amount::from_nro(50_000)).await;
    network.wait_for_height(WITNESS, epoch_end + 2).await;
    assert_eq!(network.validator_entry(WITNESS, GHOST).await["voting_power"], "0");
    assert_status_says(network, GHOST, "joins as soon as a node with its consensus key runs").await;
}

async fn a_validator_that_never_ran_earns_nothing_loses_its_seat_and_returns(network: &Network) {
    let entry = wait_for_standing(network, SLEEPER, "lost its seat for absence").await;
    assert_eq!([&entry["stake"], &entry["voting_power"]], [&MIN_STAKE.0.to_string(), "0"]);
    let balance = async |name| network.account(network.node(name).address).await.balance;
    assert_eq!(balance(SLEEPER).await, STARTING_BALANCE);
    assert!(balance(WITNESS).await > STARTING_BALANCE + Amount::from_nro(100));
    assert_eq!(network.validator_metric(WITNESS, "neurochain_absent", SLEEPER).await, Some(1));

    network.start(SLEEPER).await;
    network.wait_until_voting(SLEEPER).await;
    assert_eq!(network.validator_metric(WITNESS, "neurochain_absent", SLEEPER).await, Some(0));
}

async fn a_set_cannot_vote_itself_out_and_leave_the_shard_to_an_outsider(network: &Network) {
    network.start(OUTSIDER).await;
    register(network, OUTSIDER, &network.consensus_key(OUTSIDER), OUTSIDERS_STAKE).await;
    let mut epoch_end = 0;
    for name in [WITNESS, "shard-0-node-1", LEAVER] {
        epoch_end = act(network, name, Action::Vote { parameter: Governed::MinStake, value: OUTSIDERS_STAKE.0 }).await;
    }
    network.wait_until_voting(OUTSIDER).await;
    network.wait_for_height(WITNESS, epoch_end + 2).await;
    assert_eq!(network.health(WITNESS).await["validator_count"], 5);
    assert_eq!(network.client.validators(0).await.unwrap().parameters["min_stake"], MIN_STAKE.0);
    let wait = "a min_stake of 21000 NRO has won its vote, and waits";
    assert_status_says(network, WITNESS, wait).await;
    assert!(network.validator_entry(WITNESS, WITNESS).await["waits"][0].as_str().unwrap().starts_with(wait));
}

/// Without the leaver, the dead outsider would have over a third.
async fn a_dead_validator_leaves_with_one_that_unbonds(network: &Network) {
    network.kill(OUTSIDER).await;
    let died = network.height(WITNESS).await;
    act(network, LEAVER, Action::Unbond(STAKE)).await;
    wait_for_standing(network, LEAVER, "below min_stake").await;
    wait_for_standing(network, OUTSIDER, "lost its seat for absence").await;
    assert!(network.height(WITNESS).await < died + ABSENCE, "it left only once its absence was long");
    network.stop(LEAVER).await;
    network.wait_for_blocks(WITNESS, 3).await;
}

#[tokio::test]
async fn the_shard_outlives_a_dead_key_an_absent_member_a_vote_against_itself_and_a_death() {
    let protocol = Some(GenesisProtocol { absence_blocks: ABSENCE, ..GenesisProtocol::default() });
    // The sleeper's small stake keeps it from many turns as the proposer, each of which would cost a timeout.
    let stakes = vec![STAKE, STAKE, STAKE, MIN_STAKE];
    let plan = Plan { observers: 2, stakes, protocol, ..Plan::new(1, 4).pace(20, 20) };
    let network =
        Network::prepare(plan.parameters(|rules| (rules.epoch_blocks, rules.min_stake) = (EPOCH, MIN_STAKE))).await;
    network.edit_config(OUTSIDER, |settings| settings.observer = None);
    for name in [WITNESS, "shard-0-node-1", LEAVER] {
        network.start(name).await;
    }
    a_third_of_the_stake_with_a_key_that_never_runs_gets_no_seat(&network).await;
    a_validator_that_never_ran_earns_nothing_loses_its_seat_and_returns(&network).await;
    a_set_cannot_vote_itself_out_and_leave_the_shard_to_an_outsider(&network).await;
    a_dead_validator_leaves_with_one_that_unbonds(&network).await;
    network.assert_settled().await;
}
