//! The ledger's promises, on chains that the fixture certifies.

mod account_keys;
mod blocks;
mod books;
mod captor;
mod channel;
mod delegation;
mod following;
mod forgery;
mod governance;
mod grants;
mod limits;
mod payments;
mod random;
mod restarts;
mod seats;
mod slashing;
mod staking;
mod stops;
mod support;
mod trust;
mod versions;
