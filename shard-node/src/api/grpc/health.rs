//! Keeps the standard health service equal to `/health`.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use neurochain_proto as pb;
use tokio::sync::Mutex;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

use crate::api::backend::Backend;
use crate::health::Condition;

const POLL: Duration = Duration::from_millis(100);

pub(super) struct HealthReport {
    backend: Arc<Backend>,
    reporter: HealthReporter,
    /// Watchers hear of every report, so none is repeated.
    reported: Mutex<Option<ServingStatus>>,
}

impl HealthReport {
    pub fn new(backend: Arc<Backend>, reporter: HealthReporter) -> Arc<Self> {
        Arc::new(Self { backend, reporter, reported: Mutex::new(None) })
    }

    /// For watchers. It looks for itself, since a frozen node tells nobody.
    pub async fn keep_current(self: Arc<Self>) {
        loop {
            self.refresh().await;
            tokio::time::sleep(POLL).await;
        }
    }

    pub async fn before_each_check(State(report): State<Arc<Self>>, request: Request, next: Next) -> Response {
        if request.uri().path().starts_with("/grpc.health.v1.Health/") {
            report.refresh().await;
        }
        next.run(request).await
    }

    async fn refresh(&self) {
        let mut reported = self.reported.lock().await;
        let is_ok = self.backend.health().condition == Condition::Ok;
        let status = if is_ok { ServingStatus::Serving } else { ServingStatus::NotServing };
        if *reported != Some(status) {
            for name in ["", pb::shard_server::SERVICE_NAME, pb::relay_server::SERVICE_NAME] {
                self.reporter.set_service_status(name, status).await;
            }
            *reported = Some(status);
        }
    }
}
