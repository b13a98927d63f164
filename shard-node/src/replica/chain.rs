//! The committed chain as the replica holds it: the state, the last few blocks, and why it may go no further.

use std::collections::VecDeque;

use neurochain_ledger::{BlockError, Committed, State};
use neurochain_shared::{Certificate, CertifiedBlock, Event, Hash, ProtocolVersion};

use super::{Decided, Settings};
use crate::message::{Message, Status};

/// More than the archive can lag behind.
const RECENT_BLOCKS: usize = 8;
const RECENT_ROOTS: usize = 32;

pub(super) struct Chain {
    state: State,
    tip_certificate: Option<Certificate>,
    /// Newest first, for peers that ask before the archive has them.
    recent_blocks: VecDeque<CertifiedBlock>,
    /// Newest first.
    recent_roots: VecDeque<Hash>,
    first_block: u64,
    start_height: u64,
    /// The first height at which we waited for the next block, as its peers did.
    level_at: Option<u64>,
    history_blocks: u64,
    halt_height: Option<u64>,
    newest_version: ProtocolVersion,
    stop: Option<Stop>,
}

/// Why nothing more is applied or signed. The node still serves what it has.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Stop {
    HaltHeight,
    /// The shard has gone on to a version that this node does not run. It says which.
    Outdated(String),
    /// A certified block could not be reproduced, for this reason.
    Diverged(String),
}

impl Chain {
    pub fn new(state: State, tip_certificate: Option<Certificate>, first_block: u64, settings: &Settings) -> Self {
        let mut chain = Self {
            tip_certificate,
            recent_blocks: VecDeque::new(),
            recent_roots: VecDeque::from([state.root()]),
            first_block,
            start_height: state.height(),
            level_at: None,
            history_blocks: settings.sync_history_blocks,
            halt_height: settings.halt_height,
            newest_version: settings.newest_version,
            stop: None,
            state,
        };
        chain.stop_if_due();
        chain
    }

