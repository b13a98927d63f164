//! What holds up both directions of a channel until validators vote: a stop, a rollback or a realignment.

use std::time::Duration;

use neurochain_shared::{Amount, ChannelState, ShardId};

use super::ChannelStatus;
use crate::channel::{Agreement, ChannelEnd, Dispute, WatchedEnd, agreement, is_long_enough};

const RUNBOOK: &str = "docs/captured-shard.md";

#[derive(Default)]
pub struct Findings {
    /// In place of what the packets alone would say.
    pub status: Option<ChannelStatus>,
    /// Each is a cause and its next step.
    pub troubles: Vec<(String, String)>,
    /// A longer watch may tell more.
    pub is_undecided: bool,
}

/// Each shard comes with its end, if a node of it answers.
pub fn findings(shards: [(ShardId, Option<WatchedEnd>); 2], watched_for: Duration) -> Findings {
    let [(one, its), (other, theirs)] = shards;
    let both = its.zip(theirs);
    let agreement = both.map_or(Agreement::Agreed, |(its, theirs)| agreement(its, theirs, watched_for));
    let is_live = both.is_some_and(|(its, theirs)| its.last.is_ok && theirs.last.is_ok);
    let mut found = Findings::default();
    let mend = match (&agreement, both) {
        (Agreement::Disputed(dispute), Some((its, theirs))) => Some(disputed(dispute, [its.last, theirs.last])),
        (_, Some((its, theirs))) => left_behind(its, theirs).or_else(|| left_behind(theirs, its)),
        _ => None,
    };
    let is_mending = mend.is_some();
    found.troubles.extend(mend);
    for (end, peer) in [(its, other), (theirs, one)].into_iter().filter_map(|(end, peer)| Some((end?.last, peer))) {
        found.troubles.extend(stop(end, peer, is_mending).or_else(|| pause_votes(end, peer)));
        found.status = found.status.or(end.is_stopped().then_some(ChannelStatus::Stuck));
    }
    found.status = found.status.or(is_mending.then_some(ChannelStatus::Stuck));
    if is_live && matches!(agreement, Agreement::Doubtful(_)) {
        (found.status, found.is_undecided) = (found.status.or(Some(ChannelStatus::Waiting)), true);
    }
    if let Some((its, theirs)) = both.filter(|_| is_live && found.status.is_none()) {
        found.note_realignment([its, theirs], watched_for);
    }
    found
}

impl Findings {
    /// Both ends have voted, and the rest is the relayers' work.
    fn note_realignment(&mut self, ends: [WatchedEnd; 2], watched_for: Duration) {
        if !ends.iter().any(|end| end.last.is_realigning()) {
            return;
        }
        let stage = |end: &ChannelEnd| (end.generation(), end.awaits_restatement(), end.is_realigning(), end.locked);
        let has_stood =
            |end: &WatchedEnd| stage(end.first) == stage(end.last) && is_long_enough(watched_for, end.blocks_decided());
        let has_locks = ends.iter().any(|end| end.last.is_realigning() && end.last.locked > Amount::ZERO);
        let is_stuck = !has_locks && ends.iter().all(has_stood);
        self.status = Some(if is_stuck { ChannelStatus::Stuck } else { ChannelStatus::Waiting });
        let (cause, next_step) = match is_stuck {
            true => (
                "both shards have voted to realign it, but no relayer brings each what the other has sent",
                "start `neurochain relayer`; one of release 0.1.0 cannot do this",
            ),
            false => {
                ("it is being realigned, and refunds new transfers meanwhile", "wait until its open locks have run out")
            }
        };
        self.troubles.push((cause.into(), next_step.into()));
    }
}

fn disputed(dispute: &Dispute, ends: [&ChannelEnd; 2]) -> (String, String) {
    let Dispute { suspect, witness, packets, set } = dispute;
    let resume = |shard, peer, flags: &str| {
        format!("over 2/3 of shard {shard}'s stake run `neurochain validator resume --peer {peer}{flags}`")
    };
    let trust = if set.is_some() { " --trust-current-set" } else { "" };
    let votes = match packets {
        Some(_) => {
            format!(
                "{}, and {}",
                resume(suspect, witness, " --realign"),
                resume(witness, suspect, &format!(" --realign{trust}"))
            )
        }
        None => resume(witness, suspect, trust),
    };
    let upgrade =
        if ends.iter().any(|end| end.is_at_version_1()) { "upgrade both to protocol version 2, and " } else { "" };
    (dispute.cause(), format!("find out which by {RUNBOOK}; to mend the channel, {upgrade}let {votes}"))
}

fn left_behind(behind: WatchedEnd, ahead: WatchedEnd) -> Option<(String, String)> {
    let (shard, peer) = (behind.last.shard, ahead.last.shard);
    (behind.last.generation() < ahead.last.generation() && ahead.last.awaits_restatement()).then(|| {
        (
            format!("shard {peer} has voted to realign it, and waits for shard {shard} to do the same"),
            format!(
                "validators of shard {shard} run `neurochain validator resume --peer {peer} --realign`{}",
                count(behind.last.votes.resume, behind.last.votes.resume_needed)
            ),
        )
    })
}

fn stop(end: &ChannelEnd, peer: ShardId, is_mending: bool) -> Option<(String, String)> {
    let (shard, lie) = (end.shard, end.freeze_cause.as_deref().unwrap_or("it has lied"));
    let since = end.stopped_height.map(|height| format!(" at height {height}")).unwrap_or_default();
    let cause = match end.state {
        ChannelState::Open => return None,
        ChannelState::Paused => format!("shard {shard}'s validators have paused it{since}"),
        ChannelState::Frozen if end.may_be_rollback => format!(
            "shard {shard} has frozen it{since}, on shard {peer}'s word: {lie}. Either shard {shard} was rolled back \
             or impersonated, or shard {peer} is captured"
        ),
        ChannelState::Frozen if end.peer_forked => format!(
            "shard {shard} has frozen it{since}, on proof against shard {peer}: {lie}. Either shard {peer} was rolled \
             back to an old copy, or it is captured"
        ),
        ChannelState::Frozen => format!(
            "shard {shard} has frozen it{since}, on proof that shard {peer}'s validators or their keys lie: {lie}"
        ),
    };
    let step = match is_mending {
        true => "the vote above also opens it".into(),
        false => format!(
            "follow {RUNBOOK}; to open it, validators of shard {shard} run `neurochain validator resume --peer {peer}`"
        ),
    };
    Some((cause, step + &count(end.votes.resume, end.votes.resume_needed)))
}

fn pause_votes(end: &ChannelEnd, peer: ShardId) -> Option<(String, String)> {
    (end.votes.pause > Amount::ZERO).then(|| {
        (
            format!(
                "validators of shard {} vote to pause it{}",
                end.shard,
                count(end.votes.pause, end.votes.pause_needed)
            ),
            format!(
                "ask them why; `neurochain validator pause --peer {peer}` adds a vote, and `resume` takes one back"
            ),
        )
    })
}

fn count(voted: Amount, needed: Amount) -> String {
    format!(" ({voted} of stake has voted, and {needed} is needed)")
}
