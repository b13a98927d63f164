//! Merging neighbouring runs into one, a few entries at a time. A start begins an unfinished merge again.

use std::sync::Arc;

use neurochain_shared::Domain;

use super::entry::Entry;
use super::run::{Run, RunWriter, Scan, Span};
use crate::store::{Disk, StoreError};

pub const RUNS_PER_MERGE: usize = 4;

pub struct Merge {
    pub inputs: [Arc<Run>; RUNS_PER_MERGE],
    /// The next entry of each input that has one.
    heads: Vec<(Entry, Scan)>,
    output: RunWriter,
}

impl Merge {
    pub fn new(disk: &Arc<dyn Disk>, domain: Domain, inputs: [Arc<Run>; RUNS_PER_MERGE]) -> Result<Self, StoreError> {
        let span = Span { first: inputs[0].span.first, count: inputs.iter().map(|run| run.span.count).sum() };
        let mut heads = Vec::new();
        for mut scan in inputs.iter().map(Scan::new) {
            heads.extend(scan.next_entry()?.map(|entry| (entry, scan)));
        }
        Ok(Self { inputs, heads, output: RunWriter::new(disk, domain, span)? })
    }

    pub fn advance(&mut self, entries: usize) -> Result<(), StoreError> {
        for _ in 0..entries {
            let Some(least) = (0..self.heads.len()).min_by_key(|at| &self.heads[*at].0.0) else { break };
            let (entry, scan) = &mut self.heads[least];
            self.output.add(*entry)?;
            match scan.next_entry()? {
                Some(next) => *entry = next,
                None => drop(self.heads.swap_remove(least)),
            }
        }
        Ok(())
    }

    pub fn is_done(&self) -> bool {
        self.heads.is_empty()
    }

    pub fn finish(self, domain: Domain) -> Result<Run, StoreError> {
        let [earlier @ .., last] = &self.inputs;
        let mut coverage = last.coverage.clone();
        earlier.iter().for_each(|run| coverage.heights.add_all(&run.coverage.heights));
        self.output.finish(domain, coverage)
    }
}
