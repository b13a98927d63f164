//! The most that is read of a file. docs/configuration.md states them.

/// Any file that does not grow with use. The largest is a network file: 64 shards of 128 nodes take 1 MiB.
pub const SMALL_BYTES: u64 = 4 << 20;
/// A list of payments: 100,000 rows of 670 bytes. Also a devnet's list of its nodes and accounts.
pub const LIST_BYTES: u64 = 64 << 20;
/// A restart, which can hold the largest block of a network of 64 shards, in hex.
pub const RESTART_BYTES: u64 = 128 << 20;
/// A file from `--sign-to`: the longest list of payments under 16 keys, in hex.
pub const BUNDLE_BYTES: u64 = 128 << 20;
/// A genesis, which grows with its accounts, and a receipt, which grows with its shard's history.
pub const LARGE_BYTES: u64 = 1 << 30;
