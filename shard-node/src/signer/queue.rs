//! What a node has yet to tell its signer. It stays small however long the signer is away.

use std::collections::VecDeque;

use neurochain_shared::CertifiedHeader;

use super::Request;

/// Many rounds' worth. The oldest give way.
const MAX_REQUESTS: usize = 128;
/// A slow twin's votes come this many heights late.
const SEEN_HEIGHTS: u64 = 3;

#[derive(Default)]
pub struct RequestQueue {
    /// The last two decided headers. The older one lets a precommit go out after its block is decided.
    tips: VecDeque<CertifiedHeader>,
    has_new_tip: bool,
    /// Each with whether the present connection has carried it.
    requests: VecDeque<(Request, bool)>,
    /// Peers cause these, so they must crowd out no vote. Each is asked once, since its asker repeats itself.
    testimonies: VecDeque<Request>,
}

pub struct Errand {
    /// The signer must have followed the shard up to here first.
    pub tip: Option<CertifiedHeader>,
    pub request: Option<Request>,
}

impl RequestQueue {
    pub fn add(&mut self, decided: impl IntoIterator<Item = CertifiedHeader>, requests: Vec<Request>) {
        for tip in decided {
            self.tips.truncate(1);
            self.tips.push_front(tip);
            self.has_new_tip = true;
        }
        for request in requests {
            match request {
                Request::Testimony(_) => self.testimonies.push_front(request),
                // Any peer can show a vote again and again.
                Request::Seen(_) if self.requests.iter().any(|(held, _)| *held == request) => {}
                _ => self.requests.push_back((request, false)),
            }
        }
        self.testimonies.truncate(MAX_REQUESTS);
        let decided = self.tips.front().map_or(0, |tip| tip.header.height);
        self.requests.retain(|(request, _)| {
            request.height().saturating_add(if is_seen(request) { SEEN_HEIGHTS } else { 0 }) >= decided
        });
        self.requests.drain(..self.requests.len().saturating_sub(MAX_REQUESTS));
    }

    /// An answer may have been lost with the last connection, or a refusal's cause mended. Asking again is harmless.
    pub fn start_over(&mut self) {
        self.has_new_tip = true;
        self.requests.iter_mut().for_each(|(_, is_sent)| *is_sent = false);
    }

    /// What may show a twin comes before anything is signed. A new tip goes ahead while nothing else waits.
    pub fn take(&mut self) -> Option<Errand> {
        let unsent = self.requests.iter_mut().filter(|(_, is_sent)| !is_sent);
        let Some((request, is_sent)) = unsent.min_by_key(|(request, _)| !is_seen(request)) else {
            let tip = self.tips.front().filter(|_| std::mem::take(&mut self.has_new_tip)).cloned();
            let request = self.testimonies.pop_front();
            return (tip.is_some() || request.is_some()).then_some(Errand { tip, request });
        };
        *is_sent = true;
        let parent = self.tips.iter().find(|tip| tip.header.height + 1 == request.height());
        Some(Errand { tip: parent.cloned(), request: Some(request.clone()) })
    }
}

fn is_seen(request: &Request) -> bool {
    matches!(request, Request::Seen(_))
}
