//! Why a transaction, a block or a stored state is refused.

use neurochain_shared::{
    Address, Amount, CertificateError, DecodeError, DeliveryError, DomainError, EvidenceError, Hash, ParameterError,
    ProtocolVersion, RefusalCode, RestartError, ShardId, SignerError, Total,
};

use crate::DelegationError;

/// Why a transaction cannot be in a block.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TransactionError {
    #[error("{sender} belongs to shard {home}, and this is shard {here}: send it to shard {home}")]
    WrongShard { sender: Address, home: ShardId, here: ShardId },
    #[error("the transaction is not for this chain: {0}")]
    Domain(#[from] DomainError),
    #[error("the chain does not have the public key of {0} yet: attach it")]
    KeyMissing(Address),
    #[error("the transaction is not signed by {0}")]
    BadSignature(Address),
    #[error(transparent)]
    Signers(#[from] Box<SignerError>),
    #[error("key {0} has not proven that it is held for this account and network")]
    BadKeyProof(Address),
    #[error("nonce {nonce} is already used; the account's next nonce is {next}")]
    NonceUsed { nonce: u64, next: u64 },
    #[error("nonce {nonce} is ahead of the account's next nonce, {next}")]
    NonceAhead { nonce: u64, next: u64 },
    #[error("the fee of {fee} is below the minimum of {minimum}")]
    FeeTooLow { fee: Amount, minimum: Amount },
    #[error("the transaction was valid until height {last_valid_height}, and the next block is {height}")]
    Expired { last_valid_height: u64, height: u64 },
    #[error("insufficient balance: {needed} is needed with the fee, and {available} is available")]
    InsufficientBalance { needed: Total, available: Amount },
    #[error("the block has no room left for it")]
    NoRoom,
    #[error("only an account that ends in \".node\" can register as a validator")]
    NotAValidatorAddress,
    #[error("{0} is not a registered validator")]
    NotRegistered(Address),
    #[error("{0} is already a registered validator")]
    AlreadyRegistered(Address),
    #[error("a stake of {stake} is below min_stake, which is {min_stake}")]
    StakeTooLow { stake: Amount, min_stake: Amount },
    #[error("{amount} cannot be unbonded from a stake of {stake}")]
    InsufficientStake { amount: Amount, stake: Amount },
    #[error("the consensus key belongs to {0}")]
    KeyTaken(Address),
    #[error("the proof of possession is not the consensus key's signature for this validator")]
    BadPossessionProof,
    #[error(transparent)]
    Evidence(#[from] EvidenceError),
    #[error(transparent)]
    Parameter(#[from] ParameterError),
    #[error("this action needs protocol version {needed}, and the shard is still at version {in_force}")]
    TooEarly { needed: ProtocolVersion, in_force: ProtocolVersion },
    #[error(transparent)]
    Restart(#[from] RestartError),
    #[error(transparent)]
    ChannelVote(#[from] ChannelVoteError),
    #[error(transparent)]
    Delegation(#[from] DelegationError),
}

impl TransactionError {
    pub fn code(&self) -> RefusalCode {
        match self {
            Self::WrongShard { .. } | Self::Domain(DomainError::Shard { .. }) => RefusalCode::WrongShard,
            Self::Domain(DomainError::Network { .. }) => RefusalCode::WrongNetwork,
            Self::KeyMissing(_) => RefusalCode::KeyMissing,
            Self::BadSignature(_) => RefusalCode::BadSignature,
            Self::Signers(error) => error.code(),
            Self::BadKeyProof(_) => RefusalCode::BadKeyProof,
            Self::NonceUsed { .. } => RefusalCode::NonceUsed,
            Self::NonceAhead { .. } => RefusalCode::NonceAhead,
            Self::FeeTooLow { .. } => RefusalCode::FeeTooLow,
            Self::Expired { .. } => RefusalCode::Expired,
            Self::InsufficientBalance { .. } => RefusalCode::InsufficientBalance,
            Self::NoRoom => RefusalCode::NoRoom,
            Self::NotAValidatorAddress | Self::NotRegistered(_) => RefusalCode::NotAValidator,
            Self::AlreadyRegistered(_) => RefusalCode::AlreadyRegistered,
            Self::StakeTooLow { .. } | Self::InsufficientStake { .. } => RefusalCode::InsufficientStake,
            Self::KeyTaken(_) | Self::BadPossessionProof => RefusalCode::BadConsensusKey,
            Self::Evidence(_) => RefusalCode::BadEvidence,
            Self::Parameter(_) => RefusalCode::BadParameter,
            Self::TooEarly { .. } => RefusalCode::NotInForce,
            Self::Restart(_) => RefusalCode::BadRestart,
            Self::ChannelVote(ChannelVoteError::NoSeat(_)) => RefusalCode::NotAValidator,
            Self::ChannelVote(_) => RefusalCode::BadChannel,
            Self::Delegation(_) => RefusalCode::BadDelegation,
        }
    }
}

/// Why a vote to pause or resume a channel cannot count.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ChannelVoteError {
    #[error("this shard has no channel with shard {0}")]
    NoChannel(ShardId),
    #[error("{0} is not in the set, so it has no vote on a channel")]
    NoSeat(Address),
    #[error("the channel cannot begin generation {voted}: it is in generation {current}")]
    OldGeneration { voted: u64, current: u64 },
}

/// Why a block cannot follow a state.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BlockError {
    /// Says nothing about the header: any peer can send a wrong body.
    #[error("the body does not match the header's tx_root")]
    WrongBody,
    #[error("the block builds on state root {theirs}, and ours is {ours}")]
    StateDivergence { ours: Hash, theirs: Hash },
    #[error("the header's {0} is wrong")]
    Header(&'static str),
    #[error("the block has more {0} than a block may hold")]
    TooLarge(&'static str),
    #[error("a block carries the previous block's precommits, unless it is the first or follows a restart")]
    MisplacedLastCommit,
    #[error("the previous block's precommits are invalid: {0}")]
    LastCommit(#[from] CertificateError),
    #[error("the shard is at protocol version {0}, which this release does not run")]
    UnknownVersion(ProtocolVersion),
    #[error("the block is restart {0}, which this node has not adopted")]
    UnadoptedRestart(Hash),
    #[error(transparent)]
    Survivor(#[from] SurvivorError),
    #[error("a ready note is invalid: {0}")]
    Note(#[from] NoteError),
    #[error("a delivery is invalid: {0}")]
    Delivery(#[from] DeliveryError),
    #[error("evidence is invalid: {0}")]
    Evidence(#[from] EvidenceError),
    #[error("transaction {id} is invalid: {rejection}")]
    Transaction { id: Hash, rejection: TransactionError },
}

/// Why a ready note cannot be in the next block.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoteError {
    #[error(transparent)]
    Domain(#[from] DomainError),
    #[error("it names no recent block")]
    NotRecent,
    #[error("its key is not one that {0} has in force or waiting")]
    ForeignKey(Address),
    #[error("its node runs protocol version {0}, which is too old")]
    OldVersion(ProtocolVersion),
    #[error("it says nothing new")]
    NothingNew,
    #[error("it is not signed by the consensus key of {0}")]
    BadSignature(Address),
}

/// Why some validators cannot be the set of a restart.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SurvivorError {
    #[error("{0} is not a registered validator of this shard")]
    NotRegistered(Address),
    #[error("{0} is not in the set and has no stake")]
    NoStake(Address),
    #[error("the consensus key given for {0} is another validator's")]
    KeyTaken(Address),
    #[error(transparent)]
    Set(#[from] DecodeError),
}

/// Why entries from a disk or a snapshot do not form the state that they should.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StateError {
    #[error("the state hashes to {found}, not to its root {expected}")]
    WrongRoot { found: Hash, expected: Hash },
    #[error("the books do not balance: they are off by {0} uNRO")]
    Unbalanced(i128),
    #[error("a page of the state does not fit its root")]
    WrongPage,
    #[error("a part of the state is missing")]
    Incomplete,
    #[error("an entry of the state cannot be read, and may be of a newer release: {0}")]
    Entry(#[from] DecodeError),
    #[error("the public key of {0} is missing")]
    KeyMissing(Address),
}
