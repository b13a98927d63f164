//! One node's HTTP and gRPC APIs.

use neurochain_proto::relay_client::RelayClient;
use neurochain_proto::shard_client::ShardClient;
use neurochain_proto::{self as pb, Channel};
use neurochain_shared::{Delivery, ShardId, Transaction, decode};
use neurochain_testkit::devnet::http_client;
use serde_json::Value;

use super::{Network, wait_for, wait_until};

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub text: String,
    /// `Null` if the body is not JSON.
    pub json: Value,
}

impl Reply {
    /// It is an error of this status, with a code and with `cause` in its message.
    #[track_caller]
    pub fn refused(&self, status: u16, cause: &str) {
        let error = &self.json["error"];
        let names_it = error["code"].is_string() && error["message"].as_str().is_some_and(|text| text.contains(cause));
        assert!(self.status == status && names_it, "expected {status} with {cause:?}: {self:?}");
    }
}

/// `None` if nothing answers.
pub async fn http_get(url: &str) -> Option<Reply> {
    request(url.into(), None).await
}

async fn request(url: String, body: Option<Value>) -> Option<Reply> {
    let exchange = move || {
        let sent = match body {
            Some(body) => http_client().post(url).send_json(body),
            None => http_client().get(url).call(),
        };
        let mut response = sent.ok()?;
        let text = response.body_mut().read_to_string().ok()?;
        Some(Reply { status: response.status().as_u16(), json: serde_json::from_str(&text).unwrap_or_default(), text })
    };
    tokio::task::spawn_blocking(exchange).await.unwrap()
}

impl Network {
    /// Any answer of a node or the relayer, or `None` if there is none.
    pub async fn try_get(&self, name: &str, path: &str) -> Option<Reply> {
        let base = if name == "relayer" { &self.layout().relayer.http } else { &self.node(name).http };
        http_get(&format!("{base}{path}")).await
    }

    /// The JSON of an answer that must be 200.
    pub async fn get(&self, name: &str, path: &str) -> Value {
        match self.try_get(name, path).await {
            Some(Reply { status: 200, json, .. }) => json,
            other => panic!("GET {path} of {name}: {other:?}"),
        }
    }

    pub async fn post(&self, name: &str, path: &str, body: Value) -> Reply {
        request(format!("{}{path}", self.node(name).http), Some(body)).await.expect("the node answers")
    }

    /// The body of `/health` whatever its status, or `Null` if there is no answer.
    pub async fn health(&self, name: &str) -> Value {
        self.try_get(name, "/health").await.map(|reply| reply.json).unwrap_or_default()
    }

    pub async fn height(&self, name: &str) -> u64 {
        wait_for(&format!("{name} to tell its height"), async || self.health(name).await["height"].as_u64()).await
    }

    pub async fn wait_for_height(&self, name: &str, height: u64) {
        wait_until(&format!("{name} to reach height {height}"), async || self.height(name).await >= height).await;
    }

    /// Waits until a shard's running nodes all have its newest block, and requires one hash and state root of them.
    pub async fn assert_agreement(&self, shard: ShardId) {
        let (nodes, mut height) = (self.running(shard), 1);
        for node in &nodes {
            height = height.max(self.height(&node.name).await);
        }
        let mut views = Vec::new();
        for node in &nodes {
            self.wait_for_height(&node.name, height).await;
            let block = self.get(&node.name, &format!("/api/v1/blocks/{height}")).await;
            views.push(["hash", "state_root"].map(|field| block[field].as_str().unwrap().to_owned()));
        }
        assert!(views.iter().all(|view| *view == views[0]), "shard {shard} disagrees at height {height}: {views:?}");
    }

    pub fn shard_rpc(&self, name: &str) -> ShardClient<Channel> {
        let limit = self.genesis().network().limits().message_bytes;
        ShardClient::new(pb::connect(&self.node(name).grpc).unwrap()).max_decoding_message_size(limit)
    }

    pub fn relay_rpc(&self, name: &str) -> RelayClient<Channel> {
        let limit = self.genesis().network().limits().message_bytes;
        RelayClient::new(pb::connect(&self.node(name).grpc).unwrap()).max_decoding_message_size(limit)
    }

    /// Hands a transaction to one node, whichever shard it is for.
    pub async fn submit_to(&self, name: &str, transaction: &Transaction) -> Result<(), pb::Refusal> {
        let request = pb::SubmitTransactionsRequest { transactions: vec![transaction.into()] };
        let mut response = self.shard_rpc(name).submit_transactions(request).await.unwrap().into_inner();
        response.results.remove(0).refusal.map_or(Ok(()), Err)
    }

    /// What a relayer would pick up from a node for shard `peer`, as of the node's newest block.
    pub async fn outbox(&self, name: &str, peer: ShardId) -> Delivery {
        let request = pb::WatchOutboxRequest { peer, after_sequence: 0, trusted_set: 0, with_grant: true };
        let mut updates = self.relay_rpc(name).watch_outbox(request).await.unwrap().into_inner();
        let next = async || decode(&updates.message().await.unwrap().unwrap().delivery).ok();
        wait_for(&format!("the outbox of {name}"), next).await
    }

    /// Hands a delivery's bytes to a node, again for as long as it is busy.
    pub async fn deliver(&self, name: &str, delivery: Vec<u8>) -> Result<(), pb::Refusal> {
        let (mut relay, request) = (self.relay_rpc(name), pb::SubmitDeliveryRequest { delivery });
        let attempt = async || match relay.submit_delivery(request.clone()).await.unwrap().into_inner().refusal {
            Some(refusal) if refusal.code == "busy" => None,
            refusal => Some(refusal.map_or(Ok(()), Err)),
        };
        wait_for(&format!("{name} to judge a delivery"), attempt).await
    }
}
