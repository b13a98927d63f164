//! Serves HTTP or gRPC to clients that nobody vouches for, within limits on rates, connections, memory
//! and open files. hyper does the protocols, with their timeouts and their limits for one connection.

mod call;
mod clients;
mod host;
mod long_head;
mod open_files;
mod origins;
mod protocol;
mod server;
#[cfg(test)]
mod tests;

pub use call::{Call, TooMuchOpen};
pub use host::{Host, RateLimit};
pub use open_files::{TooFewFiles, fit_connections};
pub use origins::Origins;
pub use protocol::{IDLE_TIMEOUT, Protocol};
pub use server::Server;
