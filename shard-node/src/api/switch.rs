//! Both APIs on ports that outlive their backend, for a stepped shard that is reverted.

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tower::ServiceExt;

use super::backend::Backend;
use super::servers::Listeners;
use super::{grpc, http};

pub(crate) struct Switch(watch::Sender<Routes>);

#[derive(Default)]
struct Routes {
    grpc: Router,
    http: Router,
    _reporting_health: JoinSet<()>,
}

impl Switch {
    /// Serves until `tasks` are aborted. There are no routes before [`Self::turn_to`].
    pub fn serve(listeners: Listeners, tasks: &mut JoinSet<()>) -> Self {
        let (sender, current) = watch::channel(Routes::default());
        let forward = |pick: fn(&Routes) -> &Router| {
            let current = current.clone();
            Router::new().fallback(move |request: Request| pick(&current.borrow()).clone().oneshot(request))
        };
        listeners.serve_routes(forward(|routes| &routes.grpc), forward(|routes| &routes.http), tasks);
        Self(sender)
    }

    /// Requests that have begun end on the old backend.
    pub fn turn_to(&self, backend: Backend) {
        let (backend, mut tasks) = (Arc::new(backend), JoinSet::new());
        let (grpc, reporting_health) = grpc::routes(backend.clone());
        tasks.spawn(reporting_health);
        self.0.send_replace(Routes { grpc, http: http::routes(backend), _reporting_health: tasks });
    }
}
