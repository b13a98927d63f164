//! A devnet whose shards make blocks only when they are told to. It runs inside the calling process, and in memory.
//!
//! ```no_run
//! # async fn example() -> Result<(), neurochain_devnet::DevnetError> {
//! use neurochain_devnet::stepped::{self, Control};
//!
//! stepped::send("devnet".as_ref(), &Control::Hold { from: 1, to: 0 })?;
//! let standing = stepped::send("devnet".as_ref(), &Control::Advance { shard: 0, blocks: 11 })?;
//! assert_eq!(standing.heights[0], 11);
//! # Ok(())
//! # }
//! ```

mod controls;
mod journals;
mod network;
mod port;

use neurochain_files::NetworkFile;
use neurochain_node::config::{Config, DATA_DIR, Environment, Settings};
use neurochain_node::stepped::SteppedShard;
pub use neurochain_stepping::Mode;
use tokio::net::TcpListener;

pub use self::controls::{Control, Leg, Standing};
use self::network::Network;
pub use self::port::send;
use crate::layout::socket;
use crate::{Devnet, DevnetError, Layout};

/// Its nodes' ports answer from its start, and its control port once [`Self::serve`] runs.
pub struct Stepped {
    network: Network,
    listener: TcpListener,
}

/// Makes the folder a stepped devnet's, for good. A folder that has run with consensus has another chain.
pub fn convert(layout: &mut Layout) -> Result<(), DevnetError> {
    if layout.nodes.iter().any(|node| node.home.join(DATA_DIR).exists()) {
        return Err(DevnetError::NotStepped(layout.dir().into()));
    }
    NetworkFile::mark_stepped(&layout.network)?;
    // There is no relayer to need that port.
    layout.control = Some(layout.relayer.http.clone());
    Ok(layout.write()?)
}

impl Stepped {
    /// Starts every shard at the genesis, with the settings of the nodes' homes. Needs a multi-threaded runtime.
    pub async fn start(devnet: &mut Devnet) -> Result<Self, DevnetError> {
        convert(&mut devnet.layout)?;
        let (layout, mut shards) = (devnet.layout(), Vec::new());
        for shard in 0..layout.shards() {
            let load = |home| Config::load(home, Settings::default(), &Environment::default()).map(|loaded| loaded.0);
            let configs = layout.nodes_of(shard).map(|node| load(&node.home)).collect::<Result<_, _>>()?;
            shards.push(SteppedShard::start(configs).await?);
        }
        let address = socket(&layout.relayer.http).filter(|address| address.ip().is_loopback());
        let address = address.ok_or_else(|| DevnetError::NotLoopback(layout.relayer.http.clone()))?;
        let network = Network::new(shards, layout.network_file()?.stepped_journals())?;
        Ok(Self { network, listener: TcpListener::bind(address).await? })
    }

    /// Never returns.
    pub async fn serve(self) {
        port::serve(self.listener, self.network).await;
    }
}
