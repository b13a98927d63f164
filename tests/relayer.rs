//! `neurochain relayer`, over gRPC and HTTP. Each shard makes a block as soon as it has a delivery.

#[allow(dead_code, reason = "the relayer's own tests use the rest")]
#[path = "../relayer/tests/relayer/node.rs"]
mod node;

use std::process::{Output, Stdio};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use neurochain_files::{NetworkFile, ShardEndpoints, write_genesis};
use neurochain_proto as pb;
use neurochain_proto::relay_server::{Relay, RelayServer};
use neurochain_relayer::Answer;
use neurochain_shared::{Amount, decode, encode};
use neurochain_testkit::fixture::{Fixture, STARTING_BALANCE};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpListener;
use tokio::process::Command;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_stream::wrappers::{TcpListenerStream, WatchStream};
use tonic::{Request, Response, Status};

use crate::node::{Conduct, Shard, Watch};

const PATIENCE: Duration = Duration::from_secs(60);

struct Endpoint {
    shard: watch::Sender<Shard>,
    conduct: Conduct,
}

#[tonic::async_trait]
impl Relay for Endpoint {
    type WatchOutboxStream = BoxStream<'static, Result<pb::OutboxUpdate, Status>>;

    async fn get_channel(&self, _: Request<pb::GetChannelRequest>) -> Result<Response<pb::GetChannelResponse>, Status> {
        Err(Status::unimplemented("the streams tell the position"))
    }

    async fn watch_outbox(
        &self,
        request: Request<pb::WatchOutboxRequest>,
    ) -> Result<Response<Self::WatchOutboxStream>, Status> {
        let (pb::WatchOutboxRequest { peer, after_sequence, trusted_set, .. }, conduct) =
            (*request.get_ref(), self.conduct);
        if conduct == Conduct::Dead {
            return Err(Status::unavailable("shutting\ndown\u{1b}[2J"));
        }
        let updates = WatchStream::new(self.shard.subscribe()).map(move |shard| {
            let update = shard.update(Watch { peer, after_sequence, trusted_set }, conduct);
            Ok(pb::OutboxUpdate {
                height: update.height,
                position: Some(update.position.into()),
                delivery: update.delivery.as_ref().map(encode).unwrap_or_default(),
                truncated: update.truncated,
            })
        });
        Ok(Response::new(updates.boxed()))
    }

    async fn submit_delivery(
        &self,
        request: Request<pb::SubmitDeliveryRequest>,
    ) -> Result<Response<pb::SubmitDeliveryResponse>, Status> {
        let mut refusal = None;
        self.shard.send_modify(|shard| {
            match shard.submit(decode(&request.get_ref().delivery).unwrap(), self.conduct) {
                Answer::Refused(refused) => refusal = Some(refused.into()),
                _ => shard.decide(None),
            }
        });
        Ok(Response::new(pb::SubmitDeliveryResponse { refusal, position: None }))
    }
}

struct Network {
    fixture: Fixture,
    shards: Vec<watch::Sender<Shard>>,
    folder: TempDir,
}

impl Network {
    /// Two shards with these endpoints, and a transfer of 5 NRO locked on shard 0.
    async fn start(conducts: [&[Conduct]; 2]) -> Self {
        let (fixture, folder) = (Fixture::new(2, 4), TempDir::new().unwrap());
        let (mut shards, mut listed) = (Vec::new(), Vec::new());
        for (id, conducts) in (0..).zip(conducts) {
            let (shard, mut grpc) = (watch::Sender::new(Shard::new(fixture.chain(id))), Vec::new());
            for &conduct in conducts {
                let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
                grpc.push(format!("http://{}", listener.local_addr().unwrap()));
                let service = RelayServer::from_arc(Arc::new(Endpoint { shard: shard.clone(), conduct }));
                let server = tonic::transport::Server::builder();
                tokio::spawn(server.serve_with_incoming(service, TcpListenerStream::new(listener)));
            }
            shards.push(shard);
            listed.push(ShardEndpoints { id, grpc, http: Vec::new(), peers: Vec::new() });
        }
        write_genesis(&folder.path().join("genesis.json"), &fixture.genesis).unwrap();
        NetworkFile::write(&folder.path().join("network.toml"), "genesis.json".as_ref(), listed).unwrap();
        shards[0].send_modify(|shard| {
            let to = fixture.user(1, 0).address;
            shard.decide([fixture.user(0, 0).pay(shard.chain().state(), to, Amount::from_nro(5))]);
        });
        Self { fixture, shards, folder }
    }

    fn relayer(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_neurochain"));
        command.args(["relayer", "--network", "network.toml"]).args(arguments).current_dir(&self.folder);
        command.env_clear().kill_on_drop(true);
        command
    }

