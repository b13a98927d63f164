//! The destination's side: hold each lock, then credit or drop it on the source's verdict.

use neurochain_shared::limits::MAX_MEMO_BYTES;
use neurochain_shared::merkle::{Hashed, Leaf};
use neurochain_shared::{Amount, DeliveryError, Event, Lie, Packet, ShardId, Total, Transfer, Verdict, encoded_len};

use super::granted_holds;
use crate::draft::Draft;
use crate::{Key, State, Value};

impl State {
    /// Checks that an honest source could have sent these packets next. A quorum that has gone bad
    /// can sign anything, and nothing it signs may overflow our books.
    pub(super) fn check_packets<'a>(
        &self,
        counterparty: ShardId,
        packets: impl Iterator<Item = &'a Hashed<Packet>>,
    ) -> Result<(), DeliveryError> {
        let supply = self.network().supply;
        let channel = self.channel(counterparty).ok_or(DeliveryError::UnknownSource(counterparty))?;
        let flow = self.flow(counterparty);
        let (mut held, mut holdings) = (channel.held.clone(), self.holdings());
        let mut room = flow.map_or(Total(u128::MAX), |flow| flow.room_for_holds(channel));
        for packet in packets {
            // Verdicts first: coins refunded in one packet may be locked again in the same one.
            for &Verdict { sequence, commit } in &packet.verdicts {
                let hold = held.iter().position(|hold| hold.0 == sequence).ok_or(Lie::NoSuchHold(sequence))?;
                if commit && granted_holds(&held[..=hold], room) <= hold {
                    return Err(Lie::UnansweredCommit(sequence).into());
                }
                let (_, amount) = held.remove(hold);
                if commit {
                    holdings += amount.into();
                    room -= amount.into();
                }
            }
            if holdings > supply.into() {
                return Err(DeliveryError::AboveSupply);
            }
            if packet.locks.is_empty() {
                continue;
            }
            if !packet.locks.iter().all(|lock| self.could_be_sent(counterparty, lock)) {
                return Err(Lie::InvalidLock(packet.sequence).into());
            }
            let amount: Total = packet.locks.iter().map(|lock| lock.amount).sum();
            let open = amount + held.iter().map(|hold| hold.1).sum();
            let too_many = held.len() as u64 >= self.parameters().relay_timeout_blocks;
            let too_large = packet.locks.iter().map(encoded_len).sum::<usize>() > self.network().limits().lock_bytes;
            if open > supply.into() || too_many || too_large {
                return Err(Lie::TooMuchHeld.into());
            }
            let binds_from = flow.and_then(|flow| flow.bucket.binds_from);
            if open > room && binds_from.is_some_and(|first| first <= packet.sequence) {
                return Err(Lie::AboveGrant(packet.sequence).into());
            }
            held.push((packet.sequence, Amount(amount.0 as u64)));
        }
        Ok(())
    }

    fn could_be_sent(&self, counterparty: ShardId, lock: &Transfer) -> bool {
        let shards = self.network().shards;
        (lock.from.shard(shards), lock.to.shard(shards)) == (counterparty, self.shard())
            && lock.amount > Amount::ZERO
            && lock.memo.len() <= MAX_MEMO_BYTES
    }

    /// All coins that are on this shard, burned ones included.
    pub(super) fn holdings(&self) -> Total {
        let credited: Total = self.channels().map(|(_, channel)| channel.credited_total).sum();
        let committed: Total = self.channels().map(|(_, channel)| channel.committed_total).sum();
        credited + self.genesis_supply().into() - committed
    }
}

impl Draft {
    pub(super) fn receive(&mut self, packet: &Hashed<Packet>) {
        let (counterparty, sequence) = (packet.source, packet.sequence);
        for verdict in &packet.verdicts {
            self.carry_out(counterparty, *verdict);
        }
        self.update_channel(counterparty, |channel| channel.received = sequence);
        if self.state.protocol().is_some() {
            self.put(Key::LastReceived(counterparty), Value::Hash(packet.leaf_hash()));
        }
        if packet.locks.is_empty() {
            return;
        }
        for lock in &packet.locks {
            self.update_account(lock.to, |recipient| recipient.incoming += lock.amount.into());
        }
        let amount = packet.locks.iter().map(|lock| lock.amount).sum();
        self.update_channel(counterparty, |channel| channel.held.push((sequence, amount)));
        self.put(Key::Hold(counterparty, sequence), Value::Packet(packet.clone()));
        self.events.push(Event::Prepared { counterparty, sequence });
    }

    pub(super) fn carry_out(&mut self, counterparty: ShardId, Verdict { sequence, commit }: Verdict) {
        let hold = self.state.packet(Key::Hold(counterparty, sequence)).expect("the hold was checked").clone();
        self.remove(Key::Hold(counterparty, sequence));
        let mut credited = Amount::ZERO;
        for transfer in &hold.locks {
            self.update_account(transfer.to, |recipient| recipient.incoming -= transfer.amount.into());
            if commit {
                self.pay(transfer.to, transfer.amount);
                credited += transfer.amount;
                self.events.push(Event::Credited { transfer: transfer.clone(), counterparty });
            }
        }
        if !commit {
            self.events.push(Event::Dropped { counterparty, sequence });
        }
        self.update_channel(counterparty, |channel| {
            channel.held.retain(|hold| hold.0 != sequence);
            channel.credited_total += credited.into();
        });
    }
}
