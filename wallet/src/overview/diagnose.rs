//! From two looks at a network to what is stuck, why, and what to do.

use std::collections::BTreeMap;
use std::time::Duration;

use neurochain_shared::limits::MAX_BACKLOG_PACKETS;
use neurochain_shared::{NodeStatus, ShardId};

use super::stops::{self, Findings};
use super::{
    ChannelLoad, ChannelStatus, ChannelView, EndpointStatus, NodeView, Overview, Problem, ShardView, limits, restarts,
};
use crate::channel::{ChannelEnd, WatchedEnd, is_long_enough};
use crate::restart::LastRestarts;

#[derive(Clone, Debug, Default)]
pub struct ShardSample {
    pub nodes: Vec<NodeView>,
    /// The node from which the rest comes, if any answered.
    pub best: Option<NodeView>,
    pub versions: Option<super::Versions>,
    pub margin: Option<super::Margin>,
    pub block_age_ms: Option<u64>,
    pub loads: BTreeMap<ShardId, ChannelLoad>,
    pub ends: BTreeMap<ShardId, ChannelEnd>,
    /// The sources whose deliveries have arrived, and wait for the validators' check.
    pub awaiting_check: Vec<ShardId>,
    pub positions: BTreeMap<ShardId, Position>,
    pub restarts: Option<LastRestarts>,
}

/// How far a shard has followed a counterparty.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    /// Of the counterparty's packets.
    pub received: u64,
    /// Of its own.
    pub acknowledged: u64,
}

/// One shard at the start and the end of a watch.
#[derive(Clone, Copy)]
struct Watched<'a> {
    id: ShardId,
    first: &'a ShardSample,
    last: &'a ShardSample,
}

/// Also returns whether a longer watch may tell more.
pub fn overview(first: &[ShardSample], last: &[ShardSample], watched_for: Duration) -> (Overview, bool) {
    let shards: Vec<_> =
        (0..).zip(first.iter().zip(last)).map(|(id, (first, last))| Watched { id, first, last }).collect();
    let mut problems: Vec<_> = shards.iter().flat_map(Watched::problems).collect();
    let (mut channels, mut is_undecided) = (Vec::new(), false);
    let mut note = |subject: String, found: Findings| {
        let problem = |(cause, next_step)| Problem { subject: subject.clone(), cause, next_step };
        problems.extend(found.troubles.into_iter().map(problem));
        is_undecided |= found.is_undecided;
        found.status
    };
    for (index, &one) in shards.iter().enumerate() {
        for &other in &shards[index + 1..] {
            let ends = [(one.id, one.end(other.id)), (other.id, other.end(one.id))];
            let both_ways = note(format!("channel {} <-> {}", one.id, other.id), stops::findings(ends, watched_for));
            for (source, destination) in [(one, other), (other, one)] {
                let found = one_way(source, destination, both_ways, watched_for);
                let status = note(format!("channel {} -> {}", source.id, destination.id), found);
                channels.push(channel_view(source, destination, status.unwrap_or(ChannelStatus::Unknown)));
            }
        }
    }
    channels.sort_by_key(|channel| (channel.source, channel.destination));
    let troubled = |channel: &ChannelView| matches!(channel.status, ChannelStatus::Stuck | ChannelStatus::Refunding);
    let ok = shards.iter().all(|shard| shard.status().is_ok()) && !channels.iter().any(troubled);
    (Overview { ok, shards: shards.iter().map(Watched::view).collect(), channels, problems }, is_undecided)
}

/// `both_ways` is the status that a stop or a rollback gives. The relayers are then not to blame.
fn one_way(source: Watched, destination: Watched, both_ways: Option<ChannelStatus>, watched_for: Duration) -> Findings {
    let (status, trouble) = judge(source, destination, both_ways, watched_for);
    let flows = both_ways.is_none() && status != ChannelStatus::Stuck;
    let ends = source.end(destination.id).zip(destination.end(source.id)).filter(|_| flows);
    let of_limit = ends.map(|(from, to)| limits::findings(from, to, watched_for)).unwrap_or_default();
    Findings {
        status: of_limit.status.or(Some(status)),
        troubles: trouble.into_iter().chain(of_limit.troubles).collect(),
        is_undecided: of_limit.is_undecided || status == ChannelStatus::Waiting,
    }
}

