//! What a block did. Events are final, and provable against the header's `events_root`.

use borsh::{BorshDeserialize, BorshSerialize};
use serde::{Deserialize, Serialize};

use crate::merkle::{Leaf, LeafKind};
use crate::{Address, Amount, Governed, Hash, Lie, RestartPosition, ShardId, Transfer};

/// `counterparty` and `sequence` name the packet that carried a transfer's lock.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Event {
    /// A transaction used its nonce and paid its fee. The events of its action follow.
    Included {
        transaction: Hash,
        sender: Address,
        nonce: u64,
        fee: Amount,
    },
    /// An output within the shard.
    Paid(Transfer),
    Locked {
        transfer: Transfer,
        counterparty: ShardId,
        sequence: u64,
        deadline_height: u64,
    },
    /// An output that met a full channel, and never left the sender's balance.
    Bounced {
        transfer: Transfer,
        counterparty: ShardId,
    },
    /// A lock that reached its deadline.
    Refunded {
        transfer: Transfer,
        counterparty: ShardId,
        sequence: u64,
    },
    /// The packet's locks can no longer be refunded.
    Committed {
        counterparty: ShardId,
        sequence: u64,
    },
    /// The destination has proven that it credited the packet's locks.
    Delivered {
        counterparty: ShardId,
        sequence: u64,
    },
    /// At the destination: the packet's locks are held.
    Prepared {
        counterparty: ShardId,
        sequence: u64,
    },
    /// At the destination: the source refunded the packet's locks.
    Dropped {
        counterparty: ShardId,
        sequence: u64,
    },
    /// At the destination: the recipient can spend the amount.
    Credited {
        transfer: Transfer,
        counterparty: ShardId,
    },
    Staked {
        validator: Address,
        amount: Amount,
    },
    /// Unbonded stake has returned to the validator's balance.
    Unbonded {
        validator: Address,
        amount: Amount,
    },
    Rewarded {
        account: Address,
        amount: Amount,
        kind: RewardKind,
    },
    Slashed(Slash),
    ParameterChanged {
        parameter: Governed,
        value: u64,
    },
    /// In the block of a restart, once for each counterparty.
    Restarted(RestartPosition),
    /// This shard now follows the new set of a restarted counterparty.
    RestartAccepted {
        counterparty: ShardId,
        restart: Hash,
    },
    /// An output above what its destination has granted. It never left the sender's balance.
    OverLimit {
        transfer: Transfer,
        counterparty: ShardId,
    },
    /// Frozen on proof of a lie, or else paused by a vote.
    ChannelStopped {
        counterparty: ShardId,
        lie: Option<Lie>,
    },
    ChannelResumed {
        counterparty: ShardId,
    },
    /// From the delegator's balance.
    Delegated {
        delegator: Address,
        validator: Address,
        amount: Amount,
    },
    /// Undelegated stake has returned to the delegator's balance.
    Undelegated {
        delegator: Address,
        validator: Address,
        amount: Amount,
    },
    /// No balance changes.
    Redelegated {
        delegator: Address,
        from: Address,
        to: Address,
        amount: Amount,
    },
    /// To the delegator's balance.
    RewardsClaimed {
        delegator: Address,
        validator: Address,
        amount: Amount,
    },
    /// Stake that was moved to `validator` is burned, as its part of a slash of the one that it left.
    Forfeited {
        delegator: Address,
        validator: Address,
        amount: Amount,
    },
}

impl Leaf for Event {
    const KIND: LeafKind = LeafKind::Event;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum RewardKind {
    /// The proposer's part of a block's fees.
    Fees,
    Epoch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RefundReason {
    Timeout,
    Backlog,
    Limit,
}

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize, Serialize, Deserialize)]
pub struct Slash {
    pub validator: Address,
    /// The block that applied it.
    pub height: u64,
    pub offence_height: u64,
    pub amount: Amount,
    pub reporter: Address,
    pub reward: Amount,
    pub burned: Amount,
    /// The last height at which it has no power.
    pub jailed_until: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    Genesis,
    Deposit,
    Refund,
    Reward,
    Unbonded,
    Payment,
    Fee,
    Stake,
}

