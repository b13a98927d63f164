//! The gRPC server: the `Shard` and `Relay` services, reflection, and the standard health service.

mod meter;
mod relay;
mod shard;

use std::convert::Infallible;
use std::future::ready;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use neurochain_proto as pb;
use neurochain_proto::relay_server::RelayServer;
use neurochain_proto::shard_server::ShardServer;
use tokio::sync::{Semaphore, mpsc};
use tokio_stream::wrappers::ReceiverStream;
use tonic::service::Routes;
use tonic::{Code, Response, Status};
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

use self::meter::{MAX_SMALL_REQUEST_BYTES, meter};
use super::backend::{ApiError, Backend, Refused};
use super::listener::{IDLE_TIMEOUT, Listener};
use crate::replica::Condition;
use crate::runtime::Share;

const MAX_CALLS_PER_CONNECTION: u32 = 256;
/// Each keeps the state of its height alive.
const MAX_LISTINGS: usize = 8;
const PING_INTERVAL: Duration = Duration::from_secs(IDLE_TIMEOUT.as_secs() / 2);

type Answer<T> = Result<Response<T>, Status>;
type Messages<T> = Pin<Box<dyn Stream<Item = Result<T, Status>> + Send>>;

#[derive(Clone)]
struct Service {
    backend: Arc<Backend>,
    listings: Arc<Semaphore>,
}

impl Service {
    fn stream<T: 'static>(
        &self,
        messages: impl Stream<Item = Result<T, ApiError>> + Send + 'static,
    ) -> Answer<Messages<T>> {
        Ok(Response::new(Box::pin(Share::extend_to(messages).map(|message| Ok(message?)))))
    }

    /// Streams from one state, which it lets go of if the client stops reading.
    fn listing<T: Send + 'static>(&self, messages: impl Iterator<Item = T> + Send + 'static) -> Answer<Messages<T>> {
        let full = |_| Status::resource_exhausted(format!("the node already serves {MAX_LISTINGS} listings"));
        let place = self.listings.clone().try_acquire_owned().map_err(full)?;
        let (sender, receiver) = mpsc::channel(1);
        let sending = tokio::spawn(async move {
            let _place = place;
            for message in messages {
                sender.send_timeout(Ok(message), IDLE_TIMEOUT).await.ok()?;
            }
            Some(())
        });
        let stalled =
            || Status::deadline_exceeded(format!("the listing was not read for {} s", IDLE_TIMEOUT.as_secs()));
        let end =
            stream::once(sending).filter_map(move |sent| ready(sent.ok().flatten().is_none().then(stalled).map(Err)));
        Ok(Response::new(Box::pin(ReceiverStream::new(receiver).chain(end))))
    }
}

pub(super) async fn serve(listener: Listener, backend: Arc<Backend>) {
    let limit = backend.genesis.network().limits().message_bytes;
    let service = Service { backend: backend.clone(), listings: Arc::new(Semaphore::new(MAX_LISTINGS)) };
    let (reporter, health) = tonic_health::server::health_reporter();
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(pb::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let connections =
        stream::unfold(listener, async |mut listener| Some((Ok::<_, Infallible>(listener.next().await), listener)));
    let (v1, v1alpha) = (reflection().build_v1(), reflection().build_v1alpha());
    let routes = Routes::new(ShardServer::new(service.clone()).max_decoding_message_size(limit))
        .add_service(RelayServer::new(service).max_decoding_message_size(limit))
        .add_service(health)
        .add_service(v1.expect("the descriptors are built in").max_decoding_message_size(MAX_SMALL_REQUEST_BYTES))
        .add_service(v1alpha.expect("the descriptors are built in").max_decoding_message_size(MAX_SMALL_REQUEST_BYTES))
        .into_axum_router()
        .layer(axum::middleware::from_fn_with_state(limit, meter));
    let server = tonic::transport::Server::builder()
        .max_concurrent_streams(MAX_CALLS_PER_CONNECTION)
        .http2_keepalive_interval(Some(PING_INTERVAL))
        .add_routes(routes.into())
        .serve_with_incoming(connections);
    if let (Err(error), ()) = tokio::join!(server, report_health(&backend, reporter)) {
        tracing::error!("the gRPC server failed: {error}");
    }
}

async fn report_health(backend: &Backend, reporter: HealthReporter) {
    let mut health = backend.health.clone();
    loop {
        let is_ok = health.borrow_and_update().condition == Condition::Ok;
        let status = if is_ok { ServingStatus::Serving } else { ServingStatus::NotServing };
        for name in ["", pb::shard_server::SERVICE_NAME, pb::relay_server::SERVICE_NAME] {
            reporter.set_service_status(name, status).await;
        }
        if health.changed().await.is_err() {
            return;
        }
    }
}

impl From<ApiError> for Status {
    fn from(error: ApiError) -> Self {
        let code = match error {
            ApiError::Malformed(_) | ApiError::WrongShard(_) => Code::InvalidArgument,
            ApiError::Unknown(_) => Code::NotFound,
            ApiError::CursorGone { .. } => Code::OutOfRange,
            ApiError::Busy | ApiError::Storage => Code::Unavailable,
        };
        Self::new(code, error.to_string())
    }
}

impl From<Refused> for pb::Refusal {
    fn from(Refused { code, message, retryable }: Refused) -> Self {
        Self { code: code.into(), message, retryable }
    }
}
