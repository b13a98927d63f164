//! Each transfer's course across both its shards, and what nodes tell wallets about it.

use std::collections::BTreeMap;

use neurochain_ledger::Committed;
use neurochain_shared::{Event, Hash, ShardId, TransactionStatus, Transfer, TransferState};

use super::Judge;
use super::channels::Channels;
use crate::node::NodeId;
use crate::report::{Check, Checked, Tally, require};

/// A source, a destination and a sequence.
type PacketId = (ShardId, ShardId, u64);

#[derive(Default)]
pub struct Transfers {
    /// Each transaction's height and outputs.
    included: BTreeMap<Hash, (u64, Vec<Course>)>,
}

#[derive(Debug)]
struct Course {
    transfer: Transfer,
    /// Each state that the source has reported, with its height.
    states: Vec<(u64, TransferState)>,
    lock: Option<Lock>,
}

#[derive(Debug)]
struct Lock {
    packet: PacketId,
    deadline: u64,
    destination: Destination,
    /// One end is captured, so its answers need not be true. The source still ends it once.
    is_one_sided: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Destination {
    Unaware,
    Prepared,
    Credited,
    Dropped,
}

impl Course {
    fn state_at(&self, height: u64) -> TransferState {
        self.states.iter().rfind(|state| state.0 <= height).map_or(TransferState::Pending, |state| state.1)
    }

    fn state(&self) -> TransferState {
        self.state_at(u64::MAX)
    }

    /// The two-phase commit: each event of a lock may come only at its own point.
    fn step(&mut self, event: &Event, height: u64, tally: &mut Tally) -> Checked {
        use TransferState::{Committed, Credited, Locked, Refunded};
        let Some(lock) = &self.lock else { return Err(Check::OneOutcome.broken(format!("{event:?} has no lock"))) };
        let (source, destination) = match (event, self.state(), lock.destination) {
            (Event::Prepared { .. }, source, Destination::Unaware) => (source, Destination::Prepared),
            (Event::Committed { .. }, Locked, Destination::Prepared) => (Committed, Destination::Prepared),
            (Event::Credited { .. }, Committed, Destination::Prepared) => (Committed, Destination::Credited),
            (Event::Delivered { .. }, Committed, Destination::Credited) => (Credited, Destination::Credited),
            (Event::Committed { .. }, Locked, destination) if lock.is_one_sided => (Committed, destination),
            (Event::Delivered { .. }, Committed, destination) if lock.is_one_sided => (Credited, destination),
            (Event::Refunded { .. }, Locked, destination) => (Refunded, destination),
            (Event::Dropped { .. }, Refunded, Destination::Prepared) => (Refunded, Destination::Dropped),
            _ => return Err(Check::OneOutcome.broken(format!("{event:?} at height {height} cannot follow {self:?}"))),
        };
        if source != self.state() {
            require!(RefundHeight, source != Refunded || height == lock.deadline, "block {height} refunds {self:?}");
            self.states.push((height, source));
            tally.transfers_credited += u64::from(source == Credited);
            tally.transfers_refunded += u64::from(source == Refunded);
        }
        self.lock.iter_mut().for_each(|lock| lock.destination = destination);
        Ok(())
    }
}

impl Transfers {
    fn locks(&self) -> impl Iterator<Item = (&Course, &Lock)> {
        let courses = self.included.values().flat_map(|(_, courses)| courses);
        courses.filter_map(|course| Some((course, course.lock.as_ref()?)))
    }

    pub fn follow(&mut self, committed: &Committed, channels: &Channels, tally: &mut Tally) -> Checked {
        let Committed { block, state, events, .. } = committed;
        let (shard, height) = (state.shard(), state.height());
        for transaction in &block.body.transactions {
            let (id, from) = (transaction.id(), transaction.sender);
            let courses = (0..).zip(transaction.action.outputs()).map(|(output, paid)| {
                let (to, amount, memo) = (paid.to, paid.amount, paid.memo.clone());
                let transfer = Transfer { transaction: id, output, from, to, amount, memo };
                Course { transfer, states: Vec::new(), lock: None }
            });
            let earlier = self.included.insert(id, (height, courses.collect()));
            require!(OneOutcome, earlier.is_none(), "block {height} of shard {shard} includes {id} a second time");
        }
        for event in events {
            match *event {
                Event::Paid(ref transfer) => self.begin(transfer, height, TransferState::Credited, None)?,
                Event::Bounced { ref transfer, .. } | Event::OverLimit { ref transfer, .. } => {
                    tally.transfers_bounced += u64::from(matches!(event, Event::Bounced { .. }));
                    tally.transfers_over_limit += u64::from(matches!(event, Event::OverLimit { .. }));
                    self.begin(transfer, height, TransferState::Refunded, None)?;
                }
                Event::Locked { ref transfer, counterparty, sequence, deadline_height } => {
                    let deadline = height + state.parameters().relay_timeout_blocks;
                    require!(RefundHeight, deadline_height == deadline, "block {height} promises {event:?}");
                    let (packet, is_one_sided) =
                        ((shard, counterparty, sequence), channels.touches_captured(shard, counterparty));
                    let lock = Lock { packet, deadline, destination: Destination::Unaware, is_one_sided };
                    self.begin(transfer, height, TransferState::Locked, Some(lock))?;
                }
                Event::Credited { ref transfer, counterparty } if channels.touches_captured(shard, counterparty) => {
                    let is_true = self.credit_once(transfer);
                    let may_be_forged = channels.captured == Some(counterparty) && channels.is_exposed(shard);
                    require!(
                        InventedCoins,
                        is_true || may_be_forged,
                        "block {height} of shard {shard} pays {transfer:?}, which its source does not owe"
                    );
                    tally.forgeries_credited += u64::from(!is_true);
                }
                Event::Prepared { counterparty, .. } | Event::Dropped { counterparty, .. }
                    if channels.touches_captured(shard, counterparty) => {}
                Event::Refunded { ref transfer, .. } | Event::Credited { ref transfer, .. } => {
                    self.course(transfer)?.step(event, height, tally)?;
                }
                Event::Committed { counterparty, sequence } | Event::Delivered { counterparty, sequence } => {
                    self.step_packet((shard, counterparty, sequence), event, height, tally)?;
                }
                Event::Prepared { counterparty, sequence } | Event::Dropped { counterparty, sequence } => {
                    self.step_packet((counterparty, shard, sequence), event, height, tally)?;
                }
                _ => {}
            }
        }
        for (course, lock) in self.locks().filter(|(_, lock)| lock.packet.0 == shard && lock.deadline == height) {
            let is_decided = course.state() != TransferState::Locked;
            require!(RefundHeight, is_decided, "block {} does not refund {course:?}", lock.deadline);
        }
        Ok(())
    }

