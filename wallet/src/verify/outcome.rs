//! Asking nodes what became of a transaction, and believing what they prove.

use std::cmp::Reverse;

use futures::future::join_all;
use neurochain_proto as pb;
use neurochain_shared::limits::MAX_SHARDS;
use neurochain_shared::{
    DecodeError, Hash, IncludedTransaction, ShardId, Transaction, TransactionStatus, TransferState,
};

use super::events::{EventProof, ProvenBlock, is_whole, read_proofs};
use super::links::{LinkedEvents, LinkedProof};
use super::{ProofError, Receipt};
use crate::endpoints::{Node, answer};
use crate::error::Fault;
use crate::{Client, Error, Outcome};

/// The block that included a transaction, and for each other shard those of a verdict and of its delivery.
const MAX_BLOCKS: usize = 2 * MAX_SHARDS as usize;

/// One node's account of a transaction.
pub(crate) struct Finding {
    shard: ShardId,
    pub outcome: Outcome,
    /// Present also when the outcome is not verified because outputs may be missing.
    pub inclusion: Option<IncludedTransaction>,
    proofs: Vec<EventProof>,
}

impl Finding {
    pub fn is_proven_end(&self) -> bool {
        self.outcome.verified && self.outcome.status.state.is_final()
    }

    /// How far it says that the transaction has come.
    fn steps(&self) -> (TransferState, usize) {
        let status = &self.outcome.status;
        (status.state, status.outputs.iter().map(|output| output.state as usize).sum())
    }
}

/// The furthest proof. Without any, it is the claim that most endpoints make, and of such claims the one that says
/// least. `None` stands for an endpoint that has no record.
fn most_credible(answers: Vec<Option<Finding>>) -> Option<Finding> {
    let ignorant = answers.iter().filter(|answer| answer.is_none()).count();
    let (proven, claims): (Vec<_>, Vec<_>) = answers.into_iter().flatten().partition(|found| found.outcome.verified);
    if !proven.is_empty() {
        return proven.into_iter().max_by_key(Finding::steps);
    }
    let backers = |claim: &Finding| claims.iter().filter(|other| other.outcome == claim.outcome).count();
    let backed = claims.iter().map(backers).collect::<Vec<_>>().into_iter().zip(claims);
    // Each node has a mempool of its own, so to have no record does not deny that a transaction waits in one.
    let standing =
        backed.filter(|(backers, claim)| *backers > ignorant || claim.outcome.status.state == TransferState::Pending);
    standing.max_by_key(|(backers, claim)| (*backers, Reverse(claim.steps()))).map(|(_, claim)| claim)
}

impl Client {
    /// Asks every node of every shard. A proof beats any claim, and without one the claim of most nodes counts.
    /// `None` if they have no record of the id, which never means unpaid.
    pub async fn status(&self, id: Hash) -> Result<Option<Outcome>, Error> {
        Ok(self.search(id).await?.map(|finding| finding.outcome))
    }

    /// The proof of how far a transaction has come, for anyone who has the genesis.
    pub async fn receipt(&self, id: Hash) -> Result<Receipt, Error> {
        let finding = self.search(id).await?.filter(|finding| finding.outcome.verified).ok_or(Error::NoProof { id })?;
        let (mut blocks, mut linked) = (Vec::new(), Vec::new());
        for proof in &finding.proofs {
            match proof.as_block() {
                Some(block) => blocks.push(block),
                None => linked.push(self.endpoints(finding.shard)?.ask(|node| LinkedProof::fetch(node, proof)).await?),
            }
        }
        let changes = self.trust(finding.shard).changes();
        Ok(Receipt::new(self.genesis().network().domain(finding.shard), id, &changes, blocks, linked))
    }

    async fn search(&self, id: Hash) -> Result<Option<Finding>, Error> {
        let answers = join_all((0..self.shards()).map(|shard| self.best_finding(shard, id, None))).await;
        let (mut known, mut failure) = (Vec::new(), None);
        for answer in answers {
            match answer {
                // Only the sender's shard has a record, so the others deny nothing.
                Ok(finding) => known.extend(finding.map(Some)),
                Err(error) => failure = Some(error),
            }
        }
        most_credible(known).map(Ok).or(failure.map(Err)).transpose()
    }

