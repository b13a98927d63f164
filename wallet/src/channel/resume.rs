//! The terms of a vote to resume a channel. Voters who see the same two ends pick the same terms.

use neurochain_shared::{Resumption, ShardId, ValidatorSet};
use tokio::time::{Instant, sleep};

use super::{Agreement, ChannelEnd, LONGEST_WATCH, POLL_INTERVAL, WatchedEnd, agreement};
use crate::{Client, Error};

#[derive(Clone, Copy, Debug, Default)]
pub struct ResumeOptions {
    pub realign: bool,
    pub trust_current_set: bool,
}

#[derive(Clone, Debug)]
pub struct ResumePlan {
    pub resumption: Resumption,
    pub warnings: Vec<String>,
}

/// Why a vote would not do what it is meant to.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Objection {
    #[error("shard {0} runs protocol version 1, which has no votes on channels")]
    Version1(ShardId),
    #[error("{0}")]
    MustRealign(String),
    #[error("{0}")]
    MustTrustCurrentSet(String),
}

/// Both ends at the end of a watch.
pub(super) struct Ends {
    pub ours: ChannelEnd,
    /// `None` if no node answers.
    pub theirs: Option<ChannelEnd>,
    pub agreement: Agreement,
}

impl Client {
    /// For a validator of `shard`. It takes up to ten seconds if the ends seem to disagree.
    pub async fn plan_resumption(
        &self,
        shard: ShardId,
        peer: ShardId,
        options: ResumeOptions,
    ) -> Result<ResumePlan, Error> {
        let (ends, tip) = tokio::join!(self.watch_ends(shard, peer), self.proven_tip(peer));
        let (ends, mut warnings) = (ends?, Vec::new());
        let generation = ends.generation_to_begin(options.realign)?;
        let (forgiven_height, trusted_set) = match tip {
            Ok((height, set)) if options.trust_current_set => (height, Some(set)),
            Ok((height, _)) => self.check_trust(&ends, peer).map(|()| (height, None))?,
            Err(cause) if options.trust_current_set => return Err(cause),
            Err(cause) => {
                warnings
                    .push(format!("the vote forgives no lie, so an old proof can freeze the channel again: {cause}"));
                (0, None)
            }
        };
        match (&ends.theirs, &ends.agreement) {
            (None, _) => warnings.push(format!("shard {peer} does not answer, so the two ends were not compared")),
            (_, Agreement::Doubtful(dispute)) => warnings.push(format!(
                "shard {} has seen more of shard {} than its nodes show, and they may be behind",
                dispute.witness, dispute.suspect
            )),
            _ => {}
        }
        let trusted = ends.ours.progress.map(|progress| progress.trusted_set);
        if ends.ours.is_stopped() && trusted_set.as_ref().is_some_and(|set| Some(set.id()) == trusted) {
            warnings.push(format!("shard {shard} trusts this set already. If its keys are stolen, wait for new ones"));
        }
        Ok(ResumePlan {
            resumption: Resumption { counterparty: peer, forgiven_height, trusted_set, generation },
            warnings,
        })
    }

    async fn watch_ends(&self, shard: ShardId, peer: ShardId) -> Result<Ends, Error> {
        // Theirs first, so that ours is not behind what they have seen of it.
        let read = async || {
            let theirs = self.whole_channel_end(peer, shard).await.ok().map(|(end, _)| end);
            Ok::<_, Error>((self.votable_end(shard, peer).await?.0, theirs))
        };
        let first = read().await?;
        let (start, mut last) = (Instant::now(), first.clone());
        loop {
            let agreement = first.1.as_ref().zip(last.1.as_ref()).map_or(Agreement::Agreed, |(then, now)| {
                let ours = WatchedEnd { first: &first.0, last: &last.0 };
                agreement(ours, WatchedEnd { first: then, last: now }, start.elapsed())
            });
            if !matches!(agreement, Agreement::Doubtful(_)) || start.elapsed() >= LONGEST_WATCH {
                return Ok(Ends { ours: last.0, theirs: last.1, agreement });
            }
            sleep(POLL_INTERVAL).await;
            last = read().await?;
        }
    }

    /// The newest height that a certificate proves, and the set in office after it. One node could name any height,
    /// and so have every later lie forgiven.
    async fn proven_tip(&self, shard: ShardId) -> Result<(u64, ValidatorSet), Error> {
        let founders =
            self.genesis().validator_set(shard).ok_or(Error::NoSuchShard { shard, shards: self.shards() })?;
        let balance = self.newest_balance(founders.members()[0].address).await?;
        let height = balance.age().map_or(0, |_| balance.height + 1);
        Ok((height, self.trust(shard).sets().client_at(u64::MAX).set().clone()))
    }

    /// The trusted set must be one that the peer has had.
    fn check_trust(&self, ends: &Ends, peer: ShardId) -> Result<(), Objection> {
        let Some(trusted) = ends.ours.progress.map(|progress| progress.trusted_set) else { return Ok(()) };
        let real = self.trust(peer).sets().client_at(trusted.number).set().id();
        let is_ahead = matches!(&ends.agreement, Agreement::Disputed(it) if it.suspect == peer && it.set.is_some());
        if is_ahead || (real.number == trusted.number && real != trusted) {
            let (shard, number) = (ends.ours.shard, trusted.number);
            let cause = format!("shard {shard} trusts a validator set {number} that shard {peer} has not had");
            return Err(Objection::MustTrustCurrentSet(cause));
        }
        Ok(())
    }
}

impl Ends {
    /// `None` if this end needs no new generation, as when it has just begun one.
    pub fn generation_to_begin(&self, realign: bool) -> Result<Option<u64>, Objection> {
        let (ours, next) = (&self.ours, Some(self.ours.generation().saturating_add(1)));
        let Some(theirs) = &self.theirs else { return Ok(next.filter(|_| realign && !ours.awaits_restatement())) };
        let has_begun_without_us = theirs.generation() > ours.generation() && theirs.awaits_restatement();
        if !realign {
            return match &self.agreement {
                Agreement::Disputed(dispute) if dispute.packets.is_some() => {
                    Err(Objection::MustRealign(dispute.cause()))
                }
                _ if has_begun_without_us => {
                    Err(Objection::MustRealign(format!("shard {} has begun to realign the channel", theirs.shard)))
                }
                _ => Ok(None),
            };
        }
        if theirs.is_at_version_1() {
            return Err(Objection::Version1(theirs.shard));
        }
        let may_disagree =
            matches!(&self.agreement, Agreement::Disputed(it) | Agreement::Doubtful(it) if it.packets.is_some());
        let is_under_way = ours.awaits_restatement() || theirs.awaits_restatement();
        Ok(if theirs.generation() > ours.generation() {
            // An end that has finished a generation restates nothing more in it.
            Some(theirs.generation().saturating_add((!has_begun_without_us).into()))
        } else {
            next.filter(|_| may_disagree || !is_under_way && (ours.is_stopped() || theirs.is_stopped()))
        })
    }
}
