//! Endpoints that are not nodes: silent ports, web servers, and reverse proxies whose node is away.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;

use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use neurochain_files::{NetworkFile, ShardEndpoints, write_genesis};
use neurochain_shared::Amount;
use neurochain_testkit::fixture::Fixture;
use neurochain_wallet::Client;
use tempfile::TempDir;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use crate::harness::{Background, PATIENCE, neurochain, run};

async fn listen<F: Future<Output: Send> + Send + 'static>(serve: fn(TcpStream) -> F) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        loop {
            tokio::spawn(serve(listener.accept().await.unwrap().0));
        }
    });
    address
}

/// Under `/STATUS/` it answers an error page with that status. Elsewhere it names the path in a gRPC error.
async fn proxy<B>(request: Request<B>) -> Result<Response<String>, Infallible> {
    let path = request.uri().path();
    let response = match path.split('/').nth(1).unwrap().parse::<u16>() {
        Ok(status) => Response::builder().status(status).header("content-type", "text/html").body("<html>".into()),
        Err(_) => Response::builder().header("grpc-status", "14").header("grpc-message", path).body(String::new()),
    };
    Ok(response.unwrap())
}

async fn start_proxy() -> SocketAddr {
    listen(|tcp| http2::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(tcp), service_fn(proxy))).await
}

/// A folder whose network file has this endpoint for both shards.
fn network_at(url: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    write_genesis(&folder.path().join("genesis.json"), &Fixture::new(2, 1).genesis).unwrap();
    let shards = [0, 1].map(|id| ShardEndpoints { id, grpc: vec![url.into()], http: Vec::new(), peers: Vec::new() });
    NetworkFile::write(&folder.path().join("network.toml"), "genesis.json".as_ref(), shards.into()).unwrap();
    folder
}

fn client_at(url: &str) -> Result<Client, neurochain_wallet::Error> {
    Client::new(&NetworkFile::read(&network_at(url).path().join("network.toml")).unwrap())
}

fn command(folder: &TempDir, arguments: &[&str]) -> tokio::process::Command {
    let mut command = neurochain(arguments);
    let trusted = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/network/tls/certificate.pem");
    command.current_dir(folder).args(["--network", "network.toml"]).env("SSL_CERT_FILE", trusted);
    command
}

#[tokio::test]
async fn an_error_leads_with_its_cause_and_a_path_is_used() {
    let at = start_proxy().await;
    let old = listen(|tcp| http1::Builder::new().serve_connection(TokioIo::new(tcp), service_fn(proxy))).await;
    for (url, cause) in [
        (format!("http://{at}/502"), "HTTP 502 Bad Gateway: a proxy there gets no answer"),
        (format!("http://{at}/413"), "HTTP 413 Payload Too Large"),
        (format!("http://{at}/404"), "HTTP 404 Not Found"),
        (format!("http://{at}/200"), "HTTP 200 OK: this is no gRPC answer"),
        (format!("http://{at}/"), "/neurochain.v1.Shard/GetStatus"),
        (format!("http://{at}/shards/a"), "/shards/a/neurochain.v1.Shard/GetStatus"),
        (format!("http://{at}/shards/a/"), "/shards/a/neurochain.v1.Shard/GetStatus"),
        (format!("http://{old}"), "it takes the connection but does not answer in HTTP/2"),
    ] {
        let error = client_at(&url).unwrap().shard_report(0).await.unwrap_err().to_string();
        assert!(error.contains(&format!("{url}: {cause}")), "{error}");
    }

    let fixture = Fixture::new(2, 1);
    let payment = fixture.user(0, 0).pay(fixture.chain(0).state(), fixture.user(1, 0).address, Amount(1));
    let client = client_at(&format!("http://{at}/502")).unwrap();
    let error = client.wait(&payment, Duration::from_secs(2), |_| {}).await.unwrap_err().to_string();
    assert!(error.contains("HTTP 502 Bad Gateway"), "{error}");
}

#[tokio::test]
async fn no_part_of_a_url_is_dropped() {
    for (url, cause) in [
        ("http://127.0.0.1:1/?key=1", "what follows ? or #"),
        ("http://127.0.0.1:1/#node", "what follows ? or #"),
        ("http://me:secret@127.0.0.1:1", "a user name or a password"),
        ("http://127.0.0.1:267010", "its port"),
        ("http://:1", "no host"),
    ] {
        let error = client_at(url).err().expect(url).to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn an_https_endpoint_that_stays_silent_is_named_and_dialled_again() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let folder = network_at(&format!("https://{}", listener.local_addr().unwrap()));
    let _relayer = Background::spawn(command(&folder, &["relayer", "--http-listen", "off"]).env("RUST_LOG", "off"));
    let mut held = Vec::new();
    // The first two are one for each shard.
    for _ in 0..3 {
        held.push(timeout(PATIENCE, listener.accept()).await.expect("the relayer dials again"));
    }
    run(&mut command(&folder, &["validator", "list"])).await.refused("TLS handshake timeout");
}
