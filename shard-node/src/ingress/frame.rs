//! What is asked of a peer's frame before any signature: its form, and that it is not far ahead.

use neurochain_shared::decode;

use super::Misconduct;
use crate::message::{MAX_TRANSACTIONS_PER_MESSAGE, Message};
use crate::peer::Lane;

const MAX_EARLY_HEIGHTS: u64 = 4;

pub fn decode_frame(lane: Lane, bytes: &[u8]) -> Result<Message, Misconduct> {
    match decode(bytes).map_err(Misconduct::Malformed)? {
        Message::Transactions { transactions, .. } if transactions.len() > MAX_TRANSACTIONS_PER_MESSAGE => {
            Err(Misconduct::TooManyTransactions(transactions.len()))
        }
        message if message.lane() == lane => Ok(message),
        _ => Err(Misconduct::WrongLane),
    }
}

/// When a stranger's message may go on. The replica would keep an early one, and then verify all that it kept at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    Due,
    /// Once this block is committed.
    After(u64),
    TooEarly,
}

impl Timing {
    pub fn of(message: &Message, committed: u64) -> Self {
        match message.height().map_or(0, |height| height.saturating_sub(1)) {
            parent if parent <= committed => Self::Due,
            parent if parent <= committed + MAX_EARLY_HEIGHTS => Self::After(parent),
            _ => Self::TooEarly,
        }
    }
}

#[cfg(test)]
mod tests {
    use neurochain_shared::encode;

    use super::*;

    #[test]
    fn a_frame_must_decode_and_come_on_its_own_lane() {
        let bytes = encode(&Message::GetBlock(3));
        assert_eq!(decode_frame(Lane::Sync, &bytes).unwrap(), Message::GetBlock(3));
        assert!(matches!(decode_frame(Lane::Votes, &bytes), Err(Misconduct::WrongLane)));
        assert!(matches!(decode_frame(Lane::Sync, &bytes[..3]), Err(Misconduct::Malformed(_))));
    }

    #[test]
    fn a_message_waits_only_for_a_height_that_is_near() {
        let timing = |height| Timing::of(&Message::Transactions { height, transactions: Vec::new() }, 10);
        assert_eq!(
            [0, 11, 12, 15, 16].map(timing),
            [Timing::Due, Timing::Due, Timing::After(11), Timing::After(14), Timing::TooEarly]
        );
    }
}
