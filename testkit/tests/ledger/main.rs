//! The ledger's promises, on chains that the fixture certifies, and the in-process network.

mod blocks;
mod channel;
mod following;
mod forgery;
mod governance;
mod limits;
mod local;
mod payments;
mod random;
mod slashing;
mod staking;
mod support;
mod trust;
