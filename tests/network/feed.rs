//! What an exchange reads: the event feed, and the descriptions of both APIs.

use std::collections::BTreeSet;

use neurochain_proto as pb;
use neurochain_shared::{Action, Amount, Output, TransferState};
use neurochain_testkit::fixture;
use serde_json::{Value, json};
use tonic::Code;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;
use tonic_reflection::pb::v1::ServerReflectionRequest;
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;
use tonic_reflection::pb::v1::server_reflection_response::MessageResponse;

use crate::harness::{Network, Plan, wait_until};

const NODES: [&str; 2] = ["shard-0-node-0", "shard-1-node-0"];

async fn all_events(network: &Network, name: &str, query: &str) -> Vec<Value> {
    let (mut events, mut cursor) = (Vec::new(), String::new());
    loop {
        let page = network.get(name, &format!("/api/v1/events?after={cursor}&{query}")).await;
        events.extend(page["events"].as_array().unwrap().iter().cloned());
        cursor = page["cursor"].as_str().unwrap().into();
        if page["more"] == false {
            return events;
        }
    }
}

/// Oldest first.
async fn whole_history(network: &Network, name: &str, address: &str, query: &str) -> Vec<Value> {
    let (mut events, mut cursor) = (Vec::new(), String::new());
    loop {
        let page = network.get(name, &format!("/api/v1/accounts/{address}/history?before={cursor}&{query}")).await;
        events.extend(page["events"].as_array().unwrap().iter().cloned());
        cursor = page["cursor"].as_str().unwrap().into();
        if page["more"] == false {
            return events.into_iter().rev().collect();
        }
    }
}

/// The history, the filtered feed and the past balances must all agree with the account's part of the whole feed.
async fn check_records(network: &Network, name: &str, address: &str, all: &[Value]) {
    let own: Vec<_> = all.iter().filter(|event| event["address"] == address).cloned().collect();
    for limit in ["limit=1", "limit=2", "limit=1000"] {
        assert_eq!(whole_history(network, name, address, limit).await, own);
        assert_eq!(all_events(network, name, &format!("address={address}&{limit}")).await, own);
    }
    let mut balance = 0;
    for block in own.chunk_by(|one, other| one["height"] == other["height"]) {
        let (height, time) = (block[0]["height"].as_u64().unwrap(), &block[0]["time_ms"]);
        let at = async |height| network.get(name, &format!("/api/v1/accounts/{address}?height={height}")).await;
        if height > 0 {
            assert_eq!(at(height - 1).await["balance"], balance.to_string());
            assert_eq!(network.get(name, &format!("/api/v1/blocks/{height}")).await["time_ms"], *time);
        }
        balance += block.iter().map(|event| event["change"].as_str().unwrap().parse::<i64>().unwrap()).sum::<i64>();
        assert_eq!(at(height).await["balance"], balance.to_string());
        assert_eq!(whole_history(network, name, address, &format!("from_ms={time}&to_ms={time}")).await, block);
    }
    assert_eq!(network.get(name, &format!("/api/v1/accounts/{address}")).await["balance"], balance.to_string());
}

