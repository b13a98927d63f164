//! Transfers that come back: in block h+10, once, and with nothing left at the destination.

use neurochain_shared::limits::MAX_BACKLOG_PACKETS;
use neurochain_shared::{Account, Address, Amount, RefundReason, TransactionStatus, TransferState, encode};

use crate::harness::{Network, Plan, STARTING_BALANCE, wait_for, wait_until};

const AMOUNT: Amount = Amount::from_nro(40);

/// Alice's only transfer was refunded in the tenth block after its lock, and she has lost just the fee.
async fn assert_refunded_on_time(network: &Network, status: &TransactionStatus) {
    let (output, deadline) = (&status.outputs[0], status.height.map(|locked| locked + 10));
    assert_eq!((status.state, output.reason), (TransferState::Refunded, Some(RefundReason::Timeout)));
    assert_eq!((output.deadline_height, output.settled_height), (deadline, deadline));
    network.assert_agreement(0).await;
    let expected = Account { balance: STARTING_BALANCE - status.fee, nonce: 1, ..Account::default() };
    assert_eq!(network.account(network.user(0, 0).address).await, expected);
}

/// Once the destination has heard of both the lock and the refund, the recipient has nothing.
async fn assert_nothing_arrives(network: &Network, recipient: Address) {
    network.assert_settled().await;
    assert_eq!(network.account(recipient).await, Account::default());
    assert_eq!(network.get("shard-1-node-0", "/api/v1/channels").await["channels"][0]["credited_total"], "0");
}

#[tokio::test]
async fn test_cross_shard_2pc_timeout_refund() {
    let network = Network::launch(Plan::new(2, 4).pace(50, 150)).await;
    network.stop("relayer").await;
    let (key, to) = (network.key_file(0, 0), network.stranger("recipient", 1));
    let send = ["wallet", "send", "--key", key, "--to", &to.to_string(), "--amount", "40", "--json"];
    let status: TransactionStatus = serde_json::from_value(network.run(&send).await.exited(3).json()).unwrap();
    network.run(&["wallet", "status", &status.id.to_string()]).await.exited(3);
    assert_refunded_on_time(&network, &status).await;
    assert_eq!(network.get("shard-0-node-0", "/api/v1/channels").await["channels"][0]["refunded_total"], "40000000");

    network.start("relayer").await;
    assert_nothing_arrives(&network, to).await;
    assert_refunded_on_time(&network, &status).await;
}

#[tokio::test]
async fn the_refund_comes_on_time_with_the_whole_destination_down() {
    let network = Network::launch(Plan::new(2, 4).pace(50, 150)).await;
    network.kill("shard-1").await;
    let to = network.stranger("recipient", 1);
    let payment = network.send(&network.user(0, 0), to, AMOUNT).await;
    assert_refunded_on_time(&network, &network.ended(&payment).await).await;

    network.start("shard-1").await;
    assert_nothing_arrives(&network, to).await;
}

#[tokio::test]
async fn a_prepared_transfer_whose_proof_is_late_is_refunded_and_never_credited() {
    let (source, destination) = ("shard-0-node-0", "shard-1-node-0");
    let network = Network::prepare(Plan::new(2, 1).pace(50, 300)).await;
    network.start("shard-0").await;
    network.start("shard-1").await;
    let to = network.stranger("recipient", 1);
    let payment = network.send(&network.user(0, 0), to, AMOUNT).await;
    network.included(&payment).await;

    // The test is the relayer. The source stands still meanwhile, so that the hold is made in time.
    let lock = network.outbox(source, 1).await;
    network.pause(source);
    network.deliver(destination, encode(&lock)).await.unwrap();
    let held = Account { incoming: AMOUNT.into(), ..Account::default() };
    wait_until("the hold", async || network.account(to).await == held).await;
    let proof = network.outbox(destination, 0).await;
    network.resume(source);
    assert_eq!(network.included(&payment).await.state, TransferState::Locked);

    let status = network.ended(&payment).await;
    network.deliver(source, encode(&proof)).await.unwrap();
    let outstanding = async || network.client.shard_report(0).await.unwrap().channel(1).outstanding_packets;
    wait_until("the late proof to leave only the verdict outstanding", async || outstanding().await == 1).await;
    assert_eq!(network.ended(&payment).await, status);
    assert_refunded_on_time(&network, &status).await;
    assert_eq!(network.account(to).await, held);

    network.start("relayer").await;
    assert_nothing_arrives(&network, to).await;
}

#[tokio::test]
async fn transfers_succeed_again_after_an_outage_has_filled_the_backlog() {
    let network = Network::launch(Plan::new(2, 1).pace(10, 300)).await;
    network.stop("relayer").await;
    let (alice, to) = (network.user(0, 0), network.stranger("recipient", 1));
    let mut sent = Vec::new();
    let bounced = wait_for("a full backlog", async || {
        sent.push(network.send(&alice, to, AMOUNT).await);
        Some(network.included(sent.last()?).await)
            .filter(|status| status.outputs[0].reason == Some(RefundReason::Backlog))
    });
    let bounced = bounced.await;
    assert_eq!((bounced.state, bounced.outputs[0].settled_height), (TransferState::Refunded, bounced.height));
    let channel = network.client.shard_report(0).await.unwrap().channel(1);
    assert!(channel.outstanding_packets >= MAX_BACKLOG_PACKETS, "{channel:?}");
    for payment in &sent {
        assert_eq!(network.ended(payment).await.state, TransferState::Refunded);
    }

    network.start("relayer").await;
    assert_nothing_arrives(&network, to).await;
    let payment = network.send(&alice, to, AMOUNT).await;
    assert_eq!(network.ended(&payment).await.state, TransferState::Credited);
    network.assert_settled().await;
    assert_eq!(network.account(to).await.balance, AMOUNT);
    let fees = Amount(payment.fee.0 * (sent.len() as u64 + 1));
    assert_eq!(network.account(alice.address).await.balance, STARTING_BALANCE - AMOUNT - fees);
}
