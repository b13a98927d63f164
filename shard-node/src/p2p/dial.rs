//! Finding and keeping peers: seeds, lost validators, and the addresses that peers pass on.
//!
//! Only a seed, or the address that a validator gave under its own key, is dialled until it answers.
//! Hearsay earns one try and is never stored, so it cannot displace either.

use std::sync::Arc;
use std::time::Duration;

use futures::stream::{self, FuturesUnordered, StreamExt};
use neurochain_shared::limits::MAX_VALIDATORS;
use neurochain_shared::{decode, encode};
use quinn::{Connection, Endpoint};
use tokio::time::{Instant, interval, sleep, sleep_until, timeout};

use super::address::{MAX_ADDRESS_BYTES, PeerAddress};
use super::admit::Greeter;
use super::frame::{self, End};
use super::hello::{GREETING_TIMEOUT, Identity, Session};
use super::link::Link;
use super::mesh::{Dial, MAX_LINKS_PER_KEY, MAX_STRANGERS, Mesh};

const MAX_DIALS_PER_TELLER: usize = 16;
const MAX_DIRECTORY_ENTRIES: usize = 2 * MAX_VALIDATORS + MAX_STRANGERS;
const MAX_DIRECTORY_BYTES: usize = MAX_DIRECTORY_ENTRIES * (MAX_ADDRESS_BYTES + 64);
const DIRECTORY_INTERVAL: Duration = Duration::from_secs(5);
/// QUIC resends ever more slowly, so a fresh attempt joins the earlier ones at this interval.
const ATTEMPT_INTERVAL: Duration = Duration::from_secs(1);
const DIAL_TIMEOUT: Duration = Duration::from_secs(5);
const MIN_PAUSE: Duration = Duration::from_millis(50);
const MAX_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(5);
/// Nodes seldom start at the same moment, so a silent seed is worth a warning only after this long.
const SILENCE_WORTH_A_WARNING: Duration = Duration::from_secs(15);

/// Completes a TLS handshake with the address, or gives up after [`DIAL_TIMEOUT`].
pub async fn connect(endpoint: &Endpoint, address: &PeerAddress) -> Result<Connection, End> {
    // The resolver has its own timeout. Giving up sooner would leave its thread behind, and those would pile up.
    let mut sockets = address.resolve().await.map_err(End::Lost)?;
    let attempts = async {
        if endpoint.local_addr().is_ok_and(|local| local.is_ipv4()) {
            sockets.retain(|socket| socket.is_ipv4());
        }
        let (mut sockets, mut ticks) = (sockets.iter().cycle(), interval(ATTEMPT_INTERVAL));
        let mut attempts = FuturesUnordered::new();
        loop {
            tokio::select! {
                _ = ticks.tick() => {
                    let socket = sockets.next().ok_or(End::Lost("it has only IPv6, and we listen on IPv4".into()))?;
                    let attempt = endpoint.connect(*socket, "neurochain");
                    attempts.push(attempt.map_err(|cause| End::Lost(cause.to_string()))?);
                }
                Some(outcome) = attempts.next() => return Ok(outcome?),
            }
        }
    };
    timeout(DIAL_TIMEOUT, attempts).await.unwrap_or_else(|_| Err(End::Lost("it does not answer over UDP".into())))
}

/// Returns who is at the address, once we are connected to them by this dial or another.
async fn dial(greeter: &Greeter, address: &PeerAddress, seed: bool) -> Result<Identity, End> {
    let credentials = greeter.mesh.credentials.borrow().clone();
    let connection = connect(&credentials.endpoint, address).await?;
    let greeting = async {
        let domain = greeter.mesh.options.domain;
        let mut session = Session::open(connection).await?;
        session.say_hello(domain, greeter.mesh.introduction()).await?;
        let theirs = session.hear_hello(domain).await?;
        greeter.establish(session, theirs, credentials.key_hash, seed).await
    };
    timeout(GREETING_TIMEOUT, greeting).await.unwrap_or_else(|_| Err(End::Lost("it did not greet in time".into())))
}

/// Paces the dials to one address, and reports each new cause of failure once.
struct Retries {
    pause: Duration,
    since: Instant,
    reported: Option<End>,
}

impl Retries {
    fn new() -> Self {
        Self { pause: MIN_PAUSE, since: Instant::now(), reported: None }
    }

    /// Whether the failure is worth a line in the log.
    fn is_news(&mut self, end: &End) -> bool {
        let news = match end {
            End::Redundant => false,
            End::Lost(_) => self.reported.is_none() && self.since.elapsed() >= SILENCE_WORTH_A_WARNING,
            End::Refused(_) | End::Refusing(_) => self.reported.as_ref() != Some(end),
        };
        if news {
            self.reported = Some(end.clone());
        }
        news
    }

    /// Waits out the pause, which the time that the dial took counts towards.
    async fn after_failure(&mut self, address: &PeerAddress, end: &End, began: Instant) {
        if self.is_news(end) {
            tracing::warn!("cannot connect to the peer at {}: {end}", address.text);
        }
        let longest = if matches!(end, End::Lost(_)) { MAX_PAUSE } else { MAX_PAUSE_AFTER_REFUSAL };
        self.pause = (self.pause * 2).min(longest);
        sleep_until(began + self.pause).await;
    }
}

