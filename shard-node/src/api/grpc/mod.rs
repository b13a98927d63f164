//! The gRPC server: the `Shard`, `Relay` and `Restarts` services, reflection, and the standard health service.

mod relay;
mod request;
mod restarts;
mod service;
mod shard;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use neurochain_proto as pb;
use neurochain_proto::relay_server::RelayServer;
use neurochain_proto::restarts_server::RestartsServer;
use neurochain_proto::shard_server::ShardServer;
use tonic::service::Routes;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

use self::request::{MAX_SMALL_REQUEST_BYTES, within_limits};
use self::service::Service;
use super::backend::Backend;
use crate::health::Condition;

const HEALTH_POLL: Duration = Duration::from_millis(100);

/// The routes, and the task that keeps their health service current.
pub(super) fn routes(backend: Arc<Backend>) -> (Router, impl Future<Output = ()>) {
    let (limit, service) = (backend.genesis.network().limits().message_bytes, Service::new(backend.clone()));
    let (reporter, health) = tonic_health::server::health_reporter();
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(pb::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let (v1, v1alpha) = (reflection().build_v1(), reflection().build_v1alpha());
    let routes = Routes::new(ShardServer::new(service.clone()).max_decoding_message_size(limit))
        .add_service(RestartsServer::new(service.clone()))
        .add_service(RelayServer::new(service).max_decoding_message_size(limit))
        .add_service(health)
        .add_service(v1.expect("the descriptors are built in").max_decoding_message_size(MAX_SMALL_REQUEST_BYTES))
        .add_service(v1alpha.expect("the descriptors are built in").max_decoding_message_size(MAX_SMALL_REQUEST_BYTES))
        .into_axum_router()
        .layer(axum::middleware::from_fn_with_state(limit, within_limits));
    (routes, report_health(backend, reporter))
}

/// Looks for itself, since a frozen node tells nobody.
async fn report_health(backend: Arc<Backend>, reporter: HealthReporter) {
    let mut reported = None;
    loop {
        let is_ok = backend.health().condition == Condition::Ok;
        let status = if is_ok { ServingStatus::Serving } else { ServingStatus::NotServing };
        if reported.replace(status) != Some(status) {
            for name in ["", pb::shard_server::SERVICE_NAME, pb::relay_server::SERVICE_NAME] {
                reporter.set_service_status(name, status).await;
            }
        }
        tokio::time::sleep(HEALTH_POLL).await;
    }
}
