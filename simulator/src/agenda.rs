//! Virtual time, and all that is due in it.

use std::collections::BTreeMap;
use std::time::Duration;

use super::node::{Input, NodeId};
use super::relayers::Caller;

pub enum Event {
    Start(NodeId),
    Input(NodeId, Input),
    Wake(NodeId),
    Dial(NodeId, NodeId),
    Relayer(Caller, neurochain_relayer::Event),
    TickRelayer(usize),
    StartRelayer(usize),
    Pay,
    Restake,
    Delegate,
    Forge,
    Plunder,
    Channel,
    Fault,
    Loss,
    Disaster,
    Repair(NodeId),
    Upgrade(NodeId),
    Heal,
    /// Wallets and operators look at their nodes.
    Patrol,
}

#[derive(Default)]
pub struct Agenda {
    pub now: Duration,
    /// Events due at the same time keep the order in which they were added.
    due: BTreeMap<(Duration, u64), Box<Event>>,
    added: u64,
}

impl Agenda {
    pub fn at(&mut self, time: Duration, event: Event) {
        self.added += 1;
        self.due.insert((time.max(self.now), self.added), Box::new(event));
    }

    pub fn after(&mut self, delay: Duration, event: Event) {
        self.at(self.now + delay, event);
    }

    /// Moves the clock to the next event, and gives it with its serial number.
    pub fn next(&mut self) -> (u64, Event) {
        let ((time, serial), event) = self.due.pop_first().expect("a patrol is always due");
        self.now = time;
        (serial, *event)
    }
}
