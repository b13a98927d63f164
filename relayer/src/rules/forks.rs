//! Noticing that a shard has certified two headers at one height.

use std::collections::VecDeque;
use std::time::Duration;

use neurochain_shared::{CertifiedHeader, ChannelPosition, ChannelState, Delivery, SetHistory};

use super::view::View;

/// Enough for endpoints that are a block or two apart.
const RECENT_HEADERS: usize = 4;
/// A proof that has frozen nothing after this long is one that a vote has forgiven. Other deliveries wait for it.
const WORTH_TRYING: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Forks {
    /// From any endpoint, and not all verified.
    recent: VecDeque<CertifiedHeader>,
    found: Option<Fork>,
    /// The set and the height of the last proof. An endpoint could show a forgiven one again and again.
    tried: (u64, u64),
}

struct Fork {
    proof: Delivery,
    first_set: u64,
    until: Duration,
}

impl Forks {
    /// Costs no signature check unless two headers differ.
    pub fn observe(&mut self, view: &View, sets: &mut SetHistory, now: Duration) {
        let Some((delivery, outbox)) = view.delivery.as_ref().and_then(|it| Some((it, it.outbox.as_ref()?))) else {
            return;
        };
        let header = &outbox.certified.header;
        let place = (header.set.number, header.height);
        if place <= self.tried || self.recent.iter().any(|known| known.header == *header) {
            return;
        }
        for rival in self.recent.iter().filter(|known| known.header.height == header.height) {
            let mut proof = delivery.clone();
            if let Some(outbox) = &mut proof.outbox {
                (outbox.packets, outbox.rival) = (Vec::new(), Some(Box::new(rival.clone())));
            }
            if self.found.is_none() && sets.follow_delivery(&view.request.start, &proof).is_ok() {
                self.tried = place;
                self.found = Some(Fork { proof, first_set: view.request.trusted_set(), until: now + WORTH_TRYING });
            }
        }
        self.recent.push_front(outbox.certified.clone());
        self.recent.truncate(RECENT_HEADERS);
    }

    /// Forgets a proof that has done its work, or never will.
    pub fn review(&mut self, destination: ChannelPosition, now: Duration) {
        self.found.take_if(|fork| destination.state != ChannelState::Open || fork.until <= now);
    }

    /// The proof, if a destination at `position` trusts the set that forked, or can follow it there.
    pub fn proof_for(&self, position: ChannelPosition) -> Option<&Delivery> {
        let Fork { proof, first_set, .. } = self.found.as_ref()?;
        let forked_set = proof.outbox.as_ref()?.certified.header.set.number;
        (position.flow.is_some() && (*first_set..=forked_set).contains(&position.trusted_set)).then_some(proof)
    }
}
