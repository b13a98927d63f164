//! What clients can ask: gRPC for wallets and relayers, HTTP for people and monitors.
//!
//! Every answer comes from a block that is already on the disk. No request can change a setting or
//! make the node sign.

mod backend;
mod explorer;
mod feed;
mod grpc;
mod http;
mod metrics;
mod process_metrics;
mod proofs;
mod records;
mod servers;
mod switch;

pub(crate) use self::backend::Backend;
pub(crate) use self::metrics::Metrics;
pub(crate) use self::process_metrics::measure_usage;
pub use self::servers::ListenError;
pub(crate) use self::servers::{Listeners, reload_tls};
pub(crate) use self::switch::Switch;
