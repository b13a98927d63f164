//! Carries deliveries between shards. A relayer holds no keys and no files, and trusts only the genesis.
//!
//! [`Relayer`] makes every decision and does no I/O. [`run`] gives it gRPC, a clock and an HTTP port.

mod rules;
mod service;

pub use rules::{
    Action, Answer, Call, Clearing, Event, Fault, Relayer, Report, Route, RouteState, RouteStatus, STALLED_AFTER,
    Stuck, Update,
};
pub use service::{DEFAULT_HTTP_LISTEN, Error, Options, run};
