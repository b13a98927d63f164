//! Following a transaction to its end, and sending the same bytes again whenever they seem lost.

use std::slice;
use std::time::Duration;

use neurochain_shared::{Failover, Intent, Transaction, TransactionStatus, TransferState};
use tokio::time::{Instant, sleep, timeout};

use crate::client::{claimed_status, submit_to};
use crate::endpoints::Node;
use crate::error::Fault;
use crate::{Client, Error, Outcome, Refusal};

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// A large payment's status is a large answer, so it is asked for less often.
const POLL_INTERVAL_PER_OUTPUT: Duration = Duration::from_millis(2);
/// After this long without a step, it is another node's turn.
const STALL: Duration = Duration::from_secs(1);

/// A step on the way. Only the last one is proven.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Progress {
    pub status: TransactionStatus,
    /// While an output is locked: the source blocks until its refund.
    pub blocks_left: Option<u64>,
}

impl Progress {
    fn is_beyond(&self, earlier: &Self) -> bool {
        (self.status.state, earlier.blocks_left) > (earlier.status.state, self.blocks_left)
    }
}

impl Client {
    /// Waits until a submitted transaction has ended, and tells `progress` of each step. The outcome is
    /// verified, unless the nonce is proven to be used and no node can prove more.
    pub async fn wait(
        &self,
        transaction: &Transaction,
        patience: Duration,
        progress: impl FnMut(&Progress),
    ) -> Result<Outcome, Error> {
        self.follow(transaction, &[], patience, progress).await
    }

    /// As [`Self::wait`], and keeps alive those of the sender's `others` that must go first.
    pub(crate) async fn follow(
        &self,
        transaction: &Transaction,
        others: &[Transaction],
        patience: Duration,
        mut progress: impl FnMut(&Progress),
    ) -> Result<Outcome, Error> {
        let (id, endpoints) = (transaction.id(), self.endpoints(self.shard_of(transaction.sender))?);
        let mut last =
            Progress { status: TransactionStatus::unincluded(transaction, TransferState::Pending), blocks_left: None };
        // Why no endpoint could be asked, if that happened since the last step.
        let mut failure = None;
        let follow = async {
            let (mut place, mut moved_at) = (endpoints.place(), Instant::now());
            loop {
                let question = |node| claimed_step(node, transaction);
                let step = endpoints.ask_from(&mut place, question).await.map_err(|cause| failure = Some(cause));
                let step = step.unwrap_or(None);
                let state = step.as_ref().map_or(TransferState::Pending, |step| step.status.state);
                let is_stalled = moved_at.elapsed() > STALL;
                if state.is_final() {
                    if let Some(outcome) = self.confirm(transaction, is_stalled).await {
                        progress(&Progress { status: outcome.status.clone(), blocks_left: None });
                        return Ok(outcome);
                    }
                } else if let Some(step) = step.filter(|step| step.is_beyond(&last)) {
                    progress(&step);
                    (last, moved_at, failure) = (step, Instant::now(), None);
                    continue;
                }
                if is_stalled {
                    if !matches!(state, TransferState::Locked | TransferState::Committed) {
                        match self.resend(transaction, others, place.clone()).await {
                            Err(refused @ Error::Refused(_)) => return Err(refused),
                            sent => failure = sent.err(),
                        }
                    }
                    endpoints.move_on(&mut place);
                    moved_at = Instant::now();
                }
                sleep(POLL_INTERVAL + POLL_INTERVAL_PER_OUTPUT * transaction.action.outputs().len() as u32).await;
            }
        };
        let ended = timeout(patience, follow).await;
        let cause = failure.map(|cause| format!("{cause}; last seen as ")).unwrap_or_default();
        ended.unwrap_or_else(|_| Err(Error::Unfinished { id, last: format!("{cause}{}", last.status.state) }))
    }

    /// Checks a claim that the transaction has ended. Only a `last_resort` may be unverified.
    async fn confirm(&self, transaction: &Transaction, last_resort: bool) -> Option<Outcome> {
        let (id, shard) = (transaction.id(), self.shard_of(transaction.sender));
        let is_used =
            last_resort && self.newest_balance(transaction.sender).await.ok()?.account.nonce > transaction.nonce;
        // Every endpoint is asked, since one alone could hide a change of set and sign with the retired one.
        let outcome = self.best_finding(shard, id, Some(transaction)).await.ok()??.outcome;
        let stands = outcome.verified || (is_used && has_outputs_of(&outcome.status, transaction));
        (stands && outcome.status.state.is_final()).then_some(outcome)
    }

