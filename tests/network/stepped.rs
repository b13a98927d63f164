//! The stepped devnet, steered by its commands and over HTTP. Nothing here polls.

use std::path::Path;
use std::process::Stdio;

use neurochain_proto as pb;
use neurochain_proto::shard_client::ShardClient;
use neurochain_testkit::devnet::{Layout, http_client};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::process::Command;

use crate::harness::{Background, Ran, http_get, neurochain, run, scratch, turn};

/// A running stepped devnet.
struct Stepped(Layout);

fn devnet(dir: &Path, line: &str) -> Command {
    let mut command = neurochain(&["devnet"]);
    command.args(line.split(' ')).arg("--dir").arg(dir);
    command
}

impl Stepped {
    async fn up(dir: &Path) -> (Self, Background) {
        let mut command = devnet(dir, "up --stepped --stop-with-stdin");
        let mut up = Background::spawn(command.stdin(Stdio::piped()).stderr(Stdio::null()));
        up.line_with("ready").await;
        (Self(Layout::read(dir).unwrap()), up)
    }

    async fn command(&self, line: &str) -> Ran {
        run(devnet(self.0.dir(), line).arg("--json")).await
    }

    /// The status and the JSON of the answer.
    fn post(&self, path: &str, body: Value, header: (&str, &str)) -> (u16, Value) {
        let request = http_client().post(format!("{}{path}", self.0.control.as_ref().unwrap()));
        let mut response = request.header(header.0, header.1).send_json(body).unwrap();
        (response.status().as_u16(), response.body_mut().read_json().unwrap())
    }

    /// As a page on localhost would. Returns the heights.
    #[track_caller]
    fn control(&self, path: &str, body: Value) -> Value {
        let (status, answer) = self.post(path, body, ("origin", "http://localhost:5173"));
        assert_eq!(status, 200, "{answer}");
        answer["heights"].clone()
    }

    async fn client(&self, arguments: &[&str]) -> Value {
        run(neurochain(arguments).args(["--json", "--network"]).arg(&self.0.network)).await.ok().json()
    }

    /// 5 NRO from alice on shard 0 to bob on shard 1. Returns the id.
    async fn send(&self, reference: &str) -> String {
        let (key, to) = (self.0.accounts[0].key.to_str().unwrap(), self.0.accounts[1].address.to_string());
        let send =
            ["wallet", "send", "--no-wait", "--amount", "5", "--key", key, "--to", &to, "--reference", reference];
        self.client(&send).await["id"].as_str().unwrap().into()
    }

    /// From the shard's last node.
    async fn get(&self, shard: u32, path: &str) -> Value {
        http_get(&format!("{}{path}", self.0.nodes_of(shard).last().unwrap().http)).await.unwrap().json
    }

    async fn state(&self, id: &str) -> Value {
        self.get(0, &format!("/api/v1/transactions/{id}")).await["state"].clone()
    }

    async fn proven_bob(&self) -> Value {
        self.client(&["wallet", "balance", &self.0.accounts[1].address.to_string()]).await
    }

    /// His balance and what is incoming.
    async fn bob(&self) -> [Value; 2] {
        let account = self.get(1, &format!("/api/v1/accounts/{}", self.0.accounts[1].address)).await;
        ["balance", "incoming"].map(|field| account[field].clone())
    }
}

async fn a_late_answer_refunds(net: &Stepped) {
    net.command("hold shard-1 0").await.ok();
    let id = net.send("late").await;
    assert_eq!(net.state(&id).await, "pending");
    net.command("advance shard-0").await.ok();
    let standing = net.command("advance shard-1 1").await.ok().json();
    assert_eq!(standing, json!({ "heights": [1, 1], "legs": [{ "from": 1, "to": 0, "mode": "hold" }], "saves": [] }));
    assert_eq!(net.bob().await, ["1000000000000", "5000000"]);
    assert_eq!(net.proven_bob().await["stale"], true);
    assert_eq!(net.client(&["status"]).await["ok"], true);
    assert_eq!(net.client(&["audit"]).await["in_flight"], "5000000");

    net.control("/advance", json!({ "shard": 0, "blocks": 9 }));
    assert_eq!(net.state(&id).await, "locked");
    net.control("/advance", json!({ "shard": 0 }));
    let proven = run(neurochain(&["wallet", "status", &id, "--json", "--network"]).arg(&net.0.network)).await.json();
    assert_eq!([&proven["state"], &proven["verified"]], [&json!("refunded"), &json!(true)]);
    net.command("release 1 0").await.ok();
    net.command("settle").await.ok();
    assert_eq!(net.bob().await, ["1000000000000", "0"]);
}