    /// The exit status, stdout and stderr.
    async fn run_relayer(&self, arguments: &[&str]) -> (Option<i32>, String, String) {
        let output = timeout(PATIENCE, self.relayer(arguments).output()).await.expect("the relayer exits");
        let Output { status, stdout, stderr } = output.unwrap();
        (status.code(), String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap())
    }

    fn is_credited(&self) -> bool {
        let balance = self.shards[1].borrow().chain().state().account(&self.fixture.user(1, 0).address).balance;
        balance == STARTING_BALANCE + Amount::from_nro(5)
    }
}

/// Asks until the answer has this status and holds `text`.
async fn await_page(url: String, status: u16, text: &str) -> String {
    let get = |url: String| {
        let request = ureq::get(url).config().proxy(None).http_status_as_error(false).build();
        let mut response = request.call().unwrap();
        (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
    };
    let poll = async {
        loop {
            let url = url.clone();
            match tokio::task::spawn_blocking(move || get(url)).await.unwrap() {
                (found, body) if found == status && body.contains(text) => return body,
                _ => sleep(Duration::from_millis(50)).await,
            }
        }
    };
    timeout(PATIENCE, poll).await.unwrap_or_else(|_| panic!("{url} never answered {status} with {text}"))
}

/// The relayer's process and its HTTP address.
async fn serve(network: &Network) -> (tokio::process::Child, String) {
    let mut child = network.relayer(&["--http-listen", "127.0.0.1:0"]).stderr(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(child.stderr.take().unwrap()).lines().next_line().await.unwrap().unwrap();
    (child, line.rsplit(' ').next().unwrap().into())
}

#[tokio::test]
async fn once_clears_a_transfer_past_bad_endpoints() {
    let network = Network::start([&[Conduct::ForgesPackets, Conduct::Honest], &[Conduct::Dead, Conduct::Honest]]).await;
    let (status, stdout, stderr) = network.run_relayer(&["--once", "--json"]).await;
    assert_eq!((status, stdout.as_str()), (Some(0), "{\n  \"cleared\": true\n}\n"), "{stderr}");
    assert!(network.is_credited());
    assert!(stderr.contains("of shard 0: it lies") && stderr.contains("of shard 1: shutting?down?[2J"), "{stderr}");
}

#[tokio::test]
async fn a_dead_shard_fails_once_and_the_health_check_by_name() {
    let network = Network::start([&[Conduct::Honest], &[Conduct::Dead]]).await;
    let (_child, url) = serve(&network).await;
    await_page(format!("{url}/health"), 503, "no endpoint of shard 1").await;
    let (status, stdout, stderr) = network.run_relayer(&["--once"]).await;
    assert_eq!((status, stdout.as_str()), (Some(1), ""));
    assert!(
        stderr.contains("error: the route from shard 0 to shard 1 cannot move: no endpoint of shard 1"),
        "{stderr}"
    );
    await_page(format!("{url}/health"), 503, r#"{"status":"stalled","reason":"shard 0 to shard 1: no endpoint"#).await;
    let metrics = await_page(format!("{url}/metrics"), 200, r#"route_stalled{source="0",destination="1"} 1"#).await;
    assert!(metrics.contains(r#"neurochain_relayer_backlog_packets{source="0",destination="1"} 1"#), "{metrics}");
    assert!(metrics.contains(r#"neurochain_relayer_endpoint_changes_total{shard="1",reason="dead"}"#), "{metrics}");
}

#[tokio::test]
async fn a_running_relayer_reports_its_work_and_stops_on_sigterm() {
    let network = Network::start([&[Conduct::Honest], &[Conduct::Honest]]).await;
    let (mut child, url) = serve(&network).await;
    await_page(format!("{url}/metrics"), 200, r#"deliveries_total{source="1",destination="0"} 2"#).await;
    assert!(network.is_credited());
    await_page(format!("{url}/health"), 200, r#"{"status":"ok","routes":[{"source":0,"destination":1,"#).await;
    await_page(format!("{url}/"), 404, r#"{"error":{"code":"not_found""#).await;

    let (status, _, stderr) = network.run_relayer(&["--http-listen", url.trim_start_matches("http://")]).await;
    assert_eq!(status, Some(1));
    assert!(stderr.contains("in use") && stderr.contains("pass --http-listen with another address"), "{stderr}");
    let (status, _, stderr) = network.run_relayer(&["--http-listen", "26703"]).await;
    assert!(status == Some(2) && stderr.contains("like 127.0.0.1:26703"), "{stderr}");

    kill_process(Pid::from_raw(child.id().unwrap().try_into().unwrap()).unwrap(), Signal::TERM).unwrap();
    assert_eq!(timeout(PATIENCE, child.wait()).await.unwrap().unwrap().code(), Some(0));
}