    pub fn newest_version(&self) -> ProtocolVersion {
        self.newest_version
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    /// The height being decided.
    pub fn next_height(&self) -> u64 {
        self.state.height() + 1
    }

    pub fn has_grown(&self) -> bool {
        self.state.height() > self.start_height
    }

    pub fn note_level(&mut self) {
        self.level_at.get_or_insert(self.state.height());
    }

    /// Whether we have seen the shard decide a block since our start, and not only caught up on old ones.
    pub fn has_seen_progress(&self) -> bool {
        self.level_at.is_some_and(|level| self.state.height() > level)
    }

    pub fn tip_certificate(&self) -> Option<&Certificate> {
        self.tip_certificate.as_ref()
    }

    pub fn stop(&self) -> Option<&Stop> {
        self.stop.as_ref()
    }

    pub fn status(&self) -> Status {
        let earliest = self.first_block.max(self.next_height().saturating_sub(self.history_blocks));
        Status { height: self.state.height(), earliest, state_root: self.state.root() }
    }

    pub fn root_at(&self, height: u64) -> Option<Hash> {
        self.recent_roots.get(usize::try_from(self.state.height().checked_sub(height)?).ok()?).copied()
    }

    pub fn recent_block(&self, height: u64) -> Option<&CertifiedBlock> {
        self.recent_blocks.iter().find(|certified| certified.block.header.height == height)
    }

    /// Older blocks are served from the archive before the request gets here.
    pub fn block_answer(&self, height: u64) -> Message {
        let served = self.recent_block(height).filter(|_| height >= self.status().earliest);
        served.map_or(Message::NoBlock(height), |certified| Message::Block(Box::new(certified.clone())))
    }

    /// Checks that a peer's block is the next one that the shard decided.
    pub fn check_next(&self, CertifiedBlock { block, certificate }: &CertifiedBlock) -> Result<(), String> {
        self.state.check_decided(&block.header, certificate, self.state.set()).map_err(|error| error.to_string())?;
        if block.body.root() == block.header.tx_root { Ok(()) } else { Err(BlockError::WrongBody.to_string()) }
    }

    pub fn append(&mut self, Decided { committed, certificate }: &Decided) {
        log_notable(committed);
        self.state = committed.state.clone();
        self.tip_certificate = Some(certificate.clone());
        self.recent_blocks
            .push_front(CertifiedBlock { block: committed.block.clone(), certificate: certificate.clone() });
        self.recent_blocks.truncate(RECENT_BLOCKS);
        self.recent_roots.push_front(self.state.root());
        self.recent_roots.truncate(RECENT_ROOTS);
        self.stop_if_due();
    }

    fn stop_if_due(&mut self) {
        let (needed, runs) = (self.state.version(), self.newest_version);
        if needed > runs {
            let reason = format!(
                "the shard is at protocol version {needed} after height {}, and this release ({}) runs up to version \
                 {runs}; install a release that runs version {needed}, and start the node again",
                self.state.height(),
                env!("CARGO_PKG_VERSION")
            );
            tracing::error!("{reason}");
            self.stop = Some(Stop::Outdated(reason));
        } else if let Some(last) = self.halt_height.filter(|last| self.state.height() >= *last) {
            tracing::warn!("reached the halt height {last}: serving what it has, and deciding nothing more");
            self.stop = Some(Stop::HaltHeight);
        }
    }

    pub fn diverge(&mut self, error: &BlockError) {
        let reason = format!(
            "the shard decided block {}, which this node cannot reproduce: {error}; \
             stop the node and run `neurochain snapshot fetch --home` on its home",
            self.next_height()
        );
        tracing::error!("STATE DIVERGENCE: {reason}");
        self.stop = Some(Stop::Diverged(reason));
    }

    /// Burns one uNRO of the first funded account, which keeps the books balanced.
    #[cfg(feature = "fault-injection")]
    pub fn corrupt(&mut self) {
        use neurochain_ledger::{Key, Value};
        use neurochain_shared::Amount;

        let funded = self.state.accounts().find(|(_, account)| account.balance > Amount::ZERO);
        let ((address, mut account), mut treasury) = (funded.expect("an account is funded"), self.state.treasury());
        account.balance -= Amount(1);
        treasury.burned += Amount(1);
        let changes = [(Key::Account(address), Value::Account(account)), (Key::Treasury, Value::Treasury(treasury))];
        self.state = self.state.altered(changes);
        self.recent_roots[0] = self.state.root();
    }
}

fn log_notable(Committed { block, parent, state, events, .. }: &Committed) {
    if block.body.restart.is_some() {
        tracing::warn!("restart {} hands the shard to a new set after height {}", block.header.hash(), state.height());
    }
    if state.version() != parent.version() {
        tracing::info!("protocol version {} is in force after height {}", state.version(), state.height());
    }
    for event in events {
        match event {
            Event::Slashed(slash) => {
                tracing::warn!(
                    "{} lost {} and is jailed until height {}",
                    slash.validator,
                    slash.amount,
                    slash.jailed_until
                );
            }
            Event::ParameterChanged { parameter, value } => tracing::info!("the validators set {parameter} to {value}"),
            Event::RestartAccepted { counterparty, restart } => {
                tracing::info!("the validators accepted restart {restart} of shard {counterparty}")
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::replica::testing::Parts;

    #[test]
    fn it_serves_only_the_history_that_it_offers() {
        let mut parts = Parts::new();
        (0..5).for_each(|_| parts.commit());
        assert_eq!((parts.chain.status().earliest, parts.chain.status().height), (3, 5));
        let is_served = |height| matches!(parts.chain.block_answer(height), Message::Block(_));
        assert_eq!([2, 3, 5, 6].map(is_served), [false, true, true, false]);
        assert_eq!([5, 6].map(|height| parts.chain.root_at(height)), [Some(parts.shard.state().root()), None]);
    }

    #[test]
    fn it_stops_at_the_halt_height_also_after_a_restart() {
        let mut parts = Parts::new();
        let settings = Settings { halt_height: Some(1), ..parts.settings.clone() };
        parts.chain = Chain::new(parts.shard.state().clone(), None, 1, &settings);
        assert_eq!(parts.chain.stop(), None);
        parts.commit();
        assert_eq!(parts.chain.stop(), Some(&Stop::HaltHeight));
        assert_eq!(Chain::new(parts.shard.state().clone(), None, 1, &settings).stop(), Some(&Stop::HaltHeight));
    }
}
