//! What monitors and browsers are served.

use std::collections::BTreeSet;

use crate::harness::{Network, Plan, wait_until};

const ALERTS: &str = include_str!("../../config/alerts.yml");

fn metric_names(text: &str) -> BTreeSet<&str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.filter(|word| word.starts_with("neurochain_")).collect()
}

#[tokio::test]
async fn every_metric_and_status_that_an_alert_names_is_served() {
    let network = Network::launch(Plan { checked: true, observers: 1, ..Plan::new(2, 1).pace(50, 200) }).await;
    // Only an observer hears another clock here. The signer's metrics are in the dashboard's test.
    let observer = network.layout().nodes_of(0).last().unwrap().name.as_str();
    let text = async |name| network.try_get(name, "/metrics").await.unwrap().text;
    wait_until("a clock's report", async || text(observer).await.contains("neurochain_clock_offset_seconds{")).await;
    let mut samples = String::new();
    for name in ["shard-0-node-0", observer, "relayer"] {
        samples.extend(text(name).await.split_inclusive('\n').filter(|line| !line.starts_with('#')));
    }
    let (mut named, served) = (metric_names(ALERTS), metric_names(&samples));
    named.retain(|name| !name.starts_with("neurochain_signer_"));
    assert!(named.len() > 10, "{named:?}");
    assert_eq!(named.difference(&served).collect::<Vec<_>>(), Vec::<&&str>::new());
    for (selector, _) in ALERTS.split("neurochain_status{").skip(1).filter_map(|rest| rest.split_once('}')) {
        assert!(samples.contains(selector), "no sample has {selector}");
    }
}
