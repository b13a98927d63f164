//! One direction between two shards.

use std::mem;

use neurochain_ledger::{BlockBuilder, BlockError, State};
use neurochain_shared::merkle::Hashed;
use neurochain_shared::{Delivery, DeliveryError};
use serde::{Deserialize, Serialize};

use crate::Shard;

/// What a leg does with deliveries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Brings what the destination lacks to its next block.
    #[default]
    Carry,
    /// Keeps them, to arrive late.
    Hold,
    /// Loses them, with those that were held.
    Drop,
    /// Submits each twice, and the latest again in every block.
    Repeat,
}

#[derive(Clone, Default)]
pub(super) struct Leg {
    mode: Mode,
    /// Picked up while the leg was held, oldest first.
    held: Vec<Hashed<Delivery>>,
    last_carried: Option<Hashed<Delivery>>,
    pub refusals: Vec<DeliveryError>,
}

impl Leg {
    pub fn mode(&self) -> Mode {
        self.mode
    }

    pub fn set(&mut self, mode: Mode) {
        self.mode = mode;
        if mode == Mode::Drop {
            self.held.clear();
        }
    }

    pub fn has_work(&self, source: &impl Shard, destination: &State) -> bool {
        self.is_open() && source.delivery_for(destination).is_some()
    }

    /// Runs after each block of the source.
    pub fn pick_up(&mut self, source: &impl Shard, destination: &State) {
        if self.mode == Mode::Hold {
            self.held.extend(source.delivery_for(destination).map(Hashed::new));
        }
    }

    /// Runs at the start of each block of the destination.
    pub fn deliver(&mut self, source: &impl Shard, block: &mut BlockBuilder) {
        if !self.is_open() {
            return;
        }
        self.repeat(block);
        for delivery in mem::take(&mut self.held) {
            self.offer(delivery, block);
        }
        while let Some(delivery) = source.delivery_for(block.state()) {
            if !self.offer(Hashed::new(delivery), block) {
                break;
            }
            self.repeat(block);
        }
    }

    fn is_open(&self) -> bool {
        matches!(self.mode, Mode::Carry | Mode::Repeat)
    }

    fn repeat(&mut self, block: &mut BlockBuilder) {
        if let Some(delivery) = self.last_carried.clone().filter(|_| self.mode == Mode::Repeat) {
            self.offer(delivery, block);
        }
    }

    /// Whether the block took it. One that found no room is asked for again in the next block.
    fn offer(&mut self, delivery: Hashed<Delivery>, block: &mut BlockBuilder) -> bool {
        let outcome = block.add_delivery(delivery.clone());
        match &outcome {
            Ok(()) => self.last_carried = Some(delivery),
            Err(BlockError::Delivery(refusal)) => self.refusals.push(refusal.clone()),
            Err(_) => {}
        }
        outcome.is_ok()
    }
}