fn channel_view(source: Watched, destination: Watched, status: ChannelStatus) -> ChannelView {
    let (ours, theirs) = (source.last.ends.get(&destination.id), destination.last.ends.get(&source.id));
    let allowance = ours.and_then(|end| end.outgoing).or(theirs.and_then(|end| end.incoming));
    ChannelView {
        source: source.id,
        destination: destination.id,
        status,
        state: ours.into_iter().chain(theirs).map(|end| end.state).max(),
        limit: allowance.map(|allowance| allowance.limit),
        available: allowance.map(|allowance| allowance.available),
        load: source.last.loads.get(&destination.id).copied(),
    }
}

impl<'a> Watched<'a> {
    fn end(&self, peer: ShardId) -> Option<WatchedEnd<'a>> {
        Some(WatchedEnd { first: self.first.ends.get(&peer)?, last: self.last.ends.get(&peer)? })
    }

    fn status(&self) -> &EndpointStatus {
        self.last.best.as_ref().map_or(&EndpointStatus::Unreachable, |node| &node.status)
    }

    fn blocks_decided(&self) -> u64 {
        self.last.height().unwrap_or(0).saturating_sub(self.first.height().unwrap_or(u64::MAX))
    }

    fn view(&self) -> ShardView {
        let ShardSample { nodes, block_age_ms, versions, margin, .. } = self.last.clone();
        ShardView {
            shard: self.id,
            status: self.status().clone(),
            height: self.last.height(),
            block_age_ms,
            versions,
            margin,
            nodes,
        }
    }

    /// Nodes that say the same are one problem.
    fn problems(&self) -> Vec<Problem> {
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for node in self.last.nodes.iter().filter(|node| !node.status.is_ok()) {
            alike.entry((&node.status, node.reason.as_deref())).or_default().push(node.url.as_str());
        }
        let problem = |((status, reason), urls): ((&EndpointStatus, Option<&str>), Vec<&str>)| Problem {
            subject: format!("shard {} at {}", self.id, urls.join(", ")),
            cause: reason.map_or_else(|| status.to_string(), |reason| format!("{status}: {reason}")),
            next_step: cure(status, self.status().is_ok()).into(),
        };
        let of_versions = self.last.versions.iter().flat_map(|versions| versions.problems(self.id, &self.last.nodes));
        let of_margin = self.last.margin.as_ref().and_then(|margin| margin.problem(self.id));
        alike.into_iter().map(problem).chain(of_margin).chain(of_versions).collect()
    }
}

impl ShardSample {
    fn height(&self) -> Option<u64> {
        self.best.as_ref()?.height
    }
}

fn cure(status: &EndpointStatus, shard_is_live: bool) -> &'static str {
    use EndpointStatus::{Answers, Foreign, Unreachable};
    match status {
        Unreachable => "start the node, or check its grpc_listen, its certificate and the firewall",
        Foreign => "correct this endpoint in the network file",
        Answers(NodeStatus::WrongClock) => "synchronise its host's clock",
        Answers(NodeStatus::Syncing) => "wait for it to catch up",
        Answers(NodeStatus::Stalled) if shard_is_live => {
            "the shard goes on without it: do what its reason says, or check its peers, its UDP port and its halt_height"
        }
        Answers(NodeStatus::Stalled) => {
            "validators with over 2/3 of the stake must run and reach each other over UDP: start those that are \
             down, mend the network, or lift a halt_height. If a third of the stake is lost for good, follow \
             docs/restarting.md"
        }
        Answers(NodeStatus::Stranded) => "stop it, and run `neurochain snapshot fetch` on its home",
        Answers(NodeStatus::Outdated) => "install the release that its reason names, and start it again",
        Answers(NodeStatus::Diverged) => {
            "give it the other nodes' version, then run `neurochain snapshot fetch` on its home"
        }
        Answers(_) => "read the node's log",
    }
}

