//! A snapshot: one state, with the quorum's signatures that lead to it from the genesis.
//!
//! It is a stamp, then parts: the set changes, the headers, the entries, the public keys and an end.

use std::io::{self, BufReader, Read, Take};
use std::iter::{once, repeat_with};

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_ledger::{Key, State, StateError, Value};
use neurochain_shared::limits::MAX_SET_CHANGE_BYTES;
use neurochain_shared::{
    CertifiedHeader, Domain, Genesis, LightClient, PUBLIC_KEY_BYTES, PublicKey, SetChange, ShardId, TrustError, encode,
};

use super::{FORMAT_VERSION, History, STAMP_BYTES, Stamp, StoreError, View, WrongStamp};

const MAGIC: [u8; 8] = *b"NRO-SNAP";
const CHUNK_BYTES: usize = 1 << 20;
const KEY_PART_BYTES: u64 = 1 + PUBLIC_KEY_BYTES as u64;

/// Verified from the genesis.
pub struct Snapshot {
    pub state: State,
    /// The block that led to the state.
    pub(super) tip: CertifiedHeader,
    /// The block after it, whose header holds the state's root.
    pub(super) next: CertifiedHeader,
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
    #[error(
        "it was written by a newer release: it has format version {0}, and this program reads version \
         {FORMAT_VERSION}; run the newer release"
    )]
    NewerFormat(u32),
    #[error("it is of shard {} of genesis {:.12}, which this node does not run", .0.shard, .0.genesis_hash)]
    OtherChain(Domain),
    #[error("it is cut short or altered: {0}")]
    Unreadable(#[from] io::Error),
    #[error(
        "its entries take over {} MiB; if the shard is that large, export a snapshot on a node and restore the file",
        .0 >> 20
    )]
    TooLarge(u64),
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

impl Snapshot {
    /// Reads one of any size, so that whatever a node writes can be read.
    pub fn read(source: impl Read, genesis: &Genesis, shard: ShardId) -> Result<Self, SnapshotError> {
        Self::read_within(source, genesis, shard, u64::MAX)
    }

    /// The entries prove true or false only together, so `entry_bytes` is what a liar can make us hold. All else
    /// is bounded by what has been verified before it.
    pub fn read_within(
        source: impl Read,
        genesis: &Genesis,
        shard: ShardId,
        entry_bytes: u64,
    ) -> Result<Self, SnapshotError> {
        let (network, mut source) = (genesis.network(), BufReader::new(source).take(STAMP_BYTES as u64));
        Self::read_stamp(&mut source, network.domain(shard))?;
        let require = |holds: bool, fault| if holds { Ok(()) } else { Err(SnapshotError::Inconsistent(fault)) };

        let mut trust = LightClient::from_genesis(genesis, shard).ok_or(SnapshotError::Unknown)?;
        let mut set_changes = Vec::new();
        let [tip, next] = loop {
            source.set_limit(2 * MAX_SET_CHANGE_BYTES as u64);
            match read_part(&mut source)? {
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

        let (entries, following) = read_entries(&mut source, entry_bytes)?;
        let senders = entries.iter().filter(|(_, value)| matches!(value, Value::Account(it) if it.nonce > 0)).count();
        source.set_limit((senders as u64 + 1) * KEY_PART_BYTES);
        // No key is read until the entries have been found to give the certified root.
        let (mut parts, mut end) = (once(Ok(following)).chain(repeat_with(|| read_part(&mut source))), Ok(Part::End));
        let keys = std::iter::from_fn(|| match parts.next()? {
            Ok(Part::PublicKey(key)) => Some(key),
            other => {
                end = other;
                None
            }
        });
        let state = State::restore(genesis, shard, entries, keys, next.header.prev_state_root);
        require(matches!(end?, Part::End), "its parts are out of order")?;
        let state = state?;
        require(source.into_inner().read(&mut [0])? == 0, "there is more after its end")?;
        // The next proposal carries this certificate.
        LightClient::trusting(shard, state.previous_set().clone()).adopting(genesis).verify(&network, &tip)?;
        Ok(Self { state, tip, next, set_changes })
    }

    pub(super) fn read_stamp(source: &mut impl Read, domain: Domain) -> Result<(), SnapshotError> {
        let mut stamp = [0; STAMP_BYTES];
        source.read_exact(&mut stamp)?;
        Stamp::new(MAGIC, domain).require(&stamp).map_err(|wrong| match wrong {
            WrongStamp::Unknown => SnapshotError::Unknown,
            WrongStamp::Newer(version) => SnapshotError::NewerFormat(version),
            WrongStamp::OtherChain(domain) => SnapshotError::OtherChain(domain),
        })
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

fn read_part(source: &mut impl Read) -> io::Result<Part> {
    Part::deserialize_reader(source)
}

/// Also gives the part that follows them.
fn read_entries(source: &mut Take<impl Read>, limit: u64) -> Result<(Vec<(Key, Value)>, Part), SnapshotError> {
    let mut entries: Vec<(Key, Value)> = Vec::new();
    source.set_limit(limit);
    loop {
        match read_part(source) {
            Ok(Part::Entry(key, _)) if entries.last().is_some_and(|(last, _)| *last >= key) => {
                return Err(SnapshotError::Inconsistent("its entries are out of order"));
            }
            Ok(Part::Entry(key, value)) => entries.push((key, value)),
            Ok(following) => return Ok((entries, following)),
            Err(_) if source.limit() == 0 => return Err(SnapshotError::TooLarge(limit)),
            Err(cause) => return Err(cause.into()),
        }
    }
}
