//! Accepting connections, with a bound on those that have not yet said who they are.

use std::net::IpAddr;
use std::sync::Arc;

use neurochain_server::{Host, RateLimit};
use quinn::{Endpoint, Incoming};
use tokio::time::timeout;

use super::admit::Greeter;
use super::frame::End;
use super::handler::{Handler, SnapshotPosition};
use super::hello::{GREETING_TIMEOUT, Purpose, Session};
use super::mesh::same_remote_host;
use super::snapshot;

/// A flood that fills these cannot part validators, because each also dials the others.
const MAX_GREETINGS: usize = 256;
const MAX_GREETINGS_PER_HOST: usize = 16;

/// The greetings under way, and how often each host starts one.
pub struct Greetings {
    /// Each greeting's task holds the other reference to its entry.
    places: Vec<Arc<IpAddr>>,
    rate: RateLimit,
}

impl Greetings {
    pub fn new(rate: u32) -> Self {
        Self { places: Vec::new(), rate: RateLimit::per_second(rate) }
    }

    /// The next dialler for which there is room, with the place that its greeting must hold.
    pub async fn next(&mut self, endpoint: &Endpoint) -> Option<(Incoming, Arc<IpAddr>)> {
        loop {
            tokio::task::yield_now().await;
            let incoming = endpoint.accept().await?;
            // A dialler first proves its address, or forged packets could use up a validator's places and rate.
            if !incoming.remote_address_validated() {
                let _ = incoming.retry();
            } else if let Some(place) = self.place_for(incoming.remote_address().ip().to_canonical()) {
                return Some((incoming, place));
            } else {
                incoming.refuse();
            }
        }
    }

    fn place_for(&mut self, ip: IpAddr) -> Option<Arc<IpAddr>> {
        self.places.retain(|place| Arc::strong_count(place) > 1);
        let from_its_host = self.places.iter().filter(|other| same_remote_host(***other, ip)).count();
        let has_room = self.places.len() < MAX_GREETINGS && from_its_host < MAX_GREETINGS_PER_HOST;
        let place = (has_room && self.rate.allows(Host::of(ip))).then(|| Arc::new(ip));
        self.places.extend(place.clone());
        place
    }
}

pub async fn accept(greeter: Greeter, handler: Arc<impl Handler>) {
    let mut greetings = Greetings::new(greeter.mesh.options.handshake_rate_limit);
    while let Some((incoming, place)) = greetings.next(&greeter.mesh.endpoint).await {
        greeter.mesh.spawn(serve(greeter.clone(), handler.clone(), incoming, place));
    }
}

async fn serve(greeter: Greeter, handler: Arc<impl Handler>, incoming: Incoming, place: Arc<IpAddr>) {
    let greeted = timeout(GREETING_TIMEOUT, greet(&greeter, incoming)).await;
    drop(place);
    // Whoever has not been admitted may be a hidden validator, so its address stays out of the log.
    match greeted {
        Ok(Ok(Some((session, after)))) => snapshot::serve(&greeter.mesh, handler, session, after).await,
        Ok(Ok(None)) => {}
        Ok(Err(end)) => tracing::debug!(%end, "a connection was not admitted"),
        Err(_) => tracing::debug!("a connection did not greet in time"),
    }
}

/// Returns the session if it asks for a snapshot.
async fn greet(greeter: &Greeter, incoming: Incoming) -> Result<Option<(Session, Option<SnapshotPosition>)>, End> {
    let domain = greeter.mesh.options.domain;
    let credentials = greeter.mesh.credentials.borrow().clone();
    let mut session = Session::accept(incoming.accept_with(credentials.server.clone())?.await?).await?;
    let theirs = session.hear_hello(domain).await?;
    if let Purpose::Snapshot(after) = theirs {
        return Ok(Some((session, after)));
    }
    session.say_hello(domain, greeter.mesh.introduction()).await?;
    greeter.establish(session, theirs, credentials.key_hash, false).await.map(|_| None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_has_a_rate_and_a_few_places_and_loopback_has_neither() {
        let mut greetings = Greetings::new(5);
        let mut finished = |ip: &str| (0..1_000).filter(|_| greetings.place_for(ip.parse().unwrap()).is_some()).count();
        assert!((10..100).contains(&finished("2001:db8::1")));
        assert!(finished("2001:db8::2") < 10, "it is the same host");
        assert_eq!(finished("127.0.0.1"), 1_000);

        let mut greetings = Greetings::new(100);
        let mut begun = |ip: [u8; 4]| (0..1_000).filter_map(|_| greetings.place_for(ip.into())).collect::<Vec<_>>();
        let held = [begun([192, 0, 2, 1]), begun([127, 0, 0, 1])];
        assert_eq!(held.map(|places| places.len()), [MAX_GREETINGS_PER_HOST, MAX_GREETINGS - MAX_GREETINGS_PER_HOST]);
    }
}
