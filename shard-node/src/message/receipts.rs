//! Asking a peer for the headers and events of old blocks, which it keeps for good.

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_shared::{Certificate, Event, Header, bounded_list};

/// The limits of one answer.
pub const MAX_HEADERS: usize = 512;
pub const MAX_EVENTS: usize = 4_096;
pub const MAX_CERTIFICATES: usize = 2;
/// An answer takes no more events once they have this size.
const FULL_EVENT_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct ReceiptsRequest {
    pub first: u64,
    /// The answer starts here, and goes down.
    pub last: u64,
    /// The events of `last` that earlier answers have brought.
    pub held_events: u32,
}

/// Whole blocks, or else a piece of one that is too large. It has no header if the sender lacks the block.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Receipts {
    pub request: ReceiptsRequest,
    /// Newest first.
    #[borsh(deserialize_with = "bounded_list::<MAX_HEADERS, _>")]
    pub headers: Vec<Header>,
    /// Those of each header in turn.
    #[borsh(deserialize_with = "bounded_list::<MAX_EVENTS, _>")]
    pub events: Vec<Event>,
    /// By height: those that keep the blocks' proofs short.
    #[borsh(deserialize_with = "bounded_list::<MAX_CERTIFICATES, _>")]
    pub certificates: Vec<(u64, Certificate)>,
}

impl Receipts {
    pub fn none(request: ReceiptsRequest) -> Self {
        Self { request, headers: Vec::new(), events: Vec::new(), certificates: Vec::new() }
    }

    /// Whether an answer with this many events, of this size together, has room for no more.
    pub fn is_full(events: usize, bytes: usize) -> bool {
        events >= MAX_EVENTS || bytes >= FULL_EVENT_BYTES
    }
}
