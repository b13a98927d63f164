//! Carrying out the controls.

use std::collections::BTreeMap;
use std::path::PathBuf;

use neurochain_files::FileError;
use neurochain_node::stepped::{Saved, SteppedError, SteppedShard};
use neurochain_shared::ShardId;
use neurochain_stepping::{Mode, Relay, Shard};
use tokio::task::{block_in_place, yield_now};

use super::journals::Journals;
use super::{Control, Leg, Standing};

/// Of one control. A wallet's payment expires within 12,000 blocks.
const MAX_BLOCKS: u64 = 20_000;
const MAX_SAVES: usize = 10_000;
const MAX_NAME_BYTES: usize = 256;

pub(super) struct Network {
    shards: Vec<SteppedShard>,
    relay: Relay,
    journals: PathBuf,
    saves: BTreeMap<Option<String>, Save>,
}

struct Save {
    shards: Vec<Saved>,
    relay: Relay,
    journals: Journals,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum ControlError {
    #[error("there is no shard {shard}: the devnet has shards 0 to {last}")]
    NoSuchShard { shard: ShardId, last: ShardId },
    #[error("a leg joins two different shards, not shard {0} with itself")]
    OneShard(ShardId),
    #[error("advance makes at most {MAX_BLOCKS} blocks at once, not {0}")]
    TooManyBlocks(u64),
    #[error("there is still work after {MAX_BLOCKS} blocks: settle again to go on")]
    Unsettled,
    #[error("nothing was saved under the name {0:?}")]
    NoSuchSave(String),
    #[error("a save's name has 1 to {MAX_NAME_BYTES} bytes")]
    BadName,
    #[error("the devnet keeps at most {MAX_SAVES} saves: use one of their names again")]
    TooManySaves,
    #[error(transparent)]
    Shard(#[from] SteppedError),
    #[error(transparent)]
    Journals(#[from] FileError),
}

impl Network {
    /// The shards are at the genesis, so what `journals` holds of an earlier run is removed.
    pub fn new(shards: Vec<SteppedShard>, journals: PathBuf) -> Result<Self, FileError> {
        Journals::default().restore(&journals)?;
        let mut network = Self { relay: Relay::new(shards.len() as u32), shards, journals, saves: BTreeMap::new() };
        network.saves.insert(None, network.save()?);
        Ok(network)
    }

    /// Returns once the APIs show the effect. If it is dropped, it stops between two blocks.
    pub async fn obey(&mut self, control: Control) -> Result<Standing, ControlError> {
        match control {
            Control::Advance { shard, blocks } => self.advance(shard, blocks).await?,
            Control::Settle {} => self.settle().await?,
            Control::Hold { from, to } => self.set(from, to, Mode::Hold)?,
            Control::Drop { from, to } => self.set(from, to, Mode::Drop)?,
            Control::Repeat { from, to } => self.set(from, to, Mode::Repeat)?,
            Control::Release { from, to } => self.set(from, to, Mode::Carry)?,
            Control::Save { name } => block_in_place(|| self.save_as(checked(name)?))?,
            Control::Revert { name } => block_in_place(|| self.revert(checked(name)?))?,
            Control::Status {} => {}
        }
        let legs = self.relay.modes().map(|(from, to, mode)| Leg { from, to, mode });
        Ok(Standing {
            heights: self.shards.iter().map(|shard| shard.state().height()).collect(),
            legs: legs.filter(|leg| leg.mode != Mode::Carry).collect(),
            saves: self.saves.keys().flatten().cloned().collect(),
        })
    }

    async fn advance(&mut self, shard: ShardId, blocks: u64) -> Result<(), ControlError> {
        self.require(shard)?;
        if blocks > MAX_BLOCKS {
            return Err(ControlError::TooManyBlocks(blocks));
        }
        for _ in 0..blocks {
            self.step(shard).await?;
        }
        Ok(())
    }

    async fn settle(&mut self) -> Result<(), ControlError> {
        let mut last = None;
        for _ in 0..MAX_BLOCKS {
            last = block_in_place(|| self.relay.next_turn(&self.shards, last));
            let Some(shard) = last else { return Ok(()) };
            self.step(shard).await?;
        }
        Err(ControlError::Unsettled)
    }

    async fn step(&mut self, shard: ShardId) -> Result<(), SteppedError> {
        yield_now().await;
        block_in_place(|| self.relay.step(&mut self.shards, shard))
    }

    fn set(&mut self, from: ShardId, to: ShardId, mode: Mode) -> Result<(), ControlError> {
        self.require(from).and(self.require(to))?;
        self.relay.set(from, to, mode).then_some(()).ok_or(ControlError::OneShard(from))
    }

    fn require(&self, shard: ShardId) -> Result<(), ControlError> {
        let last = self.shards.len() as ShardId - 1;
        if shard > last { Err(ControlError::NoSuchShard { shard, last }) } else { Ok(()) }
    }

    fn save(&self) -> Result<Save, FileError> {
        let shards = self.shards.iter().map(SteppedShard::save).collect();
        Ok(Save { shards, relay: self.relay.clone(), journals: Journals::read(&self.journals)? })
    }

    fn save_as(&mut self, name: Option<String>) -> Result<(), ControlError> {
        if self.saves.len() > MAX_SAVES && !self.saves.contains_key(&name) {
            return Err(ControlError::TooManySaves);
        }
        self.saves.insert(name, self.save()?);
        Ok(())
    }

    fn revert(&mut self, name: Option<String>) -> Result<(), ControlError> {
        let save = self.saves.get(&name).ok_or(ControlError::NoSuchSave(name.unwrap_or_default()))?;
        // First, as the one step that can well fail.
        save.journals.restore(&self.journals)?;
        self.relay = save.relay.clone();
        Ok(self.shards.iter_mut().zip(&save.shards).try_for_each(|(shard, saved)| shard.revert(saved))?)
    }
}

fn checked(name: Option<String>) -> Result<Option<String>, ControlError> {
    let fits = name.as_ref().is_none_or(|name| (1..=MAX_NAME_BYTES).contains(&name.len()));
    if fits { Ok(name) } else { Err(ControlError::BadName) }
}
