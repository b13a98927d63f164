//! The catalog: which blocks concern an address or a transaction, and how each changed a balance.
//!
//! New entries gather in memory, and then go into a sorted file, a *run*. Four runs of one size are merged into
//! one, a little with each block. So an entry costs no random write, and a search reads a few pages of each run.
//!
//! The runs cover the receipts log from its start, in the log's order, whatever the heights are. A start reads
//! again what follows the last run that fits, so no loss or crash can leave an entry out.

mod entry;
mod heights;
mod merge;
mod run;
mod search;
#[cfg(test)]
mod tests;
mod writer;

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use self::entry::Key;
pub use self::heights::Heights;
use self::run::Run;
pub use self::writer::{CatalogWriter, verify};
use super::StoreError;

pub const FOLDER: &str = "catalog";

/// The reading side, for any thread.
#[derive(Clone, Default)]
pub struct Catalog(Arc<RwLock<Parts>>);

#[derive(Default)]
struct Parts {
    /// Oldest first, and none is larger than the one before.
    runs: Vec<Arc<Run>>,
    /// The entries that are in no run yet.
    recent: BTreeMap<Key, u64>,
    /// Of all the parts.
    heights: Heights,
}

impl Catalog {
    fn parts(&self) -> RwLockReadGuard<'_, Parts> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn change(&self, change: impl FnOnce(&mut Parts)) {
        change(&mut self.0.write().unwrap_or_else(PoisonError::into_inner));
    }

    /// The blocks that have receipts. They only grow, so a later search within them misses nothing.
    pub fn heights(&self) -> Heights {
        self.parts().heights.clone()
    }

    /// For an entry that does not fit its block. The next start makes it anew.
    pub(super) fn misleads(&self, height: u64) -> StoreError {
        let run = self.parts().runs.iter().find(|run| run.coverage.heights.stretch_of(height).is_some()).cloned();
        run.map_or_else(|| StoreError::Catalog(format!("the catalog's entry for block {height}")), |run| run.damaged())
    }
}
