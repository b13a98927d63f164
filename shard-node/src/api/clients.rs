//! The connections of one listener, and which must go when places or memory run out.
//!
//! A newcomer is never refused, since then whoever came first could shut out the relayer. The host
//! that has the most gives way.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::task::Waker;
use std::time::Instant;

use futures::task::AtomicWaker;

use crate::p2p::host_of;
use crate::runtime::Share;

/// For the requests and the unread answers of all connections together.
const MAX_HELD_BYTES: usize = 256 << 20;

pub struct Clients {
    started: Instant,
    /// Without those that were told to go.
    present: Mutex<Vec<Weak<Client>>>,
    /// No less than what those present hold.
    held_bytes: AtomicUsize,
}

pub struct Client {
    pub share: Arc<Share>,
    /// The part of `held_bytes` that it sent.
    pub request_bytes: AtomicUsize,
    held_bytes: AtomicUsize,
    clients: Arc<Clients>,
    host: IpAddr,
    active_at_us: AtomicU64,
    has_spoken: AtomicBool,
    is_evicted: AtomicBool,
    connection: AtomicWaker,
}

/// Memory that counts against a client until this drops.
pub struct Held {
    pub client: Arc<Client>,
    bytes: usize,
}

impl Clients {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { started: Instant::now(), present: Mutex::default(), held_bytes: 0.into() })
    }

    pub fn add(self: &Arc<Self>, ip: IpAddr) -> Arc<Client> {
        let client = Arc::new(Client {
            share: Share::new(),
            request_bytes: 0.into(),
            held_bytes: 0.into(),
            clients: self.clone(),
            host: host_of(ip.to_canonical()),
            active_at_us: self.now_us().into(),
            has_spoken: false.into(),
            is_evicted: false.into(),
            connection: AtomicWaker::new(),
        });
        self.present().push(Arc::downgrade(&client));
        client
    }

    /// Those that have never sent a byte go first, unless they are so few that they may just have come.
    pub fn evict_idlest(&self) {
        let present: Vec<_> = self.present().iter().filter_map(Weak::upgrade).collect();
        let crowd = of_heaviest_host(present, |_| 1);
        let is_silent = |client: &Client| !client.has_spoken.load(SeqCst);
        let spares_speakers = crowd.iter().filter(|client| is_silent(client)).count() > crowd.len() / 4;
        let candidates = crowd.iter().filter(|client| !spares_speakers || is_silent(client));
        if let Some(idlest) = candidates.min_by_key(|client| client.active_at_us.load(SeqCst)) {
            idlest.evict();
        }
    }

    fn evict_largest_if_full(&self) {
        let held = |client: &Client| client.held_bytes.load(SeqCst);
        let mut list = self.present();
        let present: Vec<_> = list.iter().filter_map(Weak::upgrade).collect();
        if present.iter().map(|client| held(client)).sum::<usize>() > MAX_HELD_BYTES
            && let Some(largest) = of_heaviest_host(present, held).into_iter().max_by_key(|client| held(client))
        {
            list.retain(|client| client.as_ptr() != Arc::as_ptr(&largest));
            largest.evict();
        }
    }

    fn present(&self) -> MutexGuard<'_, Vec<Weak<Client>>> {
        let mut present = self.present.lock().unwrap_or_else(PoisonError::into_inner);
        present.retain(|client| client.upgrade().is_some_and(|client| !client.is_evicted.load(SeqCst)));
        present
    }

    fn now_us(&self) -> u64 {
        self.started.elapsed().as_micros() as u64
    }
}

fn of_heaviest_host(mut clients: Vec<Arc<Client>>, weight: impl Fn(&Client) -> usize) -> Vec<Arc<Client>> {
    let mut hosts = BTreeMap::<_, usize>::new();
    clients.iter().for_each(|client| *hosts.entry(client.host).or_default() += weight(client));
    let heaviest = hosts.into_iter().max_by_key(|(_, weight)| *weight).map(|(host, _)| host);
    clients.retain(|client| Some(client.host) == heaviest);
    clients
}

impl Client {
    pub fn note_activity(&self) {
        self.active_at_us.store(self.clients.now_us(), SeqCst);
    }

    pub fn note_speech(&self) {
        self.has_spoken.store(true, SeqCst);
    }

    /// Its connection then fails at its next read or write.
    pub fn evict(&self) {
        self.is_evicted.store(true, SeqCst);
        self.connection.wake();
    }

    /// `connection` is woken when that changes.
    pub fn is_evicted(&self, connection: &Waker) -> bool {
        self.connection.register(connection);
        self.is_evicted.load(SeqCst)
    }

    pub fn hold(self: &Arc<Self>, bytes: usize) -> Held {
        let mut held = Held { client: self.clone(), bytes: 0 };
        held.grow_to(bytes);
        held
    }
}

impl Held {
    /// May cost this client, or another, its connection.
    pub fn grow_to(&mut self, bytes: usize) {
        let (more, clients) = (bytes.saturating_sub(self.bytes), &self.client.clients);
        self.bytes += more;
        self.client.held_bytes.fetch_add(more, SeqCst);
        if more > 0 && clients.held_bytes.fetch_add(more, SeqCst) + more > MAX_HELD_BYTES {
            clients.evict_largest_if_full();
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.client.held_bytes.fetch_sub(self.bytes, SeqCst);
        self.client.clients.held_bytes.fetch_sub(self.bytes, SeqCst);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn evicted(clients: &[Arc<Client>]) -> Vec<usize> {
        (0..clients.len()).filter(|at| clients[*at].is_evicted(Waker::noop())).collect()
    }

    fn on_hosts(table: &Arc<Clients>, hosts: &[u8]) -> Vec<Arc<Client>> {
        hosts.iter().map(|host| table.add([127, 0, 0, *host].into())).collect()
    }

    #[test]
    fn the_busiest_host_gives_up_its_silent_connections_and_then_its_idlest() {
        let table = Clients::new();
        let clients = on_hosts(&table, &[1, 2, 2, 2, 2, 2]);
        for (at, client) in (0..).zip(&clients) {
            client.active_at_us.store(at, SeqCst);
            client.has_spoken.store((1..4).contains(&at), SeqCst);
        }
        table.evict_idlest();
        assert_eq!(evicted(&clients), [4]);
        // One silent connection among four may be a newcomer.
        table.evict_idlest();
        assert_eq!(evicted(&clients), [1, 4]);
    }

    #[test]
    fn full_memory_costs_the_heaviest_host_its_largest_connection_and_no_more() {
        let table = Clients::new();
        let clients = on_hosts(&table, &[1, 2, 2]);
        let mut held: Vec<_> = clients.iter().zip([100, 70, 86]).map(|(client, mib)| client.hold(mib << 20)).collect();
        assert!(evicted(&clients).is_empty());
        held[0].grow_to(101 << 20);
        held[0].grow_to(102 << 20);
        assert_eq!(evicted(&clients), [2]);
        drop(held);
        assert_eq!(table.held_bytes.load(SeqCst), 0);
    }
}