#[tokio::test]
async fn each_accounts_events_sum_to_its_balance_and_only_a_credit_is_a_deposit() {
    let plan = Plan::new(2, 1).pace(200, 200).parameters(|rules| rules.epoch_blocks = 1_000_000);
    let network = Network::launch(plan).await;
    let (alice, carol, bob) = (network.user(0, 0), network.stranger("carol", 0), network.stranger("bob", 1));
    let memo = "<b>order</b> 7 \"é\"";
    let outputs = vec![Output::new(carol, Amount(4)), Output { memo: memo.into(), ..Output::new(bob, Amount(30)) }];
    let credited = network.act(&alice, Action::Pay(outputs)).await;
    assert_eq!(network.ended(&credited).await.state, TransferState::Credited);

    // Prepared at the destination, twice over, and then refunded.
    network.stop("relayer").await;
    let refunded = network.send(&alice, bob, Amount(500)).await;
    network.included(&refunded).await;
    let lock = neurochain_shared::encode(&network.outbox(NODES[0], 1).await);
    network.deliver(NODES[1], lock.clone()).await.unwrap();
    wait_until("the hold", async || network.account(bob).await.incoming.0 == 500).await;
    assert_eq!(network.deliver(NODES[1], lock).await.unwrap_err().code, "nothing_new");
    assert_eq!(network.ended(&refunded).await.state, TransferState::Refunded);
    network.start("relayer").await;
    network.assert_settled().await;

    for name in NODES {
        let events = all_events(&network, name, "").await;
        assert_eq!(all_events(&network, name, "limit=1").await, events);
        assert_eq!(events.iter().map(|event| event["id"].as_str()).collect::<BTreeSet<_>>().len(), events.len());
        for address in events.iter().map(|event| event["address"].as_str().unwrap()).collect::<BTreeSet<_>>() {
            check_records(&network, name, address, &events).await;
        }
    }
    let deposits = all_events(&network, NODES[1], &format!("address={bob}")).await;
    let told = ["kind", "change", "counterparty", "transaction_id", "memo"].map(|field| &deposits[0][field]);
    assert_eq!((deposits.len(), json!(told)), (1, json!(["deposit", "30", alice.address, credited.id(), memo])));
    let history = all_events(&network, NODES[0], &format!("address={}", alice.address)).await;
    let kinds: Vec<_> = history.iter().map(|event| &event["kind"]).collect();
    assert_eq!(kinds, ["genesis", "fee", "payment", "payment", "fee", "payment", "refund"]);

    let path = format!("/api/v1/transactions/{}", credited.id());
    let told = async |name| {
        let found = network.get(name, &path).await;
        let fields = ["side", "state", "sender", "nonce", "kind", "amount", "time_ms"].map(|field| &found[field]);
        json!([fields, found["outputs"][0]["index"]])
    };
    let (sender, sent_at, credited_at) = (alice.address, &history[1]["time_ms"], &deposits[0]["time_ms"]);
    assert_eq!(told(NODES[0]).await, json!([["sender", "credited", sender, 0, "payment", "34", sent_at], 0]));
    assert_eq!(told(NODES[1]).await, json!([["recipient", "credited", sender, null, "payment", "30", credited_at], 1]));
    let unpaid = network.try_get(NODES[1], &format!("/api/v1/transactions/{}", refunded.id())).await;
    unpaid.unwrap().refused(404, "no record");
    let account = format!("/api/v1/accounts/{sender}");
    let user = network.get(NODES[0], &format!("{account}/nonces/1")).await;
    assert_eq!(user, json!({ "transaction": refunded.id(), "height": history[4]["height"] }));
    for (rest, status, cause) in [
        ("/nonces/2", 404, "unused"),
        ("/nonces/-1", 400, "-1"),
        ("/nonces/1?height=1", 400, "no query"),
        ("?height=18446744073709551615", 404, "has no block"),
        ("?heigth=1", 400, "heigth"),
        ("/history?before=18446744073709551615-1", 404, "has no block"),
        ("/history?after=1", 400, "after"),
        ("/history?from_ms=2&to_ms=1", 400, "from_ms is after"),
    ] {
        network.try_get(NODES[0], &format!("{account}{rest}")).await.unwrap().refused(status, cause);
    }

    // The stream resumes after an id, and goes on with what is new.
    let request = pb::WatchEventsRequest {
        after: history[5]["id"].as_str().unwrap().into(),
        addresses: vec![alice.address.to_string()],
    };
    let mut stream = network.shard_rpc(NODES[0]).watch_events(request).await.unwrap().into_inner();
    let mut streamed = stream.message().await.unwrap().unwrap().events;
    network.send(&alice, carol, Amount(1)).await;
    while streamed.len() < 3 {
        streamed.extend(stream.message().await.unwrap().unwrap().events);
    }
    let changes: Vec<_> = streamed.iter().map(|event| (event.kind.as_str(), event.change)).collect();
    assert_eq!(changes, [("refund", 500), ("fee", -1_000), ("payment", -1)]);
    assert_eq!(streamed[0].id, history[6]["id"]);

    let wrong_shard = format!("address={bob}");
    for (query, cause) in
        [("after=x", "a cursor is"), ("adress=x", "adress"), ("limit=0", "limit"), (&wrong_shard, "shard 1")]
    {
        network.try_get(NODES[0], &format!("/api/v1/events?{query}")).await.unwrap().refused(400, cause);
    }
}

