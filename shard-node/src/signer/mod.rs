//! The rules of a remote signer, which holds a validator's consensus keys on another host. No I/O.
//!
//! It takes no node's word. It follows the shard as a light client, and signs only what a correct validator could at
//! the height that is being decided. So any number of nodes may ask it at once.

mod protocol;
mod queue;
mod record;
mod signatory;

pub use self::protocol::{Answer, Position, Request, Signed};
pub(crate) use self::protocol::{Hello, MAX_FRAME_BYTES, VERSION, Welcome};
pub use self::queue::{Errand, RequestQueue};
pub use self::record::Record;
pub use self::signatory::{Handover, Keep, Signatory};
