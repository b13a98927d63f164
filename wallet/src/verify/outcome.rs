//! Asking nodes what became of a transaction, and believing what they prove.

use futures::future::join_all;
use neurochain_proto as pb;
use neurochain_shared::{DecodeError, Hash, IncludedTransaction, ShardId, Transaction, TransactionStatus};

use super::Receipt;
use super::events::{ProvenBlock, is_whole, read_blocks};
use crate::endpoints::{Node, answer};
use crate::error::Fault;
use crate::{Client, Error, Outcome};

/// One node's account of a transaction.
pub(crate) struct Finding {
    shard: ShardId,
    pub outcome: Outcome,
    /// Present also when the outcome is not verified because outputs may be missing.
    pub inclusion: Option<IncludedTransaction>,
    blocks: Vec<ProvenBlock>,
}

impl Finding {
    pub fn is_proven_end(&self) -> bool {
        self.outcome.verified && self.outcome.status.state.is_final()
    }

    /// A proof beats a claim, and a later step an earlier one.
    fn rank(&self) -> impl Ord + use<> {
        let Outcome { status, verified } = &self.outcome;
        let steps: usize = status.outputs.iter().map(|output| output.state as usize).sum();
        (*verified, self.inclusion.is_some(), status.state, steps)
    }
}

impl Client {
    /// Asks every node of every shard. `None` if none that answered knows the id, which never means unpaid.
    pub async fn status(&self, id: Hash) -> Result<Option<Outcome>, Error> {
        Ok(self.search(id).await?.map(|finding| finding.outcome))
    }

    /// The proof of how far a transaction has come, for anyone who has the genesis.
    pub async fn receipt(&self, id: Hash) -> Result<Receipt, Error> {
        let finding = self.search(id).await?.filter(|finding| finding.outcome.verified).ok_or(Error::NoProof { id })?;
        let changes = self.trust(finding.shard).changes();
        Ok(Receipt::new(self.genesis().network().domain(finding.shard), id, &changes, finding.blocks))
    }

    async fn search(&self, id: Hash) -> Result<Option<Finding>, Error> {
        let answers = join_all((0..self.shards()).map(|shard| self.best_finding(shard, id, None))).await;
        let known = answers.into_iter().filter_map(Result::transpose);
        known.max_by_key(|answer| answer.as_ref().ok().map(Finding::rank)).transpose()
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
            |finding: &Finding| finding.blocks.iter().all(|block| sets.check_office(&block.certified.header).is_ok());
        Ok(findings.into_iter().flatten().filter(stands).max_by_key(Finding::rank))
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
        let blocks = response.proofs.iter().map(ProvenBlock::try_from).collect::<Result<Vec<_>, _>>()?;
        let inclusion = read_blocks(id, &blocks, &self.trust(shard).sets())?;
        let whole = inclusion.as_ref().filter(|proven| match transaction {
            Some(transaction) => transaction.action.outputs().len() == proven.status.outputs.len(),
            None => is_whole(proven, &blocks, self.genesis()),
        });
        let outcome = match whole {
            Some(proven) => Outcome { status: proven.status.clone(), verified: true },
            None => Outcome { status: claimed, verified: false },
        };
        Ok(Some(Finding { shard, outcome, inclusion, blocks }))
    }
}
