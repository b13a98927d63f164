//! `neurochain validator pause`, `resume` and `channel`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{anyhow, ensure};
use neurochain_shared::{Action, Address, ChannelState, Resumption, ShardId, Total};
use neurochain_wallet::channel::{ChannelStanding, ChannelVote, Objection, ResumeOptions, read_terms, write_terms};
use neurochain_wallet::{Client, Error};
use tokio::time::{sleep, timeout};

use crate::outcome::Usage;
use crate::wallet::connect;
use crate::wallet::signing::Signing;
use crate::{Context, Outcome, output};

/// For the nodes to reach the block that has the vote.
const COUNT_WAIT: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Vote to take nothing more from another shard. With over 1/3 of the stake it holds from the next block
    Pause {
        /// The other shard
        #[arg(long, value_name = "SHARD")]
        peer: ShardId,
        #[command(flatten)]
        signing: Signing,
    },
    /// Vote to open a paused or frozen channel, which takes over 2/3 of the stake, or take back a vote to pause
    Resume {
        /// The other shard
        #[arg(long, value_name = "SHARD")]
        peer: ShardId,
        #[command(flatten)]
        flags: Flags,
        /// Vote for the terms that `validator channel --terms-to` wrote, as on a machine that is offline
        #[arg(long, value_name = "FILE", conflicts_with_all = ["realign", "trust_current_set"])]
        terms: Option<PathBuf>,
        #[command(flatten)]
        signing: Signing,
    },
    /// Show a shard's end of a channel, and who has voted to pause or resume it
    Channel {
        /// The shard that votes
        #[arg(long, value_name = "SHARD")]
        shard: ShardId,
        /// The other shard
        #[arg(long, value_name = "SHARD")]
        peer: ShardId,
        /// Also write the terms of a vote to resume it, for `validator resume --terms`
        #[arg(long, value_name = "FILE")]
        terms_to: Option<PathBuf>,
        #[command(flatten)]
        flags: Flags,
    },
}

#[derive(Clone, Copy, clap::Args)]
pub struct Flags {
    /// Count packets anew, after a rollback or a forgery. The other shard must vote for it too
    #[arg(long)]
    realign: bool,
    /// Trust the other shard's present validators, if the trusted ones' keys are stolen or a change of set was forged
    #[arg(long)]
    trust_current_set: bool,
}

impl Command {
    pub async fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let client = connect(context)?;
        let voter = |signing: &Signing, peer| {
            let voter = signing.spender.address()?.validator();
            check_pair(&client, client.shard_of(voter), peer).map(|()| voter)
        };
        match self {
            Self::Pause { peer, signing } => {
                vote(context, &client, &signing, voter(&signing, peer)?, peer, Action::Pause(peer)).await
            }
            Self::Resume { peer, flags, terms, signing } => {
                let voter = voter(&signing, peer)?;
                let shard = client.shard_of(voter);
                let resumption = match terms {
                    Some(path) => read_terms(&path, client.genesis().network().domain(shard), peer)?,
                    None if signing.offline.sign_to.is_some() => flags.offline(shard, peer)?,
                    None => flags.plan(&client, shard, peer).await?,
                };
                vote(context, &client, &signing, voter, peer, Action::Resume(resumption.into())).await
            }
            Self::Channel { shard, peer, terms_to, flags } => {
                check_pair(&client, shard, peer)?;
                if let Some(path) = terms_to {
                    let resumption = flags.plan(&client, shard, peer).await?;
                    write_terms(&path, client.genesis().network().domain(shard), &resumption)?;
                    tell_terms(&resumption);
                } else if flags.is_any() {
                    Err(Usage("--realign and --trust-current-set choose terms, so they need --terms-to".into()))?;
                }
                let standing = client.channel_standing(shard, peer).await?;
                let ChannelStanding { own_set_hash, trusted_set_hash, .. } = &standing;
                let sets = format!("Its own set is {own_set_hash}.\nIt trusts shard {peer}'s set {trusted_set_hash}.");
                context.print(&standing, format_args!("{}\n{sets}", count(&standing)))?;
                Ok(Outcome::Done)
            }
        }
    }
}

impl Flags {
    fn is_any(self) -> bool {
        self.realign || self.trust_current_set
    }

    async fn plan(self, client: &Client, shard: ShardId, peer: ShardId) -> anyhow::Result<Resumption> {
        let options = ResumeOptions { realign: self.realign, trust_current_set: self.trust_current_set };
        let plan = client.plan_resumption(shard, peer, options).await.map_err(|error| match error {
            Error::Objection(Objection::MustRealign(_)) => {
                anyhow!("{error}. Both shards must vote with --realign; see docs/captured-shard.md")
            }
            Error::Objection(Objection::MustTrustCurrentSet(_)) => {
                anyhow!("{error}. Vote with --trust-current-set; see docs/captured-shard.md")
            }
            error => error.into(),
        })?;
        plan.warnings.iter().for_each(|warning| output::note(format_args!("warning: {warning}.")));
        Ok(plan.resumption)
    }

