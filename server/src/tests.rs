//! Whole servers on loopback. Their listener can report its clients as hosts elsewhere.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use axum::Router;
use axum::routing::get;
use axum::serve::Listener;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tonic::Code;
use tonic::service::Routes;
use tonic::transport::Endpoint;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;

use crate::{Origins, Protocol, Server};

const REQUEST: &str = "GET / HTTP/1.1\r\n\r\n";
const LAST_REQUEST: &str = "GET / HTTP/1.1\r\nconnection: close\r\n\r\n";

struct Relabelled(TcpListener, watch::Receiver<IpAddr>);

impl Listener for Relabelled {
    type Io = TcpStream;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (TcpStream, SocketAddr) {
        let (tcp, _) = Listener::accept(&mut self.0).await;
        (tcp, SocketAddr::new(*self.1.borrow(), 1))
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }
}

/// The server's address, and the host that it takes new clients for.
async fn start(protocol: Protocol, rate: u32, routes: Router) -> (SocketAddr, watch::Sender<IpAddr>) {
    serve(Server { protocol, tls: None, max_connections: 64, rate, origins: Origins::default() }, routes).await
}

async fn serve(server: Server, routes: Router) -> (SocketAddr, watch::Sender<IpAddr>) {
    let (tcp, (host, label)) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), watch::channel([192, 0, 2, 1].into()));
    let address = tcp.local_addr().unwrap();
    tokio::spawn(server.accept(Relabelled(tcp, label), routes));
    (address, host)
}

fn greeter() -> Router {
    Router::new().route("/", get(async || "hello"))
}

/// All that the server says until it closes the connection.
async fn exchange(address: SocketAddr, requests: &str) -> String {
    let (mut tcp, mut answers) = (TcpStream::connect(address).await.unwrap(), String::new());
    if tcp.write_all(requests.as_bytes()).await.is_ok() {
        let _ = tokio::time::timeout(Duration::from_secs(60), tcp.read_to_string(&mut answers)).await.unwrap();
    }
    answers
}

#[tokio::test]
async fn a_host_past_its_rate_gets_429_while_other_hosts_and_loopback_are_served() {
    let (address, host) = start(Protocol::Http, 5, greeter()).await;
    let burst = REQUEST.repeat(199) + LAST_REQUEST;
    let answers = exchange(address, &burst).await;
    let (served, refused) = (answers.matches("hello").count(), answers.matches("HTTP/1.1 429").count());
    assert!((10..100).contains(&served) && served + refused == 200, "{served} served and {refused} refused");
    for part in ["retry-after: 1", r#""code":"rate_limited""#, r#""retryable":true"#, "5 requests a second"] {
        assert_eq!(answers.matches(part).count(), refused, "{part}");
    }
    host.send_replace([192, 0, 2, 2].into());
    assert!(exchange(address, LAST_REQUEST).await.ends_with("hello"));
    host.send_replace([127, 0, 0, 1].into());
    assert_eq!(exchange(address, &burst).await.matches("hello").count(), 200);
}

#[tokio::test]
async fn a_page_of_a_listed_origin_can_read_every_answer_and_no_other_page_can() {
    const ALLOWED: &str = "access-control-allow-origin: https://a.example.org\r\n";
    let from = |origin: &str, line: &str| format!("{line} HTTP/1.1\r\norigin: {origin}\r\n\r\n");
    let requests = |origin| ["GET /missing", "GET /"].map(|line| from(origin, line)).concat().repeat(50);
    let requests = |origin| requests(origin) + &from(origin, "OPTIONS /") + LAST_REQUEST;
    let origins = Origins::parse(&["https://a.example.org".into()]).unwrap();
    let server = Server { protocol: Protocol::Http, tls: None, max_connections: 64, rate: 5, origins };
    let (address, _host) = serve(server, greeter()).await;
    let answers = exchange(address, &requests("https://a.example.org")).await;
    assert_eq!(answers.matches(ALLOWED).count(), 101);
    for part in ["hello", " 404 ", " 429 ", "allow-headers: content-type", "expose-headers: retry-after"] {
        assert!(answers.contains(part), "{part}");
    }
    let answers = exchange(address, &requests("https://b.example.org")).await;
    assert!(answers.contains(" 429 ") && !answers.contains("allow-origin"));
    let (closed, _host) = start(Protocol::Http, 0, greeter()).await;
    let answers = exchange(closed, &requests("https://a.example.org")).await;
    assert!(answers.contains("hello") && !answers.contains("access-control"));
}

#[tokio::test]
async fn a_host_that_connects_too_often_is_not_answered() {
    let (address, _host) = start(Protocol::Http, 1, greeter()).await;
    let mut unanswered = 0;
    for _ in 0..50 {
        unanswered += usize::from(exchange(address, LAST_REQUEST).await.is_empty());
    }
    assert!((25..=48).contains(&unanswered), "{unanswered}");
}

#[tokio::test]
async fn a_grpc_client_past_its_rate_is_told_so_and_is_served_again_later() {
    let routes = Routes::new(tonic_health::server::health_reporter().1).into_axum_router();
    let (address, _host) = start(Protocol::Grpc, 10, routes).await;
    let channel = Endpoint::from_shared(format!("http://{address}")).unwrap().connect().await.unwrap();
    let check = async || HealthClient::new(channel.clone()).check(HealthCheckRequest::default()).await;
    let answers = futures::future::join_all((0..200).map(|_| check())).await;
    let refusals: Vec<_> = answers.into_iter().filter_map(Result::err).collect();
    assert!((100..=180).contains(&refusals.len()), "{}", refusals.len());
    assert!(refusals.iter().all(|it| it.code() == Code::ResourceExhausted && it.message().contains("10 requests")));
    tokio::time::timeout(Duration::from_secs(60), async { while check().await.is_err() {} }).await.unwrap();
}

#[tokio::test]
async fn an_overlong_url_is_refused_by_name() {
    let (address, _host) = start(Protocol::Http, 0, greeter()).await;
    let with_url_of = |bytes: usize| LAST_REQUEST.replacen('/', &format!("/?{}", "a".repeat(bytes - 2)), 1);
    assert!(exchange(address, &with_url_of(65_534)).await.ends_with("hello"));
    for bytes in [65_535, 700_000] {
        let answers = exchange(address, &(REQUEST.to_owned() + &with_url_of(bytes))).await;
        let (_, refusal) = answers.split_once("hello").unwrap();
        let (head, body) = refusal.split_once("\r\n\r\n").unwrap();
        let body: serde_json::Value = serde_json::from_str(body).unwrap();
        assert!(head.starts_with("HTTP/1.1 414") && body["error"]["message"].as_str().unwrap().contains("65,534"));
    }
}

#[tokio::test]
async fn http_answers_that_are_never_read_share_one_budget() {
    let answer = bytes::Bytes::from(vec![b'a'; 48 << 20]);
    let (address, _host) = start(Protocol::Http, 0, Router::new().route("/", get(async move || answer.clone()))).await;
    let mut deaf = Vec::new();
    for _ in 0..12 {
        let mut tcp = TcpStream::connect(address).await.unwrap();
        tcp.write_all(LAST_REQUEST.as_bytes()).await.unwrap();
        let _ = tcp.read_u8().await;
        deaf.push(tcp);
    }
    let mut whole = 0;
    for mut tcp in deaf {
        whole +=
            usize::from(tokio::io::copy(&mut tcp, &mut tokio::io::sink()).await.is_ok_and(|bytes| bytes > 48 << 20));
    }
    assert!((1..=5).contains(&whole), "{whole} answers of 48 MiB were kept");
}
