//! The table of live links: who is admitted, and what strangers may hold between them.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use borsh::{BorshDeserialize, BorshSerialize};
use bytes::Bytes;
use neurochain_server::Host;
use neurochain_shared::{Domain, Hash, SecretKey};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinHandle;

use super::address::PeerAddress;
use super::book::{AddressBook, Contact};
use super::discreet::Confidants;
use super::endpoint::{self, Credentials};
use super::frame::End;
use super::hello::{Identity, Introduction, Purpose};
use super::link::Link;
use super::sentries;
use super::warrant::{self, Warrant};
use crate::peer::{Lane, PeerId};

/// A node, its twin, and the lingering connection of a restart.
pub const MAX_LINKS_PER_KEY: usize = 3;
/// Peers that are neither validators, their sentries nor our seeds.
pub const MAX_STRANGERS: usize = 64;
const MAX_STRANGERS_PER_HOST: usize = 16;
/// For each stranger's queued and half-read frames. One may hold more while the others hold less.
const STRANGER_SHARE_BYTES: usize = 2 << 20;
/// Dials at once on the word of all strangers together.
pub const MAX_STRANGER_DIALS: usize = 16;
/// Making chunks is heavy, so a node serves only this many snapshots at once.
pub const MAX_SNAPSHOT_STREAMS: usize = 2;

type Links = BTreeMap<PeerId, Arc<Link>>;

pub struct Options {
    /// The key that peers first know this node by.
    pub key: SecretKey,
    pub domain: Domain,
    pub listen: SocketAddr,
    /// The `host:port` at which peers reach this node, if it is not `listen`.
    pub advertise: Option<String>,
    /// The `host:port` of a few peers, from which the rest are found.
    pub seeds: Vec<String>,
    /// The seeds are its sentries. It dials and answers nobody else, and tells nobody where it is.
    pub is_hidden: bool,
    /// From its last run.
    pub remembered: AddressBook,
    pub max_frame_bytes: usize,
    /// The handshakes a second that one host may start. 0 is no limit.
    pub handshake_rate_limit: u32,
    /// The hashes of the keys that have reserved connections.
    pub validator_keys: watch::Receiver<BTreeSet<Hash>>,
}

/// A dial under way. No two of the same run at once.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dial {
    Lost(Hash, PeerAddress),
    Sentry(PeerAddress),
    Hearsay(Identity, PeerAddress),
}

/// A peer's word on another that it is connected to.
#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub struct Hint {
    pub who: Identity,
    pub address: PeerAddress,
    pub is_sentry: bool,
}

pub struct Mesh {
    pub options: Options,
    pub endpoint: quinn::Endpoint,
    pub local_addr: SocketAddr,
    pub credentials: watch::Sender<Arc<Credentials>>,
    instance: u128,
    /// For dials made on a stranger's word.
    pub stranger_dials: Arc<Semaphore>,
    pub snapshot_streams: Arc<Semaphore>,
    /// `None` unless the node is hidden.
    pub confidants: Option<Arc<Confidants>>,
    /// What we show to peers: our own if we are hidden, or those of the validators whose sentry we are.
    pub warrants: watch::Sender<Vec<Warrant>>,
    introductions: AtomicUsize,
    book: Mutex<AddressBook>,
    links: watch::Sender<Links>,
    dialling: Mutex<BTreeSet<Dial>>,
    next_peer: AtomicU64,
    closed: watch::Sender<bool>,
    runtime: Handle,
}

impl Mesh {
    pub fn bind(options: Options) -> io::Result<Self> {
        let confidants = options.is_hidden.then(Arc::<Confidants>::default);
        let credentials = match &confidants {
            Some(confidants) => endpoint::hidden(&options.key, options.listen, confidants.clone())?,
            None => endpoint::listening(&options.key, options.listen)?,
        };
        let mut book = options.remembered.clone();
        book.update(&[], &options.validator_keys.borrow());
        Ok(Self {
            local_addr: credentials.endpoint.local_addr()?,
            endpoint: credentials.endpoint.clone(),
            credentials: watch::Sender::new(Arc::new(credentials)),
            instance: random_u128(),
            options,
            confidants,
            warrants: watch::Sender::default(),
            introductions: AtomicUsize::new(0),
            book: Mutex::new(book),
            stranger_dials: Arc::new(Semaphore::new(MAX_STRANGER_DIALS)),
            snapshot_streams: Arc::new(Semaphore::new(MAX_SNAPSHOT_STREAMS)),
            links: watch::Sender::default(),
            dialling: Mutex::default(),
            next_peer: AtomicU64::new(1),
            closed: watch::Sender::new(false),
            runtime: Handle::current(),
        })
    }

