//! The benchmark: real processes with default settings, measured against the cost of verifying signatures.

mod large;
mod load;
mod report;
mod signers;
mod supply;
mod trials;
mod usage;

use std::num::NonZero;
use std::time::Duration;

use neurochain_devnet::{ALL, Delay, Devnet, DevnetError, Plan, Program, RELAYER};
use neurochain_shared::Parameters;
use neurochain_wallet::Client;

use self::load::Load;
pub use self::report::{Faults, Idle, LargeState, Latency, Outage, Overload, Report, Sample};
use self::supply::{Supply, verification_time};
use self::trials::Bench;

#[derive(Clone, Debug)]
pub struct Options {
    pub shards: u32,
    /// On each shard.
    pub validators: usize,
    pub cross_shard_percent: u8,
    /// Of each phase under load.
    pub duration: Duration,
    /// Of each payment, from 1 to 256.
    pub outputs: usize,
    /// Over all shards. They take turns.
    pub senders: usize,
    /// Over all shards, the senders included.
    pub accounts: usize,
    /// Of every message in each direction, between nodes and from and to the relayer and the senders.
    pub delay: Duration,
    pub overload: bool,
    /// Also sets a short history.
    pub soak: Option<Duration>,
    pub outage: bool,
    pub faults: bool,
    pub empty_blocks: bool,
    /// Counts empty blocks again, with remote signers.
    pub signers: bool,
    /// The accounts that payments open before the state is measured again.
    pub growth: Option<usize>,
}

#[derive(Debug, thiserror::Error)]
pub enum BenchError {
    #[error("{0}")]
    Impossible(&'static str),
    #[error(transparent)]
    Devnet(#[from] DevnetError),
    #[error(transparent)]
    Wallet(#[from] neurochain_wallet::Error),
    #[error(transparent)]
    Connection(#[from] neurochain_proto::EndpointError),
    #[error("a node failed a call: {0}")]
    Call(#[from] tonic::Status),
    #[error("a node refused a payment for good: {0}")]
    Refused(String),
    #[error("the network is stuck, with {0} payments under way")]
    Stuck(usize),
    #[error("every payment was refunded: the machine is too slow for this network")]
    NothingCredited,
    #[error("the export of a snapshot failed")]
    Export,
    #[error("a signer could not be set up: {0}")]
    Signer(String),
}

const SOAK_HISTORY_BLOCKS: u64 = 200;

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get)
}

impl Options {
    fn plan(&self) -> Result<Plan, BenchError> {
        if self.senders < self.shards as usize {
            return Err(BenchError::Impossible("each shard needs a sender, so --senders must be at least --shards"));
        }
        if self.accounts < self.senders {
            return Err(BenchError::Impossible("--accounts includes the senders, so it must be at least --senders"));
        }
        if self.shards == 1 && (self.cross_shard_percent > 0 || self.faults) {
            return Err(BenchError::Impossible("transfers between shards need at least 2 shards"));
        }
        if (self.outage || self.faults) && self.validators < 4 {
            return Err(BenchError::Impossible("a shard needs 4 validators to go on without one"));
        }
        if self.growth.is_some() && (self.shards > 1 || self.outputs > 1 || self.outage || self.empty_blocks) {
            return Err(BenchError::Impossible("--grow needs 1 shard and 1 output, and no --outage or --empty-blocks"));
        }
        let mut plan = Plan { parameters: Parameters::default(), ..Plan::new(self.shards, self.validators) };
        plan.settings.sync_history_blocks = self.soak.map(|_| SOAK_HISTORY_BLOCKS);
        Ok(plan)
    }
}

/// However it ends, also if it is dropped halfway, its processes and its folder are gone.
pub async fn run(options: &Options, program: Program, progress: &dyn Fn(&str)) -> Result<Report, BenchError> {
    let plan = options.plan()?;
    let verification = verification_time().as_secs_f64();
    let limit_tx_per_s = cores() as f64 / (options.validators as f64 * verification);
    progress("making keys and starting the network");
    let supply = Supply::new(options);
    let dir = tempfile::Builder::new().prefix("neurochain-bench-").tempdir().map_err(DevnetError::from)?;
    let devnet = Devnet::create(dir.path(), &Plan { funded: supply.accounts(), ..plan }, program.clone())?;
    let _delay =
        if options.delay.is_zero() { None } else { Some(Delay::insert(devnet.layout(), options.delay).await?) };
    devnet.start(ALL).await?;
    if options.shards == 1 {
        devnet.stop(RELAYER).await?;
    }
    let network = devnet.layout().network_file().map_err(DevnetError::from)?;
    let (client, load) = (Client::new(&network)?, Load::connect(&network.shards, None).await?);
    let mut bench =
        Bench { options, devnet: &devnet, shards: &network.shards, client: &client, supply, load, progress };

    let idle = bench.idle().await?;
    let (top, cpu_us_per_tx) = bench.top_rate(limit_tx_per_s).await?;
    let tx_per_s = top.per_second;
    let (half, blocks_per_s) = bench.half_rate(tx_per_s).await?;
    let _signers;
    Ok(Report {
        cores: cores(),
        verification_us: verification * 1e6,
        limit_tx_per_s,
        tx_per_s,
        outputs_per_s: tx_per_s * options.outputs as f64,
        refund_rate: top.refund_rate(),
        cpu_us_per_tx,
        latency_ms: half.latency(),
        peak_rss_mib: bench.largest(|pid| usage::memory_mib(pid, "VmHWM")),
        idle,
        overload: if options.overload { Some(bench.overload(tx_per_s).await?) } else { None },
        soak: if let Some(duration) = options.soak { Some(bench.soak(tx_per_s, duration).await?) } else { None },
        outage: if options.outage { Some(bench.outage(tx_per_s, blocks_per_s).await?) } else { None },
        faults: if options.faults { Some(bench.faults(tx_per_s).await?) } else { None },
        empty_blocks_per_s: if options.empty_blocks { Some(bench.empty_blocks().await?) } else { None },
        empty_blocks_with_signers_per_s: if options.signers {
            let rate;
            (rate, _signers) = bench.with_signers(&program).await?;
            Some(rate)
        } else {
            None
        },
        large_state: match options.growth {
            Some(growth) => Some(bench.large_state(growth, (tx_per_s, limit_tx_per_s), &program).await?),
            None => None,
        },
        audit: client.audit().await?,
    })
}