#[tokio::test]
async fn a_filter_takes_10_000_addresses_and_a_cursor_may_be_only_a_little_ahead() {
    let network = Network::launch(Plan::new(1, 1).pace(20, 50)).await;
    let (name, alice) = (NODES[0], network.user(0, 0).address.to_string());
    let watch = async |after: String, addresses: &[String]| {
        let request = pb::WatchEventsRequest { after, addresses: addresses.into() };
        network.shard_rpc(name).watch_events(request).await?.into_inner().message().await.map(Option::unwrap)
    };
    let get = async |query: String| network.try_get(name, &format!("/api/v1/events?{query}")).await.unwrap();
    let post = async |body| network.post(name, "/api/v1/events", body).await;

    let others = (0..10_000).map(|index| fixture::address(&index.to_string(), 0, 1).to_string());
    let addresses: Vec<_> = [alice.clone()].into_iter().chain(others).collect();
    let hers = get(format!("address={alice}")).await.json["events"].clone();
    assert_eq!(hers[0]["kind"], "genesis");
    assert_eq!(get(format!("address={}", addresses[..900].join("%2C"))).await.json["events"], hers);
    assert_eq!(post(json!({ "addresses": addresses[..10_000] })).await.json["events"], hers);
    assert_eq!(post(json!({ "addresses": [alice], "after": "0", "limit": 5 })).await.json["events"], json!([]));
    assert_eq!(watch(String::new(), &addresses[..10_000]).await.unwrap().events.len(), 1);
    post(json!({ "addresses": addresses })).await.refused(400, "at most 10000 addresses");
    post(json!({ "address": alice })).await.refused(400, "unknown field");
    assert!(watch(String::new(), &addresses).await.unwrap_err().message().contains("at most 10000 addresses"));

    // As from a node that is a few blocks ahead: HTTP has nothing yet, and gRPC waits.
    let height = network.height(name).await;
    let early = get(format!("after={}", height + 100)).await;
    assert_eq!(early.json, json!({ "events": [], "cursor": (height + 100).to_string(), "more": false }));
    assert!(watch((height + 5).to_string(), &[]).await.unwrap().cursor.parse::<u64>().unwrap() > height + 5);

    let refuses_a_far_cursor = async |status, code| {
        for cursor in ["900000", "900000-3"] {
            let reply = get(format!("after={cursor}")).await;
            reply.refused(status, "block 900000, and this node of shard 0");
            let error = &reply.json["error"];
            assert_eq!(json!([error["code"], error["retryable"]]), json!(["cursor_ahead", status == 503]));
            assert_eq!(watch(cursor.into(), &[]).await.unwrap_err().code(), code);
        }
    };
    refuses_a_far_cursor(400, Code::FailedPrecondition).await;
    // A node that has stopped following its shard cannot know.
    network.edit_config(name, |settings| settings.halt_height = Some(1));
    network.restart(name).await;
    network.wait_for_status(name, "stalled").await;
    refuses_a_far_cursor(503, Code::Unavailable).await;
}

#[tokio::test]
async fn both_apis_describe_themselves() {
    let network = Network::launch(Plan::new(1, 1).pace(20, 50)).await;
    let (name, alice) = (NODES[0], network.user(0, 0));
    let payment = network.send(&alice, alice.address, Amount(1)).await;
    let height = network.ended(&payment).await.height.unwrap();

    let description = network.get(name, "/openapi.json").await;
    let paths = description["paths"].as_object().unwrap();
    assert_eq!(paths.len(), 25);
    for (path, operation) in paths.iter().filter_map(|(path, methods)| Some((path, methods.get("get")?))) {
        let filled = (path.replace("{height}", "1").replace("{id}", &payment.id().to_string()))
            .replace("{nonce}", "0")
            .replace("{address}", &alice.address.to_string());
        let query = match path.as_str() {
            "/api/v1/proofs/events" => format!("?height={height}&indexes=0,1"),
            "/api/v1/proofs/headers" => format!("?first_height=1&last_height={height}&certify=true"),
            _ => String::new(),
        };
        let body = network.get(name, &(filled + &query)).await;
        let Some(schema) = operation["responses"]["200"]["content"]["application/json"]["schema"]["$ref"].as_str()
        else {
            continue;
        };
        let properties = &description.pointer(&schema[1..]).unwrap()["properties"];
        assert!(body.as_object().unwrap().keys().all(|field| properties.get(field).is_some()), "{path}: {body}");
    }
    network.try_get(name, "/api/v1/blocks/1/transfers?limit=1001").await.unwrap().refused(400, "at most 1000");
    network.try_get(name, "/api/v1/blocks/999999/transfers").await.unwrap().refused(404, "no block 999999");
    network.try_get(name, "/api/v1/validators?height=1").await.unwrap().refused(400, "takes no query");
    for (query, status, cause) in [
        (format!("height={height}&indexes=0,99"), 404, "has only"),
        (format!("height={}&indexes=0", u64::MAX), 404, "cannot prove"),
        ("height=0&indexes=0".into(), 404, "cannot prove"),
        (format!("height={height}&indexes="), 400, "1 to 1000 numbers"),
    ] {
        network.try_get(name, &format!("/api/v1/proofs/events?{query}")).await.unwrap().refused(status, cause);
    }
    network.try_get(name, "/api/v2").await.unwrap().refused(404, "/openapi.json");

    let channel = pb::connect(&network.node(name).grpc).unwrap();
    let health = HealthClient::new(channel.clone()).check(HealthCheckRequest::default()).await.unwrap();
    assert_eq!(health.into_inner().status(), ServingStatus::Serving);
    let request = ServerReflectionRequest {
        host: String::new(),
        message_request: Some(MessageRequest::ListServices(String::new())),
    };
    let answers = ServerReflectionClient::new(channel).server_reflection_info(tokio_stream::once(request)).await;
    let answer = answers.unwrap().into_inner().message().await.unwrap().unwrap();
    let Some(MessageResponse::ListServicesResponse(list)) = answer.message_response else { panic!("{answer:?}") };
    let services: BTreeSet<_> = list.service.iter().map(|service| service.name.as_str()).collect();
    assert!(services.is_superset(&["neurochain.v1.Shard", "neurochain.v1.Relay", "grpc.health.v1.Health"].into()));
}
