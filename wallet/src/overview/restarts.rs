//! Who has yet to take a shard's restart.

use neurochain_shared::{Genesis, ShardId};

use super::Problem;
use super::diagnose::ShardSample;
use crate::restart::LastRestart;

/// The last restart of `shard` that the sampled shard has run or accepted.
pub fn last_of(shard: ShardId, sample: &ShardSample) -> Option<LastRestart> {
    sample.restarts.as_ref()?.get(&shard).copied()
}

/// The cause and the next step, if the second shard has not accepted the first one's restart.
pub fn awaited_vote(
    (restarted, its): (ShardId, &ShardSample),
    (voter, voters): (ShardId, &ShardSample),
) -> Option<(String, String)> {
    let LastRestart { height, hash } = last_of(restarted, its)?;
    let accepted = voters.restarts.as_ref()?.get(&restarted);
    accepted.is_none_or(|accepted| accepted.hash != hash && accepted.height <= height).then(|| {
        (
            format!("shard {restarted} was restarted at height {height}, and waits for shard {voter} to accept {hash}"),
            format!(
                "validators with over 2/3 of shard {voter}'s stake run `neurochain restart accept`, and `neurochain \
                 restart show` gives the count; see docs/restarting.md"
            ),
        )
    })
}

/// The shards that wallets and relayers cannot follow with this network file.
pub fn unlisted(genesis: &Genesis, shards: &[ShardSample]) -> Vec<Problem> {
    let problem = |(shard, sample)| {
        let LastRestart { height, hash } = last_of(shard, sample)?;
        genesis.restarts_of(shard).iter().all(|listed| listed.hash() != hash).then(|| Problem {
            subject: "the network file".into(),
            cause: format!("shard {shard} was restarted at height {height}, and this file does not list {hash}"),
            next_step: "if that shard's operators confirm it, get its file and run `neurochain restart add`".into(),
        })
    };
    (0..).zip(shards).filter_map(problem).collect()
}
