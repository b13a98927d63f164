//! Networks of real processes on this host: a folder laid out from a [`Plan`], and its supervisor.
//!
//! ```no_run
//! # async fn example() -> Result<(), neurochain_devnet::DevnetError> {
//! use neurochain_devnet::{Devnet, Plan, Program};
//!
//! let devnet = Devnet::create("devnet".as_ref(), &Plan::new(2, 4), Program::new("neurochain"))?;
//! devnet.start("all").await?;
//! devnet.stop("relayer").await?;
//! # Ok(())
//! # }
//! ```

pub mod control;
mod delay;
pub mod demo;
pub mod faucet;
mod layout;
mod plan;
mod ports;
mod process;
mod ready;
mod refusal;
pub mod stepped;
mod supervisor;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitStatus;

use neurochain_files::FileError;
use neurochain_node::config::ConfigError;
use neurochain_node::stepped::SteppedError;
use neurochain_shared::GenesisError;

pub use delay::Delay;
pub use layout::{AccountEntry, Layout, NodeEntry, RelayerEntry, Role};
pub use plan::{Plan, STARTING_BALANCE};
pub use process::{ProcessState, Program};
pub use ready::http_client;
pub use supervisor::{ALL, Devnet, RELAYER};

#[derive(Debug, thiserror::Error)]
pub enum DevnetError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Genesis(#[from] GenesisError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Stepped(#[from] SteppedError),
    #[error("a devnet has at most {limit} nodes, not {0}", limit = plan::MAX_NODES)]
    TooManyNodes(u64),
    #[error("{} holds no devnet: make one with `neurochain devnet up --dir` or `init --dir`", .0.display())]
    NotADevnet(PathBuf),
    #[error("the devnet in {} is already running", .0.display())]
    AlreadyRunning(PathBuf),
    #[error("the devnet in {} is not running: start it with `neurochain devnet up`", .0.display())]
    NotRunning(PathBuf),
    #[error("there are not enough free loopback ports")]
    NoFreePorts,
    #[error("{name} needs {address}, which another program uses: stop that one, or make a new devnet")]
    PortTaken { name: String, address: SocketAddr },
    #[error("the devnet has no {name:?}: name all, relayer, shard-0 to shard-{last_shard}, or a node like {node}")]
    UnknownName { name: String, last_shard: u32, node: String },
    #[error("{name} ended ({status}). Its log, {}, ends with: {last_line}", log.display())]
    Ended { name: String, status: ExitStatus, log: PathBuf, last_line: String },
    #[error("{name} is not ready after {seconds} s: {lacking}. Its log is {}", log.display())]
    NotReady { name: String, seconds: u64, lacking: String, log: PathBuf },
    #[error("the devnet in {} has run without --stepped: use a new folder", .0.display())]
    NotStepped(PathBuf),
    #[error("the devnet in {} makes its own blocks: this needs one from `devnet up --stepped`", .0.display())]
    NoControls(PathBuf),
    #[error("the devnet in {} is stepped, and has no processes: to cut a shard off, `hold` its legs", .0.display())]
    NoProcesses(PathBuf),
    #[error("the devnet in {} was made without a faucet: use a new folder, or pay from one of its accounts", .0.display())]
    NoFaucet(PathBuf),
    #[error("a devnet listens on loopback only, not at {0}")]
    NotLoopback(String),
    /// What went wrong in the supervisor, when another process asked.
    #[error("{0}")]
    Reported(String),
}
