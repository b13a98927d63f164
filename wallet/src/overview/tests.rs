use std::time::Duration;

use neurochain_shared::{Address, Amount, ChannelState, Hash, NodeStatus, Total};

use super::ChannelStatus::{self, *};
use super::diagnose::{Position, ShardSample, overview};
use super::{ChannelLoad, EndpointStatus, Margin, NodeView, Overview};
use crate::channel::ChannelEnd;
use crate::channel::tests::{LIMIT, begin, end, progress};
use crate::restart::LastRestart;

const OK: EndpointStatus = EndpointStatus::Answers(NodeStatus::Ok);

fn node(status: EndpointStatus, height: u64) -> NodeView {
    NodeView {
        url: format!("http://{status}"),
        status,
        height: Some(height),
        reason: None,
        newest_protocol_version: None,
    }
}

/// Two live shards, of which shard 0 has `outstanding` packets out.
fn network(height: u64, outstanding: u64, acknowledged: u64, received: u64) -> [ShardSample; 2] {
    let shard = |counterparty, outstanding_packets, position| {
        let (committed_total, refunded_total) = (Total(0), Total(0));
        let load = ChannelLoad {
            outstanding_packets,
            locked: Amount(0),
            oldest_lock_height: None,
            committed_total,
            refunded_total,
        };
        ShardSample {
            nodes: vec![node(OK, height)],
            best: Some(node(OK, height)),
            versions: None,
            margin: None,
            block_age_ms: Some(0),
            loads: [(counterparty, load)].into(),
            ends: [(counterparty, end(1 - counterparty, height))].into(),
            awaiting_check: Vec::new(),
            positions: [(counterparty, position)].into(),
            restarts: Some([].into()),
        }
    };
    [shard(1, outstanding, Position { received: 0, acknowledged }), shard(0, 0, Position { received, acknowledged: 0 })]
}

fn after(seconds: u64, first: &[ShardSample], last: &[ShardSample]) -> (ChannelStatus, Overview) {
    let (overview, _) = overview(first, last, Duration::from_secs(seconds));
    (overview.channels[0].status, overview)
}

#[test]
fn a_channel_is_stuck_only_after_both_time_and_blocks_have_passed() {
    let first = network(10, 2, 5, 5);
    assert_eq!(after(1, &first, &network(30, 2, 5, 5)).0, Waiting);
    assert_eq!(after(9, &first, &network(11, 2, 5, 5)).0, Waiting);
    assert_eq!(after(9, &first, &network(30, 2, 6, 6)).0, Moving);
    assert_eq!(after(9, &first, &network(30, 0, 7, 7)).0, Idle);
    assert_eq!(after(9, &network(10, 0, 5, 5), &network(30, 1, 5, 5)).0, Moving);
    assert_eq!(after(9, &first, &network(30, 2, 5, 5)).0, Stuck);
}

#[test]
fn the_cause_names_the_direction_that_is_not_relayed() {
    let first = network(10, 2, 5, 5);
    let cause = |last: [ShardSample; 2]| after(9, &first, &last).1.problems[0].cause.clone();
    assert!(cause(network(30, 2, 5, 5)).ends_with("shard 0's packets to shard 1"));
    assert!(cause(network(30, 2, 5, 7)).ends_with("shard 1's answers back to shard 0"));
    assert!(cause(network(30, 64, 5, 5)).ends_with("refunded at once"));
}

#[test]
fn a_delivery_that_waits_for_the_check_is_not_the_relayers_fault() {
    let cause = |received, checker: usize| {
        let mut last = network(30, 2, 5, received);
        last[checker].awaiting_check = vec![1 - checker as u32];
        after(9, &network(10, 2, 5, 5), &last).1.problems[0].cause.clone()
    };
    assert!(cause(5, 1).starts_with("a delivery from shard 0 waits at shard 1"));
    assert!(cause(7, 0).starts_with("a delivery from shard 1 waits at shard 0"));
    assert!(cause(5, 0).contains("no relayer"));
}

#[test]
fn a_channel_that_moves_too_late_is_not_ok() {
    let mut last = network(30, 2, 6, 6);
    last[0].loads.get_mut(&1).unwrap().refunded_total = Total(1);
    let (status, overview) = after(1, &network(10, 2, 5, 5), &last);
    assert_eq!((status, overview.ok), (Refunding, false));
}

#[test]
fn a_dead_shard_is_blamed_for_its_channels_and_a_dead_node_only_for_itself() {
    let mut shards = network(10, 2, 5, 5);
    shards[1] = ShardSample { nodes: vec![node(EndpointStatus::Unreachable, 0)], ..ShardSample::default() };
    let (status, overview) = after(0, &shards, &shards);
    assert_eq!((status, overview.channels[1].status, overview.ok), (Stuck, Unknown, false));
    assert!(overview.problems[1].cause.starts_with("shard 1 is unreachable"));

    let mut shards = network(10, 0, 5, 5);
    shards[1].nodes.push(node(EndpointStatus::Answers(NodeStatus::Stalled), 3));
    let (_, overview) = after(0, &shards, &shards);
    assert!(overview.ok);
    assert!(overview.problems[0].next_step.starts_with("the shard goes on without it"));
}

#[test]
fn both_channels_of_a_restarted_shard_wait_for_the_vote_and_only_then_for_the_relayer() {
    let (first, mut last) = (network(10, 2, 5, 5), network(30, 2, 5, 5));
    last[1].restarts = Some([(1, LastRestart { height: 20, hash: Hash::of(b"restart") })].into());
    let (_, overview) = after(9, &first, &last);
    assert_eq!([0, 1].map(|index| overview.channels[index].status), [Stuck; 2]);
    for problem in &overview.problems {
        assert!(problem.cause.contains("waits for shard 0") && problem.next_step.contains("restart accept"));
    }
    last[0].restarts = last[1].restarts.clone();
    let (_, overview) = after(9, &first, &last);
    assert_eq!(overview.channels[1].status, Idle);
    assert!(overview.problems[0].next_step.ends_with("must list the restart of shard 1"));
}

