//! Floods through the APIs. Each shard has one node, so the wallet and the relayer cannot go elsewhere.

use std::convert::Infallible;
use std::future::poll_fn;
use std::time::Duration;

use bytes::Bytes;
use futures::future::{join_all, try_join_all};
use futures::{Stream, StreamExt, stream};
use neurochain_proto as pb;
use neurochain_proto::relay_client::RelayClient;
use neurochain_proto::shard_client::ShardClient;
use neurochain_shared::{Amount, GenesisAccount, encode};
use neurochain_testkit::fixture;
use prost::encoding::encode_varint;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tonic::client::GrpcService;
use tonic::codegen::http;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Status};

use super::{DESTINATION, Flood, SOURCE, assert_serves, forge, junk_delivery};
use crate::harness::{Network, Plan, wait_until};

const MIB: usize = 1 << 20;

fn plan() -> Plan {
    Plan::new(2, 1).pace(20, 2_000)
}

async fn without_relayer(plan: Plan) -> Network {
    let network = Network::prepare(plan).await;
    tokio::join!(network.start("shard-0"), network.start("shard-1"));
    network
}

fn endpoint(network: &Network, name: &str) -> Endpoint {
    network.node(name).grpc.parse().unwrap()
}

fn prefix(length: usize) -> Bytes {
    [&[0][..], &(length as u32).to_be_bytes()].concat().into()
}

