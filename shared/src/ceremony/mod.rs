//! The genesis ceremony: operators sign entries, and anyone can assemble them into the same genesis.

mod assemble;
mod entry;
mod terms;

pub use assemble::{Ceremony, CeremonyError, Launch};
pub use entry::{Entry, EntryError, GrpcUrl, SignedEntry};
pub use terms::Terms;
