//! Keeps the transport abreast of the chain's keys: which have a validator's place, and which is ours.

use std::collections::BTreeSet;
use std::sync::Arc;

use neurochain_ledger::State;
use neurochain_shared::{Hash, SecretKey};
use tokio::sync::watch;

use crate::p2p::{Endorsement, Transport};
use crate::peer::{identity, identity_among};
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
            transport.use_key(key, None);
        }
    }
}

/// For a node whose consensus keys are with a signer.
pub(super) async fn follow_endorsed(
    mut views: watch::Receiver<Arc<View>>,
    node_key: SecretKey,
    mut endorsements: watch::Receiver<Vec<Endorsement>>,
    transport: Transport,
) {
    while tokio::select! { changed = views.changed() => changed, changed = endorsements.changed() => changed }.is_ok() {
        let (view, held) = (views.borrow_and_update().clone(), endorsements.borrow_and_update().clone());
        if let Some(endorsement) = identity_among(&held, |by| &by.key, &view.state, view.parent.as_ref()) {
            transport.use_key(&node_key, Some(endorsement));
        }
    }
}
