//! What monitors and browsers are served.

use std::collections::BTreeSet;

use crate::harness::{Network, Plan};

const ALERTS: &str = include_str!("../../config/alerts.yml");

fn metric_names(text: &str) -> BTreeSet<&str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.filter(|word| word.starts_with("neurochain_")).collect()
}

#[tokio::test]
async fn every_metric_and_status_that_an_alert_names_is_served() {
    let network = Network::launch(Plan { checked: true, ..Plan::new(2, 1).pace(50, 200) }).await;
    let mut samples = String::new();
    for name in ["shard-0-node-0", "relayer"] {
        let text = network.try_get(name, "/metrics").await.unwrap().text;
        samples.extend(text.split_inclusive('\n').filter(|line| !line.starts_with('#')));
    }
    let (named, served) = (metric_names(ALERTS), metric_names(&samples));
    assert!(named.len() > 10, "{named:?}");
    assert_eq!(named.difference(&served).collect::<Vec<_>>(), Vec::<&&str>::new());
    for (selector, _) in ALERTS.split("neurochain_status{").skip(1).filter_map(|rest| rest.split_once('}')) {
        assert!(samples.contains(selector), "no sample has {selector}");
    }
}