    fn offline(self, shard: ShardId, peer: ShardId) -> Result<Resumption, Usage> {
        let online = format!("`neurochain validator channel --shard {shard} --peer {peer} --terms-to FILE`");
        if self.is_any() {
            return Err(Usage(format!(
                "offline, pass these flags to {online} on another machine, and --terms FILE here"
            )));
        }
        output::note(format_args!(
            "warning: offline, the two ends are not compared and no lie is forgiven. For a frozen channel, run \
             {online} on another machine, and pass --terms FILE here."
        ));
        Ok(Resumption { counterparty: peer, forgiven_height: 0, trusted_set: None, generation: None })
    }
}

fn check_pair(client: &Client, shard: ShardId, peer: ShardId) -> anyhow::Result<()> {
    let shards = client.shards();
    ensure!(shard.max(peer) < shards, Usage(Error::NoSuchShard { shard: shard.max(peer), shards }.to_string()));
    ensure!(shard != peer, Usage(format!("shard {shard} is the one that votes: --peer names the other")));
    Ok(())
}

async fn vote(
    context: &Context,
    client: &Client,
    signing: &Signing,
    voter: Address,
    peer: ShardId,
    action: Action,
) -> anyhow::Result<Outcome> {
    let (shard, is_online) = (client.shard_of(voter), signing.offline.sign_to.is_none());
    let if_late = async || {
        let standing = if is_online { client.channel_standing(shard, peer).await.ok()? } else { return None };
        let reason = why_needless(&standing, voter, &action)?;
        Some(context.print(&standing, format_args!("{}\n{reason}", count(&standing))).map(|()| Outcome::Done))
    };
    if let Some(outcome) = if_late().await {
        return outcome;
    }
    if let Action::Resume(resumption) = &action {
        tell_terms(resumption);
    }
    match signing.run(context, client, voter, action.clone()).await {
        Ok((outcome, Some(height))) => {
            let _ = timeout(COUNT_WAIT, tell_count(client, shard, peer, height)).await;
            Ok(outcome)
        }
        Ok((outcome, None)) => Ok(outcome),
        // A generation that has just begun takes no more votes.
        Err(failure) => if_late().await.unwrap_or(Err(failure)),
    }
}

/// A vote that takes back an opposite one is never needless.
fn why_needless(standing: &ChannelStanding, voter: Address, action: &Action) -> Option<&'static str> {
    const DONE: &str = "It is done, and needs no more votes. Nothing was sent.";
    match (action, standing.vote_of(voter)) {
        (Action::Resume(resumption), None | Some(ChannelVote::Resume(_))) => {
            standing.has_carried(resumption).then_some(DONE)
        }
        (Action::Pause(_), None | Some(ChannelVote::Pause)) => (standing.state != ChannelState::Open).then_some(DONE),
        _ => None,
    }
}

fn tell_terms(resumption: &Resumption) {
    let Resumption { counterparty, forgiven_height, trusted_set, generation } = resumption;
    let mut text = format!("Terms {:.12}: open the channel with shard {counterparty}", resumption.terms());
    if *forgiven_height > 0 {
        text += &format!("\n  forgive what it has signed up to its height {forgiven_height}");
    }
    text.extend(generation.map(|generation| format!("\n  realign it, as generation {generation}")));
    if let Some(set) = trusted_set {
        text += &format!("\n  trust its set {}; compare this hash with its operators'", set.id().hash);
    }
    output::note(text);
}

async fn tell_count(client: &Client, shard: ShardId, peer: ShardId, height: u64) {
    while let Ok(standing) = client.channel_standing(shard, peer).await {
        if standing.height >= height {
            return output::note(count(&standing));
        }
        sleep(POLL_INTERVAL).await;
    }
}

fn count(standing: &ChannelStanding) -> String {
    let ChannelStanding { shard, peer, state, generation, votes, voters, .. } = standing;
    let mut text = format!("Shard {shard}'s end of the channel with shard {peer} is {state}.");
    text.extend(standing.freeze_cause.as_ref().map(|lie| format!("\nThe proof against shard {peer}: {lie}.")));
    if standing.awaits_restatement {
        text += &format!("\nIt has begun generation {generation}, and goes on once shard {peer} has begun it too.");
    }
    let mut by_vote = BTreeMap::<_, Vec<_>>::new();
    voters.iter().filter_map(|voter| Some((voter.vote?, voter))).for_each(|(vote, voter)| {
        by_vote.entry(vote).or_default().push(voter);
    });
    let total: Total = voters.iter().map(|voter| voter.voting_power).sum();
    for (vote, voters) in by_vote {
        let (aim, needed) = match vote {
            ChannelVote::Pause => ("pause".into(), votes.pause_needed),
            ChannelVote::Resume(terms) => (format!("resume on terms {terms:.12}"), votes.resume_needed),
        };
        let voted: Total = voters.iter().map(|voter| voter.voting_power).sum();
        text += &format!("\nVotes to {aim}: {voted} of {total}, and {needed} is needed.");
        text.extend(voters.iter().map(|voter| format!("\n  {}", voter.address)));
    }
    text
}
