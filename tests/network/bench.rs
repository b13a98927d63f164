//! The benchmark runs and its books balance. What it measures here means nothing.

use crate::harness::{neurochain, run, turn};

#[tokio::test]
async fn impossible_options_are_named() {
    run(&mut neurochain(&["bench", "--cross-shard", "50"])).await.exited(2).refused("at least 2 shards");
    run(&mut neurochain(&["bench", "--validators", "3", "--outage"])).await.exited(2).refused("needs 4 validators");
    run(&mut neurochain(&["bench", "--faults"])).await.exited(2).refused("at least 2 shards");
    run(&mut neurochain(&["bench", "--shards", "3", "--senders", "2"])).await.exited(2).refused("needs a sender");
    run(&mut neurochain(&["bench", "--accounts", "999"])).await.exited(2).refused("at least --senders");
}

#[tokio::test]
async fn a_short_benchmark_counts_credited_payments_and_ends_with_the_audit() {
    let _turn = turn().await;
    let arguments = ["bench", "--shards", "2", "--validators", "1", "--cross-shard", "0", "--seconds", "2", "--json"];
    let report = run(neurochain(&arguments).args(["--senders", "200", "--delay-ms", "40"])).await.ok().json();
    let figure = |pointer| report.pointer(pointer).and_then(|figure| figure.as_f64()).unwrap();
    assert!(0.0 < figure("/tx_per_s") && figure("/tx_per_s") < figure("/limit_tx_per_s"), "{report}");
    assert!(figure("/latency_ms/p50") <= figure("/latency_ms/p99") && figure("/peak_rss_mib") > 0.0, "{report}");
    assert!(figure("/idle/latency_ms/p50") >= 80.0, "a payment and its event each take the delay: {report}");
    assert_eq!((figure("/refund_rate"), &report["audit"]["ok"]), (0.0, &true.into()));
}
