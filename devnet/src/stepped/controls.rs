//! What a test can tell a stepped devnet, and what it hears back.

use neurochain_shared::ShardId;
use neurochain_stepping::Mode;
use serde::{Deserialize, Serialize};

/// Over HTTP, a variant's name is the path and its fields are the body.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub enum Control {
    Advance {
        shard: ShardId,
        #[serde(default = "one")]
        blocks: u64,
    },
    Settle {},
    Hold {
        from: ShardId,
        to: ShardId,
    },
    Drop {
        from: ShardId,
        to: ShardId,
    },
    Repeat {
        from: ShardId,
        to: ShardId,
    },
    Release {
        from: ShardId,
        to: ShardId,
    },
    /// The save without a name is the genesis at first.
    Save {
        name: Option<String>,
    },
    Revert {
        name: Option<String>,
    },
    /// Changes nothing.
    Status {},
}

fn one() -> u64 {
    1
}

/// The devnet after a control.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Standing {
    /// By shard.
    pub heights: Vec<u64>,
    /// Those that do not carry as usual.
    pub legs: Vec<Leg>,
    /// The names that `revert` takes.
    pub saves: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Leg {
    pub from: ShardId,
    pub to: ShardId,
    pub mode: Mode,
}
