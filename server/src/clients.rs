//! The connections of one server, and which must go when places or memory run out.
//!
//! A library's limit refuses the newcomer, so whoever came first could shut out the relayer. Here the
//! host that has the most gives way.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use tokio::sync::oneshot;

use crate::host::Host;

/// For the requests and the unread answers of all connections together.
const MAX_HELD_BYTES: usize = 256 << 20;

#[derive(Clone, Default)]
pub struct Clients(Arc<Mutex<Table>>);

#[derive(Default)]
struct Table {
    connections: BTreeMap<u64, Connection>,
    last_id: u64,
    held_bytes: usize,
}

struct Connection {
    host: Host,
    /// `None` until it sends a byte.
    active_at: Option<Instant>,
    held_bytes: usize,
    _open: oneshot::Sender<()>,
}

#[derive(Clone)]
pub struct Client {
    clients: Clients,
    id: u64,
}

/// A connection's entry in the table, until this drops.
pub struct Place {
    pub client: Client,
    /// Resolves when the connection must close.
    pub evicted: oneshot::Receiver<()>,
}

/// Memory that counts against a client until this drops.
pub struct Held {
    client: Client,
    bytes: AtomicUsize,
}

impl Clients {
    pub fn add(&self, host: Host) -> Place {
        let (mut table, (open, evicted)) = (self.table(), oneshot::channel());
        table.last_id += 1;
        let id = table.last_id;
        table.connections.insert(id, Connection { host, active_at: None, held_bytes: 0, _open: open });
        Place { client: Client { clients: self.clone(), id }, evicted }
    }

    /// Those that have never sent a byte go first, unless they are so few that they may just have come.
    pub fn evict_idlest(&self) {
        let mut table = self.table();
        let crowd = table.of_heaviest_host(|_| 1);
        let spares_silent = crowd.iter().filter(|(_, it)| it.active_at.is_none()).count() <= crowd.len() / 4;
        let candidates = crowd.iter().filter(|(_, it)| !spares_silent || it.active_at.is_some());
        if let Some(&(idlest, _)) = candidates.min_by_key(|(_, it)| it.active_at) {
            table.remove(idlest);
        }
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Table {
    /// Oldest first.
    fn of_heaviest_host(&self, weight: impl Fn(&Connection) -> usize) -> Vec<(u64, &Connection)> {
        let mut hosts = BTreeMap::<_, usize>::new();
        self.connections.values().for_each(|it| *hosts.entry(it.host).or_default() += weight(it));
        let heaviest = hosts.into_iter().max_by_key(|(_, weight)| *weight).map(|(host, _)| host);
        self.connections.iter().filter(|(_, it)| Some(it.host) == heaviest).map(|(id, it)| (*id, it)).collect()
    }

    fn remove(&mut self, id: u64) {
        self.held_bytes -= self.connections.remove(&id).map_or(0, |it| it.held_bytes);
    }

    fn count(&mut self, id: u64, bytes: isize) {
        let Some(connection) = self.connections.get_mut(&id) else { return };
        connection.held_bytes = connection.held_bytes.strict_add_signed(bytes);
        self.held_bytes = self.held_bytes.strict_add_signed(bytes);
        while self.held_bytes > MAX_HELD_BYTES
            && let Some((largest, _)) =
                self.of_heaviest_host(|it| it.held_bytes).into_iter().max_by_key(|(_, it)| it.held_bytes)
        {
            self.remove(largest);
        }
    }
}

impl Client {
    pub fn note_activity(&self) {
        if let Some(connection) = self.clients.table().connections.get_mut(&self.id) {
            connection.active_at = Some(Instant::now());
        }
    }

    pub fn hold(&self, bytes: usize) -> Held {
        let held = Held { client: self.clone(), bytes: 0.into() };
        held.grow_to(bytes);
        held
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.client.clients.table().remove(self.client.id);
    }
}

impl Held {
    /// May cost this client, or another, its connection.
    pub fn grow_to(&self, bytes: usize) {
        let more = bytes.saturating_sub(self.bytes.fetch_max(bytes, SeqCst));
        self.client.clients.table().count(self.client.id, more as isize);
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.client.clients.table().count(self.client.id, -(*self.bytes.get_mut() as isize));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn evicted(clients: &[Place]) -> Vec<usize> {
        let is_gone = |client: &Client| !client.clients.table().connections.contains_key(&client.id);
        (0..clients.len()).filter(|at| is_gone(&clients[*at].client)).collect()
    }

    fn on_hosts(table: &Clients, hosts: &[u8]) -> Vec<Place> {
        hosts.iter().map(|host| table.add(Host::of([127, 0, 0, *host].into()))).collect()
    }

    #[test]
    fn the_busiest_host_gives_up_its_silent_connections_and_then_its_idlest() {
        let table = Clients::default();
        let clients = on_hosts(&table, &[1, 2, 2, 2, 2, 2]);
        clients[1..4].iter().for_each(|place| place.client.note_activity());
        table.evict_idlest();
        assert_eq!(evicted(&clients), [4]);
        // One silent connection among four may be a newcomer.
        table.evict_idlest();
        assert_eq!(evicted(&clients), [1, 4]);
    }

    #[test]
    fn full_memory_costs_the_heaviest_host_its_largest_connection_and_no_more() {
        let table = Clients::default();
        let clients = on_hosts(&table, &[1, 2, 2]);
        let held: Vec<_> = clients.iter().zip([100, 70, 86]).map(|(place, mib)| place.client.hold(mib << 20)).collect();
        assert!(evicted(&clients).is_empty());
        held[0].grow_to(101 << 20);
        held[0].grow_to(102 << 20);
        assert_eq!(evicted(&clients), [2]);
        drop(held);
        assert_eq!(table.table().held_bytes, 0);
    }
}