    /// The output of a signed transaction that is exactly this transfer.
    fn course(&mut self, transfer: &Transfer) -> Checked<&mut Course> {
        let mut courses = self.included.get_mut(&transfer.transaction).into_iter().flat_map(|(_, courses)| courses);
        let course = courses.find(|course| course.transfer == *transfer);
        course.ok_or_else(|| Check::OneOutcome.broken(format!("nobody sent {transfer:?}")))
    }

    /// Whether the source's true history has committed the transfer, and this is its first credit.
    fn credit_once(&mut self, transfer: &Transfer) -> bool {
        let Ok(course) = self.course(transfer) else { return false };
        let has_committed = matches!(course.state(), TransferState::Committed | TransferState::Credited);
        let lock = course.lock.as_mut().filter(|_| has_committed);
        lock.is_some_and(|lock| {
            std::mem::replace(&mut lock.destination, Destination::Credited) != Destination::Credited
        })
    }

    fn begin(&mut self, transfer: &Transfer, height: u64, state: TransferState, lock: Option<Lock>) -> Checked {
        let course = self.course(transfer)?;
        require!(OneOutcome, course.states.is_empty(), "block {height} starts {course:?} again");
        (course.states, course.lock) = (vec![(height, state)], lock);
        Ok(())
    }

    fn step_packet(&mut self, packet: PacketId, event: &Event, height: u64, tally: &mut Tally) -> Checked {
        let courses = self.included.values_mut().flat_map(|(_, courses)| courses);
        let carried: Vec<_> =
            courses.filter(|course| course.lock.as_ref().is_some_and(|lock| lock.packet == packet)).collect();
        require!(OneOutcome, !carried.is_empty(), "{event:?} at height {height} is about locks that nobody sent");
        carried.into_iter().try_for_each(|course| course.step(event, height, tally))
    }
}

impl Judge {
    /// Of the transaction's first output. `None` while no block has it.
    pub fn state_of(&self, transaction: Hash) -> Option<TransferState> {
        self.transfers.included.get(&transaction)?.1.first().map(Course::state)
    }

    pub fn has_no_open_transfer(&self, shard: ShardId) -> Checked {
        for (course, lock) in self.transfers.locks().filter(|(_, lock)| lock.packet.0 == shard) {
            let has_ended = match lock.is_one_sided {
                true => course.state() != TransferState::Locked,
                false => course.state().is_final() && lock.destination != Destination::Prepared,
            };
            require!(Liveness, has_ended, "{course:?} does not end");
        }
        Ok(())
    }

    /// A node at `height` has answered a wallet.
    pub fn told(&self, id: NodeId, height: u64, transaction: Hash, status: Option<TransactionStatus>) -> Checked {
        let included = self.transfers.included.get(&transaction).filter(|(included, _)| *included <= height);
        let truth =
            included.map(|(at, courses)| (*at, courses.iter().map(|by| by.state_at(height)).collect::<Vec<_>>()));
        let answer = status
            .and_then(|status| Some((status.height?, status.outputs.iter().map(|output| output.state).collect())));
        let skipped = self.skipped.get(&id).copied().unwrap_or(0);
        let began_before_snapshot = truth.as_ref().is_some_and(|(included, _)| *included <= skipped);
        require!(
            Status,
            answer == truth || (answer.is_none() && began_before_snapshot),
            "at height {height}, node {id} says {answer:?} of {transaction}, and the truth is {truth:?}"
        );
        Ok(())
    }
}
