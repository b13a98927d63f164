//! Whether one end of a channel has seen more of the other than the other has done.
//!
//! That follows a rollback or a forgery. It also seems so when the other's node lags, or was read first. So a
//! suspect must make blocks later than all that the witness had seen, and still fall short.

use std::time::Duration;

use neurochain_shared::{ShardId, Total};

use super::ChannelEnd;

pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(250);
pub(crate) const LONGEST_WATCH: Duration = Duration::from_secs(10);
const SHORTEST_WATCH: Duration = Duration::from_secs(3);
const FEWEST_BLOCKS: u64 = 2;

/// One end at the start and the end of a watch.
#[derive(Clone, Copy)]
pub(crate) struct WatchedEnd<'a> {
    pub first: &'a ChannelEnd,
    pub last: &'a ChannelEnd,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Agreement {
    Agreed,
    /// The suspect has not shown that it is up to date.
    Doubtful(Dispute),
    Disputed(Dispute),
}

/// What the witness has seen and the suspect lacks. At least one of the two is there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Dispute {
    pub suspect: ShardId,
    pub witness: ShardId,
    /// Both ends must realign.
    pub packets: Option<String>,
    /// The witness must trust the suspect's present set.
    pub set: Option<String>,
}

/// Whether something that has stood for this long is stuck.
pub(crate) fn is_long_enough(watched_for: Duration, blocks: u64) -> bool {
    watched_for >= SHORTEST_WATCH && blocks >= FEWEST_BLOCKS
}

pub(crate) fn agreement(one: WatchedEnd, other: WatchedEnd, watched_for: Duration) -> Agreement {
    let judge = |suspect: WatchedEnd, witness: WatchedEnd| {
        let dispute = Dispute::between(suspect.last, witness.first).filter(|_| {
            // A vote may have settled it meanwhile.
            Dispute::between(suspect.last, witness.last).is_some()
        })?;
        let is_current = suspect.last.is_ok && suspect.last.time_ms > witness.first.time_ms;
        Some(match is_current && is_long_enough(watched_for, suspect.blocks_decided()) {
            true => Agreement::Disputed(dispute),
            false => Agreement::Doubtful(dispute),
        })
    };
    let findings = [judge(one, other), judge(other, one)].into_iter().flatten();
    findings.max_by_key(|finding| matches!(finding, Agreement::Disputed(_))).unwrap_or(Agreement::Agreed)
}

impl WatchedEnd<'_> {
    pub fn blocks_decided(self) -> u64 {
        self.last.height.saturating_sub(self.first.height)
    }
}

impl Dispute {
    fn between(suspect: &ChannelEnd, witness: &ChannelEnd) -> Option<Self> {
        let packets = missing_packets(suspect, witness).or_else(|| missing_coins(suspect, witness));
        let set = missing_set(suspect, witness);
        let (suspect, witness) = (suspect.shard, witness.shard);
        (packets.is_some() || set.is_some()).then_some(Self { suspect, witness, packets, set })
    }

    pub fn cause(&self) -> String {
        let Self { suspect, witness, packets, set } = self;
        let evidence: Vec<_> = packets.iter().chain(set).map(String::as_str).collect();
        format!(
            "shard {suspect} was rolled back to an old copy, or its keys have forged a delivery to shard {witness}: {}",
            evidence.join("; ")
        )
    }
}

fn missing_packets(suspect: &ChannelEnd, witness: &ChannelEnd) -> Option<String> {
    let (it, seer) = (suspect.shard, witness.shard);
    let (has, seen) = suspect.progress.zip(witness.progress)?;
    // An end stops waiting, and gets a grant, only from another that is as far.
    let has_lost_realignment = match has.generation == seen.generation {
        true => has.awaits_restatement && seen.granted > Total(0),
        false => has.generation < seen.generation && !seen.awaits_restatement,
    };
    if has_lost_realignment {
        return Some(format!("shard {seer} has realigned with shard {it}, which has no record of that"));
    }
    if has.generation != seen.generation {
        return None;
    }
    let (received, acknowledged) = (seen.received, seen.sent.saturating_sub(witness.outstanding_packets));
    let hashes = seen.received_hash.zip(suspect.outstanding_hashes.get(&received).copied());
    if !seen.awaits_restatement && received > has.sent {
        Some(format!("shard {seer} has received {received} packets, and shard {it} has sent {}", has.sent))
    } else if hashes.is_some_and(|(theirs, its)| theirs != its) {
        Some(format!("shard {seer} has received another packet {received} than shard {it} has sent"))
    } else if !has.awaits_restatement && acknowledged > has.received {
        Some(format!("shard {it} once acknowledged {acknowledged} packets, and has now received {}", has.received))
    } else {
        None
    }
}

/// All that a node of release 0.1.0 shows. A realignment leaves the totals apart for good.
fn missing_coins(suspect: &ChannelEnd, witness: &ChannelEnd) -> Option<String> {
    let (it, seer) = (suspect.shard, witness.shard);
    if suspect.generation().max(witness.generation()) > 0 {
        None
    } else if witness.credited_total > suspect.committed_total {
        let (credited, committed) = (witness.credited_total, suspect.committed_total);
        Some(format!("shard {seer} has credited {credited}, and shard {it} has committed {committed}"))
    } else if witness.outstanding_packets == 0 && witness.committed_total > suspect.credited_total {
        let (delivered, credited) = (witness.committed_total, suspect.credited_total);
        Some(format!("shard {seer} has delivered {delivered}, and shard {it} has credited {credited}"))
    } else {
        None
    }
}

fn missing_set(suspect: &ChannelEnd, witness: &ChannelEnd) -> Option<String> {
    let (own, trusted) = (suspect.progress?.own_set, witness.progress?.trusted_set);
    (trusted.number >= own.number && trusted != own).then(|| {
        let (it, seer, number) = (suspect.shard, witness.shard, trusted.number);
        format!("shard {seer} trusts a validator set {number} that shard {it} has not had")
    })
}
