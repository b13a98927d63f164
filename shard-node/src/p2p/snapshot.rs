//! Snapshots over a connection of their own: the chunks as frames, then an empty frame.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use neurochain_shared::{Domain, SecretKey};
use quinn::Connection;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::address::{PeerAddress, require_host_and_port};
use super::dial;
use super::endpoint::{self, FAREWELL, LINK_WINDOW_BYTES};
use super::error::P2pError;
use super::frame::{self, End};
use super::handler::{Handler, SnapshotPosition};
use super::hello::{Purpose, Session};
use super::mesh::{MAX_SNAPSHOT_STREAMS, Mesh};

const MAX_CHUNK_BYTES: usize = 64 << 20;
/// How long either side waits for one chunk to pass.
const CHUNK_TIMEOUT: Duration = Duration::from_secs(30);

/// Passes each chunk of the peer's newest snapshot to `sink`, or those `after` a position in an earlier one.
/// The caller must verify what it gets.
pub async fn fetch_snapshot(
    domain: Domain,
    address: &str,
    after: Option<SnapshotPosition>,
    sink: impl FnMut(&[u8]) -> io::Result<()>,
) -> Result<(), P2pError> {
    require_host_and_port(address)?;
    let unreachable = |cause: String| P2pError::Unreachable { address: address.into(), cause };
    let peer = PeerAddress::configured(address);
    let sockets = peer.resolve().await.map_err(unreachable)?;
    let has_ipv4 = sockets.iter().any(SocketAddr::is_ipv4);
    let local = SocketAddr::new(if has_ipv4 { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() }, 0);
    let endpoint = endpoint::dialling(&SecretKey::generate(), local).map_err(|cause| unreachable(cause.to_string()))?;
    let connection = dial::connect(&endpoint, sockets).await.map_err(|end| unreachable(end.to_string()))?;
    let outcome = download(connection.clone(), domain, after, sink).await;
    // Frees the peer's stream for the next node.
    End::Lost("done".into()).close(&connection);
    let _ = timeout(FAREWELL, endpoint.wait_idle()).await;
    outcome
        .map_err(|end| P2pError::Snapshot { address: address.into(), cause: end.to_string() })?
        .map_err(P2pError::Sink)
}

async fn download(
    connection: Connection,
    domain: Domain,
    after: Option<SnapshotPosition>,
    mut sink: impl FnMut(&[u8]) -> io::Result<()>,
) -> Result<io::Result<()>, End> {
    connection.set_receive_window(LINK_WINDOW_BYTES.into());
    let mut session = in_time(Session::open(connection)).await?;
    in_time(session.say_hello(domain, Purpose::Snapshot(after))).await?;
    loop {
        let chunk = in_time(frame::read(&mut session.receive, MAX_CHUNK_BYTES)).await?;
        if chunk.is_empty() {
            return Ok(Ok(()));
        }
        if let Err(cause) = sink(&chunk) {
            return Ok(Err(cause));
        }
    }
}

pub(super) async fn serve(
    mesh: &Mesh,
    handler: Arc<impl Handler>,
    mut session: Session,
    after: Option<SnapshotPosition>,
) {
    if let Err(end) = upload(mesh, handler, &mut session, after).await {
        tracing::debug!(%end, "a snapshot was not delivered");
        end.close(&session.connection);
    }
}

async fn upload(
    mesh: &Mesh,
    handler: Arc<impl Handler>,
    session: &mut Session,
    after: Option<SnapshotPosition>,
) -> Result<(), End> {
    let busy = |_| End::Refusing(format!("it is already serving {MAX_SNAPSHOT_STREAMS} snapshots; try again later"));
    let permit = mesh.snapshot_streams.clone().try_acquire_owned().map_err(busy)?;
    let (sender, mut chunks) = mpsc::channel(1);
    // The thread holds the permit, so a client that leaves cannot pile up threads.
    let maker = tokio::task::spawn_blocking(move || {
        let mut chunks = handler.snapshot(after)?.filter(|chunk| !chunk.is_empty());
        chunks.try_for_each(|chunk| sender.blocking_send(chunk)).ok().map(|()| permit)
    });
    while let Some(chunk) = chunks.recv().await {
        in_time(frame::write(&mut session.send, chunk)).await?;
    }
    let lacking = if after.is_some() { "it does not have that snapshot" } else { "it has no snapshot yet" };
    let _permit = maker.await.ok().flatten().ok_or(End::refusing(lacking))?;
    in_time(frame::write(&mut session.send, Vec::new())).await?;
    // Closing first would discard what is still in flight.
    let _ = timeout(CHUNK_TIMEOUT, session.connection.closed()).await;
    Ok(())
}

async fn in_time<T>(step: impl Future<Output = Result<T, End>>) -> Result<T, End> {
    let stalled = |_| End::Lost(format!("no chunk passed for {} s", CHUNK_TIMEOUT.as_secs()));
    timeout(CHUNK_TIMEOUT, step).await.map_err(stalled)?
}
