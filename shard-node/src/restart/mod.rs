//! Making a restart from a stopped node's home, and adopting one there.

mod conflict;
mod precommit;

use std::collections::BTreeSet;
use std::sync::Arc;

use neurochain_files::{FileError, keep_restart, read_restarts};
use neurochain_ledger::{BlockError, State, Survivor, execute};
use neurochain_shared::{
    Address, Block, CertifiedBlock, Genesis, Hash, Member, PublicKey, Restart, RestartError, ShardId,
};

pub use self::conflict::Conflict;
use crate::config::Config;
use crate::consensus::SigningRecord;
use crate::mark::SigningMark;
use crate::replica::Recovered;
use crate::store::{DataDir, Disk, Store, StoreError, catching};

/// A validator that is to go on.
#[derive(Clone, Debug)]
pub struct Listed {
    pub address: Address,
    /// If it has lost the one that the chain knows.
    pub new_key: Option<PublicKey>,
}

/// A restart, and whom it leaves out.
#[derive(Debug)]
pub struct Made {
    pub restart: Restart,
    pub left_out: Vec<Address>,
    /// The share of the halted set's power that still has its keys, in percent and rounded down.
    pub surviving_percent: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum RestartRefusal {
    #[error("{0}: stop the node first")]
    Running(StoreError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Restart(#[from] RestartError),
    #[error(transparent)]
    Block(#[from] BlockError),
    #[error("{0} is listed twice")]
    Repeated(Address),
    #[error("{0} is not a registered validator of shard {1}")]
    NotRegistered(Address, ShardId),
    #[error(
        "no restart is needed: these validators have over 2/3 of the power after height {0}, so start them all, and \
         the shard goes on. If one has lost its consensus key, leave it out or give it a new one"
    )]
    NotNeeded(u64),
    #[error(
        "this node has signed at height {signed}, and its data ends at height {decided}: make the restart on a node \
         whose data was not emptied or set back"
    )]
    SetBack { signed: u64, decided: u64 },
    #[error(
        "this node precommitted a block at height {height} in round {round}, and does not hold it: make the restart on \
         another survivor's node"
    )]
    LostBody { height: u64, round: u32 },
    #[error(
        "the restart is of shard {theirs}, and this node runs shard {ours}, so it needs no change; its validator \
         votes with `neurochain restart accept`"
    )]
    OtherShard { theirs: ShardId, ours: ShardId },
    #[error("{0}. {remedy}", remedy = .0.remedy())]
    Conflict(#[from] Conflict),
    #[error("this node's chain does not give that restart for those validators: run the release that made it")]
    NotReproduced,
    #[error("this node has adopted restart {0:.12} instead, and has not run it yet: pass --replace to drop that one")]
    Replaces(Hash),
    #[error(
        "this node has already run restart {0:.12} instead, which cannot be undone. If the shard goes on without that \
         one, set up a new home with a new consensus key"
    )]
    RivalHasRun(Hash),
    #[error(
        "{} holds restart {restart:.12}, but {conflict}. Take that file out, and run `neurochain restart adopt` to \
         learn what to do", folder.display()
    )]
    Contradicted { folder: std::path::PathBuf, restart: Hash, conflict: Conflict },
}

/// What a stopped node knows. No node can start on the home while this lives.
struct Stopped {
    recovered: Recovered,
    /// The last height at which it has signed, also if its journal is gone.
    signed: u64,
    _lock: Arc<dyn Disk>,
}

impl Stopped {
    fn open(config: &Config) -> Result<Self, RestartRefusal> {
        let disk: Arc<dyn Disk> = Arc::new(DataDir::lock(&config.data_dir()).map_err(|cause| match cause {
            StoreError::InUse(_) => RestartRefusal::Running(cause),
            cause => cause.into(),
        })?);
        let (_, recovered) = Store::open(&disk, &config.genesis, config.shard, config.sync_history_blocks)?;
        let marked = SigningMark::read(config)?.lost_record(&recovered.journal).unwrap_or(0);
        let signed = SigningRecord::from_journal(&recovered.journal).last_height().max(marked);
        Ok(Self { recovered, signed, _lock: disk })
    }
}

/// The restart that hands the node's shard to `survivors`. It does not adopt it.
pub fn make(config: &Config, survivors: &[Listed]) -> Result<Made, RestartRefusal> {
    let Stopped { recovered, signed, _lock } = Stopped::open(config)?;
    let (halted, mut seen) = (&recovered.state, BTreeSet::new());
    if signed > halted.height() + 1 {
        return Err(RestartRefusal::SetBack { signed, decided: halted.height() });
    }
    if let Some(repeated) = survivors.iter().find(|listed| !seen.insert(listed.address)) {
        return Err(RestartRefusal::Repeated(repeated.address));
    }
    let surviving = halted.set().power_of(|member| survivors.iter().any(|listed| listed.can_sign_as(member)));
    if surviving >= halted.set().quorum_power() {
        return Err(RestartRefusal::NotNeeded(halted.height()));
    }
    let kept = precommit::block_to_keep(&recovered)?;
    let state = match &kept {
        Some(kept) => after(halted, &kept.block)?,
        None => halted.clone(),
    };
    let survivors = survivors.iter().map(|listed| listed.on(&state)).collect::<Result<Vec<_>, _>>()?;
    let members = state.set().members().iter().map(|member| member.address);
    Ok(Made {
        restart: restart_of(&state, kept, &survivors)?,
        left_out: members.filter(|address| !seen.contains(address)).collect(),
        surviving_percent: (u128::from(surviving) * 100 / u128::from(halted.set().total_power())) as u64,
    })
}

