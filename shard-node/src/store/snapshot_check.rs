//! Checking a snapshot part by part. Each is proven by those before it, so a liar can make us keep nothing.

use std::io::{BufRead, BufReader, Read};

use borsh::BorshDeserialize;
use neurochain_ledger::StateCheck;
use neurochain_shared::limits::MAX_SET_CHANGE_BYTES;
use neurochain_shared::{CertifiedHeader, Genesis, Hash, LightClient, SetChange, ShardId, ValidatorSet};

use super::snapshot::{Head, Part, read_stamp};
use super::{STATE_VERSION, SnapshotError, StoreError, format_1};

/// Far above the largest entry of a state.
const MAX_PIECE_BYTES: u64 = 64 << 20;

pub(super) struct SnapshotCheck<'a> {
    genesis: &'a Genesis,
    shard: ShardId,
    trust: LightClient,
    /// The set that the last change retired.
    retired: Option<ValidatorSet>,
    set_changes: Vec<SetChange>,
    /// From the headers on.
    state: Option<(Head, StateCheck)>,
    is_whole: bool,
}

pub(super) fn require(holds: bool, fault: &'static str) -> Result<(), SnapshotError> {
    if holds { Ok(()) } else { Err(SnapshotError::Inconsistent(fault)) }
}

/// Reads a whole snapshot of either format, and hands each part to `take` once it is checked.
pub(super) fn read_checked(
    source: impl Read,
    genesis: &Genesis,
    shard: ShardId,
    mut take: impl FnMut(&Part) -> Result<(), StoreError>,
) -> Result<Head, StoreError> {
    let (mut source, mut check) = (BufReader::new(source), SnapshotCheck::new(genesis, shard));
    if read_stamp(&mut source, genesis.network().domain(shard))? < STATE_VERSION {
        for part in format_1::read_snapshot(&mut source, genesis, shard)?.into_parts() {
            check.accept(&part)?;
            take(&part)?;
        }
    }
    let head = loop {
        match check.whole() {
            Some(head) => break head.clone(),
            None => take(&check.read(&mut source)?)?,
        }
    };
    require(source.fill_buf().map_err(SnapshotError::from)?.is_empty(), "there is more after its end")?;
    Ok(head)
}

impl<'a> SnapshotCheck<'a> {
    pub fn new(genesis: &'a Genesis, shard: ShardId) -> Self {
        let trust = LightClient::from_genesis(genesis, shard).expect("the settings were checked against the genesis");
        Self { genesis, shard, trust, retired: None, set_changes: Vec::new(), state: None, is_whole: false }
    }

    /// Once the headers have come.
    pub fn head(&self) -> Option<&Head> {
        self.state.as_ref().map(|(head, _)| head)
    }

    /// Once the end has come.
    pub fn whole(&self) -> Option<&Head> {
        self.head().filter(|_| self.is_whole)
    }

    /// The path at which the last page starts.
    pub fn position(&self) -> Option<Hash> {
        self.state.as_ref()?.1.position()
    }

    pub fn read(&mut self, source: &mut impl Read) -> Result<Part, SnapshotError> {
        let limit = if self.state.is_some() { MAX_PIECE_BYTES } else { 2 * MAX_SET_CHANGE_BYTES as u64 };
        let part = Part::deserialize_reader(&mut source.take(limit))?;
        self.accept(&part).map(|()| part)
    }

    /// A part that it refuses changes nothing.
    pub fn accept(&mut self, part: &Part) -> Result<(), SnapshotError> {
        require(!self.is_whole, "there is more after its end")?;
        let (genesis, network) = (self.genesis, self.genesis.network());
        match (part, &mut self.state) {
            (Part::SetChange(change), None) => {
                require(change.retiring_set() == self.trust.set().id().number, "its set changes are out of order")?;
                let retiring = self.trust.set().clone();
                self.trust.follow(&network, change)?;
                self.retired = Some(retiring);
                self.set_changes.push(SetChange::clone(change));
            }
            (Part::Headers(headers), None) => {
                let [tip, next] = <[CertifiedHeader; 2]>::clone(headers);
                require(next.header.set == self.trust.set().id(), "its set changes do not lead to its last header")?;
                self.trust.verify(&network, &next)?;
                require(next.header.parent == tip.header.hash(), "its headers do not follow each other")?;
                // The next proposal carries this certificate.
                let signers = self.retired.as_ref().filter(|_| tip.header.changes_set()).unwrap_or(self.trust.set());
                LightClient::trusting(self.shard, signers.clone()).adopting(genesis).verify(&network, &tip)?;
                let head = Head { tip, next, set_changes: std::mem::take(&mut self.set_changes) };
                let check = StateCheck::new(head.state_root(), genesis.shard_supply(self.shard));
                self.state = Some((head, check));
            }
            (Part::Piece(piece), Some((_, check))) => check.accept(piece)?,
            (Part::End, Some((_, check))) => {
                check.finish()?;
                self.is_whole = true;
            }
            _ => return Err(SnapshotError::Inconsistent("its parts are out of order")),
        }
        Ok(())
    }
}
