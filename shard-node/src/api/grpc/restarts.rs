//! The `Restarts` service.

use neurochain_proto as pb;
use neurochain_shared::{Action, RestartError, RestartProof, decode};
use tonic::{Request, Response};

use super::service::{Answer, Service};
use crate::api::backend::ApiError;
use crate::api::proofs::last_restarts;

#[tonic::async_trait]
impl pb::restarts_server::Restarts for Service {
    async fn get_restarts(&self, _: Request<pb::GetRestartsRequest>) -> Answer<pb::GetRestartsResponse> {
        let view = self.backend.view();
        let restarts =
            last_restarts(&view).map(|(shard, height, hash)| pb::LastRestart { shard, height, hash: hash.0.into() });
        Ok(Response::new(pb::GetRestartsResponse { restarts: restarts.collect() }))
    }

    async fn check_restart(&self, request: Request<pb::CheckRestartRequest>) -> Answer<pb::CheckRestartResponse> {
        let proof: RestartProof = decode(&request.into_inner().proof).map_err(ApiError::malformed)?;
        let (state, shard, hash) = (&self.backend.view().state, proof.header.shard, proof.header.hash());
        let voters = state.set().members().iter().map(|member| pb::RestartVoter {
            address: member.address.to_string(),
            voting_power: member.power,
            has_voted: state.restart_vote(&member.address, shard) == Some(hash),
        });
        let (accepted, objection) = match state.check_restart(&proof) {
            Ok(()) => (false, String::new()),
            Err(RestartError::AlreadyAccepted) => (true, String::new()),
            Err(objection) => (false, objection.to_string()),
        };
        Ok(Response::new(pb::CheckRestartResponse {
            height: state.height(),
            accepted,
            objection,
            takes_votes: Action::AcceptRestart(proof.into()).since() <= state.version(),
            voters: voters.collect(),
        }))
    }
}
