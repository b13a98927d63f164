//! The source's side: lock, then commit on the destination's cursor or refund at the deadline.

use neurochain_shared::limits::MAX_BACKLOG_PACKETS;
use neurochain_shared::merkle::Hashed;
use neurochain_shared::{Amount, Event, Packet, ShardId, Transfer, Verdict, encoded_len};

use super::OpenLocks;
use crate::draft::{Draft, Outgoing};
use crate::{Key, Value};

impl Draft {
    fn is_backlogged(&self, counterparty: ShardId) -> bool {
        self.channel(counterparty).outstanding_packets() >= MAX_BACKLOG_PACKETS
    }

    /// Whether this block's packet to `counterparty` can take `bytes` more of locks.
    pub(crate) fn has_room_for_locks(&self, counterparty: ShardId, bytes: usize) -> bool {
        let taken = self.outgoing.get(&counterparty).map_or(0, |outgoing| outgoing.lock_bytes);
        taken + bytes <= self.state.network().limits().lock_bytes
    }

    fn is_within_grant(&self, counterparty: ShardId, amount: Amount, pays_reserve_fee: bool) -> bool {
        let in_this_block = self.outgoing.get(&counterparty).map_or(Amount::ZERO, |outgoing| outgoing.amount);
        let allowance = self.state.outgoing_allowance(counterparty);
        allowance.is_none_or(|allowance| in_this_block + amount <= allowance.room(pays_reserve_fee))
    }

    /// An output that the channel cannot take bounces by itself, so it sinks no other.
    pub(crate) fn lock(&mut self, counterparty: ShardId, transfer: Transfer, pays_reserve_fee: bool) {
        let amount = transfer.amount;
        let is_backlogged = self.is_backlogged(counterparty);
        if is_backlogged || !self.is_within_grant(counterparty, amount, pays_reserve_fee) {
            self.update_channel(counterparty, |channel| channel.refunded_total += amount.into());
            self.events.push(match is_backlogged {
                true => Event::Bounced { transfer, counterparty },
                false => Event::OverLimit { transfer, counterparty },
            });
            return;
        }
        self.update_account(transfer.from, |sender| {
            sender.balance -= amount;
            sender.locked += amount;
        });
        let sequence = self.channel(counterparty).sent + 1;
        let deadline_height = self.height + self.state.parameters().relay_timeout_blocks;
        self.events.push(Event::Locked { transfer: transfer.clone(), counterparty, sequence, deadline_height });
        let outgoing = self.outgoing.entry(counterparty).or_default();
        outgoing.lock_bytes += encoded_len(&transfer);
        outgoing.amount += amount;
        outgoing.locks.push(transfer);
    }

    /// The counterparty has proven that its cursor stands at `cursor`.
    pub(super) fn acknowledge(&mut self, counterparty: ShardId, cursor: u64) {
        for sequence in self.channel(counterparty).acknowledged + 1..=cursor {
            let packet = self.state.sent_packet(counterparty, sequence).clone();
            for verdict in packet.verdicts.iter().filter(|verdict| verdict.commit) {
                self.events.push(Event::Delivered { counterparty, sequence: verdict.sequence });
            }
            if self.channel(counterparty).open.front().is_some_and(|open| open.sequence == sequence) {
                self.decide_oldest(counterparty, true);
            }
            self.remove(Key::Packet(counterparty, sequence));
            self.update_channel(counterparty, |channel| channel.acknowledged = sequence);
        }
    }

    /// Runs after the block's deliveries, so a proof in the deadline's own block still commits.
    pub(crate) fn refund_expired(&mut self) {
        let timeout = self.state.parameters().relay_timeout_blocks;
        for counterparty in self.state.counterparties() {
            // Safe without asking the destination: it pays only on our commit verdict.
            while self.channel(counterparty).open.front().is_some_and(|open| open.height + timeout <= self.height) {
                self.decide_oldest(counterparty, false);
            }
        }
    }

    fn decide_oldest(&mut self, counterparty: ShardId, commit: bool) {
        let OpenLocks { sequence, amount, .. } = self.update_channel(counterparty, |channel| {
            let open = channel.open.pop_front().expect("the caller saw an open lock");
            let total = if commit { &mut channel.committed_total } else { &mut channel.refunded_total };
            *total += open.amount.into();
            open
        });
        for transfer in &self.state.sent_packet(counterparty, sequence).clone().locks {
            self.update_account(transfer.from, |sender| sender.locked -= transfer.amount);
            if !commit {
                self.pay(transfer.from, transfer.amount);
                self.events.push(Event::Refunded { transfer: transfer.clone(), counterparty, sequence });
            }
        }
        if commit {
            self.refill_by_commit(counterparty, amount);
            self.events.push(Event::Committed { counterparty, sequence });
        }
        self.outgoing.entry(counterparty).or_default().verdicts.push(Verdict { sequence, commit });
    }

    /// At most one packet for each destination.
    pub(crate) fn emit_packets(&mut self) {
        let (source, height) = (self.state.shard(), self.height);
        for (destination, Outgoing { verdicts, locks, amount, .. }) in std::mem::take(&mut self.outgoing) {
            let sequence = self.update_channel(destination, |channel| {
                channel.sent += 1;
                if !locks.is_empty() {
                    channel.open.push_back(OpenLocks { sequence: channel.sent, height, amount });
                }
                channel.sent
            });
            let packet = Packet { source, destination, sequence, verdicts, locks };
            self.put(Key::Packet(destination, sequence), Value::Packet(Hashed::new(packet)));
        }
    }
}
