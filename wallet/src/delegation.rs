//! An account's delegations, and what its holder should know before changing one. All of it is one node's word.

use neurochain_proto as pb;
use neurochain_shared::{
    Action, Address, Amount, ChangeKind, DecodeError, DelegationAction, DelegationReport, ShardId, Total, printable,
};
use serde::Serialize;

use crate::endpoints::{Node, answer};
use crate::history::read_feed;
use crate::{Client, Error, Fees, Standing, Terms};

/// Far more validators than a shard has, so that a node cannot fill the wallet's memory.
const MAX_DELEGATIONS: usize = 65_536;
/// Enough to take the rewards, move the stake and undelegate it.
const RESERVED_FEES: u64 = 3;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Delegations {
    pub address: Address,
    pub shard: ShardId,
    pub height: u64,
    pub delegations: Vec<DelegationReport>,
}

/// A commission, shown in percent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BasisPoints(pub u32);

impl std::fmt::Display for BasisPoints {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&format!("{}%", f64::from(self.0) / 100.0))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DelegationWarning {
    #[error("stake earns only while its validator is in the set and signs, and this one is: {}", printable(&.0.to_string()))]
    NotEarning(Standing),
    #[error(
        "this validator's seat keeps its power for now, and the stake starts to unbond only when the set can change"
    )]
    Held,
    #[error("this validator's commission rises to {commission} at height {first_height}")]
    Rise { commission: BasisPoints, first_height: u64 },
    #[error("this leaves a balance of {0}, and taking the rewards or the stake back costs a fee from the balance")]
    NoFeeLeft(Amount),
    #[error("the rewards of {rewards} are less than the fee of {fee}")]
    BelowFee { rewards: Amount, fee: Amount },
}

impl Delegations {
    /// Stake, unbonding stake and rewards.
    pub fn total(&self) -> Total {
        let parts = self.delegations.iter().flat_map(|delegation| {
            let unbonding = delegation.departures.iter().filter(|departure| departure.moved_to.is_none());
            unbonding.map(|departure| departure.amount).chain([delegation.stake, delegation.rewards])
        });
        parts.sum()
    }

    pub fn to(&self, validator: Address) -> Option<&DelegationReport> {
        self.delegations.iter().find(|delegation| delegation.validator == validator)
    }
}

impl Client {
    /// `height` is that of the first page, if there are more.
    pub async fn delegations(&self, address: Address) -> Result<Delegations, Error> {
        let shard = self.shard_of(address);
        let question = |node: Node| async move {
            let (mut height, mut delegations) = (None, Vec::<DelegationReport>::new());
            while delegations.len() < MAX_DELEGATIONS {
                let after = delegations.last().map(|last| last.validator.to_string()).unwrap_or_default();
                let request = pb::GetDelegationsRequest { address: address.to_string(), after };
                let page = answer(node.grpc().get_delegations(request)).await?;
                let (height, is_last) = (*height.get_or_insert(page.height), !page.more || page.delegations.is_empty());
                for delegation in page.delegations {
                    delegations.push(delegation.try_into()?);
                }
                if is_last {
                    return Ok(Delegations { address, shard, height, delegations });
                }
            }
            Err(DecodeError::new("no account has so many delegations").into())
        };
        self.endpoints(shard)?.ask(question).await
    }

    /// The rewards of its delegations that the block at `height` paid to the account.
    pub async fn claimed_at(&self, address: Address, height: u64) -> Result<Total, Error> {
        let question = |node: Node| async move {
            let entries = read_feed(node, address, &height.saturating_sub(1).to_string(), height).await?;
            let claims =
                entries.iter().filter(|entry| entry.kind == ChangeKind::Reward && entry.counterparty.is_some());
            Ok(claims.map(|entry| Amount(entry.change.unsigned_abs())).sum())
        };
        self.endpoints(self.shard_of(address))?.ask(question).await
    }

    /// Empty also for any other kind of action, and if no node answers.
    pub async fn delegation_warnings(&self, sender: Address, action: &Action) -> Vec<DelegationWarning> {
        let Action::Delegation(delegation) = action else { return Vec::new() };
        let fee = async || Fees::ask(self, self.shard_of(sender)).await.ok()?.of(action, &Terms::default()).ok();
        let mut warnings = Vec::new();
        if let DelegationAction::Delegate { validator, .. } | DelegationAction::Redelegate { to: validator, .. } =
            *delegation
            && let Ok(report) = self.validators(self.shard_of(sender)).await
            && let Some(record) = report.validators.into_iter().find(|record| record.address == validator)
        {
            let earns = matches!(record.standing, Standing::Active | Standing::Joining { .. });
            warnings.extend((!earns).then_some(DelegationWarning::NotEarning(record.standing)));
            warnings.extend(record.commission_rise.map(|rise| DelegationWarning::Rise {
                commission: BasisPoints(rise.bps),
                first_height: rise.first_height,
            }));
        }
        if let DelegationAction::Undelegate { validator, .. } | DelegationAction::Redelegate { from: validator, .. } =
            *delegation
            && let Ok(report) = self.validators(self.shard_of(sender)).await
            && let Some(record) = report.validators.iter().find(|record| record.address == validator)
            && matches!(record.standing, Standing::Held | Standing::CarryingOn)
        {
            warnings.push(DelegationWarning::Held);
        }
        if let DelegationAction::Delegate { amount, .. } = *delegation
            && let (Ok(report), Some(fee)) = (self.account(sender).await, fee().await)
            && let Some(left) = report.account.balance.0.checked_sub(amount.0.saturating_add(fee.0))
            && left / RESERVED_FEES < fee.0
        {
            warnings.push(DelegationWarning::NoFeeLeft(Amount(left)));
        }
        if let DelegationAction::ClaimRewards(validators) = delegation
            && let (Ok(held), Some(fee)) = (self.delegations(sender).await, fee().await)
        {
            let claimed = validators.iter().filter_map(|validator| held.to(*validator));
            let rewards = Amount(claimed.fold(0, |sum, delegation| sum.saturating_add(delegation.rewards.0)));
            warnings
                .extend((Amount(1)..fee).contains(&rewards).then_some(DelegationWarning::BelowFee { rewards, fee }));
        }
        warnings
    }
}
