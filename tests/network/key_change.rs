//! Replacing the consensus key of a running validator.

use neurochain_files::write_key;
use neurochain_node::peer::identity;
use neurochain_shared::{Action, Amount, Hash, SecretKey};
use neurochain_testkit::fixture::{self, Fixture, Signer};
use serde_json::{Value, json};

use crate::harness::{NEVER_MS, Network, Plan};

const NODE: &str = "shard-0-node-0";
const EPOCH_BLOCKS: u64 = 5;

fn hash(key: &SecretKey) -> Hash {
    key.public_key().hash()
}

#[test]
fn a_key_has_a_place_among_peers_from_its_registration_until_it_retires() {
    let newcomer = Signer::validator("newcomer", 0, 1);
    let builder = Fixture::builder().shards(1).validators(1).fund(newcomer.address, Amount::from_nro(20_000));
    let fixture = builder.parameters(|rules| rules.epoch_blocks = EPOCH_BLOCKS).build();
    let (mut chain, founder, network) = (fixture.chain(0), &fixture.validators(0)[0], fixture.network());
    let ([new, joining], old) = (["new", "joining"].map(fixture::key), founder.consensus_key.clone());
    let held = [new.clone(), old.clone()];
    let mut identities = vec![identity(&held, chain.state(), None).map(hash)];

    let replace = founder.owner.act(chain.state(), Action::ReplaceKey(founder.owner.consensus_key(&network, &new)));
    let register =
        Action::Register { key: newcomer.consensus_key(&network, &joining), stake: Amount::from_nro(10_000) };
    let mut transactions = vec![replace, newcomer.act(chain.state(), register)];
    for height in 1..=EPOCH_BLOCKS {
        let block = chain.include(&std::mem::take(&mut transactions)).unwrap();
        identities.push(identity(&held, &block.state, Some(&block.parent)).map(hash));
        let is_in_force = height < EPOCH_BLOCKS;
        let expected = [&new, &joining].into_iter().chain(is_in_force.then_some(&old)).map(hash).collect();
        assert_eq!(block.state.validator_keys(), expected, "at height {height}");
        assert_eq!(block.state.key_holder(&hash(&old)), is_in_force.then_some(founder.owner.address));
    }
    assert_eq!(identities, [&old, &old, &new, &new, &new, &new].map(|key| Some(hash(key))));
    assert!(identity(&[old], chain.state(), None).is_none());
}

/// The shard needs both validators, and makes a block only for a transaction.
#[tokio::test(flavor = "multi_thread")]
async fn a_new_key_is_shown_as_next_until_it_is_in_force_and_the_node_keeps_its_place() {
    let plan = Plan::new(1, 2).pace(20, NEVER_MS).parameters(|rules| rules.epoch_blocks = EPOCH_BLOCKS);
    let network = Network::prepare(plan).await;
    let (old, new) = (network.consensus_key(NODE), SecretKey::generate());
    let new_file = network.node(NODE).home.join("keys/second.key");
    write_key(&new_file, &new).unwrap();
    network.start("shard-0").await;
    let owner = ["--key", network.node(NODE).owner_key.to_str().unwrap()];
    let validator = async |arguments: &[&str]| network.run(&[&["validator"], arguments, &owner].concat()).await;
    let keys_shown = async || {
        let fields = |record: Value| json!([record["consensus_key_hash"], record["next_consensus_key_hash"]]);
        let shown = fields(validator(&["status", "--json"]).await.ok().json());
        assert_eq!(fields(network.validator_entry(NODE, NODE).await), shown);
        shown
    };
    let reach = async |height| {
        while network.height(NODE).await < height {
            let payment = network.send(&network.user(0, 0), network.stranger("payee", 0), Amount(1)).await;
            let included = network.ended(&payment).await.height.unwrap();
            tokio::join!(network.wait_for_height(NODE, included), network.wait_for_height("shard-0-node-1", included));
        }
    };

    let replaced = validator(&["replace-key", "--consensus-key", new_file.to_str().unwrap()]).await;
    assert!(replaced.ok().stderr.contains("keep both key files"), "{replaced:?}");
    reach(EPOCH_BLOCKS - 1).await;
    assert_eq!(keys_shown().await, json!([hash(&old), hash(&new)]));
    let text = validator(&["status"]).await.ok().stdout.clone();
    assert!(text.contains(&format!("consensus key  {}", old.address())), "{text}");
    assert!(text.contains(&format!("next key       {}", new.address())), "{text}");
    network.wait_for_log(NODE, &format!("meeting peers under the consensus key {}", new.address())).await;

    reach(EPOCH_BLOCKS + 2).await;
    assert_eq!(keys_shown().await, json!([hash(&new), null]));
    assert_eq!(network.log(NODE).matches("meeting peers under").count(), 1);
    // With the old file still there, it starts under the new key, and its peer's word lets it sign.
    network.restart(NODE).await;
    reach(EPOCH_BLOCKS + 3).await;
    assert_eq!(network.log(NODE).matches("meeting peers under").count(), 1);
}