async fn a_revert_takes_back_the_mempool_the_legs_the_journals_and_the_streams(net: &Stepped) {
    assert_eq!(net.control("/revert", json!({})), json!([0, 0]));
    let waiting = net.send("first").await;
    net.control("/repeat", json!({ "from": 0, "to": 1 }));
    let saved = net.command("save waiting").await.ok().json();

    let mut rpc = ShardClient::new(pb::connect(&net.0.nodes[0].grpc).unwrap());
    let watch = |after: &str| pb::WatchEventsRequest { after: after.into(), addresses: Vec::new() };
    for _ in 0..2 {
        let mut feed = rpc.watch_events(watch("0")).await.unwrap().into_inner();
        let later = net.send("second").await;
        net.control("/settle", json!({}));
        assert_eq!([net.state(&waiting).await, net.state(&later).await], ["credited", "credited"]);
        assert_eq!(net.bob().await, ["1000010000000", "0"]);
        // A third payment has the journal record that two nonces are used.
        net.send("third").await;
        net.control("/drop", json!({ "from": 0, "to": 1 }));

        assert_eq!(net.command("revert waiting").await.ok().json(), saved);
        assert_eq!([net.state(&waiting).await, net.state(&later).await], [json!("pending"), Value::Null]);
        let history = net.get(1, &format!("/api/v1/accounts/{}/history", net.0.accounts[1].address)).await;
        assert_eq!(history["events"].as_array().unwrap().len(), 1, "only the genesis is left: {history}");
        let end = loop {
            if let Err(end) = feed.message().await.map(Option::unwrap) {
                break end;
            }
        };
        assert_eq!(end.code(), tonic::Code::Aborted);
        assert_eq!(rpc.watch_events(watch("2")).await.unwrap_err().code(), tonic::Code::FailedPrecondition);
    }

    // Past an epoch's end and a node's absence limit, and from a store that is no longer new.
    net.control("/advance", json!({ "shard": 1, "blocks": 105 }));
    net.control("/advance", json!({ "shard": 0 }));
    net.control("/save", json!({}));
    let first = net.control("/settle", json!({}));
    assert_eq!(net.control("/revert", json!({})), json!([1, 105]));
    assert_eq!(net.control("/settle", json!({})), first);
    let balance = net.proven_bob().await;
    assert_eq!([&balance["balance"], &balance["stale"]], [&json!("1000005000000"), &json!(false)]);
    let health = net.get(1, "/health").await;
    assert_eq!(
        [&health["status"], &health["stepped"], &health["validator_count"]],
        [&json!("ok"), &json!(true), &json!(4)]
    );
}

async fn wrong_controls_change_nothing(net: &Stepped) {
    let before = net.command("status").await.ok().json();
    for foreign in [("origin", "https://example.com"), ("origin", "null"), ("host", "example.com")] {
        assert_eq!(net.post("/revert", json!({}), foreign).0, 403);
    }
    for (line, cause) in [
        ("advance shard-2", "shards 0 to 1"),
        ("advance shard-0 20001", "at most 20000"),
        ("hold 1 1", "two different shards"),
        ("revert never", "nothing was saved"),
        ("stop relayer", "has no processes"),
        ("up --stepped", "already running"),
    ] {
        net.command(line).await.refused(cause);
    }
    assert_eq!(net.command("status").await.ok().json(), before);
    assert_eq!(net.get(0, "/advance").await["error"]["code"], "not_found");
}

#[tokio::test]
async fn a_stepped_devnet_moves_only_as_it_is_told() {
    let (_turn, dir) = (turn().await, scratch());
    let (net, up) = Stepped::up(dir.path()).await;
    a_late_answer_refunds(&net).await;
    a_revert_takes_back_the_mempool_the_legs_the_journals_and_the_streams(&net).await;
    wrong_controls_change_nothing(&net).await;
    assert!(up.end_with(Signal::TERM).await.success());
    net.command("settle").await.refused("is not running");
    net.command("up").await.refused("add --stepped");

    let (net, _up) = Stepped::up(dir.path()).await;
    let id = net.send("first").await;
    assert_eq!(net.control("/settle", json!({})), json!([4, 3]));
    assert_eq!(net.state(&id).await, "credited");
}

#[tokio::test]
async fn an_ordinary_devnet_takes_no_steps() {
    let dir = scratch();
    run(&mut devnet(dir.path(), "init --validators 1")).await.ok();
    run(&mut devnet(dir.path(), "advance shard-0")).await.refused("makes its own blocks");
    std::fs::create_dir(dir.path().join("shard-0-node-0/data")).unwrap();
    run(&mut devnet(dir.path(), "up --stepped")).await.refused("has run without --stepped");
}
