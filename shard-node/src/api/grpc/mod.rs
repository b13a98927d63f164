//! The gRPC server: the `Shard`, `Records`, `Relay` and `Restarts` services, reflection, and the standard health
//! service.

mod channels;
mod health;
mod records;
mod relay;
mod request;
mod restarts;
mod service;
mod shard;

use std::sync::Arc;

use axum::Router;
use neurochain_proto as pb;
use neurochain_proto::records_server::RecordsServer;
use neurochain_proto::relay_server::RelayServer;
use neurochain_proto::restarts_server::RestartsServer;
use neurochain_proto::shard_server::ShardServer;
use tonic::service::Routes;

use self::health::HealthReport;
use self::request::{MAX_SMALL_REQUEST_BYTES, within_limits};
use self::service::Service;
use super::backend::Backend;

/// The routes, and the task that keeps their health service current.
pub(super) fn routes(backend: Arc<Backend>) -> (Router, impl Future<Output = ()>) {
    let (limit, service) = (backend.genesis.network().limits().message_bytes, Service::new(backend.clone()));
    let (reporter, health) = tonic_health::server::health_reporter();
    let report = HealthReport::new(backend, reporter);
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(pb::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let (v1, v1alpha) = (reflection().build_v1(), reflection().build_v1alpha());
    let routes = Routes::new(ShardServer::new(service.clone()).max_decoding_message_size(limit))
        .add_service(RecordsServer::new(service.clone()))
        .add_service(RestartsServer::new(service.clone()))
        .add_service(RelayServer::new(service).max_decoding_message_size(limit))
        .add_service(health)
        .add_service(v1.expect("the descriptors are built in").max_decoding_message_size(MAX_SMALL_REQUEST_BYTES))
        .add_service(v1alpha.expect("the descriptors are built in").max_decoding_message_size(MAX_SMALL_REQUEST_BYTES))
        .into_axum_router()
        .layer(axum::middleware::from_fn_with_state(report.clone(), HealthReport::before_each_check))
        .layer(axum::middleware::from_fn_with_state(limit, within_limits));
    (routes, report.keep_current())
}
