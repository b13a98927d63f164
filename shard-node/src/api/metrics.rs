//! Prometheus metrics. All but a few counts are read from the state at each scrape.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use neurochain_ledger::{Committed, State};
use neurochain_shared::{Address, Allowance, ChannelState, Event, NodeStatus, ShardId, Standing};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use tokio::sync::watch;

use super::process_metrics;
use crate::check::CheckState;
use crate::gaps::Gap;
use crate::health::Health;
use crate::host::Usage;

type Labels = Vec<(&'static str, String)>;
type Gauges = Family<Labels, Gauge<u64, AtomicU64>>;

pub(crate) struct Metrics {
    transactions: Counter,
    failed_rounds: Counter,
    refunds: Family<Labels, Counter>,
    block_seconds: Histogram,
    blocks_left: Histogram,
    pub usage: watch::Sender<Usage>,
    signer_seconds: Histogram,
}

fn refund_labels(counterparty: ShardId, reason: &str) -> Labels {
    vec![("peer", counterparty.to_string()), ("reason", reason.into())]
}

impl Metrics {
    pub fn new() -> Self {
        Self {
            transactions: Counter::default(),
            failed_rounds: Counter::default(),
            refunds: Family::default(),
            block_seconds: Histogram::new(exponential_buckets(0.05, 2.0, 10)),
            blocks_left: Histogram::new([0.0, 1.0, 2.0, 3.0, 5.0, 7.0, 9.0, 30.0, 100.0]),
            usage: watch::Sender::default(),
            signer_seconds: Histogram::new(exponential_buckets(0.001, 2.0, 12)),
        }
    }

    pub fn time_signer(&self, took: Duration) {
        self.signer_seconds.observe(took.as_secs_f64());
    }

    pub fn count_block(&self, committed: &Committed, round: u32) {
        let Committed { block, parent, events, .. } = committed;
        self.transactions.inc_by(block.body.transactions.len() as u64);
        self.failed_rounds.inc_by(round.into());
        if parent.height() > 0 {
            self.block_seconds.observe(block.header.time_ms.saturating_sub(parent.tip().time_ms) as f64 / 1e3);
        }
        let mut committed_to = BTreeSet::new();
        for event in events {
            match *event {
                Event::Refunded { counterparty, .. } => {
                    _ = self.refunds.get_or_create(&refund_labels(counterparty, "timeout")).inc()
                }
                Event::Bounced { counterparty, .. } => {
                    _ = self.refunds.get_or_create(&refund_labels(counterparty, "backlog")).inc()
                }
                Event::OverLimit { counterparty, .. } => {
                    _ = self.refunds.get_or_create(&refund_labels(counterparty, "limit")).inc()
                }
                Event::Committed { counterparty, .. } => _ = committed_to.insert(counterparty),
                _ => {}
            }
        }
        let answered = parent.channel_summaries().filter(|channel| committed_to.contains(&channel.counterparty));
        for lock_height in answered.filter_map(|channel| channel.oldest_lock_height) {
            let deadline = lock_height + parent.parameters().relay_timeout_blocks;
            self.blocks_left.observe(deadline.saturating_sub(block.header.height) as f64);
        }
    }

    pub fn render(&self, health: &Health, state: &State, gaps: &[Gap], min_validators: usize) -> String {
        let shard = [("shard".into(), state.shard().to_string().into())];
        let mut registry = Registry::with_prefix_and_labels("neurochain", shard.into_iter());
        // A counter that first appears at 1 shows no increase.
        for counterparty in state.counterparties() {
            for reason in ["timeout", "backlog", "limit"] {
                self.refunds.get_or_create(&refund_labels(counterparty, reason)).inc_by(0);
            }
        }
        registry.register("transactions", "Transactions committed", self.transactions.clone());
        registry.register("failed_rounds", "Rounds that ended with no block", self.failed_rounds.clone());
        registry.register("refunds", "Outputs refunded, by destination and reason", self.refunds.clone());
        registry.register("block_interval_seconds", "Time between blocks", self.block_seconds.clone());
        let help = "Blocks left until the refund when the oldest lock of a channel committed";
        registry.register("delivery_blocks_left", help, self.blocks_left.clone());
        if let Some(signer) = &health.signer {
            let connected = Gauge::<u64, AtomicU64>::default();
            connected.set(signer.connected.into());
            registry.register("signer_connected", "1 while the remote signer is connected", connected);
            let help = "Time from a request to the remote signer until its signature is here";
            registry.register("signer_request_seconds", help, self.signer_seconds.clone());
        }
        node_gauges(&mut registry, health, state, min_validators);
        let help = "Blocks that a snapshot skipped, and that no peer has sent yet";
        gauge(&mut registry, "history_missing_blocks", help, gaps.iter().map(Gap::blocks).sum());
        process_metrics::register(&mut registry, &self.usage.borrow(), health);
        validator_gauges(&mut registry, state);
        channel_gauges(&mut registry, state);
        stop_gauges(&mut registry, state);
        limit_gauges(&mut registry, state, "channel", "to", State::outgoing_allowance);
        limit_gauges(&mut registry, state, "channel_incoming", "from", State::incoming_allowance);
        check_metrics(&mut registry, health, state);
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry).expect("writing to memory cannot fail");
        text
    }
}

