//! Why a node did not take a transaction, a delivery or a request, as its clients are told.

use serde::Serialize;

use crate::named::named_enum;
use crate::{DeliveryError, TrustError, printable};

named_enum! {
    /// docs/api.md gives the cause of each.
    RefusalCode {
        Malformed = "malformed",
        Unknown = "unknown",
        CursorGone = "cursor_gone",
        CursorAhead = "cursor_ahead",
        RateLimited = "rate_limited",
        Busy = "busy",
        Storage = "storage",
        WrongShard = "wrong_shard",
        WrongNetwork = "wrong_network",
        KeyMissing = "key_missing",
        BadSignature = "bad_signature",
        WrongSigner = "wrong_signer",
        TooFewSignatures = "too_few_signatures",
        BadKeyProof = "bad_key_proof",
        NonceUsed = "nonce_used",
        NonceAhead = "nonce_ahead",
        NonceTaken = "nonce_taken",
        FeeTooLow = "fee_too_low",
        Expired = "expired",
        InsufficientBalance = "insufficient_balance",
        NoRoom = "no_room",
        SenderLimit = "sender_limit",
        MempoolFull = "mempool_full",
        NotAValidator = "not_a_validator",
        AlreadyRegistered = "already_registered",
        InsufficientStake = "insufficient_stake",
        BadConsensusKey = "bad_consensus_key",
        BadEvidence = "bad_evidence",
        BadParameter = "bad_parameter",
        NotInForce = "not_in_force",
        BadRestart = "bad_restart",
        BadChannel = "bad_channel",
        ChannelStopped = "channel_stopped",
        NothingNew = "nothing_new",
        Gap = "gap",
        InvalidDelivery = "invalid_delivery",
        BadDelegation = "bad_delegation",
        HeightAhead = "height_ahead",
        BlocksMissing = "blocks_missing",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[error("{} ({})", printable(message), printable(code.as_str()))]
pub struct Refusal {
    pub code: RefusalCode,
    pub message: String,
    /// Whether the same bytes can be accepted after a wait. The node says so, also for a code that we do not know.
    pub retryable: bool,
}

impl Refusal {
    /// As a node of this release gives it.
    pub fn new(code: RefusalCode, message: impl ToString) -> Self {
        use RefusalCode::{Busy, Gap, MempoolFull, RateLimited, SenderLimit, Storage};
        let retryable = matches!(code, Busy | RateLimited | Storage | SenderLimit | MempoolFull | Gap);
        Self { code, message: message.to_string(), retryable }
    }

    pub fn is_nonce_used(&self) -> bool {
        self.code == RefusalCode::NonceUsed
    }

    /// Whether it passes, or turns into another answer, without the sender doing anything.
    pub fn is_passing(&self) -> bool {
        match self.code {
            RefusalCode::NonceTaken => true,
            RefusalCode::InsufficientBalance => false,
            _ => self.retryable,
        }
    }
}

impl From<DeliveryError> for Refusal {
    fn from(error: DeliveryError) -> Self {
        let code = match error {
            DeliveryError::NothingNew => RefusalCode::NothingNew,
            DeliveryError::Stopped(_) => RefusalCode::ChannelStopped,
            DeliveryError::Gap { .. } | DeliveryError::Trust(TrustError::MissingSetChange { .. }) => RefusalCode::Gap,
            _ => RefusalCode::InvalidDelivery,
        };
        Self::new(code, error)
    }
}
