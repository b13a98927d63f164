//! Accepting connections, with a bound on those that have not yet said who they are.

use std::net::IpAddr;
use std::sync::Arc;

use quinn::Incoming;
use tokio::time::timeout;

use super::admit::Greeter;
use super::frame::End;
use super::handler::Handler;
use super::hello::{GREETING_TIMEOUT, Purpose, Session};
use super::mesh::same_remote_host;
use super::snapshot;

/// A flood that fills these cannot part validators, because each also dials the others.
const MAX_GREETINGS: usize = 256;
const MAX_GREETINGS_PER_HOST: usize = 16;
/// With this many under way, a dialler first proves its address, so forged packets hold no place.
const UNPROVEN_GREETINGS: usize = 8;

pub async fn accept(greeter: Greeter, handler: Arc<impl Handler>) {
    // Each greeting's task holds the other reference to its entry.
    let mut greetings: Vec<Arc<IpAddr>> = Vec::new();
    while let Some(incoming) = greeter.mesh.endpoint.accept().await {
        greetings.retain(|place| Arc::strong_count(place) > 1);
        let ip = incoming.remote_address().ip().to_canonical();
        let from_its_host = greetings.iter().filter(|other| same_remote_host(***other, ip)).count();
        if greetings.len() >= MAX_GREETINGS || from_its_host >= MAX_GREETINGS_PER_HOST {
            incoming.refuse();
        } else if greetings.len() >= UNPROVEN_GREETINGS && !incoming.remote_address_validated() {
            let _ = incoming.retry();
        } else {
            let place = Arc::new(ip);
            greetings.push(place.clone());
            greeter.mesh.spawn(serve(greeter.clone(), handler.clone(), incoming, place));
        }
        tokio::task::yield_now().await;
    }
}

async fn serve(greeter: Greeter, handler: Arc<impl Handler>, incoming: Incoming, place: Arc<IpAddr>) {
    let remote = incoming.remote_address();
    let greeted = timeout(GREETING_TIMEOUT, greet(&greeter, incoming)).await;
    drop(place);
    match greeted {
        Ok(Ok(Some(session))) => snapshot::serve(&greeter.mesh, handler, session).await,
        Ok(Ok(None)) => {}
        Ok(Err(end)) => tracing::debug!(%remote, %end, "a connection was not admitted"),
        Err(_) => tracing::debug!(%remote, "a connection did not greet in time"),
    }
}

/// Returns the session if it asks for a snapshot.
async fn greet(greeter: &Greeter, incoming: Incoming) -> Result<Option<Session>, End> {
    let domain = greeter.mesh.options.domain;
    let mut session = Session::accept(incoming.await?).await?;
    let theirs = session.hear_hello(domain).await?;
    if matches!(theirs, Purpose::Snapshot) {
        return Ok(Some(session));
    }
    session.say_hello(domain, greeter.mesh.introduction()).await?;
    greeter.establish(session, theirs, false).await.map(|_| None)
}
