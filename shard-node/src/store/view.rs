//! The chain as of one durable block: what clients are told.

use std::sync::OnceLock;

use neurochain_ledger::{Outbox, State};
use neurochain_shared::CertifiedHeader;

use crate::replica::Decided;

pub struct View {
    pub state: State,
    /// The block that led to `state`. `None` at the genesis.
    pub tip: Option<CertifiedHeader>,
    /// The newest certified state, whose root `tip` holds. `None` until a block follows the genesis or a snapshot.
    pub parent: Option<State>,
    /// The block that led to `parent`.
    pub(super) parent_tip: Option<CertifiedHeader>,
    outbox: OnceLock<Outbox>,
}

impl View {
    pub(super) fn new(state: State, tip: Option<CertifiedHeader>) -> Self {
        Self { state, tip, parent: None, parent_tip: None, outbox: OnceLock::new() }
    }

    pub(super) fn after(&self, decided: &Decided) -> Self {
        let next = Self::new(decided.committed.state.clone(), Some(decided.certified_header()));
        Self { parent: Some(decided.committed.parent.clone()), parent_tip: self.tip.clone(), ..next }
    }

    pub fn height(&self) -> u64 {
        self.state.height()
    }

    pub fn outbox(&self) -> &Outbox {
        self.outbox.get_or_init(|| Outbox::of(&self.state))
    }
}
