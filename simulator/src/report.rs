//! What a run found, and how much it met on the way.

use std::fmt;
use std::time::Duration;

use neurochain_shared::Hash;
use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    pub seed: u64,
    /// Covers every decided block, and the time and place of every event.
    pub digest: Hash,
    /// Virtual time until it settled or failed.
    pub elapsed: Duration,
    /// The part of that which came after the faults.
    pub settling: Duration,
    pub violation: Option<Violation>,
    pub tally: Tally,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Violation {
    pub check: Check,
    pub detail: String,
}

/// The promises that a run tests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Check {
    /// All nodes of a shard decide the same blocks and reach the same states.
    Agreement,
    /// Distinct members with over two thirds of the power signed each decided block.
    Quorum,
    /// From version 2, no change of set or version leaves the keys that run without a quorum.
    LiveQuorum,
    /// An honest validator signs one value in each step.
    DoubleSigning,
    /// An honest validator gives up its lock only for a later quorum of prevotes.
    Locking,
    /// An honest validator never takes its own votes for those of a second process.
    FalseAlarm,
    /// A node starts after any crash, with all that it had signed or reported.
    Durability,
    /// Every coin is accounted for, and each balance is the sum of its events.
    Books,
    /// A transfer is credited or refunded, once, and only as its source decided.
    OneOutcome,
    /// From version 2, a shard credits from another no more than a bucket, its refill and what committed the other way.
    Bound,
    /// A shard of which over a third checks the source credits only what the source's true history has committed.
    InventedCoins,
    /// No channel between honest shards is frozen.
    FalseFreeze,
    /// A lock that is not committed is refunded in the very block of its deadline.
    RefundHeight,
    /// Only offenders are slashed, by the right amount, and a jail term is exact.
    Slashing,
    /// What a node tells a wallet is true.
    Status,
    /// Once the faults end, every node catches up and votes, and every transfer settles.
    Liveness,
    /// Once the faults end, no height outlasts more than a few honest proposals.
    Progress,
    /// Nothing panics.
    Panic,
}

pub(crate) type Checked<T = ()> = Result<T, Violation>;

impl Check {
    pub(crate) fn broken(self, detail: impl ToString) -> Violation {
        Violation { check: self, detail: detail.to_string() }
    }
}

/// Fails the run under a [`Check`] unless the condition holds.
macro_rules! require {
    ($check:ident, $holds:expr, $($detail:tt)+) => {
        if !$holds {
            return Err($crate::Check::$check.broken(format!($($detail)+)).into());
        }
    };
}
pub(crate) use require;

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

macro_rules! tally {
    ($($(#[$doc:meta])* $name:ident,)+) => {
        /// How often each thing happened. A zero means that the runs say nothing about it.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
        pub struct Tally {
            $($(#[$doc])* pub $name: u64,)+
        }

        impl Tally {
            /// Each count under its field's name.
            pub fn counts(&self) -> Vec<(&'static str, u64)> {
                vec![$((stringify!($name), self.$name),)+]
            }

            fn add(&mut self, other: &Self) {
                $(self.$name += other.$name;)+
            }
        }
    };
}

tally! {
    blocks,
    /// Decided after round 0.
    late_blocks,
    /// Decided in a later round than the one that built them, because validators were locked on them.
    reproposed_blocks,
    /// Across shards.
    transfers_credited,
    transfers_refunded,
    /// Refunded at once, because their channel was full.
    transfers_bounced,
    transfers_over_limit,
    crashes,
    /// Those of the crashes that struck within a disk operation.
    disk_failures,
    /// Stranded nodes that started from a peer's snapshot.
    snapshot_starts,
    hostile_deliveries,
    /// Transfers that a captor invented, and that a shard paid.
    forgeries_credited,
    headers_checked,
    freezes,
    pauses,
    resumptions,
    realignments,
    set_changes,
    slashes,
    returns_from_jail,
    versions_begun,
    /// Nodes that stopped at a version that they did not run, until their operator upgraded them.
    outdated_nodes,
    /// Validators' nodes that were lost for good.
    deaths,
    /// For absence.
    seats_lost,
    seats_regained,
    /// Changes of set that would have left the live keys without a quorum.
    changes_that_waited,
    /// Registered, or named to replace another.
    keys_never_run,
    delegations,
    delegations_moved,
    delegations_released,
    /// By delegators.
    rewards_claimed,
    min_stake_raises,
    fee_raises,
    /// Of accounts.
    key_changes,
    /// Signed by other keys than the account's first alone.
    shared_transactions,
    /// Byzantine validators that stopped cheating, because the faulty had reached a third of a set.
    cheats_reformed,
    restarts,
    /// By another shard.
    restarts_accepted,
    hidden_validators,
    /// Signed answers that a validator gave through sentries to one that had started.
    testimonies,
    real_signature_runs,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Summary {
    pub runs: u64,
    pub failures: u64,
    /// Over the runs' digests, in order.
    pub digest: Hash,
    pub failed: Vec<Failure>,
    pub tally: Tally,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Failure {
    pub seed: u64,
    /// Virtual time.
    pub at_ms: u64,
    #[serde(flatten)]
    pub violation: Violation,
}

impl Summary {
    pub fn add(&mut self, Run { seed, digest, elapsed, violation, tally, .. }: Run) {
        self.runs += 1;
        self.digest = Hash::of_parts(&[&self.digest.0, &digest.0]);
        self.tally.add(&tally);
        self.failed.extend(violation.map(|violation| Failure { seed, at_ms: elapsed.as_millis() as u64, violation }));
        self.failures = self.failed.len() as u64;
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, at_ms, violation: Violation { check, detail } } = self;
        write!(f, "seed {seed} fails the {check} check at {at_ms} ms: {detail}")
    }
}