    /// A refusal that will pass is no failure.
    async fn resend(&self, transaction: &Transaction, others: &[Transaction], place: Failover) -> Result<(), Error> {
        let mut batch: Vec<_> = others.iter().filter(|other| other.nonce < transaction.nonce).cloned().collect();
        if !batch.is_empty() {
            let used = self.account(transaction.sender).await.map_or(0, |report| report.account.nonce);
            batch.retain(|other| other.nonce >= used);
        }
        batch.push(transaction.clone());
        match self.offer_from(place, &batch).await?.pop() {
            Some(Err(refusal)) if !refusal.is_passing() => Err(Error::Refused(refusal)),
            _ => Ok(()),
        }
    }

    /// As [`Self::submit`] for one transaction, but a lasting refusal stands only if every node that answers agrees.
    pub async fn offer(&self, transaction: &Transaction) -> Result<Result<(), Refusal>, Error> {
        Ok(self.offer_all(slice::from_ref(transaction)).await?.remove(0))
    }

    /// Takes one sender's transactions.
    pub(crate) async fn offer_all(&self, batch: &[Transaction]) -> Result<Vec<Result<(), Refusal>>, Error> {
        let Some(first) = batch.first() else { return Ok(Vec::new()) };
        self.offer_from(self.endpoints(self.shard_of(first.sender))?.place(), batch).await
    }

    async fn offer_from(&self, mut place: Failover, batch: &[Transaction]) -> Result<Vec<Result<(), Refusal>>, Error> {
        let endpoints = self.endpoints(self.shard_of(batch[0].sender))?;
        let hope = |result: &Result<(), Refusal>| result.as_ref().map_or_else(|no| u8::from(no.is_passing()), |()| 2);
        let all_hopeful = |results: &Vec<_>| results.iter().all(|result| hope(result) > 0);
        let mut results = endpoints.ask_from(&mut place, |node| submit_to(node, batch)).await?;
        if !all_hopeful(&results) {
            for opinions in endpoints.ask_all(|node| submit_to(node, batch), all_hopeful).await? {
                for (result, opinion) in results.iter_mut().zip(opinions) {
                    if hope(&opinion) > hope(result) {
                        *result = opinion;
                    }
                }
            }
        }
        Ok(results)
    }
}

fn has_outputs_of(status: &TransactionStatus, intent: &Intent) -> bool {
    let claimed = status.outputs.iter().map(|output| (output.to, output.amount, &output.memo));
    claimed.eq(intent.action.outputs().iter().map(|output| (output.to, output.amount, &output.memo)))
}

async fn claimed_step(node: Node, transaction: &Transaction) -> Result<Option<Progress>, Fault> {
    let Some(status) = claimed_status(node.clone(), transaction.id()).await? else { return Ok(None) };
    let locked = status.outputs.iter().find(|output| output.state == TransferState::Locked);
    let blocks_left = match locked.and_then(|output| output.deadline_height) {
        Some(deadline) => Some(deadline.saturating_sub(node.status().await?.height)),
        None => None,
    };
    Ok(Some(Progress { status, blocks_left }))
}

#[cfg(test)]
mod tests {
    use neurochain_shared::{Action, Address, Amount, Domain, Hash, Output, OutputStatus};

    use super::*;

    #[test]
    fn a_claim_about_other_outputs_is_not_taken_for_ours() {
        let (sender, domain) =
            (Address::from_key_hash(Hash([1; 32])), Domain { genesis_hash: Hash([0; 32]), shard: 0 });
        let action = Action::Pay(vec![Output::new(sender, Amount(5))]);
        let intent = Intent { domain, sender, nonce: 0, fee: Amount(1), last_valid_height: None, action };
        let truth = TransactionStatus::unincluded(&intent, TransferState::Credited);
        assert!(has_outputs_of(&truth, &intent));
        let lies: [fn(&mut Vec<OutputStatus>); 4] = [
            |outputs| outputs[0].amount = Amount(6),
            |outputs| outputs[0].to = outputs[0].to.validator(),
            |outputs| outputs[0].memo = "other".into(),
            Vec::clear,
        ];
        for lie in lies {
            let mut claim = truth.clone();
            lie(&mut claim.outputs);
            assert!(!has_outputs_of(&claim, &intent));
        }
    }
}
