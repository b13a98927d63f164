//! How a node says that it is doing.

use crate::named::named_enum;

named_enum! {
    /// The `status` of `/health` and `GetStatus`.
    NodeStatus {
        Ok = "ok",
        /// A validator that follows its shard, with a clock far from the others'.
        WrongClock = "wrong_clock",
        Syncing = "syncing",
        Stalled = "stalled",
        /// No peer holds the blocks that it needs.
        Stranded = "stranded",
        Diverged = "diverged",
        /// Its release does not run the shard's protocol version.
        Outdated = "outdated",
    }
}
