//! Both APIs over TLS, under self-signed certificates for 127.0.0.1 that last until 2120.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use neurochain_files::write_new;
use neurochain_node::config::TlsFiles;
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::{ClientConfig, RootCertStore, crypto};

use crate::harness::{Network, Plan, http_get, run, wait_until};

const CERTIFICATE: &[u8] = include_bytes!("certificate.pem");
const RENEWED: &[u8] = include_bytes!("renewed-certificate.pem");

async fn connect(address: SocketAddr, trusted: &[u8]) -> std::io::Result<TlsStream<TcpStream>> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(trusted).unwrap()).unwrap();
    let builder = ClientConfig::builder_with_provider(Arc::new(crypto::aws_lc_rs::default_provider()));
    let config = builder.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
    let connector = TlsConnector::from(Arc::new(config.with_no_client_auth()));
    connector.connect(Ipv4Addr::LOCALHOST.into(), TcpStream::connect(address).await?).await
}

/// The whole response, with its headers.
async fn https_get(address: SocketAddr, path: &str) -> std::io::Result<String> {
    let mut stream = connect(address, CERTIFICATE).await?;
    stream.write_all(format!("GET {path} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n\r\n").as_bytes()).await?;
    let mut response = String::new();
    stream.read_to_string(&mut response).await?;
    Ok(response)
}

#[tokio::test]
async fn wallet_and_relayer_carry_a_transfer_over_https_and_trust_no_unknown_certificate() {
    let network = Network::prepare(Plan::new(2, 1).pace(100, 500)).await;
    let files = TlsFiles { certificate: network.dir().join("certificate.pem"), key: network.dir().join("key.pem") };
    write_new(&files.certificate, CERTIFICATE, 0o644).unwrap();
    write_new(&files.key, include_bytes!("key.pem"), 0o600).unwrap();
    let (network_file, trusted) = (&network.layout().network, files.certificate.to_str().unwrap());
    fs::write(network_file, fs::read_to_string(network_file).unwrap().replace("http://", "https://")).unwrap();

    for node in &network.layout().nodes {
        network.edit_config(&node.name, |settings| settings.tls = Some(files.clone()));
        network.devnet.spawn(&node.name).unwrap();
        let address = node.http.trim_start_matches("http://").parse().unwrap();
        let is_healthy =
            async || https_get(address, "/health").await.is_ok_and(|text| text.starts_with("HTTP/1.1 200"));
        wait_until("health over TLS", is_healthy).await;
        assert!(https_get(address, "/").await.unwrap().contains("<title>NeuroChain"));
        assert!(http_get(&format!("{}/health", node.http)).await.is_none(), "it also speaks plain HTTP");
    }
    network.devnet.set_variable("relayer", "SSL_CERT_FILE", trusted).unwrap();
    network.start("relayer").await;

    let to = network.stranger("payee", 1).to_string();
    let send = ["wallet", "send", "--key", network.key_file(0, 0), "--to", &to, "--amount", "3", "--json"];
    let sent = run(network.command(&send).env("SSL_CERT_FILE", trusted)).await.ok().json();
    assert_eq!(sent["state"], "credited");
    run(network.command(&["status"]).env("SSL_CERT_FILE", trusted)).await.ok();
    network.run(&["wallet", "balance", &to]).await.refused("certificate");
}

#[tokio::test]
async fn sighup_takes_renewed_files_and_keeps_the_old_certificate_if_they_are_bad() {
    let (network, name) = (Network::prepare(Plan::new(1, 1).pace(100, 500)).await, "shard-0-node-0");
    let files = TlsFiles { certificate: network.dir().join("certificate.pem"), key: network.dir().join("key.pem") };
    write_new(&files.certificate, CERTIFICATE, 0o644).unwrap();
    write_new(&files.key, include_bytes!("key.pem"), 0o600).unwrap();
    network.edit_config(name, |settings| settings.tls = Some(files.clone()));
    network.devnet.spawn(name).unwrap();
    let node = network.node(name);
    let [http, grpc] = [&node.http, &node.grpc].map(|url| url.trim_start_matches("http://").parse().unwrap());
    let serves =
        async |certificate| connect(http, certificate).await.is_ok() && connect(grpc, certificate).await.is_ok();
    wait_until("TLS", async || serves(CERTIFICATE).await).await;
    let mut earlier = connect(http, CERTIFICATE).await.unwrap();
    let reload = async |outcome: &str| {
        kill_process(Pid::from_raw(network.pid(name).unwrap() as i32).unwrap(), Signal::HUP).unwrap();
        network.wait_for_log(name, outcome).await;
    };

    let keeping = "keeping the old TLS certificate";
    fs::write(&files.certificate, "").unwrap();
    reload(&format!("{keeping}: {}: it holds no PEM certificate", files.certificate.display())).await;
    // Half-way through a renewal, the key is still the old one.
    fs::write(&files.certificate, RENEWED).unwrap();
    reload(&format!("{keeping}: {}: it cannot serve", files.key.display())).await;
    assert!(serves(CERTIFICATE).await);

    fs::write(&files.key, include_bytes!("renewed-key.pem")).unwrap();
    reload("reloaded the TLS certificate").await;
    assert!(serves(RENEWED).await && !serves(CERTIFICATE).await);
    earlier.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
    assert_eq!(earlier.read_u32().await.unwrap().to_be_bytes(), *b"HTTP");
}
