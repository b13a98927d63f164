//! How the node is doing and, if not well, why and what mends it.

use std::collections::BTreeSet;
use std::time::Duration;

use neurochain_shared::Address;

use super::Replica;

/// Beyond the wait for an empty block. It covers two rounds that time out.
const STALL_MARGIN: Duration = Duration::from_secs(10);
/// Being this few blocks behind a peer is part of keeping up.
pub(crate) const NORMAL_LAG: u64 = 2;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Health {
    pub condition: Condition,
    /// The last committed height.
    pub height: u64,
    pub round: u32,
    pub peers: usize,
    /// The height that catching up aims for.
    pub sync_target: Option<u64>,
    /// Our address, if one of our keys is in the set.
    pub validator: Option<Address>,
    /// Why a validator in the set is not signing.
    pub not_signing: Option<String>,
    pub mempool_transactions: usize,
    pub mempool_bytes: usize,
    pub is_crowded: bool,
}

/// Each but `Ok` carries its reason.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Condition {
    Ok,
    Syncing(String),
    Stalled(String),
    /// No peer holds the blocks that it needs.
    Stranded(String),
    Diverged(String),
}

impl Condition {
    pub const NAMES: [&str; 5] = ["ok", "syncing", "stalled", "stranded", "diverged"];

    pub fn name(&self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Syncing(_) => "syncing",
            Self::Stalled(_) => "stalled",
            Self::Stranded(_) => "stranded",
            Self::Diverged(_) => "diverged",
        }
    }

    pub fn reason(&self) -> Option<&str> {
        match self {
            Self::Ok => None,
            Self::Syncing(reason) | Self::Stalled(reason) | Self::Stranded(reason) | Self::Diverged(reason) => {
                Some(reason)
            }
        }
    }
}

impl Replica {
    /// As of the last input or [`Self::advance`].
    pub fn health(&self) -> Health {
        let validator = self.seat().map(|(address, _)| address);
        Health {
            condition: self.condition(),
            height: self.state.height(),
            round: self.round(),
            peers: self.peers.count(),
            sync_target: self.sync_target(),
            validator,
            not_signing: self.not_signing().map(Into::into),
            mempool_transactions: self.mempool.transactions.count(),
            mempool_bytes: self.mempool.transactions.bytes(),
            is_crowded: self.mempool.transactions.is_crowded(),
        }
    }

    pub(super) fn longest_wait(&self) -> Duration {
        self.settings.block_wait.max(self.settings.empty_block_wait)
    }

    fn sync_target(&self) -> Option<u64> {
        self.sync.target(self.height()).filter(|target| *target > self.state.height() + NORMAL_LAG)
    }

    fn not_signing(&self) -> Option<&str> {
        self.seat()?;
        let is_closed = !self.signing_record.may_sign_at(self.height());
        self.guard
            .objection(self.height())
            .or(is_closed.then_some("its journal shows that it was already past this height"))
    }

    fn condition(&self) -> Condition {
        let height = self.state.height();
        let waited = self.now.elapsed.saturating_sub(self.current.pace.started);
        let is_stalled = waited > self.longest_wait().saturating_add(STALL_MARGIN);
        if let Some(reason) = &self.diverged {
            Condition::Diverged(reason.clone())
        } else if self.is_halted() {
            Condition::Stalled(format!(
                "it has reached its halt_height; restart it without that setting to go past {height}"
            ))
        } else if let Some(target) = self.sync_target() {
            Condition::Syncing(format!("at height {height} of {target}"))
        } else if let Some(earliest) = self.stranded_before(is_stalled) {
            Condition::Stranded(format!(
                "it needs block {}, and its peers keep blocks only from {earliest}; \
                 stop the node and run `neurochain snapshot fetch --home` on its home",
                self.height()
            ))
        } else if is_stalled {
            Condition::Stalled(format!("no block for {} s after height {height}; {}", waited.as_secs(), self.holdup()))
        } else if self.height() == self.start_height
            && self.sync.statuses().next().is_none()
            && self.current.voter.is_none()
        {
            Condition::Syncing("it has not reached a peer yet".into())
        } else {
            Condition::Ok
        }
    }

    /// The oldest block on offer, if that is past the one we need. A few peers could make that up,
    /// so it takes an honest validator's word, or most peers' word once nothing moves.
    fn stranded_before(&self, is_stalled: bool) -> Option<u64> {
        let beyond: Vec<_> = self.sync.statuses().filter(|(_, status)| status.earliest > self.height()).collect();
        let validators: BTreeSet<_> = beyond.iter().filter_map(|(peer, _)| self.validator_behind(*peer)).collect();
        let set = self.state.set();
        let is_credible = set.power_of(|member| validators.contains(&member.address)) >= set.honest_power()
            || (is_stalled && beyond.len() * 2 > self.sync.statuses().count());
        let is_offered = self.sync.target(self.height()).is_some();
        beyond.iter().map(|(_, status)| status.earliest).min().filter(|_| is_credible && !is_offered)
    }

    fn holdup(&self) -> String {
        let round = self.round();
        let absent: Vec<_> = self.current.votes.awaited_in(round).map(|address| address.to_string()).collect();
        let mut holdup = match absent.as_slice() {
            [] => format!("all validators have voted in round {round}, and do not agree"),
            _ => format!("no vote in round {round} from {}", absent.join(", ")),
        };
        if let Some(cause) = self.not_signing() {
            holdup += &format!("; this node is not signing: {cause}");
        }
        holdup
    }
}
