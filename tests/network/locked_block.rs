//! A block that some validators have locked is proposed again, unchanged, in a later round.

use neurochain_proto as pb;
use neurochain_shared::{Amount, CertifiedHeader, TransferState, decode};
use serde_json::json;

use crate::harness::{Network, Plan, wait_until};

#[tokio::test]
async fn a_locked_block_is_proposed_again_in_a_later_round() {
    // With no empty blocks, each payment makes the next height.
    let network = Network::launch(Plan::new(1, 4).pace(20, 3_600_000)).await;
    let (alice, to) = (network.user(0, 0), network.stranger("recipient", 0));
    let set = network.genesis().validator_set(0).unwrap();
    let proposers = |height| [0, 1].map(|round| set.proposer(height, round).address);
    let height = (2..).find(|height| proposers(*height)[0] != proposers(*height)[1]).unwrap();
    for _ in 1..height {
        network.ended(&network.send(&alice, to, Amount(1)).await).await;
    }

    // The two proposers see three prevotes and lock. Of the others, one misses the proposal and both
    // miss a prevote, so they precommit nil, and round 0 decides nothing.
    let [builder, repeater] = proposers(height);
    let others: Vec<_> =
        network.running(0).into_iter().filter(|node| ![builder, repeater].contains(&node.address)).collect();
    let mut rules = vec![
        json!({ "action": "hold", "kind": "prevote", "height": height, "round": 0, "from": repeater }),
        json!({ "action": "hold", "kind": "proof", "height": height, "round": 0 }),
    ];
    network.set_faults(&others[0].name, json!({ "rules": rules })).await;
    rules.push(json!({ "action": "drop", "kind": "proposal", "height": height, "round": 0 }));
    network.set_faults(&others[1].name, json!({ "rules": rules })).await;
    let payment = network.send(&alice, to, Amount(1)).await;
    for node in &others {
        let has_left_round_0 = async || {
            let health = network.health(&node.name).await;
            health["round"].as_u64() > Some(0) || health["height"] == height
        };
        wait_until("round 1", has_left_round_0).await;
    }
    for node in &others {
        network.set_faults(&node.name, json!({})).await;
    }

    let status = network.ended(&payment).await;
    assert_eq!((status.state, status.height), (TransferState::Credited, Some(height)));
    network.assert_agreement(0).await;
    for node in network.running(0) {
        let request = pb::GetTransactionRequest { id: payment.id().0.into(), prove: true };
        let proofs = network.shard_rpc(&node.name).get_transaction(request).await.unwrap().into_inner().proofs;
        let CertifiedHeader { header, certificate } = decode(&proofs[0].certified_header).unwrap();
        assert_eq!((header.height, header.round, header.proposer, certificate.round), (height, 0, builder, 1));
    }

    network.ended(&network.send(&alice, to, Amount(1)).await).await;
    network.assert_settled().await;
    assert_eq!(network.account(to).await.balance, Amount(height + 1));
}