impl std::fmt::Display for ChangeKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        Serialize::serialize(self, f)
    }
}

/// One change to one spendable balance. With its genesis balance, an account's changes sum to its balance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BalanceChange<'a> {
    pub address: Address,
    pub kind: ChangeKind,
    pub amount: Amount,
    pub transaction: Option<Hash>,
    pub transfer: Option<&'a Transfer>,
    /// The validator, if the account is its delegator.
    pub validator: Option<Address>,
}

impl BalanceChange<'_> {
    /// Negative if it lowers the balance. An amount within the supply always fits; a forged one saturates.
    pub fn signed_amount(&self) -> i64 {
        let amount = i64::try_from(self.amount.0).unwrap_or(i64::MAX);
        match self.kind {
            ChangeKind::Payment | ChangeKind::Fee | ChangeKind::Stake => -amount,
            _ => amount,
        }
    }
}

impl Event {
    /// Whether it is the transaction's `Included`, or one of those that follow it at once, one for each output.
    pub fn records_inclusion_of(&self, id: Hash) -> bool {
        match self {
            Self::Included { transaction, .. } => *transaction == id,
            Self::Paid(transfer)
            | Self::Locked { transfer, .. }
            | Self::Bounced { transfer, .. }
            | Self::OverLimit { transfer, .. } => transfer.transaction == id,
            _ => false,
        }
    }

    pub fn balance_changes(&self) -> Vec<BalanceChange<'_>> {
        let plain = |address, kind, amount| BalanceChange {
            address,
            kind,
            amount,
            transaction: None,
            transfer: None,
            validator: None,
        };
        let delegated = |delegator, validator, kind, amount| {
            vec![BalanceChange { validator: Some(validator), ..plain(delegator, kind, amount) }]
        };
        let moved = |transfer, kind| {
            let &Transfer { transaction, from, to, amount, .. } = transfer;
            let address = if kind == ChangeKind::Deposit { to } else { from };
            BalanceChange { transaction: Some(transaction), transfer: Some(transfer), ..plain(address, kind, amount) }
        };
        match self {
            &Self::Included { transaction, sender, fee, .. } => {
                vec![BalanceChange { transaction: Some(transaction), ..plain(sender, ChangeKind::Fee, fee) }]
            }
            Self::Paid(transfer) => vec![moved(transfer, ChangeKind::Payment), moved(transfer, ChangeKind::Deposit)],
            Self::Locked { transfer, .. } => vec![moved(transfer, ChangeKind::Payment)],
            Self::Bounced { transfer, .. } | Self::OverLimit { transfer, .. } => {
                vec![moved(transfer, ChangeKind::Payment), moved(transfer, ChangeKind::Refund)]
            }
            Self::Refunded { transfer, .. } => vec![moved(transfer, ChangeKind::Refund)],
            Self::Credited { transfer, .. } => vec![moved(transfer, ChangeKind::Deposit)],
            &Self::Staked { validator, amount } => vec![plain(validator, ChangeKind::Stake, amount)],
            &Self::Unbonded { validator, amount } => vec![plain(validator, ChangeKind::Unbonded, amount)],
            &Self::Rewarded { account, amount, .. } => vec![plain(account, ChangeKind::Reward, amount)],
            Self::Slashed(slash) => vec![plain(slash.reporter, ChangeKind::Reward, slash.reward)],
            &Self::Delegated { delegator, validator, amount } => {
                delegated(delegator, validator, ChangeKind::Stake, amount)
            }
            &Self::Undelegated { delegator, validator, amount } => {
                delegated(delegator, validator, ChangeKind::Unbonded, amount)
            }
            &Self::RewardsClaimed { delegator, validator, amount } => {
                delegated(delegator, validator, ChangeKind::Reward, amount)
            }
            Self::Committed { .. }
            | Self::Redelegated { .. }
            | Self::Forfeited { .. }
            | Self::Delivered { .. }
            | Self::Prepared { .. }
            | Self::Dropped { .. }
            | Self::ParameterChanged { .. }
            | Self::ChannelStopped { .. }
            | Self::ChannelResumed { .. }
            | Self::Restarted(_)
            | Self::RestartAccepted { .. } => Vec::new(),
        }
    }
}
