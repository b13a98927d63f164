//! Which of a shard's endpoints a client uses, and which it turns to next.

use std::time::Duration;

/// Stays with one endpoint until it fails, and then takes the one whose last fault is longest ago. Endpoints are
/// indexes, `F` is what the caller notes about a fault, and a time counts from any fixed moment.
#[derive(Clone, Debug)]
pub struct Failover<F = ()> {
    current: usize,
    /// The last of each endpoint.
    faults: Vec<Option<(Duration, F)>>,
}

impl<F> Failover<F> {
    /// Starts with the first endpoint.
    pub fn new(endpoints: usize) -> Self {
        Self { current: 0, faults: (0..endpoints).map(|_| None).collect() }
    }

    pub fn current(&self) -> usize {
        self.current
    }

    /// Moves to an endpoint that has just done well.
    pub fn prefer(&mut self, endpoint: usize) {
        self.current = endpoint;
    }

    /// Puts an endpoint at the back of the queue.
    pub fn blame(&mut self, endpoint: usize, fault: F, now: Duration) {
        self.faults[endpoint] = Some((now, fault));
    }

    /// Blames the current endpoint, and moves to the next.
    pub fn fail_over(&mut self, fault: F, now: Duration) {
        self.blame(self.current, fault, now);
        self.current = self.order().get(1).copied().unwrap_or(self.current);
    }

    /// Every endpoint in the order of trying, from the current one on.
    pub fn order(&self) -> Vec<usize> {
        let count = self.faults.len();
        let mut order: Vec<_> = (0..count).map(|step| (self.current + step) % count).collect();
        order.sort_by_key(|&endpoint| (endpoint != self.current, self.failed_at(endpoint)));
        order
    }

    pub fn failed_at(&self, endpoint: usize) -> Option<Duration> {
        self.faults[endpoint].as_ref().map(|(at, _)| *at)
    }

    /// The newest fault of all, with its endpoint.
    pub fn last_fault(&self) -> Option<(usize, &F)> {
        let faults = self.faults.iter().enumerate().filter_map(|(endpoint, fault)| Some((endpoint, fault.as_ref()?)));
        faults.max_by_key(|(_, (at, _))| *at).map(|(endpoint, (_, fault))| (endpoint, fault))
    }
}
