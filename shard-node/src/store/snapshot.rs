//! A snapshot: one state, with the quorum's signatures that lead to it from the genesis.
//!
//! It is a stamp, then parts: the set changes, the headers, the state's pieces and an end.

use std::io::{self, Read};
use std::iter::once;

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_ledger::{State, StateError, StatePiece};
use neurochain_shared::{CertifiedHeader, Domain, Hash, SetChange, TrustError, encode};
use serde::Serialize;

use super::{History, STAMP_BYTES, STATE_VERSION, Stamp, StoreError, View, WrongStamp, catching};

const MAGIC: [u8; 8] = *b"NRO-SNAP";
/// Each chunk but the last has at least this.
pub const CHUNK_BYTES: usize = 1 << 20;

/// One that can be written out. It reads its state as it goes.
#[derive(Clone)]
pub struct Snapshot {
    pub state: State,
    pub(super) head: Head,
}

/// What proves a snapshot's state.
#[derive(Clone)]
pub(super) struct Head {
    /// The block that led to the state.
    pub tip: CertifiedHeader,
    /// The block after it, whose header holds the state's root.
    pub next: CertifiedHeader,
    pub set_changes: Vec<SetChange>,
}

/// Which state a snapshot is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Taken {
    pub height: u64,
    pub state_root: Hash,
}

#[derive(BorshSerialize, BorshDeserialize)]
pub(super) enum Part {
    SetChange(Box<SetChange>),
    /// The tip and the next.
    Headers(Box<[CertifiedHeader; 2]>),
    Piece(StatePiece),
    End,
}

/// Whole parts, of about 1 MiB together.
pub struct Chunk {
    pub bytes: Vec<u8>,
    /// The share of the snapshot that has been given with it.
    pub share: f64,
}

#[derive(Debug, thiserror::Error)]
pub enum SnapshotError {
    #[error("it is not a NeuroChain snapshot")]
    Unknown,
    #[error(
        "it was written by a newer release: it has format version {0}, and this program reads up to version \
         {STATE_VERSION}; run the newer release"
    )]
    NewerFormat(u32),
    #[error("it is of shard {} of genesis {:.12}, which this node does not run", .0.shard, .0.genesis_hash)]
    OtherChain(Domain),
    #[error("it is cut short or altered: {0}")]
    Unreadable(#[from] io::Error),
    #[error("it is altered: {0}")]
    Inconsistent(&'static str),
    #[error("its signatures do not lead to it from the genesis: {0}")]
    Trust(TrustError),
    #[error(
        "it rests on a restart at or just after height {0}, which this node has not adopted; get its file from the \
         shard's operators, and run `neurochain restart adopt`"
    )]
    UnadoptedRestart(u64),
    #[error("it is altered: {0}")]
    State(#[from] StateError),
}

impl From<TrustError> for SnapshotError {
    fn from(cause: TrustError) -> Self {
        match cause {
            TrustError::UnadoptedRestart { height, .. } => Self::UnadoptedRestart(height),
            cause => Self::Trust(cause),
        }
    }
}

impl Head {
    pub fn state_root(&self) -> Hash {
        self.next.header.prev_state_root
    }

    pub fn taken(&self) -> Taken {
        Taken { height: self.tip.header.height, state_root: self.state_root() }
    }
}

/// Paths are hashes, so the state is spread evenly over them.
pub(super) fn share_before(path: &Hash) -> f64 {
    f64::from(u32::from_be_bytes(path.0.as_chunks().0[0])) / f64::from(u32::MAX)
}

pub(super) fn stamp(domain: Domain) -> Vec<u8> {
    Stamp { version: STATE_VERSION, ..Stamp::new(MAGIC, domain) }.bytes()
}

/// Gives the format version.
pub(super) fn read_stamp(source: &mut impl Read, domain: Domain) -> Result<u32, SnapshotError> {
    let mut bytes = [0; STAMP_BYTES];
    source.read_exact(&mut bytes)?;
    let require = |version| Stamp { version, ..Stamp::new(MAGIC, domain) }.require(&bytes).map(|()| version);
    let found = match require(STATE_VERSION) {
        Err(WrongStamp::Unknown) => require(1),
        found => found,
    };
    found.map_err(|wrong| match wrong {
        WrongStamp::Unknown => SnapshotError::Unknown,
        WrongStamp::Newer(version) => SnapshotError::NewerFormat(version),
        WrongStamp::OtherChain(domain) => SnapshotError::OtherChain(domain),
    })
}

impl Snapshot {
    /// The view's newest certified state. `None` until two blocks follow the genesis, or one a snapshot.
    pub fn of(view: &View, history: &History) -> Result<Option<Self>, StoreError> {
        let (Some(state), Some(tip), Some(next)) = (view.parent.clone(), view.parent_tip.clone(), view.tip.clone())
        else {
            return Ok(None);
        };
        let set_changes = history.set_changes(0, state.set().id().number).collect::<Result<_, _>>()?;
        Ok(Some(Self { state, head: Head { tip, next, set_changes } }))
    }

    pub fn height(&self) -> u64 {
        self.state.height()
    }

    pub fn taken(&self) -> Taken {
        self.head.taken()
    }

    pub fn into_chunks(self) -> impl Iterator<Item = Result<Chunk, StoreError>> + Send {
        chunks(stamp(self.state.domain()), self.into_parts())
    }

    /// The chunks for one who has all up to the page that starts at `path`.
    pub fn into_chunks_after(self, path: Hash) -> impl Iterator<Item = Result<Chunk, StoreError>> + Send {
        chunks(Vec::new(), self.state.pieces(Some(path)).map(Part::Piece).chain(once(Part::End)))
    }

    /// All of it at once, for a small state.
    pub fn into_bytes(self) -> Result<Vec<u8>, StoreError> {
        self.into_chunks().try_fold(Vec::new(), |bytes, chunk| Ok([bytes, chunk?.bytes].concat()))
    }

    pub(super) fn into_parts(self) -> impl Iterator<Item = Part> + Send {
        let Self { state, head: Head { tip, next, set_changes } } = self;
        (set_changes.into_iter().map(|change| Part::SetChange(Box::new(change))))
            .chain(once(Part::Headers(Box::new([tip, next]))))
            .chain(state.pieces(None).map(Part::Piece))
            .chain(once(Part::End))
    }
}

/// Ends at the first error.
fn chunks(
    mut start: Vec<u8>,
    parts: impl Iterator<Item = Part> + Send,
) -> impl Iterator<Item = Result<Chunk, StoreError>> + Send {
    let mut parts = Some(parts);
    std::iter::from_fn(move || {
        let (mut chunk, mut rest) = (Chunk { bytes: std::mem::take(&mut start), share: 0.0 }, parts.take()?);
        Some(catching(|| {
            while chunk.bytes.len() < CHUNK_BYTES {
                let part = rest.next().expect("the last part is the end");
                chunk.bytes.extend(encode(&part));
                match part {
                    Part::Piece(piece) => chunk.share = share_before(&piece.tree.page.first_path()),
                    Part::End => return Ok(Chunk { share: 1.0, ..chunk }),
                    _ => {}
                }
            }
            parts = Some(rest);
            Ok(chunk)
        }))
    })
}