    /// Runs a task until it ends or the transport closes.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> JoinHandle<()> {
        let mut closed = self.closed.subscribe();
        self.runtime.spawn(async move {
            tokio::select! {
                biased;
                _ = closed.wait_for(|closed| *closed) => {}
                () = task => {}
            }
        })
    }

    pub fn close(&self) {
        self.closed.send_replace(true);
        self.endpoint.close(0u32.into(), b"the node is stopping");
    }

    pub fn identity(&self) -> Identity {
        Identity { instance: self.instance, key: self.credentials.borrow().key_hash }
    }

    pub async fn until_key_is_not(&self, key_hash: Hash) {
        let _ = self.credentials.subscribe().wait_for(|credentials| credentials.key_hash != key_hash).await;
    }

    pub fn introduction(&self) -> Purpose {
        let address = || self.options.advertise.clone().unwrap_or_else(|| self.local_addr.to_string());
        // Each in turn, since a validator can make its own worthless.
        let (warrants, turn) = (self.warrants.borrow().clone(), self.introductions.fetch_add(1, Ordering::Relaxed));
        Purpose::Mesh(Introduction {
            instance: self.instance,
            address: (!self.is_hidden()).then(address),
            release: env!("CARGO_PKG_VERSION").into(),
            warrant: warrants.get(turn % warrants.len().max(1)).cloned(),
        })
    }

    pub fn is_hidden(&self) -> bool {
        self.options.is_hidden
    }

    pub fn book(&self) -> MutexGuard<'_, AddressBook> {
        self.book.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn dialling(&self) -> MutexGuard<'_, BTreeSet<Dial>> {
        self.dialling.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_validator(&self, key: Hash) -> bool {
        self.options.validator_keys.borrow().contains(&key)
    }

    /// A validator's key, or our own: a twin must always be noticed.
    pub fn is_reserved(&self, key: Hash) -> bool {
        key == self.identity().key || self.is_validator(key)
    }

    pub fn is_stranger(&self, link: &Link) -> bool {
        !link.is_seed() && !link.is_sentry() && !self.is_reserved(link.identity.key)
    }

    pub fn link(&self, peer: PeerId) -> Option<Arc<Link>> {
        self.links.borrow().get(&peer).cloned()
    }

    pub fn links(&self) -> Vec<Arc<Link>> {
        self.links.borrow().values().cloned().collect()
    }

    pub fn watch_links(&self) -> watch::Receiver<Links> {
        self.links.subscribe()
    }

    pub fn find(&self, wanted: impl Fn(&Link) -> bool) -> Option<Arc<Link>> {
        self.links.borrow().values().find(|link| wanted(link)).cloned()
    }

    /// Whether strangers leave room to seek out more. Half of their places are for those who dial us.
    pub fn wants_strangers(&self) -> bool {
        self.links.borrow().values().filter(|link| self.is_stranger(link)).count() < MAX_STRANGERS / 2
    }

    /// The addresses that connected peers gave for themselves, validators and sentries first.
    pub fn directory(&self) -> Vec<Hint> {
        let hint = |link: Arc<Link>| {
            Some(Hint { who: link.identity, address: link.address.clone()?, is_sentry: link.is_sentry() })
        };
        let mut all: Vec<_> = self.links().into_iter().filter_map(hint).collect();
        all.sort_by_cached_key(|hint| !(hint.is_sentry || self.is_reserved(hint.who.key)));
        all
    }

    pub fn next_peer(&self) -> PeerId {
        PeerId(self.next_peer.fetch_add(1, Ordering::Relaxed))
    }

    pub fn require_room(&self, link: &Link) -> Result<(), End> {
        self.room_among(&self.links.borrow(), link)
    }

    /// Enters the link. Of two connections to one process, the side that `decides` keeps the first.
    /// The other side hears of a second only once the first is dead, and so keeps the second.
    pub fn admit(&self, link: &Arc<Link>, decides: bool) -> Result<(), End> {
        let mut outcome = Ok(());
        self.links.send_if_modified(|links| {
            let earlier = links.values().find(|other| other.identity == link.identity).cloned();
            outcome = if decides && earlier.is_some() { Err(End::Redundant) } else { self.room_among(links, link) };
            if outcome.is_ok() {
                if let Some(earlier) = earlier {
                    End::Redundant.close(&earlier.connection);
                    links.remove(&earlier.peer);
                }
                links.insert(link.peer, link.clone());
            }
            outcome.is_ok()
        });
        if outcome.is_ok() && (!self.is_stranger(link) || !sentries::claims_of(self, link).is_empty()) {
            self.review();
        }
        outcome
    }

    pub fn remove(&self, peer: PeerId) {
        let was_sentry = self.link(peer).is_some_and(|link| link.is_sentry());
        self.links.send_if_modified(|links| links.remove(&peer).is_some());
        if was_sentry {
            self.review();
        }
    }

    /// Gives sentries their places, and brings our warrants and the address book up to date.
    pub fn review(&self) {
        if self.is_hidden() {
            return;
        }
        // It also keeps two reviews apart.
        let mut book = self.book();
        let links = self.links();
        let mut appointed = warrant::appoint(links.iter().flat_map(|link| sentries::claims_of(self, link)));
        let lingering = sentries::hidden_since_linked(self, &links);
        let (mut connected, mut demoted, mut newly_hidden) = (Vec::new(), Vec::new(), lingering.clone());
        for link in &links {
            let (keys, before) = (appointed.remove(&link.peer).unwrap_or_default(), link.sentry_of.borrow().clone());
            if let Some(address) = &link.address {
                let own = Some((link.identity.key, false))
                    .filter(|(key, _)| *key != self.identity().key && !lingering.contains(key));
                let reached = keys.iter().map(|key| (*key, true)).chain(own);
                connected.extend(reached.map(|(key, is_sentry)| Contact { key, address: address.clone(), is_sentry }));
            }
            newly_hidden.extend(keys.difference(&before).chain(link.is_hidden.then_some(&link.identity.key)).copied());
            if keys != before {
                demoted.extend(keys.is_empty().then(|| link.clone()));
                link.sentry_of.send_replace(keys);
            }
        }
        // Nobody dials, or logs, the address that a validator had before it hid.
        book.forget(|contact| !contact.is_sentry && newly_hidden.contains(&contact.key));
        let validator_keys = self.options.validator_keys.borrow().clone();
        book.update(&connected, &validator_keys);
        sentries::show_warrants(self, links.iter().map(|link| &**link));
        drop(book);
        demoted.iter().for_each(|link| self.unseat(link));
    }

    /// A peer that has lost its reserved place stays only if strangers have room for it.
    fn unseat(&self, link: &Link) {
        if let Err(end) = self.require_room(link) {
            end.close(&link.connection);
            self.remove(link.peer);
        }
    }

    pub async fn follow_validator_keys(self: Arc<Self>) {
        let mut keys = self.options.validator_keys.clone();
        let mut before = keys.borrow().clone();
        while keys.changed().await.is_ok() {
            let now = keys.borrow_and_update().clone();
            self.review();
            let was_validator = |key: &Hash| before.contains(key) && !now.contains(key);
            self.links().iter().filter(|link| was_validator(&link.identity.key)).for_each(|link| self.unseat(link));
            before = now;
        }
    }

    pub async fn until_parted_from(&self, identity: Identity) {
        let _ = self.links.subscribe().wait_for(|links| links.values().all(|link| link.identity != identity)).await;
    }

    pub fn send(&self, link: &Link, lane: Lane, frame: Bytes) {
        match link.queue(lane, frame) {
            Ok(()) => self.mind_memory(link),
            Err(end) => self.end(link, &end),
        }
    }

    pub fn end(&self, link: &Link, end: &End) {
        // A stranger could fill the log.
        if matches!(end, End::Refusing(_)) && link.connection.close_reason().is_none() && !self.is_stranger(link) {
            tracing::warn!("dropped {link}: {end}");
        }
        end.close(&link.connection);
    }

    /// If `grown` has made strangers hold too much memory between them, drops the one that holds the most.
    pub fn mind_memory(&self, grown: &Link) {
        if grown.held_bytes() <= STRANGER_SHARE_BYTES || !self.is_stranger(grown) {
            return;
        }
        let links = self.links.borrow();
        let strangers = || links.values().filter(|link| self.is_stranger(link));
        let budget = MAX_STRANGERS * STRANGER_SHARE_BYTES + 4 * self.options.max_frame_bytes;
        if strangers().map(|link| link.held_bytes()).sum::<usize>() > budget
            && let Some(largest) = strangers().max_by_key(|link| link.held_bytes())
        {
            End::refusing("the memory for peers that are not validators is full").close(&largest.connection);
        }
    }

    fn room_among(&self, links: &Links, link: &Link) -> Result<(), End> {
        let others = || links.values().filter(|other| other.identity != link.identity);
        let strangers = || others().filter(|other| self.is_stranger(other));
        let on_its_host = || strangers().filter(|other| same_remote_host(other.ip, link.ip)).count();
        let would_be_sentry = || {
            let (own, theirs) =
                (sentries::claims_of(self, link), others().flat_map(|it| sentries::claims_of(self, it)));
            !own.is_empty() && warrant::appoint(theirs.chain(own)).contains_key(&link.peer)
        };
        if others().filter(|other| other.identity.key == link.identity.key).count() >= MAX_LINKS_PER_KEY {
            Err(End::Refusing(format!("{MAX_LINKS_PER_KEY} processes with that key are already connected")))
        } else if !self.is_stranger(link) || would_be_sentry() {
            Ok(())
        } else if strangers().count() >= MAX_STRANGERS {
            Err(End::Refusing(format!("all {MAX_STRANGERS} places for peers that are not validators are taken")))
        } else if on_its_host() >= MAX_STRANGERS_PER_HOST {
            Err(End::Refusing(format!("{MAX_STRANGERS_PER_HOST} peers on that host are already connected")))
        } else {
            Ok(())
        }
    }
}

pub fn random_u128() -> u128 {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the operating system supplies randomness");
    u128::from_le_bytes(bytes)
}

/// Loopback is exempt, because local networks run many nodes on it.
pub fn same_remote_host(one: IpAddr, other: IpAddr) -> bool {
    !one.is_loopback() && Host::of(one) == Host::of(other)
}
