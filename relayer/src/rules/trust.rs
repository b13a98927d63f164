//! A source's validator sets, followed from the genesis.

use std::collections::BTreeMap;

use neurochain_shared::{Delivery, DeliveryError, LightClient, Network};

/// Besides these, the genesis set and the destination's are kept. Any other is reached again from an older one.
const RECENT_SETS: u64 = 16;

pub(super) struct Trust {
    network: Network,
    sets: BTreeMap<u64, LightClient>,
    /// The set that the destination says it trusts.
    pub pinned: u64,
}

impl Trust {
    pub fn new(network: Network, genesis: LightClient) -> Self {
        Self { network, sets: BTreeMap::from([(0, genesis)]), pinned: 0 }
    }

    pub fn newest(&self) -> u64 {
        self.at_most(u64::MAX)
    }

    /// The newest known set that is not after `number`.
    pub fn at_most(&self, number: u64) -> u64 {
        self.sets.range(..=number).next_back().map_or(0, |(known, _)| *known)
    }

    pub fn start_at(&self, number: u64) -> LightClient {
        self.sets[&self.at_most(number)].clone()
    }

    /// Checks a delivery whose set changes begin at `start`, and learns its sets.
    pub fn verify(&mut self, start: &LightClient, delivery: &Delivery) -> Result<(), DeliveryError> {
        let mut client = start.clone();
        let mut learned = Vec::new();
        for change in &delivery.set_changes {
            client.follow(&self.network, change)?;
            learned.push((client.set().id().number, client.clone()));
        }
        delivery.verify(&self.network, &client)?;
        self.sets.extend(learned);
        let (pinned, newest) = (self.at_most(self.pinned), self.newest());
        self.sets.retain(|&number, _| number == 0 || number == pinned || newest - number < RECENT_SETS);
        Ok(())
    }
}
