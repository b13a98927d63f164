//! The `Relay` service.

use futures::{StreamExt, stream};
use neurochain_proto as pb;
use neurochain_shared::merkle::Leaf;
use neurochain_shared::{ChannelPosition, ShardId, encode};
use tokio_stream::wrappers::WatchStream;
use tonic::{Request, Response};

use super::channels::voters;
use super::service::{Answer, Messages, Service, no_more_blocks, with_call};
use crate::api::backend::ApiError;
use crate::store::View;

fn position(view: &View, counterparty: ShardId) -> Result<ChannelPosition, ApiError> {
    let no_channel =
        || ApiError::malformed(format!("shard {} has no channel with shard {counterparty}", view.state.shard()));
    view.state.position(counterparty).ok_or_else(no_channel)
}

#[tonic::async_trait]
impl pb::relay_server::Relay for Service {
    type WatchOutboxStream = Messages<pb::OutboxUpdate>;

    async fn get_channel(&self, request: Request<pb::GetChannelRequest>) -> Answer<pb::GetChannelResponse> {
        let (view, counterparty) = (self.backend.view(), request.into_inner().peer);
        Ok(Response::new(pb::GetChannelResponse {
            height: view.height(),
            position: Some(position(&view, counterparty)?.into()),
            trusted_set: view.state.trust(counterparty).map(|trust| encode(trust.set())).unwrap_or_default(),
            outstanding_hashes: view
                .state
                .outstanding_packets(counterparty)
                .map(|it| it.leaf_hash().0.into())
                .collect(),
            voters: voters(&view.state, counterparty),
        }))
    }

    async fn watch_outbox(&self, request: Request<pb::WatchOutboxRequest>) -> Answer<Self::WatchOutboxStream> {
        let (pb::WatchOutboxRequest { peer: counterparty, after_sequence, trusted_set, with_grant }, call) =
            with_call(request);
        position(&self.backend.view(), counterparty)?;
        let (backend, end) = (self.backend.clone(), no_more_blocks(&self.backend));
        let updates = WatchStream::new(backend.views()).then(move |view| {
            let (backend, call) = (backend.clone(), call.clone());
            let update = async move {
                let made = backend.outbox(&view, counterparty, after_sequence, trusted_set, with_grant).await?;
                let (delivery, truncated) = made.unwrap_or_default();
                let position = Some(position(&view, counterparty)?.into());
                Ok(pb::OutboxUpdate { height: view.height(), position, delivery, truncated })
            };
            async move { call.in_turn(0, update).await }
        });
        Ok(Response::new(Box::pin(updates.chain(stream::iter([Err(end)])))))
    }

    async fn submit_delivery(&self, request: Request<pb::SubmitDeliveryRequest>) -> Answer<pb::SubmitDeliveryResponse> {
        let bytes = request.into_inner().delivery;
        let size = bytes.len();
        let (source, result) = match self.backend.decode_delivery(bytes).await {
            Ok(delivery) => (Some(delivery.source), self.backend.deliver(delivery, size).await),
            Err(refusal) => (None, Err(refusal)),
        };
        let position = source.and_then(|source| self.backend.view().state.position(source));
        Ok(Response::new(pb::SubmitDeliveryResponse {
            refusal: result.err().map(Into::into),
            position: position.map(Into::into),
        }))
    }
}
