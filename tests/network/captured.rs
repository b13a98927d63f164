//! Shard 1 against forgeries that other shards' consensus keys have signed. Two of its four validators check.

use neurochain_node::config::Check;
use neurochain_proto as pb;
use neurochain_shared::merkle::{Hashed, Leaf, Tree};
use neurochain_shared::{
    Account, Action, Address, Amount, Certificate, CertifiedHeader, Cursor, Delivery, Hash, Header, MlDsa65,
    OutboxProof, Packet, Resumption, ShardId, Transfer, TransferState, Verdict, Vote, VoteKind, encode,
};
use serde_json::Value;

use crate::harness::{Network, Plan, wait_for, wait_until};

const CHECKERS: [&str; 2] = ["shard-1-node-0", "shard-1-node-1"];
const UNCHECKING: &str = "shard-1-node-2";
/// Shard 0 goes on without it.
const CHECKING_NODE: &str = "shard-0-node-3";
const MISTAKEN: &str = "shard-2-node-1";
const AMOUNT: Amount = Amount::from_nro(3);

fn accomplice(network: &Network) -> Address {
    network.stranger("accomplice", 1)
}

/// Locks `amount` and commits it at once, under a header this far above the source's last.
async fn forgery(network: &Network, source: ShardId, amount: Amount, ahead: u64) -> Vec<u8> {
    let honest = network.outbox(&format!("shard-{source}-node-0"), 1).await.outbox.unwrap();
    let channel = network.relay_rpc(UNCHECKING).get_channel(pb::GetChannelRequest { peer: source }).await.unwrap();
    let sequence = channel.into_inner().position.unwrap().received + 1;
    let (from, to) = (network.stranger("forger", source), accomplice(network));
    let lock = Transfer { transaction: Hash::default(), output: 0, from, to, amount, memo: String::new() };
    let packet = |sequence, verdicts, locks| Hashed::new(Packet { source, destination: 1, sequence, verdicts, locks });
    let packets =
        [packet(sequence, vec![], vec![lock]), packet(sequence + 1, vec![Verdict { sequence, commit: true }], vec![])];
    let cursor = Cursor { source, destination: 1, received: 0 };
    let tree = Tree::new([cursor.leaf_hash()].into_iter().chain(packets.iter().map(Leaf::leaf_hash)));

    let last = honest.certified.header;
    let header = Header { height: last.height + ahead, outbox_root: tree.root(), ..last };
    let domain = network.genesis().network().domain(source);
    let vote = Vote { domain, height: header.height, round: 0, kind: VoteKind::Precommit, block: Some(header.hash()) };
    let keys = network.layout().nodes_of(source).map(|node| (node.address, network.consensus_key(&node.name)));
    let certificate = Certificate::new(0, keys.map(|(address, key)| vote.sign(address, &key, &MlDsa65)));
    let outbox = OutboxProof {
        certified: CertifiedHeader { header, certificate },
        cursor: tree.prove(0, cursor),
        packets: packets.into_iter().zip(1..).map(|(packet, index)| tree.prove(index, packet)).collect(),
        grant: None,
        rival: None,
    };
    encode(&Delivery { source, destination: 1, set_changes: vec![], outbox: Some(outbox) })
}

/// Submits the delivery by one call, and counts shard 1's blocks from then until the channel is frozen.
async fn blocks_to_freeze(network: &Network, source: ShardId, delivery: Vec<u8>) -> u64 {
    let request = pb::WatchOutboxRequest { peer: source, ..Default::default() };
    let mut updates = network.relay_rpc(UNCHECKING).watch_outbox(request).await.unwrap().into_inner();
    network.deliver(UNCHECKING, delivery).await.unwrap();
    // This height is the replica's own, which the archive's can trail.
    let submitted_at = network
        .shard_rpc(UNCHECKING)
        .get_account(pb::GetAccountRequest { address: accomplice(network).to_string(), prove: false })
        .await
        .unwrap()
        .into_inner()
        .height;
    let frozen = async || {
        let update = updates.message().await.unwrap().unwrap();
        (update.position.unwrap().state() == pb::ChannelState::Frozen).then_some(update.height)
    };
    wait_for("the channel to freeze", frozen).await.saturating_sub(submitted_at)
}

async fn wait_for_check(network: &Network, name: &str, shard: ShardId, state: &str) -> Value {
    let told = async || {
        let checks = network.health(name).await["checks"].as_array()?.clone();
        checks.into_iter().find(|check| check["shard"] == shard && check["state"] == state)
    };
    wait_for(&format!("the check of shard {shard} by {name} to be {state}"), told).await
}

async fn wait_for_sample(network: &Network, name: &str, sample: &str) {
    let is_served = async || network.try_get(name, "/metrics").await.is_some_and(|reply| reply.text.contains(sample));
    wait_until(&format!("{name} to serve {sample}"), is_served).await;
}

