//! The checks. The judge sees every decision, signature and restart, and keeps its own account of each.

mod books;
mod channels;
mod delegation;
mod seats;
mod signatures;
mod slashing;
mod spenders;
#[cfg(test)]
mod tests;
mod transfers;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use neurochain_ledger::{Committed, State};
use neurochain_node::replica::{Decided, Recovered};
use neurochain_shared::{Address, Genesis, Hash, Restart, ShardId, ValidatorSet};

use self::channels::Channels;
use self::seats::Seats;
use self::signatures::Signatures;
use self::transfers::Transfers;
use super::node::NodeId;
use super::report::{Checked, Tally, require};

pub struct Judge {
    pub tally: Tally,
    byzantine: BTreeSet<Address>,
    /// By shard, then by height: the state that the first node to decide it reached.
    states: Vec<Vec<State>>,
    /// Each node's decisions that a crash could still take back.
    unsynced: BTreeMap<NodeId, Vec<Arc<Decided>>>,
    reported: BTreeMap<NodeId, u64>,
    skipped: BTreeMap<NodeId, u64>,
    /// The blocks of a restart, which need no quorum.
    adopted: BTreeSet<Hash>,
    signatures: Signatures,
    seats: Seats,
    transfers: Transfers,
    channels: Channels,
    /// The last height at which each offender has no power.
    jailed: BTreeMap<Address, u64>,
}

impl Judge {
    pub fn new(genesis: &Genesis, byzantine: BTreeSet<Address>) -> Self {
        let chain = |shard| vec![State::genesis(genesis, shard).expect("the genesis has this shard")];
        let states = (0..genesis.network().shards).map(chain).collect();
        let (tally, unsynced, reported, skipped, adopted, signatures, seats, transfers, jailed) = Default::default();
        let channels = Channels::default();
        Self {
            channels,
            tally,
            byzantine,
            states,
            unsynced,
            reported,
            skipped,
            adopted,
            signatures,
            seats,
            transfers,
            jailed,
        }
    }

    pub fn is_byzantine(&self, address: &Address) -> bool {
        self.byzantine.contains(address)
    }

    /// The newest that any node has reached.
    pub fn state(&self, shard: ShardId) -> &State {
        self.states[shard as usize].last().expect("each chain has its genesis")
    }

    pub fn set_at(&self, shard: ShardId, height: u64) -> &ValidatorSet {
        self.states[shard as usize][height as usize - 1].set()
    }

    pub fn hash_at(&self, shard: ShardId, height: u64) -> Hash {
        self.states[shard as usize][height as usize].tip().hash
    }

    pub fn digest(&self) -> Hash {
        let tips = self.states.iter().flatten().flat_map(|state| state.tip().hash.0);
        Hash::of(&tips.collect::<Vec<_>>())
    }

    /// Copies a new height, since the node's own states read from its disk, which may fail. Of a known one, only the
    /// root and the sets are looked at.
    pub fn decided(&mut self, id: NodeId, decided: Arc<Decided>) {
        let Decided { committed, certificate } = &*decided;
        if committed.state.height() <= self.state(committed.state.shard()).height() {
            return self.unsynced.entry(id).or_default().push(decided);
        }
        let Committed { block, parent, state, events, changes, new_keys } = committed;
        let (block, events, changes, new_keys) = (block.clone(), events.clone(), changes.clone(), new_keys.clone());
        let committed =
            Committed { block, parent: parent.in_memory(), state: state.in_memory(), events, changes, new_keys };
        self.unsynced.entry(id).or_default().push(Arc::new(Decided { committed, certificate: certificate.clone() }));
    }

    pub fn adopted(&mut self, restart: &Restart) {
        self.adopted.extend(restart.blocks().map(|certified| certified.block.header.hash()));
    }

    fn check_block(&mut self, id: NodeId, Decided { committed, certificate }: &Decided) -> Checked {
        let (state, header) = (&committed.state, &committed.block.header);
        let (shard, height, set) = (header.shard, header.height, committed.parent.set());
        let signed = set.power_of(|member| certificate.signatures.iter().any(|by| by.signer == member.address));
        require!(
            Quorum,
            is_quorum(signed, set) || self.adopted.contains(&state.tip().hash),
            "node {id} decides block {height} of shard {shard} with a power of {signed} out of {}",
            set.total_power()
        );
        if height <= self.state(shard).height() {
            return self.agrees(id, state);
        }
        self.states[shard as usize].push(state.clone());
        self.tally.blocks += 1;
        self.tally.late_blocks += u64::from(certificate.round > 0);
        self.tally.reproposed_blocks += u64::from(certificate.round > header.round);
        self.tally.set_changes += u64::from(header.changes_set());
        self.check_channels(committed)?;
        self.transfers.follow(committed, &self.channels, &mut self.tally)?;
        self.check_live_quorum(committed)?;
        self.check_slashing(committed)?;
        self.check_delegations(committed)?;
        self.tally_seats(committed);
        self.check_spenders(committed)?;
        self.check_books(committed)
    }

    fn agrees(&self, id: NodeId, state: &State) -> Checked {
        let (shard, height) = (state.shard(), state.height());
        let first = self.states[shard as usize].get(height as usize).map(|first| (first.tip().hash, first.root()));
        let ours = (state.tip().hash, state.root());
        require!(
            Agreement,
            first == Some(ours),
            "at height {height} of shard {shard}, node {id} has block and state {ours:?}, and another {first:?}"
        );
        Ok(())
    }

    /// From here on, the node may tell anyone of this block. Any later decision of its own is lost.
    pub fn reported(&mut self, id: NodeId, height: u64) -> Checked {
        self.reported.insert(id, height);
        let unsynced = self.unsynced.remove(&id).unwrap_or_default();
        let mut kept = unsynced.iter().filter(|decided| decided.committed.state.height() <= height);
        kept.try_for_each(|decided| self.check_block(id, decided))
    }

    /// The node may lack the receipts up to this height.
    pub fn may_skip_to(&mut self, id: NodeId, height: u64) {
        let skipped = self.skipped.entry(id).or_default();
        *skipped = height.max(*skipped);
    }

    pub fn restarted(&mut self, id: NodeId, recovered: &Recovered) -> Checked {
        let (height, reported) = (recovered.state.height(), self.reported.get(&id).copied().unwrap_or(0));
        require!(Durability, height >= reported, "node {id} had reported block {reported}, and restarts at {height}");
        self.reported(id, height)?;
        self.agrees(id, &recovered.state)?;
        self.remembers_signing(id, recovered)
    }
}

/// Worked out here, so that a wrong threshold in the product cannot vouch for itself.
fn is_quorum(power: u64, set: &ValidatorSet) -> bool {
    3 * u128::from(power) > 2 * u128::from(set.total_power())
}