/// Sends any bytes as a request to the `Shard` service, and gives the status that comes in place of an answer.
async fn raw_call(mut channel: Channel, method: &str, body: impl Stream<Item = Bytes> + Send + 'static) -> Status {
    let body = tonic::body::Body::new(axum::body::Body::from_stream(body.map(Ok::<_, Infallible>)));
    let request =
        http::Request::post(format!("/neurochain.v1.Shard/{method}")).header("content-type", "application/grpc");
    poll_fn(|context| channel.poll_ready(context)).await.unwrap();
    match channel.call(request.body(body).unwrap()).await {
        Ok(response) => Status::from_header_map(response.headers()).unwrap_or(Status::ok("it was answered")),
        Err(lost) => Status::unavailable(lost.to_string()),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn idle_connections_shut_nobody_out() {
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.current.map(|limit| limit.max(2_048)), ..files }).unwrap();
    let (network, mut flood) = (without_relayer(plan()).await, Flood::default());
    let node = network.node(SOURCE);
    for (kind, url, places) in [("gRPC evictions", &node.grpc, 512), ("HTTP evictions", &node.http, 256)] {
        let mut pause = Duration::from_millis(50);
        flood.add(kind, places + 16, |rounds| {
            // All at once, they would overflow the system's backlog and never reach the node.
            pause += Duration::from_millis(1);
            let address = url.trim_start_matches("http://").to_owned();
            async move {
                loop {
                    sleep(pause).await;
                    let (mut tcp, mut heard) = (TcpStream::connect(&address).await.unwrap(), Vec::new());
                    // Well before the node would close it for its silence.
                    if timeout(Duration::from_secs(15), tcp.read_to_end(&mut heard)).await.is_ok() {
                        rounds.count_one();
                    }
                }
            }
        });
    }
    flood.assert_going().await;
    for _ in 0..5 {
        assert_eq!(network.health(SOURCE).await["status"], "ok");
        network.shard_rpc(SOURCE).get_status(pb::GetStatusRequest {}).await.unwrap();
    }
    flood.assert_survived(&network, 200).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn bad_signatures_and_junk_deliveries_wait_behind_themselves() {
    let (network, mut flood) = (without_relayer(plan()).await, Flood::default());
    let forged = forge(&network.payment(&network.user(0, 1), 0, network.stranger("thief", 0), Amount(1)));
    let payments = pb::SubmitTransactionsRequest { transactions: vec![(&forged).into(); 1_024] };
    // Together they are more than the node queues for clients.
    let shard = network.shard_rpc(SOURCE);
    flood.add("forged payments", 10, |rounds| {
        let (mut shard, payments) = (shard.clone(), payments.clone());
        async move {
            loop {
                for result in shard.submit_transactions(payments.clone()).await.unwrap().into_inner().results {
                    match result.refusal.unwrap() {
                        refusal if refusal.code == "bad_signature" => rounds.count_one(),
                        refusal => assert!(refusal.code == "busy" && refusal.retryable, "{refusal:?}"),
                    }
                }
            }
        }
    });
    let (junk, relay) = (encode(&junk_delivery(&network).await), network.relay_rpc(DESTINATION));
    for (delivery, cause, tasks) in [(junk, "is not its precommit", 200), (vec![0xff; MIB], "malformed", 2)] {
        flood.add(cause, tasks, |rounds| {
            let (mut relay, request) = (relay.clone(), pb::SubmitDeliveryRequest { delivery: delivery.clone() });
            async move {
                loop {
                    let refusal = relay.submit_delivery(request.clone()).await.unwrap().into_inner().refusal.unwrap();
                    assert!(refusal.message.contains(cause), "{refusal:?}");
                    rounds.count_one();
                }
            }
        });
    }
    flood.assert_going().await;
    for nonce in 0..20 {
        let payment = network.payment(&network.user(0, 1), nonce + 1, network.stranger("friend", 0), Amount(1));
        network.submit_to(SOURCE, &payment).await.expect("another connection is not refused as busy");
    }
    flood.assert_survived(&network, 400).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn large_requests_are_refused_or_share_one_budget() {
    let network = without_relayer(plan()).await;
    let connect = async || endpoint(&network, SOURCE).connect().await.unwrap();
    let refused = async |method, pieces: Vec<Bytes>, code, cause: &str| {
        let status = raw_call(connect().await, method, stream::iter(pieces)).await;
        assert!(status.code() == code && status.message().contains(cause), "{method}: {status}");
    };
    let limit = network.genesis().network().limits().message_bytes;
    refused("SubmitTransactions", vec![prefix(limit + 1)], Code::OutOfRange, &format!("limit is {limit}")).await;
    refused("GetAccount", vec![prefix(MIB)], Code::OutOfRange, "limit is 16384").await;
    refused("GetStatus", vec![prefix(0), prefix(0)], Code::InvalidArgument, "one message").await;
    // Two bytes for each empty transaction, or for each empty output of one.
    let empties = b"\x0a\x00".repeat(2 * MIB);
    let within = |key: u8, field: &[u8]| {
        let mut head = vec![key];
        encode_varint(field.len() as u64, &mut head);
        [&head, field].concat()
    };
    for message in [within(0x0a, &within(0x52, &empties)), empties] {
        refused("SubmitTransactions", vec![prefix(message.len()), message.into()], Code::ResourceExhausted, "64 MiB")
            .await;
    }

    // Twelve connections each start five requests of 12 MiB and finish none. The budget holds four such.
    let (filler, mut calls) = (Bytes::from(vec![0; MIB]), JoinSet::new());
    let mut connections = Vec::new();
    for _ in 0..12 {
        let channel = connect().await;
        let call = |_| {
            let pieces = stream::iter([vec![prefix(limit)], vec![filler.clone(); 12]].concat());
            raw_call(channel.clone(), "SubmitTransactions", pieces.chain(stream::pending()))
        };
        connections.push(calls.spawn(join_all((0..5).map(call))));
    }
    let survivors = async || connections.iter().filter(|connection| !connection.is_finished()).count() <= 4;
    wait_until("all but four connections to be closed", survivors).await;
    assert_serves(&network, 600).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn streams_that_are_never_read_hold_up_nobody() {
    let account =
        |index: usize| GenesisAccount { address: fixture::address(&index.to_string(), 0, 2), balance: Amount(1) };
    let network = without_relayer(Plan { funded: (0..17_000).map(account).collect(), ..plan() }).await;
    let deaf = async || endpoint(&network, SOURCE).initial_stream_window_size(1).connect().await.unwrap();

    let mut outboxes = Vec::new();
    for _ in 0..4 {
        let (relay, request) =
            (RelayClient::new(deaf().await), pb::WatchOutboxRequest { peer: 1, ..Default::default() });
        outboxes.push(try_join_all((0..250).map(async |_| relay.clone().watch_outbox(request).await)).await.unwrap());
    }
    // A filter makes a page small, so that the server goes on to the next before it sends.
    let (shard, mut feeds) = (ShardClient::new(deaf().await), Vec::new());
    for addresses in [vec![], vec![account(0).address.to_string()]] {
        let request = pb::WatchEventsRequest { after: String::new(), addresses };
        feeds.push(
            try_join_all((0..30).map(async |_| shard.clone().watch_events(request.clone()).await)).await.unwrap(),
        );
    }
    let listings = join_all((0..9).map(async |_| shard.clone().list_holdings(pb::ListHoldingsRequest {}).await)).await;
    let refusals: Vec<_> = listings.iter().filter_map(|listing| listing.as_ref().err()).map(Status::message).collect();
    assert_eq!(refusals, ["the node already serves 8 listings"]);

    assert_serves(&network, 400).await;
    drop(listings);
    wait_until("an audit", async || network.client.audit().await.is_ok_and(|audit| audit.ok)).await;
}