pub(super) fn gauge(registry: &mut Registry, name: &str, help: &str, value: u64) {
    let gauge = Gauge::<u64, AtomicU64>::default();
    gauge.set(value);
    registry.register(name, help, gauge);
}

pub(super) fn labelled(
    registry: &mut Registry,
    name: &str,
    help: &str,
    values: impl IntoIterator<Item = (Labels, u64)>,
) {
    let family = Gauges::default();
    values.into_iter().for_each(|(labels, value)| _ = family.get_or_create(&labels).set(value));
    registry.register(name, help, family);
}

fn node_gauges(registry: &mut Registry, health: &Health, state: &State, min_validators: usize) {
    let validators = state.set().members().len();
    let announced = state.upgrade().map_or(state.version(), |upgrade| upgrade.version);
    let not_signing = health.not_signing.is_some();
    for (name, help, value) in [
        ("height", "The last committed height", state.height()),
        ("round", "The round of the height being decided", health.round.into()),
        ("last_block_timestamp_seconds", "The time in the last header", state.tip().time_ms / 1_000),
        ("peers", "Connected peers", health.peers as u64),
        ("protocol_version", "The version by which the next block runs", state.version().0.into()),
        ("newest_protocol_version", "The newest version that this node runs", health.newest_version.0.into()),
        (
            "announced_protocol_version",
            "The next version once a member is ready, or the one in force",
            announced.0.into(),
        ),
        ("absence_blocks", "A member that misses this many blocks in a row loses its seat", state.absence_blocks()),
        ("validators", "Validators in the set", validators as u64),
        ("validators_to_spare", "How many more the shard can lose, whichever they are", state.margin().can_lose as u64),
        ("bft_ready", "1 if the set has at least min_validators", (validators >= min_validators).into()),
        ("in_set", "1 if this node has a key of the set", health.validator.is_some().into()),
        ("not_signing", "1 if this node is in the set and holds back its votes", not_signing.into()),
        ("signing", "1 if this node has signed a block since its start, and still signs", health.is_signing.into()),
        ("mempool_transactions", "Waiting transactions", health.mempool_transactions as u64),
        ("mempool_bytes", "The size of the waiting transactions", health.mempool_bytes as u64),
        (
            "sync_blocks_behind",
            "Blocks left to catch up",
            health.sync_target.unwrap_or(0).saturating_sub(state.height()),
        ),
    ] {
        gauge(registry, name, help, value);
    }
    let statuses = NodeStatus::KNOWN
        .iter()
        .map(|status| (vec![("status", status.to_string())], (*status == health.condition.status()).into()));
    labelled(registry, "status", "1 for the status that /health gives", statuses);
}

fn check_metrics(registry: &mut Registry, health: &Health, state: &State) {
    let peer = |source: ShardId| ("peer", source.to_string());
    let states = health.checks.iter().flat_map(|check| {
        CheckState::ALL.map(|it| (vec![peer(check.source), ("state", it.as_str().into())], (it == check.state).into()))
    });
    labelled(registry, "check_state", "1 for the state of a check that /health gives", states);
    let heights = health.checks.iter().map(|check| (vec![peer(check.source)], check.height));
    labelled(registry, "check_height", "The height of the checking node when it last answered", heights);
    let disagreements = Family::<Labels, Counter>::default();
    for check in &health.checks {
        disagreements.get_or_create(&vec![peer(check.source)]).inc_by(check.disagreements);
    }
    registry.register("check_disagreements", "Certified headers that the checking node contradicts", disagreements);
    let awaiting = state.counterparties().map(|it| (vec![peer(it)], health.awaiting_check.contains(&it).into()));
    labelled(registry, "channel_awaiting_check", "1 while a delivery from the peer waits for the check", awaiting);
}

