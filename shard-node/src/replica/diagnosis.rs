//! Reading the replica's health off its parts.

use std::collections::BTreeSet;
use std::time::Duration;

use super::chain::{Chain, Stop};
use super::checks::Checks;
use super::clocks::{Clocks, MAX_SKEW_MS};
use super::driver::HeightDriver;
use super::guard::SigningGuard;
use super::peers::Peers;
use super::votes::Votes;
use crate::clock::Now;
use crate::health::{Condition, Health, NORMAL_LAG, SignerHealth};
use crate::mempool::Mempool;
use crate::peer::PeerId;
use crate::sync::BlockSync;

pub(super) struct Diagnosis<'a> {
    pub now: Now,
    /// The longest that a healthy shard goes without a block.
    pub patience: Duration,
    pub chain: &'a Chain,
    pub peers: &'a Peers,
    pub checks: &'a Checks,
    pub clocks: &'a Clocks,
    pub votes: &'a Votes,
    pub driver: &'a HeightDriver,
    pub guard: &'a SigningGuard,
    pub signer: Option<&'a SignerHealth>,
    pub sync: &'a BlockSync,
    pub mempool: &'a Mempool,
}

impl Diagnosis<'_> {
    pub fn health(&self) -> Health {
        let (state, transactions) = (self.chain.state(), &self.mempool.transactions);
        Health {
            condition: self.condition(),
            height: state.height(),
            round: self.driver.round(self.votes.current()),
            peers: self.peers.count(),
            newest_version: self.chain.newest_version(),
            sync_target: self.sync_target(),
            validator: self.guard.seat(state).map(|(address, _)| address),
            not_signing: self.not_signing().map(Into::into),
            is_signing: self.guard.is_signing(state) && self.not_signing().is_none(),
            signer: self.signer.cloned(),
            clock: self.skew().or_else(|| self.future_tip()),
            clock_offset_ms: self.clocks.offset(state.set(), self.now),
            checks: self.checks.health(self.now.elapsed),
            awaiting_check: self.mempool.deliveries.uncleared().map(|delivery| delivery.source).collect(),
            mempool_transactions: transactions.count(),
            mempool_bytes: transactions.bytes(),
            crowding: transactions.crowding(),
        }
    }

    fn sync_target(&self) -> Option<u64> {
        self.sync.target(self.chain.next_height()).filter(|target| *target > self.chain.state().height() + NORMAL_LAG)
    }

    fn not_signing(&self) -> Option<&str> {
        let trouble = self.signer.and_then(|signer| signer.reason.as_deref());
        // Until the signer has named its keys, any of the set's may be ours.
        if !self.guard.has_keys() {
            return trouble;
        }
        let objection = self.guard.objection(self.chain.next_height());
        self.guard.seat(self.chain.state()).and(trouble.or(objection))
    }

    fn condition(&self) -> Condition {
        let height = self.chain.state().height();
        let waited = self.waited();
        let is_stalled = waited > self.patience;
        if let Some(stop) = self.chain.stop() {
            match stop {
                Stop::Diverged(reason) => Condition::Diverged(reason.clone()),
                Stop::Outdated(reason) => Condition::Outdated(reason.clone()),
                Stop::HaltHeight => Condition::Stalled(format!(
                    "it has reached its halt_height; restart it without that setting to go past {height}"
                )),
            }
        } else if let Some(target) = self.sync_target() {
            Condition::Syncing(format!("at height {height} of {target}"))
        } else if let Some(earliest) = self.stranded_before(is_stalled) {
            Condition::Stranded(format!(
                "it needs block {}, and its peers keep blocks only from {earliest}; \
                 stop the node and run `neurochain snapshot fetch --home` on its home",
                height + 1
            ))
        } else if self.lacks_restart(is_stalled) {
            Condition::Stalled(format!(
                "peers claim a restart after height {height}, which this node has not adopted; if the shard's \
                 operators confirm it, stop the node and run `neurochain restart adopt`; {}",
                self.holdup()
            ))
        } else if let Some(cause) = self.not_signing().filter(|_| self.guard.is_held() && !self.chain.has_grown()) {
            Condition::Stalled(format!("this node is not signing: {cause}"))
        } else if is_stalled {
            Condition::Stalled(format!("no block for {} s after height {height}; {}", waited.as_secs(), self.holdup()))
        } else if !self.chain.has_grown() && self.sync.statuses().next().is_none() && !self.driver.is_voting() {
            Condition::Syncing("it has not reached a peer yet".into())
        } else if let Some(fault) = self.skew().filter(|_| self.guard.seat(self.chain.state()).is_some()) {
            Condition::WrongClock(fault)
        } else if let Some(cause) = self.future_tip().filter(|_| !self.chain.has_seen_progress()) {
            Condition::Syncing(format!("it has seen no new block yet, and {cause}"))
        } else {
            Condition::Ok
        }
    }

    /// How long there has been no block. Until we have seen one decided, only the last header can tell.
    fn waited(&self) -> Duration {
        let (here, tip) = (self.now.elapsed.saturating_sub(self.driver.started()), self.chain.state().tip());
        let age = Duration::from_millis(self.now.unix_ms.saturating_sub(tip.time_ms));
        let has_heard = self.driver.is_voting() || self.sync.statuses().next().is_some();
        let is_level = has_heard && self.sync.target(tip.height + 1).is_none();
        if tip.height > 0 && is_level && !self.chain.has_seen_progress() { here.max(age) } else { here }
    }

    fn skew(&self) -> Option<String> {
        let lead_ms = self.clocks.skew(self.chain.state().set(), self.now)?;
        let (seconds, side) = (lead_ms.abs() / 1_000, if lead_ms > 0 { "ahead of" } else { "behind" });
        Some(format!(
            "its clock is {seconds} s {side} the validators with half the stake; synchronise the hosts' clocks"
        ))
    }

    fn future_tip(&self) -> Option<String> {
        let lead_ms = self.chain.state().tip().time_ms.saturating_sub(self.now.unix_ms);
        (lead_ms > MAX_SKEW_MS).then(|| {
            format!(
                "the last block's time is {} s ahead of its clock: that clock is slow, or the validators' were fast",
                lead_ms / 1_000
            )
        })
    }

    /// The oldest block on offer, if that is past the one we need. A few peers could make that up,
    /// so it takes an honest validator's word, or most peers' word once nothing moves.
    fn stranded_before(&self, is_stalled: bool) -> Option<u64> {
        let next = self.chain.next_height();
        let beyond: Vec<_> = self.sync.statuses().filter(|(_, status)| status.earliest > next).collect();
        let is_credible = self.has_honest_validator(beyond.iter().map(|(peer, _)| *peer))
            || (is_stalled && beyond.len() * 2 > self.sync.statuses().count());
        let is_offered = self.sync.target(next).is_some();
        beyond.iter().map(|(_, status)| status.earliest).min().filter(|_| is_credible && !is_offered)
    }

    /// Anyone can claim a restart, so one peer's word counts only once nothing moves.
    fn lacks_restart(&self, is_stalled: bool) -> bool {
        let claimants = || self.peers.claiming_restart_at(self.chain.next_height());
        claimants().next().is_some() && (is_stalled || self.has_honest_validator(claimants()))
    }

    fn has_honest_validator(&self, peers: impl Iterator<Item = PeerId>) -> bool {
        let state = self.chain.state();
        let validators: BTreeSet<_> = peers.filter_map(|peer| self.peers.validator(state, peer)).collect();
        state.set().power_of(|member| validators.contains(&member.address)) >= state.set().honest_power()
    }

    fn holdup(&self) -> String {
        let round = self.driver.round(self.votes.current());
        let absent: Vec<_> = self.votes.current().awaited_in(round).map(|address| address.to_string()).collect();
        let mut holdup = match absent.as_slice() {
            [] => format!("all validators have voted in round {round}, and do not agree"),
            _ => format!("no vote in round {round} from {}", absent.join(", ")),
        };
        if let Some(cause) = self.not_signing() {
            holdup += &format!("; this node is not signing: {cause}");
        }
        if let Some(fault) = self.skew() {
            holdup += &format!("; {fault}");
        }
        // Nodes that are left behind together outnumber that peer, and may not know its newer key.
        let statuses = self.sync.statuses().map(|(_, status)| status);
        if let Some(ahead) =
            statuses.filter(|status| status.earliest > self.chain.next_height()).min_by_key(|status| status.height)
        {
            holdup += &format!(
                "; a peer claims height {}, and keeps no block that this node can use: if the shard is that far, stop \
                 the node and run `neurochain snapshot fetch --home` on its home",
                ahead.height
            );
        }
        holdup
    }
}
