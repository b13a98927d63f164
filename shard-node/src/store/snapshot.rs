//! A snapshot: one state, with the quorum's signatures that lead to it from the genesis.
//!
//! It is a stamp, then parts: the set changes, the headers, the entries, the public keys and an end.

use std::io::{self, BufReader, Read};
use std::iter::once;

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_ledger::{Key, State, StateError, Value};
use neurochain_shared::{
    CertifiedHeader, Domain, Genesis, LightClient, PublicKey, SetChange, ShardId, TrustError, encode,
};

use super::{FORMAT_VERSION, History, STAMP_BYTES, Stamp, StoreError, View, WrongStamp};

const MAGIC: [u8; 8] = *b"NRO-SNAP";
const CHUNK_BYTES: usize = 1 << 20;
/// Room for some 80 million accounts.
pub const MAX_SNAPSHOT_BYTES: u64 = 8 << 30;

/// Verified from the genesis.
pub struct Snapshot {
    pub state: State,
    /// The block that led to the state.
    pub(super) tip: CertifiedHeader,
    /// The block after it, whose header holds the state's root.
    next: CertifiedHeader,
    pub(super) set_changes: Vec<SetChange>,
}

#[derive(BorshSerialize, BorshDeserialize)]
enum Part {
    SetChange(Box<SetChange>),
    /// The tip and the next.
    Headers(Box<[CertifiedHeader; 2]>),
    Entry(Key, Value),
    PublicKey(PublicKey),
    End,
}

#[derive(Debug, thiserror::Error)]
pub enum SnapshotError {
    #[error("it is not a NeuroChain snapshot")]
    Unknown,
    #[error("it has format version {0}, and this program reads version {FORMAT_VERSION}: upgrade it")]
    NewerFormat(u32),
    #[error("it is of shard {} of genesis {:.12}, which this node does not run", .0.shard, .0.genesis_hash)]
    OtherChain(Domain),
    #[error("it is cut short or altered: {0}")]
    Unreadable(#[from] io::Error),
    #[error("it is altered: {0}")]
    Inconsistent(&'static str),
    #[error("its signatures do not lead to it from the genesis: {0}")]
    Trust(#[from] TrustError),
    #[error("it is altered: {0}")]
    State(#[from] StateError),
}

impl Snapshot {
    pub fn read(source: impl Read, genesis: &Genesis, shard: ShardId) -> Result<Self, SnapshotError> {
        let (network, mut source) = (genesis.network(), BufReader::new(source.take(MAX_SNAPSHOT_BYTES)));
        let mut stamp = [0; STAMP_BYTES];
        source.read_exact(&mut stamp)?;
        Stamp::new(MAGIC, network.domain(shard)).require(&stamp).map_err(|wrong| match wrong {
            WrongStamp::Unknown => SnapshotError::Unknown,
            WrongStamp::Newer(version) => SnapshotError::NewerFormat(version),
            WrongStamp::OtherChain(domain) => SnapshotError::OtherChain(domain),
        })?;
        let require = |holds: bool, fault| if holds { Ok(()) } else { Err(SnapshotError::Inconsistent(fault)) };

        let mut trust = LightClient::from_genesis(genesis, shard).ok_or(SnapshotError::Unknown)?;
        let mut set_changes = Vec::new();
        let [tip, next] = loop {
            match Part::deserialize_reader(&mut source)? {
                Part::SetChange(change) => {
                    require(change.retiring_set() == trust.set().id().number, "its set changes are out of order")?;
                    trust.follow(&network, &change)?;
                    set_changes.push(*change);
                }
                Part::Headers(headers) => break *headers,
                _ => return Err(SnapshotError::Inconsistent("it has no headers")),
            }
        };
        require(next.header.set == trust.set().id(), "its set changes do not lead to its last header")?;
        trust.verify(&network, &next)?;
        require(next.header.parent == tip.header.hash(), "its headers do not follow each other")?;

        let (mut entries, mut keys) = (Vec::new(), Vec::new());
        loop {
            match Part::deserialize_reader(&mut source)? {
                Part::Entry(key, value) => entries.push((key, value)),
                Part::PublicKey(key) => keys.push(key),
                Part::End => break,
                _ => return Err(SnapshotError::Inconsistent("its parts are out of order")),
            }
        }
        require(source.read(&mut [0])? == 0, "there is more after its end")?;
        let state = State::restore(genesis, shard, entries, keys, next.header.prev_state_root)?;
        // The next proposal carries this certificate.
        LightClient::trusting(shard, state.previous_set().clone()).verify(&network, &tip)?;
        Ok(Self { state, tip, next, set_changes })
    }

    /// The view's newest certified state. `None` until two blocks follow the genesis, or one a snapshot.
    pub fn of(view: &View, history: &History) -> Result<Option<Self>, StoreError> {
        let (Some(state), Some(tip), Some(next)) = (view.parent.clone(), view.parent_tip.clone(), view.tip.clone())
        else {
            return Ok(None);
        };
        let set_changes = history.set_changes(0, state.set().id().number).collect::<Result<_, _>>()?;
        Ok(Some(Self { state, tip, next, set_changes }))
    }

    pub fn height(&self) -> u64 {
        self.state.height()
    }

    /// Its bytes, about 1 MiB at a time.
    pub fn into_chunks(self) -> impl Iterator<Item = Vec<u8>> + Send {
        let Self { state, tip, next, set_changes } = self;
        let stamp = Stamp::new(MAGIC, state.domain()).bytes();
        let (entries, keys) = state.into_contents();
        let parts = (set_changes.into_iter().map(|change| Part::SetChange(Box::new(change))))
            .chain(once(Part::Headers(Box::new([tip, next]))))
            .chain(entries.map(|(key, value)| Part::Entry(key, value)))
            .chain(keys.map(Part::PublicKey))
            .chain(once(Part::End));
        let mut pieces = once(stamp).chain(parts.map(|part| encode(&part)));
        std::iter::from_fn(move || {
            let mut chunk = pieces.next()?;
            while chunk.len() < CHUNK_BYTES
                && let Some(piece) = pieces.next()
            {
                chunk.extend(piece);
            }
            Some(chunk)
        })
    }
}
