//! One real replica, with real signatures and where it matters a real store, among scripted peers.

mod check;
mod divergence;
mod durability;
mod flow;
mod health;
mod history;
mod hostile;
mod late;
mod mempool;
mod names;
mod pace;
mod restart;
mod restored;
mod rig;
mod rooms;
mod rounds;
mod schedules;
mod sentries;
mod sharding;
mod signer;
mod snapshots;
mod stored_state;
mod sync;
mod transfers;
mod twins;
mod verifications;
