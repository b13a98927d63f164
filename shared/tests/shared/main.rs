//! The promises of the shared types, tested through the public API.

mod account_keys;
mod certificates;
mod codes;
mod decoders;
mod following;
mod genesis;
mod merkle;
mod names;
mod pinned;
mod properties;
mod signatures;
mod state_tree;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

fn rng(seed: u64) -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(seed)
}