    pub(crate) async fn best_finding(
        &self,
        shard: ShardId,
        id: Hash,
        transaction: Option<&Transaction>,
    ) -> Result<Option<Finding>, Error> {
        let question = |node| self.finding(node, shard, id, transaction);
        let is_good = |finding: &Option<Finding>| finding.as_ref().is_some_and(Finding::is_proven_end);
        let findings = self.endpoints(shard)?.ask_all(question, is_good).await?;
        // A later answer may have shown that an earlier one's signers have retired.
        let sets = self.trust(shard).sets();
        let stands =
            |finding: &Finding| finding.proofs.iter().all(|proof| sets.check_office(&proof.certified.header).is_ok());
        Ok(most_credible(findings.into_iter().filter(|finding| finding.as_ref().is_none_or(stands)).collect()))
    }

    pub(crate) async fn finding(
        &self,
        node: Node,
        shard: ShardId,
        id: Hash,
        transaction: Option<&Transaction>,
    ) -> Result<Option<Finding>, Fault> {
        let request = pb::GetTransactionRequest { id: id.0.into(), prove: true };
        let response = answer(node.grpc().get_transaction(request)).await?;
        self.trust(shard).catch_up(&node).await?;
        let Some(claimed) = response.status.map(TransactionStatus::try_from).transpose()? else { return Ok(None) };
        if claimed.id != id {
            return Err(DecodeError::new("it is about another transaction").into());
        }
        let blocks = response.proofs.iter().map(|block| ProvenBlock::try_from(block).map(EventProof::from));
        let mut proofs = blocks.collect::<Result<Vec<_>, _>>()?;
        if response.linked_proofs.iter().map(|linked| linked.blocks.len()).sum::<usize>() > MAX_BLOCKS {
            return Err(DecodeError(format!("it has proofs of over {MAX_BLOCKS} blocks")).into());
        }
        for linked in &response.linked_proofs {
            let (linked, trust) = (LinkedEvents::try_from(linked)?, self.trust(shard));
            trust.sets().verify(&linked.certified).map_err(ProofError::from)?;
            proofs.extend(trust.ancestors.link(&node, linked).await?);
        }
        let inclusion = read_proofs(id, &proofs, &self.trust(shard).sets())?;
        let whole = inclusion.as_ref().filter(|proven| match transaction {
            Some(transaction) => transaction.action.outputs().len() == proven.status.outputs.len(),
            None => is_whole(proven, &proofs, self.genesis()),
        });
        let outcome = match whole {
            Some(proven) => Outcome { status: proven.status.clone(), verified: true },
            None => Outcome { status: claimed, verified: false },
        };
        Ok(Some(Finding { shard, outcome, inclusion, proofs }))
    }
}

#[cfg(test)]
mod tests {
    use TransferState::{Committed, Credited, Expired, Locked, Pending, Refunded};
    use neurochain_shared::Amount;

    use super::*;

    /// Each answer is a state, and whether it is proven.
    fn chosen(answers: &[Option<(TransferState, bool)>]) -> Option<TransferState> {
        let finding = |(state, verified)| {
            let status =
                TransactionStatus { id: Hash::default(), state, height: None, fee: Amount(1), outputs: vec![] };
            Finding { shard: 0, outcome: Outcome { status, verified }, inclusion: None, proofs: Vec::new() }
        };
        most_credible(answers.iter().map(|answer| answer.map(finding)).collect())
            .map(|found| found.outcome.status.state)
    }

    #[test]
    fn one_endpoints_word_outranks_no_other() {
        let (claims, proves) = (|state| Some((state, false)), |state| Some((state, true)));
        for lie in [Committed, Credited, Refunded, Expired] {
            assert_eq!(chosen(&[claims(lie), claims(Pending)]), Some(Pending));
            assert_eq!(chosen(&[None, claims(lie)]), None);
            assert_eq!(chosen(&[claims(lie), claims(lie), proves(Locked)]), Some(Locked));
        }
        assert_eq!(chosen(&[claims(Credited), claims(Pending), None, claims(Credited)]), Some(Credited));
        assert_eq!(chosen(&[None, claims(Pending), None]), Some(Pending));
        assert_eq!(chosen(&[proves(Committed), proves(Locked), proves(Locked)]), Some(Committed));
    }
}