fn after(state: &State, block: &Block) -> Result<State, RestartRefusal> {
    catching(|| Ok(execute(state, block)?.commit().state))
}

fn restart_of(state: &State, kept: Option<CertifiedBlock>, survivors: &[Survivor]) -> Result<Restart, RestartRefusal> {
    catching(|| Ok(state.restart(kept, survivors)?))
}

impl Listed {
    fn can_sign_as(&self, member: &Member) -> bool {
        self.address == member.address && self.new_key.as_ref().is_none_or(|key| *key == member.key)
    }

    fn on(&self, state: &State) -> Result<Survivor, RestartRefusal> {
        let address = self.address;
        let validator = state.validator(&address).ok_or(RestartRefusal::NotRegistered(address, state.shard()))?;
        let known = state.set().member(&address).map_or(&validator.key, |member| &member.key);
        Ok(Survivor { address, key: self.new_key.as_ref().unwrap_or(known).clone() })
    }
}

/// Has the node go on by the restart from its next start. With `replace`, it drops a rival that it has not run.
/// Returns the node's last decided height.
pub fn adopt(config: &Config, restart: &Restart, replace: bool) -> Result<u64, RestartRefusal> {
    let mut alone = Genesis::new(config.genesis.spec().clone()).expect("it was checked when it was read");
    alone.adopt(restart.clone())?;
    if restart.domain.shard != config.shard {
        return Err(RestartRefusal::OtherShard { theirs: restart.domain.shard, ours: config.shard });
    }
    let Stopped { recovered, signed, _lock } = Stopped::open(config).or_else(|failure| match failure {
        // Its blocks or its snapshot may rest on this very restart, whose file was lost.
        RestartRefusal::Store(StoreError::MissingRestart(_) | StoreError::Damaged { .. }) => {
            let mut config = config.clone();
            config.genesis.adopt(restart.clone()).map_err(|_| failure)?;
            Stopped::open(&config)
        }
        failure => Err(failure),
    })?;
    let (state, folder) = (&recovered.state, config.restarts_dir());
    let mut rivals = read_restarts(&folder)?;
    rivals.retain(|(_, held)| alone.clone().adopt(held.clone()).is_err());
    if let Some((_, rival)) = rivals.iter().find(|(_, rival)| rival.height() <= state.height()) {
        return Err(RestartRefusal::RivalHasRun(rival.hash()));
    }
    conflict::find(&recovered, restart)?;
    let is_held = config.genesis.restarts_of(config.shard).iter().any(|held| held.hash() == restart.hash());
    // Otherwise those votes are of the restarted shard.
    if !is_held && state.height() < restart.height() && signed > restart.height() {
        return Err(Conflict::SignedBeyond(signed).into());
    }
    reproduce(state, restart)?;
    for (path, rival) in rivals {
        if !replace {
            return Err(RestartRefusal::Replaces(rival.hash()));
        }
        std::fs::remove_file(&path).map_err(|cause| FileError::new(&path, cause))?;
    }
    keep_restart(&folder, restart)?;
    Ok(state.height())
}

/// A node that is level with the restart makes it again, so that it cannot diverge on it later.
fn reproduce(state: &State, restart: &Restart) -> Result<(), RestartRefusal> {
    let kept = restart.precommitted.as_ref().filter(|kept| kept.block.header.height == state.height() + 1);
    let state = match kept {
        Some(kept) => after(state, &kept.block)?,
        None if state.height() + 1 == restart.height() => state.clone(),
        None => return Ok(()),
    };
    let members = restart.block.body.restart.iter().flat_map(|set| set.members());
    let survivors: Vec<_> =
        members.map(|member| Survivor { address: member.address, key: member.key.clone() }).collect();
    let ours = restart_of(&state, restart.precommitted.clone(), &survivors)?;
    (ours == *restart).then_some(()).ok_or(RestartRefusal::NotReproduced)
}

/// Whether a node may start: its home's restarts must be those of its chain, however they got there.
pub fn check_home(config: &Config, recovered: &Recovered) -> Result<(), RestartRefusal> {
    let held = config.genesis.restarts_of(config.shard);
    for restart in &held {
        conflict::find(recovered, restart).map_err(|conflict| RestartRefusal::Contradicted {
            folder: config.restarts_dir(),
            restart: restart.hash(),
            conflict,
        })?;
    }
    match recovered.state.last_restart(config.shard) {
        Some(last) if held.iter().all(|restart| restart.hash() != last.hash) => {
            Err(StoreError::MissingRestart(last.hash).into())
        }
        _ => Ok(()),
    }
}
