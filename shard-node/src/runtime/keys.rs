//! Keeps the transport abreast of the chain's keys: which have a validator's place, and which is ours.

use std::collections::BTreeSet;
use std::sync::Arc;

use neurochain_ledger::State;
use neurochain_shared::{Hash, SecretKey};
use tokio::sync::watch;

use crate::p2p::Transport;
use crate::peer::identity;
use crate::store::View;

/// An observer has no `keys`, since it must not take a validator's place among peers.
pub(super) fn first_identity(keys: &[SecretKey], state: &State) -> SecretKey {
    identity(keys, state, None).or(keys.first()).cloned().unwrap_or_else(SecretKey::generate)
}

pub(super) async fn follow(
    mut views: watch::Receiver<Arc<View>>,
    keys: Vec<SecretKey>,
    transport: Transport,
    validator_keys: watch::Sender<BTreeSet<Hash>>,
) {
    while views.changed().await.is_ok() {
        let view = views.borrow_and_update().clone();
        let current = view.state.validator_keys();
        if *validator_keys.borrow() != current {
            validator_keys.send_replace(current);
        }
        if let Some(key) = identity(&keys, &view.state, view.parent.as_ref()) {
            transport.use_key(key);
        }
    }
}
