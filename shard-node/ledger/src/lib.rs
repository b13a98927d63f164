//! The ledger's rules: a state and a block give a new state, events and an outbox.
//!
//! Nothing here does I/O or reads a clock. A [`State`] is immutable and cheap to clone;
//! [`BlockBuilder`] makes a block on top of one, [`execute`] checks someone else's, and
//! [`Executed::commit`] gives the next state. A node lends a state its disk as a [`Storage`].

mod account_keys;
mod attendance;
mod audit;
mod builder;
mod channel;
mod consensus_keys;
mod delegation;
mod draft;
mod entry;
mod epoch;
mod error;
mod execute;
mod genesis;
mod governance;
mod margin;
mod notes;
mod outbox;
mod participation;
mod pieces;
mod public_keys;
mod recent;
mod restart;
mod seats;
mod slashing;
mod staking;
mod standing;
mod state;
mod storage;
mod transaction;
mod verified;
mod version;

pub use attendance::{Attendance, LIVE_BLOCKS};
pub use audit::Audit;
pub use builder::{BlockBuilder, PROPOSED_CHANGES};
pub use channel::{Ballot, Channel, ChannelSummary, ChannelVotes, Flow, Reception, Stop};
pub use delegation::{
    Cohort, Commission, Delegation, DelegationError, MAX_WAITING_CHANGES, Pool, RELEASES_PER_BLOCK, Rise,
};
pub use entry::{Change, Key, Tip, Treasury, Value};
pub use error::{BlockError, ChannelVoteError, NoteError, StateError, SurvivorError, TransactionError};
pub use execute::{Committed, Executed, execute, execute_with, replay};
pub use margin::Margin;
pub use neurochain_shared::Standing;
pub use notes::{Announcement, Candidacy};
pub use outbox::Outbox;
pub use participation::{Participation, TRUST_WINDOW_BLOCKS};
pub use pieces::{StateCheck, StatePiece};
pub use restart::Survivor;
pub use staking::Validator;
pub use standing::Wait;
pub use state::State;
pub use storage::{PageRecord, Storage};
pub use verified::{Verifications, VerifiedDelivery, VerifiedSignature, VerifiedTransaction};
pub use version::{Protocol, Upgrade};
