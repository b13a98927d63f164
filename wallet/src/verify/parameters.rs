//! A shard's parameters as a certified header proves them.

use neurochain_proto as pb;
use neurochain_shared::{CertifiedHeader, Header, Parameters, ShardId, decode};
use tokio::time::{Instant, sleep};

use super::ProofError;
use super::balance::{POLL_INTERVAL, STALE_AFTER, age_of};
use crate::Client;
use crate::endpoints::{Node, answer};
use crate::error::Fault;

impl Client {
    /// The newest that any endpoint proves. A change is certified a block late, so this waits a little for one that
    /// `suffices`.
    pub(crate) async fn await_parameters(
        &self,
        shard: ShardId,
        suffices: impl Fn(&Parameters) -> bool,
    ) -> Option<Parameters> {
        let deadline = self.certificate_deadline();
        loop {
            let newest = self.newest_parameters(shard).await;
            if newest.as_ref().is_some_and(&suffices) || Instant::now() > deadline {
                return newest;
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    /// An old proof does not count: it may show a fee that has since been voted down.
    async fn newest_parameters(&self, shard: ShardId) -> Option<Parameters> {
        let is_fresh = |(header, _): &(Header, Parameters)| self.is_stepped() || age_of(header) <= STALE_AFTER;
        let question = |node| self.proven_parameters(node, shard);
        let answers = self.endpoints(shard).ok()?.ask_all(question, is_fresh).await.ok()?;
        let sets = self.trust(shard).sets();
        let current = answers.into_iter().filter(|answer| is_fresh(answer) && sets.check_office(&answer.0).is_ok());
        current.max_by_key(|(header, _)| header.height).map(|(_, parameters)| parameters)
    }

    async fn proven_parameters(&self, node: Node, shard: ShardId) -> Result<(Header, Parameters), Fault> {
        let response = answer(node.grpc().get_validators(pb::GetValidatorsRequest { prove: true })).await?;
        let proof = response.parameters_proof.ok_or(Fault::Unproven)?;
        let (certified, parameters): (CertifiedHeader, Parameters) =
            (decode(&proof.certified_header)?, decode(&proof.parameters)?);
        self.trust(shard).catch_up(&node).await?;
        self.trust(shard).sets().verify(&certified).map_err(ProofError::from)?;
        let is_proven = parameters.is_proven(&decode(&proof.state_proof)?, &certified.header.prev_state_root);
        is_proven.then_some((certified.header, parameters)).ok_or(Fault::Unproven)
    }
}