pub async fn keep_seed(greeter: Greeter, seed: String) {
    let (address, mut retries) = (PeerAddress::configured(&seed), Retries::new());
    loop {
        let began = Instant::now();
        match dial(&greeter, &address, true).await {
            Ok(identity) => {
                if let Some(link) = greeter.mesh.find(|link| link.identity == identity) {
                    link.mark_as_seed();
                }
                greeter.mesh.until_parted_from(identity).await;
                // A link that ends at once must not make this loop spin.
                sleep_until(began + MAX_PAUSE / 2).await;
                retries = Retries::new();
            }
            // Operators hand the same list to every node, so the seed may be this very process.
            Err(End::Redundant) if address.text.parse::<std::net::SocketAddr>().is_ok() => return,
            Err(end) => retries.after_failure(&address, &end, began).await,
        }
    }
}

/// Dials a validator that was lost until it is back, there or elsewhere, or has left the set.
pub fn redial_validator(greeter: &Greeter, lost: &Link) {
    let (mesh, Identity { key, instance }) = (&greeter.mesh, lost.identity);
    let Some(address) = lost.address.clone().filter(|_| mesh.is_reserved(key)) else { return };
    let under_way = Dial::Lost(key, address.clone());
    {
        let mut dialling = mesh.dialling();
        let to_its_key = dialling.iter().filter(|other| matches!(other, Dial::Lost(to, _) if *to == key)).count();
        if to_its_key >= MAX_LINKS_PER_KEY || !dialling.insert(under_way.clone()) {
            return;
        }
    }
    let (greeter, mut retries) = (greeter.clone(), Retries::new());
    let pause = if lost.age() < MAX_PAUSE { MAX_PAUSE / 4 } else { MIN_PAUSE };
    mesh.spawn(async move {
        let mesh = &greeter.mesh;
        sleep(pause).await;
        loop {
            let began = Instant::now();
            let outcome = dial(&greeter, &address, false).await;
            {
                // Under the lock, so that a link lost right now finds either this dial alive or none.
                let mut dialling = mesh.dialling();
                let has_new_key = outcome.as_ref().is_ok_and(|met| met.instance == instance && met.key != key);
                let is_back = has_new_key || mesh.find(|link| link.identity.key == key).is_some();
                if is_back || key == mesh.identity().key || !mesh.is_reserved(key) {
                    dialling.remove(&under_way);
                    return;
                }
            }
            // Whoever else answers there now may still give way to the validator.
            retries.after_failure(&address, &outcome.err().unwrap_or(End::Redundant), began).await;
        }
    });
}

/// Tells the peer whom we are connected to, and tries those whom it names, for as long as the link lives.
pub async fn exchange_peers(greeter: &Greeter, link: &Link, session: &mut Session) -> Result<(), End> {
    let Session { send, receive, .. } = session;
    let tell = async {
        loop {
            let mut directory = greeter.mesh.directory();
            directory.truncate(MAX_DIRECTORY_ENTRIES);
            frame::write(send, encode(&directory)).await?;
            sleep(DIRECTORY_INTERVAL).await;
        }
    };
    let hear = async {
        loop {
            let bytes = frame::read(receive, MAX_DIRECTORY_BYTES).await?;
            let next = Instant::now() + DIRECTORY_INTERVAL / 2;
            let directory: Vec<(Identity, PeerAddress)> = decode(&bytes).map_err(End::refusing)?;
            stream::iter(directory.into_iter().take(MAX_DIRECTORY_ENTRIES))
                .for_each_concurrent(MAX_DIALS_PER_TELLER, |(who, address)| try_hearsay(greeter, link, who, address))
                .await;
            sleep_until(next).await;
        }
    };
    tokio::select! {
        ended = tell => ended,
        ended = hear => ended,
    }
}

async fn try_hearsay(greeter: &Greeter, teller: &Link, who: Identity, address: PeerAddress) {
    let mesh = &greeter.mesh;
    let Some(address) = address.told_by(teller.ip).filter(|_| is_wanted(mesh, who)) else { return };
    let mut permit = None;
    if mesh.is_stranger(teller) || !mesh.is_reserved(who.key) {
        permit = Arc::clone(&mesh.stranger_dials).acquire_owned().await.ok();
    }
    if let Some(task) = spawn_hearsay(greeter, who, address, permit) {
        let _ = task.await;
    }
}

/// The dial outlives its teller, so leaving and coming back earns a stranger no more of them.
fn spawn_hearsay(
    greeter: &Greeter,
    who: Identity,
    address: PeerAddress,
    permit: Option<tokio::sync::OwnedSemaphorePermit>,
) -> Option<tokio::task::JoinHandle<()>> {
    let under_way = Dial::Hearsay(who, address.clone());
    if !is_wanted(&greeter.mesh, who) || !greeter.mesh.dialling().insert(under_way.clone()) {
        return None;
    }
    let (mesh, greeter) = (&greeter.mesh, greeter.clone());
    Some(mesh.spawn(async move {
        let began = Instant::now();
        let outcome = dial(&greeter, &address, false).await;
        if outcome != Ok(who) {
            tracing::debug!(address = address.text, ?outcome, "a peer's hint led nowhere");
            sleep_until(began + DIAL_TIMEOUT).await;
        }
        greeter.mesh.dialling().remove(&under_way);
        drop(permit);
    }))
}

fn is_wanted(mesh: &Mesh, who: Identity) -> bool {
    who != mesh.identity()
        && mesh.find(|link| link.identity == who).is_none()
        && (mesh.is_reserved(who.key) || mesh.wants_strangers())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_is_reported_once_and_a_short_silence_never() {
        let mut retries = Retries::new();
        let (silence, refusal) = (End::Lost("silence".into()), End::Refused("another shard".into()));
        let news = [&silence, &refusal, &refusal, &silence, &refusal].map(|end| retries.is_news(end));
        assert_eq!(news, [false, true, false, false, false]);
    }
}
