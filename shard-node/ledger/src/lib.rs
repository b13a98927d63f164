//! The ledger's rules: a state and a block give a new state, events and an outbox.
//!
//! Nothing here does I/O or reads a clock. A [`State`] is immutable and cheap to clone;
//! [`BlockBuilder`] makes a block on top of one, [`execute`] checks someone else's, and
//! [`Executed::commit`] gives the next state.

mod audit;
mod builder;
mod channel;
mod draft;
mod entry;
mod epoch;
mod error;
mod execute;
mod genesis;
mod outbox;
mod participation;
mod slashing;
mod staking;
mod standing;
mod state;
mod transaction;
mod verified;

pub use audit::Audit;
pub use builder::BlockBuilder;
pub use channel::{Channel, ChannelSummary};
pub use entry::{Change, Key, Tip, Treasury, Value};
pub use error::{BlockError, StateError, TransactionError};
pub use execute::{Committed, Executed, execute, execute_with, replay};
pub use neurochain_shared::Standing;
pub use outbox::Outbox;
pub use participation::{Participation, TRUST_WINDOW_BLOCKS};
pub use staking::Validator;
pub use state::State;
pub use verified::{Verifications, VerifiedDelivery, VerifiedSignature, VerifiedTransaction};
