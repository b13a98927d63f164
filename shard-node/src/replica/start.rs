//! What a replica starts from: its settings, and what the disk held.

use std::time::Duration;

use neurochain_ledger::State;
use neurochain_shared::{Block, CertifiedHeader, ProtocolVersion, SecretKey, ShardId};

use crate::consensus::{Input, JournalEntry, Record};

/// Beyond its wait for an empty block, a running shard decides within this time. It covers two rounds that time out.
const STALL_MARGIN: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub struct Settings {
    /// The node signs with whichever of these the set names. An observer has none.
    pub keys: Vec<SecretKey>,
    pub block_wait: Duration,
    pub empty_block_wait: Duration,
    pub sync_history_blocks: u64,
    pub halt_height: Option<u64>,
    /// The newest that it runs. Only tests and the simulator give another than the release's.
    pub newest_version: ProtocolVersion,
    /// Set if the data was emptied or replaced: a height at which this node had signed before that, or 0.
    pub lost_record: Option<u64>,
    /// The sources of which its operator runs a checking node.
    pub checked: Vec<ShardId>,
    /// Drawn at random for each start, and told to nobody.
    pub entropy: u128,
}

/// What the disk held at start.
pub struct Recovered {
    pub state: State,
    /// The block that led to `state`. `None` at the genesis.
    pub tip: Option<CertifiedHeader>,
    /// The oldest height from which the block log is unbroken.
    pub first_block: u64,
    pub journal: Vec<JournalEntry>,
    /// Bodies that were logged for heights not yet decided.
    pub undecided: Vec<Block>,
}

impl Settings {
    /// The longest that a healthy shard goes without a block, or a running validator without a vote.
    pub(super) fn patience(&self) -> Duration {
        self.block_wait.max(self.empty_block_wait).saturating_add(STALL_MARGIN)
    }
}

/// Journal entries and bodies from before the start, for heights still to come.
pub(super) struct Unreplayed {
    journal: Vec<JournalEntry>,
    bodies: Vec<Block>,
}

impl Unreplayed {
    pub fn new(journal: Vec<JournalEntry>, bodies: Vec<Block>) -> Self {
        Self { journal, bodies }
    }

    /// Takes out what belongs to `height`, and forgets all that is older.
    pub fn take(&mut self, height: u64) -> (Vec<Input>, Vec<Block>) {
        let inputs =
            self.journal.extract_if(.., |entry| entry.height <= height).filter_map(|entry| match entry.record {
                Record::Input(input) if entry.height == height => Some(input),
                _ => None,
            });
        let bodies = self.bodies.extract_if(.., |block| block.header.height <= height);
        (inputs.collect(), bodies.filter(|block| block.header.height == height).collect())
    }
}