/// A channel's status and, if that is bad, the cause and the next step.
fn judge(
    source: Watched,
    destination: Watched,
    both_ways: Option<ChannelStatus>,
    watched_for: Duration,
) -> (ChannelStatus, Option<(String, String)>) {
    let (from, to) = (source.id, destination.id);
    let (Some(before), Some(load)) = (source.first.loads.get(&to), source.last.loads.get(&to)) else {
        return (ChannelStatus::Unknown, None);
    };
    // Also while nothing is outstanding, since the next transfer would not get through.
    let vote = restarts::awaited_vote((from, source.last), (to, destination.last));
    if let Some(trouble) = vote.or_else(|| restarts::awaited_vote((to, destination.last), (from, source.last))) {
        return (ChannelStatus::Stuck, Some(trouble));
    }
    if let Some(status) = both_ways {
        return (status, None);
    }
    if load.outstanding_packets == 0 {
        return (ChannelStatus::Idle, None);
    }
    let stuck = |cause: String, next_step: String| {
        let full = match load.outstanding_packets >= MAX_BACKLOG_PACKETS {
            true => "; its backlog is full, so new transfers are refunded at once",
            false => "",
        };
        (ChannelStatus::Stuck, Some((cause + full, next_step)))
    };
    let stopped = [source, destination].into_iter().find(|shard| !shard.status().is_ok());
    if let Some(shard) = stopped {
        let effect = match shard.id == from {
            true => "its locks neither commit nor expire",
            false => "transfers to it are refunded at their deadline, and committed ones wait for it",
        };
        let cause = format!("shard {} is {}: {effect}", shard.id, shard.status());
        return stuck(cause, format!("bring shard {} back; the channel then clears by itself", shard.id));
    }

    let acknowledged = |sample: &ShardSample| sample.positions.get(&to).map(|position| position.acknowledged);
    if before.outstanding_packets == 0 {
        return (ChannelStatus::Moving, None);
    }
    let Some((then, now)) = acknowledged(source.first).zip(acknowledged(source.last)) else {
        return (ChannelStatus::Waiting, None);
    };
    let (ends, sent) = (source.end(to).zip(destination.end(from)), then.saturating_add(before.outstanding_packets));
    if let Some(trouble) = ends.and_then(|(ours, theirs)| limits::withheld(ours.last, theirs.last, sent)) {
        return (ChannelStatus::Refunding, Some(trouble));
    }
    if now > then && load.refunded_total > before.refunded_total {
        let cause = format!("shard {to}'s answers reach shard {from} after the deadline");
        let next_step =
            format!("run a relayer nearer to both shards, and check that shard {to} keeps shard {from}'s pace");
        return (ChannelStatus::Refunding, Some((cause, next_step)));
    }
    if now > then {
        return (ChannelStatus::Moving, None);
    }
    if !is_long_enough(watched_for, source.blocks_decided().min(destination.blocks_decided())) {
        return (ChannelStatus::Waiting, None);
    }
    let has_arrived = destination.last.positions.get(&from).is_some_and(|position| position.received > now);
    let (sender, receiver) = if has_arrived { (to, source) } else { (from, destination) };
    if receiver.last.awaiting_check.contains(&sender) {
        let checker = receiver.id;
        return stuck(
            format!(
                "a delivery from shard {sender} waits at shard {checker}, whose validators' check has not passed it"
            ),
            format!(
                "read `checks` in the /health of shard {checker}'s validators. If their checking nodes are level with \
                 shard {sender}, that delivery is forged: follow docs/captured-shard.md, and see that a relayer runs"
            ),
        );
    }
    let cause = match has_arrived {
        true => format!("both shards are live, but no relayer brings shard {to}'s answers back to shard {from}"),
        false => format!("both shards are live, but no relayer brings shard {from}'s packets to shard {to}"),
    };
    let restarted = [source, destination].into_iter().find(|shard| restarts::last_of(shard.id, shard.last).is_some());
    let needs = restarted.map(|shard| format!("; its network file must list the restart of shard {}", shard.id));
    stuck(
        cause,
        format!("start `neurochain relayer`, or read the log of the one that runs{}", needs.unwrap_or_default()),
    )
}
