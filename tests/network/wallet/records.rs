//! What the wallet makes of a node's records.

use std::time::{Duration, UNIX_EPOCH};

use neurochain_proto as pb;
use neurochain_proto::records_client::RecordsClient;
use neurochain_shared::{Action, Amount, Output};
use serde_json::json;

use super::plan;
use crate::harness::Network;

#[tokio::test(flavor = "multi_thread")]
async fn a_statement_covers_its_dates_and_a_replaced_transaction_learns_its_rival() {
    let network = Network::launch(plan(2)).await;
    let (payer, ann, bob) = (network.user(0, 0), network.stranger("ann", 0), network.stranger("bob", 1));
    let (key, address) = (network.key_file(0, 0), ann.to_string());
    let file = network.dir().join("late.json").to_str().unwrap().to_owned();
    let offline =
        ["wallet", "send", "--key", key, "--to", &address, "--amount", "9", "--nonce", "0", "--sign-to", &file];
    network.run(&offline).await.ok();
    let rival = network.send(&payer, bob, Amount(3)).await;
    network.ended(&rival).await;
    let never = format!("can never pay, since transaction {} is proven", rival.id());
    network.run(&["wallet", "submit", &file]).await.refused(&never);

    // More than a page of deposits.
    for _ in 0..4 {
        let outputs = vec![Output { memo: "=1+1".into(), ..Output::new(ann, Amount(1)) }; 256];
        network.included(&network.act(&payer, Action::Pay(outputs)).await).await;
    }
    let history = async |options: &[&str]| network.run(&[&["wallet", "history", &address], options].concat()).await;
    let all = history(&["--json"]).await.ok().json()["entries"].take();
    let (entries, first) = (all.as_array().unwrap(), &all[0]);
    let time = |entry: &serde_json::Value| entry["time_ms"].as_u64().unwrap() / 1_000;
    let second = |seconds| humantime::format_rfc3339(UNIX_EPOCH + Duration::from_secs(seconds)).to_string();
    let between = async |from, to| history(&["--json", "--from", &second(from), "--to", &second(to)]).await.ok().json();
    let (start, end) = (time(first), time(&all[1_023]));
    assert_eq!(between(start, end).await["entries"], all);
    let of_last_second: Vec<_> = entries.iter().filter(|entry| time(entry) == end).collect();
    assert_eq!(between(end, end).await["entries"], json!(of_last_second));
    assert_eq!(between(0, start - 1).await["entries"], json!([]));
    assert_eq!(between(end + 1, end + 9).await["entries"], json!([]));
    history(&["--from", "2027-01-02", "--to", "2027-01-01"]).await.exited(2);
    let csv = history(&["--csv", "--from", "2020-01-01"]).await;
    let rows: Vec<_> = csv.ok().stdout.lines().collect();
    let end_of_row = format!(",deposit,0.000001,{},{},'=1+1", payer.address, first["transaction"].as_str().unwrap());
    assert!(rows.len() == 1_025 && rows[1].ends_with(&end_of_row), "{}", rows[1]);

    let records = |name| RecordsClient::new(pb::connect(&network.node(name).grpc).unwrap());
    let past = pb::GetPastBalanceRequest { address: ann.to_string(), height: first["height"].as_u64().unwrap() };
    assert_eq!(records("shard-0-node-0").get_past_balance(past).await.unwrap().into_inner().balance, 256);
    let request = pb::GetCreditRequest { transaction_id: rival.id().0.into() };
    let credit = records("shard-1-node-0").get_credit(request).await.unwrap().into_inner();
    assert_eq!((credit.sender, credit.outputs[0].amount), (payer.address.to_string(), 3));
}
