//! The `Records` service.

use neurochain_proto as pb;
use neurochain_shared::{Hash, Transfer};
use tonic::{Request, Response};

use super::service::{Answer, Service};
use crate::api::backend::ApiError;
use crate::api::records::HistoryRequest;
use crate::store::Credit;

#[tonic::async_trait]
impl pb::records_server::Records for Service {
    async fn get_history(&self, request: Request<pb::GetHistoryRequest>) -> Answer<pb::GetHistoryResponse> {
        let pb::GetHistoryRequest { address, before, limit, from_ms, to_ms } = request.into_inner();
        let limit = (limit > 0).then_some(limit as usize);
        let page = self.backend.history(HistoryRequest { address, before, limit, from_ms, to_ms }).await?;
        Ok(Response::new(pb::GetHistoryResponse {
            cursor: page.cursor.to_string(),
            more: page.more,
            events: page.events,
        }))
    }

    async fn get_past_balance(
        &self,
        request: Request<pb::GetPastBalanceRequest>,
    ) -> Answer<pb::GetPastBalanceResponse> {
        let pb::GetPastBalanceRequest { address, height } = request.into_inner();
        let balance = self.backend.past_balance(self.backend.local_address(&address)?, height).await?;
        Ok(Response::new(pb::GetPastBalanceResponse { balance: balance.0 }))
    }

    async fn get_nonce(&self, request: Request<pb::GetNonceRequest>) -> Answer<pb::GetNonceResponse> {
        let pb::GetNonceRequest { address, nonce } = request.into_inner();
        let (id, height) = self.backend.nonce_user(&address, nonce).await?;
        Ok(Response::new(pb::GetNonceResponse { transaction_id: id.0.into(), height }))
    }

    async fn get_credit(&self, request: Request<pb::GetCreditRequest>) -> Answer<pb::GetCreditResponse> {
        let id = Hash::try_from(request.into_inner().transaction_id.as_slice()).map_err(ApiError::malformed)?;
        let Credit { height, time_ms, sender, transfers } = self.backend.credit(id).await?;
        let output = |Transfer { output, to, amount, memo, .. }| pb::CreditedOutput {
            index: output.into(),
            to: to.to_string(),
            amount: amount.0,
            memo,
        };
        let outputs = transfers.into_iter().map(output).collect();
        Ok(Response::new(pb::GetCreditResponse { sender: sender.to_string(), height, time_ms, outputs }))
    }
}