#[test]
fn a_shard_without_a_quorum_is_told_of_the_runbook() {
    let (mut shards, stalled) = (network(10, 0, 5, 5), node(EndpointStatus::Answers(NodeStatus::Stalled), 10));
    (shards[1].nodes, shards[1].best) = (vec![stalled.clone()], Some(stalled));
    assert!(after(0, &shards, &shards).1.problems[0].next_step.contains("docs/restarting.md"));
}

/// The status of channel 0 -> 1 and all problems' words, where shard 0 has packets out that stay unanswered.
fn told(outstanding: u64, change: impl Fn(&mut ChannelEnd, &mut ChannelEnd)) -> (ChannelStatus, String) {
    let [first, last] = [10, 30].map(|height| {
        let [mut zero, mut one] = network(height, outstanding, 3, 3);
        change(zero.ends.get_mut(&1).unwrap(), one.ends.get_mut(&0).unwrap());
        [zero, one]
    });
    let (status, overview) = after(9, &first, &last);
    assert_eq!(overview.ok, !matches!(status, Stuck | Refunding));
    (status, overview.problems.iter().map(|problem| format!("{} / {}\n", problem.cause, problem.next_step)).collect())
}

#[test]
fn a_stop_a_rollback_or_a_realignment_is_named_and_never_laid_on_the_relayer() {
    let check = |change: fn(&mut ChannelEnd, &mut ChannelEnd), expected, words: &[&str]| {
        let (status, text) = told(2, change);
        assert!(status == expected && words.iter().all(|it| text.contains(it)), "{status}: {text}");
        assert!(!text.contains("relayer") && words.is_empty() == text.is_empty(), "{text}");
    };
    check(|_, one| one.state = ChannelState::Paused, Stuck, &["shard 1's validators have paused", "resume --peer 0`"]);
    check(
        |zero, _| (zero.state, zero.freeze_cause) = (ChannelState::Frozen, Some("it has forked".into())),
        Stuck,
        &["shard 0 has frozen", "it has forked"],
    );
    check(
        |zero, _| (zero.state, zero.may_be_rollback) = (ChannelState::Frozen, true),
        Stuck,
        &["shard 0 was rolled back", "shard 1 is captured"],
    );
    check(|_, one| (one.state, one.peer_forked) = (ChannelState::Frozen, true), Stuck, &["shard 0 was rolled back"]);
    check(|zero, _| progress(zero).sent = 2, Stuck, &["shard 0 was rolled back", "forged", "--peer 1 --realign`"]);
    check(|_, one| progress(one).received = 2, Stuck, &["shard 1 was rolled back", "--peer 0 --realign`"]);
    check(|zero, _| progress(zero).own_set.number = 1, Stuck, &["--peer 0 --trust-current-set`"]);
    check(|zero, _| begin(zero, 1), Stuck, &["waits for shard 1", "--peer 0 --realign`"]);
    check(|zero, one| (begin(zero, 1), begin(one, 1), zero.locked = LIMIT).0, Waiting, &["being realigned"]);
    check(|zero, _| (progress(zero).sent, zero.time_ms) = (2, 0), Waiting, &[]);
}

#[test]
fn a_limit_is_told_when_it_is_used_up_withheld_or_not_carried() {
    assert_eq!(told(0, |_, _| {}), (Idle, String::new()));
    let drain =
        |allowance: &mut Option<neurochain_shared::Allowance>| allowance.as_mut().unwrap().available = Amount(1);
    let (status, text) = told(0, |zero, one| (drain(&mut zero.outgoing), drain(&mut one.incoming)).0);
    assert!(status == Idle && text.contains("used up") && !text.contains("relayer"), "{text}");

    let (status, text) = told(2, |zero, one| (zero.incoming, zero.outgoing, progress(one).withheld) = (None, None, 1));
    assert!(status == Refunding && text.contains("knows no limit") && !text.contains("relayer"), "{text}");

    let (status, text) = told(0, |zero, one| (drain(&mut zero.outgoing), progress(one).grant += LIMIT.into()).0);
    assert!(status == Stuck && text.contains("no relayer brings shard 1's grants to shard 0"), "{text}");
    assert_eq!(told(0, |_, one| progress(one).grant += Total(1)), (Idle, String::new()));
    let (status, text) = told(0, |zero, one| (begin(zero, 1), begin(one, 1)).0);
    assert!(status == Stuck && text.contains("have voted to realign it, but no relayer"), "{text}");
}

#[test]
fn a_shard_with_no_validator_to_spare_is_listed_unless_it_is_too_small_to_have_one() {
    let silent = Address::from_key_hash(Hash::default());
    let causes = |can_lose, voting, not_voting: &[Address]| {
        let mut shards = network(10, 0, 5, 5);
        shards[0].margin = Some(Margin { can_lose, voting, not_voting: not_voting.into() });
        let Overview { ok, problems, .. } = after(0, &shards, &shards).1;
        assert!(ok);
        problems.into_iter().map(|problem| problem.cause).collect::<Vec<_>>()
    };
    assert_eq!([causes(1, 6, &[silent]), causes(0, 3, &[])], [[""; 0]; 2]);
    assert_eq!(causes(0, 3, &[silent]), [format!("these validators are not voting: {silent}")]);
    assert_eq!(causes(0, 4, &[]), ["one validator has a third of the power or more"]);
}
