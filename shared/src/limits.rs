//! Size limits. Each is derived from those it must hold, so the largest part always fits its whole.

use crate::{PUBLIC_KEY_BYTES, SIGNATURE_BYTES};

pub const MAX_SHARDS: u32 = 64;
pub const MAX_VALIDATORS: usize = 128;
pub const MAX_OUTPUTS: usize = 256;
pub const MAX_MEMO_BYTES: usize = 128;
pub const MAX_ACCOUNT_KEYS: usize = 16;
/// Of a validator.
pub const MAX_NAME_BYTES: usize = 64;
/// The validators whose rewards one transaction takes.
pub const MAX_CLAIMS: usize = 64;
pub const DELEGATIONS_PER_PAGE: usize = 256;
pub const MAX_RELAY_TIMEOUT_BLOCKS: u64 = 1_000;
/// With this many packets unacknowledged, a channel refunds new outputs at once.
pub const MAX_BACKLOG_PACKETS: u64 = 64;
/// Four from every counterparty. An empty delivery takes forty times its size in memory, so bytes alone are no bound.
pub const MAX_DELIVERIES_PER_BLOCK: usize = 4 * MAX_SHARDS as usize;
pub const MAX_EVIDENCE_PER_BLOCK: usize = 16;
/// In one answer of `GetHeaders`: 1.3 MB.
pub const HEADERS_PER_PAGE: usize = 4_096;
pub const MAX_NOTES_PER_BLOCK: usize = 64;
/// A block's room for transactions.
pub const TRANSACTION_ROOM_BYTES: usize = 8 << 20;
/// Above this, Malachite's quorum test overflows.
pub const MAX_SUPPLY: u64 = u64::MAX / 3;

const ADDRESS_BYTES: usize = 33;
/// Covers a header, or the fixed fields around any list.
const FRAMING_BYTES: usize = 512;
/// An outbox has under 2^17 leaves.
const MERKLE_PROOF_BYTES: usize = 8 + 17 * 32;
const MAX_TRANSFER_BYTES: usize = 32 + 2 + 2 * ADDRESS_BYTES + 8 + 4 + MAX_MEMO_BYTES;
const MAX_VERDICT_BYTES: usize = 9 * MAX_RELAY_TIMEOUT_BLOCKS as usize;
const MAX_EVIDENCE_BYTES: usize = FRAMING_BYTES + PUBLIC_KEY_BYTES + 2 * SIGNATURE_BYTES;
/// What the locks of one block may take over all destinations.
const LOCK_BUDGET_BYTES: usize = 2 << 20;

pub const MAX_CERTIFIED_HEADER_BYTES: usize = FRAMING_BYTES + MAX_VALIDATORS * (ADDRESS_BYTES + 4 + SIGNATURE_BYTES);
pub const MAX_SET_CHANGE_BYTES: usize =
    MAX_CERTIFIED_HEADER_BYTES + FRAMING_BYTES + MAX_VALIDATORS * (ADDRESS_BYTES + PUBLIC_KEY_BYTES + 8);

/// The limits that depend on the number of shards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// One block's locks for one destination. The largest payment always fits.
    pub lock_bytes: usize,
    /// Holds a change of the largest set, and two full packets under the largest certificate.
    pub delivery_bytes: usize,
    /// A block's room for deliveries: two full packets from every counterparty.
    pub delivery_room_bytes: usize,
    /// Holds a full block with its certificate: the limit of a QUIC frame and of a gRPC message.
    pub message_bytes: usize,
}

impl Limits {
    pub fn for_shards(shards: u32) -> Self {
        let counterparties = (shards as usize).saturating_sub(1).max(1);
        let lock_bytes = (LOCK_BUDGET_BYTES / counterparties).max(MAX_OUTPUTS * MAX_TRANSFER_BYTES);
        let proven_packet = FRAMING_BYTES + lock_bytes + MAX_VERDICT_BYTES + MERKLE_PROOF_BYTES;
        let two_packets = MAX_CERTIFIED_HEADER_BYTES + FRAMING_BYTES + MERKLE_PROOF_BYTES + 2 * proven_packet;
        let delivery_room_bytes = MAX_SET_CHANGE_BYTES + counterparties * two_packets;
        Self {
            lock_bytes,
            delivery_bytes: MAX_SET_CHANGE_BYTES + two_packets,
            delivery_room_bytes,
            message_bytes: 2 * MAX_CERTIFIED_HEADER_BYTES
                + delivery_room_bytes
                + MAX_EVIDENCE_PER_BLOCK * MAX_EVIDENCE_BYTES
                + MAX_NOTES_PER_BLOCK * (FRAMING_BYTES + SIGNATURE_BYTES)
                + TRANSACTION_ROOM_BYTES,
        }
    }
}
