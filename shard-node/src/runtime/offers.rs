//! The snapshots that peers have lately asked for, kept so that a fetch which was cut can go on.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use neurochain_shared::Hash;

use crate::handle::NodeHandle;
use crate::p2p::{Chunks, SnapshotPosition};
use crate::store::{Chunk, Snapshot, StoreError};

/// Each keeps an old version of the state on disk.
const MAX_OFFERS: usize = 4;
const KEPT_FOR: Duration = Duration::from_secs(600);
/// However often it is asked for.
const LONGEST_LIFE: Duration = Duration::from_secs(6 * 3_600);
const SWEEP_INTERVAL: Duration = Duration::from_secs(30);

/// The one that was used last comes last.
#[derive(Clone, Default)]
pub(super) struct Offers(Arc<Mutex<Vec<Offer>>>);

#[derive(Clone)]
struct Offer {
    snapshot: Snapshot,
    made: Instant,
    used: Instant,
}

impl Offer {
    fn root(&self) -> Hash {
        self.snapshot.state.root()
    }

    fn is_alive(&self) -> bool {
        self.used.elapsed() < KEPT_FOR && self.made.elapsed() < LONGEST_LIFE
    }
}

impl Offers {
    /// The newest snapshot, or the rest of an earlier one. If the state cannot be read, it ends early.
    pub fn chunks(&self, node: &NodeHandle, after: Option<SnapshotPosition>) -> Option<Chunks> {
        let newest = || {
            let snapshot = node.read_here(|history| Snapshot::of(&node.view(), history)).ok()??;
            Some(Offer { snapshot, made: Instant::now(), used: Instant::now() })
        };
        let Some(SnapshotPosition { state_root, path }) = after else {
            let offer = newest()?;
            return Some(self.serve(offer.clone(), offer.snapshot.into_chunks()));
        };
        let kept = self.offers().iter().find(|offer| offer.root() == state_root && offer.is_alive()).cloned();
        let offer = kept.or_else(newest).filter(|offer| offer.root() == state_root)?;
        Some(self.serve(offer.clone(), offer.snapshot.into_chunks_after(path)))
    }

    fn serve(&self, offer: Offer, chunks: impl Iterator<Item = Result<Chunk, StoreError>> + Send + 'static) -> Chunks {
        let offers = self.clone();
        Box::new(chunks.map_while(Result::ok).map(move |chunk| {
            offers.note_use(&offer);
            chunk.bytes
        }))
    }

    fn note_use(&self, offer: &Offer) {
        let mut offers = self.offers();
        offers.retain(|other| other.root() != offer.root());
        if offers.len() == MAX_OFFERS {
            offers.remove(0);
        }
        offers.push(Offer { used: Instant::now(), ..offer.clone() });
    }

    pub async fn expire(self) {
        loop {
            tokio::time::sleep(SWEEP_INTERVAL).await;
            self.offers().retain(Offer::is_alive);
        }
    }

    fn offers(&self) -> MutexGuard<'_, Vec<Offer>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