fn validator_gauges(registry: &mut Registry, state: &State) {
    let missed = Family::<Labels, Counter>::default();
    let of = |address: Address| vec![("validator", address.to_string())];
    for member in state.set().members() {
        missed.get_or_create(&of(member.address)).inc_by(state.participation_of(&member.address).missed);
    }
    registry.register("missed_votes", "Blocks that record no precommit of a validator in the set", missed);
    let members = || state.set().members().iter().map(|member| member.address);
    let in_set = || members().map(|address| (of(address), 0));
    let jailed = state.validators().filter(|(_, validator)| validator.jailed_until.is_some());
    let jailed = in_set().chain(jailed.map(|(address, _)| (of(address), 1)));
    labelled(registry, "jailed", "1 for each validator in jail, and 0 for each in the set", jailed);

    let in_a_row = members().map(|address| (of(address), state.blocks_missed(&address)));
    labelled(registry, "blocks_missed_in_a_row", "The latest blocks that all lack a member's precommit", in_a_row);
    let standing = state.standings();
    let absent = state.validators().filter(|(address, _)| standing(address) == Standing::Absent);
    let absent = in_set().chain(absent.map(|(address, _)| (of(address), 1)));
    labelled(
        registry,
        "absent",
        "1 for each validator that lost its seat for absence, and 0 for each in the set",
        absent,
    );
    let not_ready = state.upgrade().map_or_else(|| state.left_behind(), |upgrade| upgrade.not_ready);
    let not_ready = members().map(|address| (of(address), not_ready.contains(&address).into()));
    labelled(registry, "not_ready", "1 for each member that has not announced announced_protocol_version", not_ready);
}

fn channel_gauges(registry: &mut Registry, state: &State) {
    let channels =
        || state.channel_summaries().map(|channel| (vec![("peer", channel.counterparty.to_string())], channel));
    let backlog = channels().map(|(counterparty, channel)| (counterparty, channel.outstanding_packets));
    labelled(registry, "channel_outstanding_packets", "Packets that the peer has not acknowledged", backlog);
    let locked = channels().map(|(counterparty, channel)| (counterparty, channel.locked.0));
    labelled(registry, "channel_locked_unro", "Locked on its way to the peer", locked);
    let age = |lock_height: Option<u64>| lock_height.map_or(0, |lock_height| state.height() - lock_height);
    let ages = channels().map(|(counterparty, channel)| (counterparty, age(channel.oldest_lock_height)));
    labelled(registry, "channel_oldest_lock_blocks", "The age of the oldest lock, or 0", ages);
}

fn stop_gauges(registry: &mut Registry, state: &State) {
    let labels =
        |peer: ShardId, name, value: &dyn ToString| vec![("peer", peer.to_string()), (name, value.to_string())];
    let states = state.counterparties().flat_map(|peer| {
        [ChannelState::Open, ChannelState::Paused, ChannelState::Frozen]
            .map(|each| (labels(peer, "state", &each), (each == state.channel_state(peer)).into()))
    });
    labelled(registry, "channel_state", "1 for the state of this shard's end", states);
    let votes = state.counterparties().flat_map(|peer| {
        let votes = state.channel_votes(peer);
        [(labels(peer, "vote", &"pause"), votes.pause), (labels(peer, "vote", &"resume"), votes.resume)]
    });
    labelled(registry, "channel_votes_unro", "The power behind the votes that stand", votes);
}

/// A limit that is not known has no sample.
fn limit_gauges(
    registry: &mut Registry,
    state: &State,
    prefix: &str,
    way: &str,
    allowance: fn(&State, ShardId) -> Option<Allowance>,
) {
    let known =
        || state.counterparties().filter_map(|peer| Some((vec![("peer", peer.to_string())], allowance(state, peer)?)));
    let limits = known().map(|(peer, allowance)| (peer, allowance.limit.0));
    labelled(registry, &format!("{prefix}_limit_unro"), &format!("The limit on transfers {way} the peer"), limits);
    let left = known().map(|(peer, allowance)| (peer, allowance.available.0));
    labelled(registry, &format!("{prefix}_available_unro"), "What is left of that limit", left);
}
