//! The Prometheus metrics.

use neurochain_shared::RefusalCode::{Busy, Gap, InvalidDelivery, NothingNew};
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};

use crate::{Report, Route, RouteState, RouteStatus};

const BLOCKS_LEFT_BUCKETS: [f64; 10] = [0.0, 1.0, 2.0, 3.0, 4.0, 6.0, 8.0, 10.0, 30.0, 100.0];

type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    registry: Registry,
    backlog: Family<Labels, Gauge>,
    stalled: Family<Labels, Gauge>,
    deliveries: Family<Labels, Counter>,
    refusals: Family<Labels, Counter>,
    endpoint_changes: Family<Labels, Counter>,
    blocks_left: Family<Labels, Histogram>,
    late: Family<Labels, Counter>,
}

impl Metrics {
    pub fn new() -> Self {
        fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("neurochain_relayer");
        let to = &mut registry;
        let release = vec![("version", env!("CARGO_PKG_VERSION").into())];
        add(to, "build_info", "1 for the release that runs", Family::<Labels, Gauge>::default())
            .get_or_create(&release)
            .set(1);
        let histogram: fn() -> Histogram = || Histogram::new(BLOCKS_LEFT_BUCKETS);
        Self {
            backlog: add(to, "backlog_packets", "The source's unacknowledged packets", Family::default()),
            stalled: add(to, "route_stalled", "1 while the route makes no progress", Family::default()),
            deliveries: add(to, "deliveries", "Submitted deliveries that arrived", Family::default()),
            refusals: add(to, "refusals", "Submitted deliveries that were not taken", Family::default()),
            endpoint_changes: add(to, "endpoint_changes", "Times that an endpoint was left", Family::default()),
            blocks_left: add(
                to,
                "blocks_left",
                "Source blocks left until the refund when a packet's locks were committed",
                Family::new_with_constructor(histogram),
            ),
            late: add(to, "late_packets", "Packets acknowledged after their locks were refunded", Family::default()),
            registry,
        }
    }

    pub fn record(&self, route: Route, report: &Report) {
        let mut labels = labels(route);
        let counters = match report {
            Report::Delivered => &self.deliveries,
            Report::Refused(code) => {
                // A node could otherwise make up any number of series.
                let is_expected = matches!(code, NothingNew | Gap | InvalidDelivery | Busy);
                labels.push(("code", if is_expected { code.as_str() } else { "other" }.into()));
                &self.refusals
            }
            Report::Unreachable => {
                labels.push(("code", "unreachable".into()));
                &self.refusals
            }
            Report::FailedOver { shard, fault, .. } => {
                labels = vec![("shard", shard.to_string()), ("reason", fault.kind().into())];
                &self.endpoint_changes
            }
            Report::Acknowledged { blocks_left: Some(left) } => {
                return self.blocks_left.get_or_create(&labels).observe(*left as f64);
            }
            Report::Acknowledged { blocks_left: None } => &self.late,
            Report::Stalled(_) | Report::Recovered => return,
        };
        counters.get_or_create(&labels).inc();
    }

    pub fn render(&self, routes: &[RouteStatus]) -> String {
        for route in routes {
            let labels = labels(route.route);
            self.backlog.get_or_create(&labels).set(route.backlog.try_into().unwrap_or(i64::MAX));
            self.stalled.get_or_create(&labels).set((route.status == RouteState::Stalled).into());
            // A counter must be seen at zero for its first rise to count.
            self.deliveries.get_or_create(&labels).inc_by(0);
            self.late.get_or_create(&labels).inc_by(0);
        }
        let mut text = String::new();
        encode(&mut text, &self.registry).expect("writing to memory cannot fail");
        text
    }
}

fn labels(route: Route) -> Labels {
    vec![("source", route.source.to_string()), ("destination", route.destination.to_string())]
}
