//! The genesis ceremony: operators sign entries, and anyone can assemble them into the same genesis.

mod assemble;
mod entry;
mod file;
mod key_proof;
mod terms;

pub use assemble::{Ceremony, CeremonyError, Launch};
pub use entry::{Entry, EntryError, GrpcUrl, SignedEntry};
pub use file::{read_entry, write_entry};
pub use key_proof::KeyProof;
pub use terms::Terms;