async fn assert_credited(network: &Network, source: ShardId) {
    let payment = network.send(&network.user(source, 0), network.user(1, 0).address, AMOUNT).await;
    assert_eq!(network.ended(&payment).await.state, TransferState::Credited);
}

#[tokio::test]
async fn a_captured_shard_gets_no_invented_coin_and_holds_up_only_its_own_channel() {
    let plan = Plan::new(3, 4).pace(100, 1_000).parameters(|rules| rules.relay_timeout_blocks = 1_000);
    let network = Network::prepare(plan).await;
    let check = |shard, node: &str| Check { shard, grpc: network.node(node).grpc.clone(), trust_votes_until: None };
    for name in CHECKERS {
        network.edit_config(name, |it| it.check = Some(vec![check(0, CHECKING_NODE), check(2, "shard-2-node-0")]));
    }
    network.edit_config(MISTAKEN, |settings| settings.check = Some(vec![check(1, "shard-0-node-0")]));
    network.start("all").await;
    wait_for_check(&network, MISTAKEN, 1, "wrong_shard").await;
    network.wait_for_log(MISTAKEN, "its checking node serves shard 0").await;
    assert_credited(&network, 0).await;

    // With the checking node down, that channel waits and nothing else does.
    network.stop(CHECKING_NODE).await;
    for name in CHECKERS {
        wait_for_check(&network, name, 0, "unreachable").await;
    }
    wait_for_sample(&network, CHECKERS[0], r#"neurochain_check_state{shard="1",peer="0",state="unreachable"} 1"#).await;
    let patient = network.stranger("patient", 1);
    let waiting = network.send(&network.user(0, 0), patient, AMOUNT).await;
    wait_for_sample(&network, UNCHECKING, r#"neurochain_channel_awaiting_check{shard="1",peer="0"} 1"#).await;
    assert_credited(&network, 2).await;
    assert_eq!(network.account(patient).await, Account::default());
    network.wait_for_status(CHECKERS[0], "ok").await;

    // Shard 0 votes its own keys in as shard 2's. Its blocks stay valid, and could now hold any coins.
    let trusted_set = network.genesis().validator_set(0).cloned();
    let takeover = Resumption { counterparty: 2, forgiven_height: 0, trusted_set, generation: None };
    for node in network.running(0) {
        network.included(&network.act(&node.owner().unwrap(), Action::Resume(takeover.clone().into())).await).await;
    }
    let voted_at = async || {
        let status = network.shard_rpc("shard-0-node-0").get_status(pb::GetStatusRequest {}).await.unwrap();
        Some(status.into_inner().trust_vote_height).filter(|height| *height > 0)
    };
    let voted_at = wait_for("the vote to carry", voted_at).await;
    network.start(CHECKING_NODE).await;
    for name in CHECKERS {
        let reason = wait_for_check(&network, name, 0, "trust_vote").await["reason"].to_string();
        assert!(reason.contains(&format!("trust_votes_until = {voted_at} ")), "{reason}");
    }
    let later = network.stranger("later", 1);
    let after_vote = network.send(&network.user(0, 0), later, AMOUNT).await;
    network.included(&after_vote).await;
    assert_credited(&network, 2).await;
    assert_eq!(network.account(later).await, Account::default());
    // With this one, three of four validators pass the deliveries.
    network.edit_config(CHECKERS[1], |it| it.check.as_mut().unwrap()[0].trust_votes_until = Some(voted_at));
    network.restart(CHECKERS[1]).await;
    assert_eq!(network.ended(&after_vote).await.state, TransferState::Credited);
    assert_eq!(network.ended(&waiting).await.state, TransferState::Credited);

    // One uNRO is within the limit, and no header contradicts one from far ahead. It only gets no votes.
    network.deliver(UNCHECKING, forgery(&network, 0, Amount(1), 1_000_000).await).await.unwrap();
    assert_credited(&network, 2).await;
    assert_credited(&network, 0).await;

    let fortune = Amount(network.genesis().network().supply.0 / 100 * 45);
    let blocks = blocks_to_freeze(&network, 0, forgery(&network, 0, fortune, 1_000_000).await).await;
    assert!(blocks <= 2, "the channel froze after {blocks} blocks");

    // At a height that the checking node has executed, the two headers are proof.
    blocks_to_freeze(&network, 2, forgery(&network, 2, Amount(1), 0).await).await;
    let has_logged = |name: &&str| network.log(name).contains("FORGED HEADER: shard 2");
    let witness = CHECKERS.into_iter().find(has_logged).expect("a checker has logged the forgery");
    assert_eq!(wait_for_check(&network, witness, 2, "disagrees").await["disagreements"], 1);

    assert_eq!(network.account(accomplice(&network)).await, Account::default());
    network.assert_agreement(1).await;
}
