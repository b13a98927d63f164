//! `neurochain wallet delegate`, `delegations`, `claim`, `redelegate` and `undelegate`.

use std::cmp::Reverse;
use std::time::Duration;

use anyhow::ensure;
use neurochain_shared::limits::MAX_CLAIMS;
use neurochain_shared::{Action, Address, Amount, DelegationAction, DelegationReport, Departure};
use neurochain_wallet::{BasisPoints, Client, Delegations, ValidatorReport, printable};
use tokio::time::{sleep, timeout};

use super::signing::Signing;
use super::{Whose, amount, connect};
use crate::outcome::Usage;
use crate::{Context, Outcome, output};

/// How long a node gets to say what a finished transaction did.
const TELLING_TIME: Duration = Duration::from_secs(3);

const DELEGATE_HELP: &str = "\
`neurochain validator list --shard K` lists the validators of your account's shard.

Example:
  neurochain wallet delegate --key me.key --to nro1....node --amount 500";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Lend stake to a validator of the account's shard. It earns from the next epoch
    #[command(after_help = DELEGATE_HELP)]
    Delegate {
        /// The validator's address
        #[arg(long, value_name = "VALIDATOR")]
        to: Address,
        /// How much to take from the balance
        #[arg(long, value_name = "NRO", value_parser = amount, allow_negative_numbers = true)]
        amount: Amount,
        #[command(flatten)]
        signing: Signing,
    },
    /// List an account's delegated stake, its rewards, and what is unbonding
    Delegations {
        #[command(flatten)]
        whose: Whose,
    },
    /// Move the rewards of delegated stake to the balance
    Claim {
        /// Only those from this validator. May be repeated [default: all]
        #[arg(long, value_name = "VALIDATOR")]
        from: Vec<Address>,
        #[command(flatten)]
        signing: Signing,
    },
    /// Move delegated stake to another validator of the shard, from the next epoch
    Redelegate {
        /// The validator that has it now
        #[arg(long, value_name = "VALIDATOR")]
        from: Address,
        /// The validator that gets it
        #[arg(long, value_name = "VALIDATOR")]
        to: Address,
        #[command(flatten)]
        part: Part,
        #[command(flatten)]
        signing: Signing,
    },
    /// Take delegated stake back. It earns until the epoch ends, and is spendable unbonding_blocks later
    Undelegate {
        /// The validator that it is delegated to
        #[arg(long, visible_alias = "from", value_name = "VALIDATOR")]
        to: Address,
        #[command(flatten)]
        part: Part,
        #[command(flatten)]
        signing: Signing,
    },
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Part {
    /// How much of the stake
    #[arg(long, value_name = "NRO", value_parser = amount, allow_negative_numbers = true)]
    amount: Option<Amount>,
    /// The whole stake
    #[arg(long)]
    all: bool,
}

impl Command {
    pub async fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let client = &connect(context)?;
        let (signing, action) = match self {
            Self::Delegations { whose } => {
                let held = client.delegations(whose.address()?).await?;
                context.print(&held, describe(client, &held).await)?;
                return Ok(Outcome::Done);
            }
            Self::Delegate { to, amount, signing } => {
                require_same_shard(client, signing.spender.address()?, to)?;
                (signing, DelegationAction::Delegate { validator: to, amount })
            }
            Self::Claim { from, signing } => {
                let from = if from.is_empty() { all_validators(client, &signing).await? } else { from };
                (signing, DelegationAction::ClaimRewards(from))
            }
            Self::Redelegate { from, to, part, signing } => {
                require_same_shard(client, signing.spender.address()?, to)?;
                (signing, DelegationAction::Redelegate { from, to, amount: part.amount })
            }
            Self::Undelegate { to, part, signing } => {
                (signing, DelegationAction::Undelegate { validator: to, amount: part.amount })
            }
        };
        action.check().map_err(|cause| Usage(cause.0))?;
        let sender = signing.spender.address()?;
        let is_claim = matches!(action, DelegationAction::ClaimRewards(_));
        let (outcome, height) = signing.run(context, client, sender, Action::Delegation(action)).await?;
        if let Some(height) = height {
            if is_claim && let Ok(Ok(claimed)) = timeout(TELLING_TIME, client.claimed_at(sender, height)).await {
                output::note(format_args!("Rewards of {claimed} went to the balance."));
            }
            tell_delegations(client, sender, height).await;
        }
        Ok(outcome)
    }
}

fn require_same_shard(client: &Client, account: Address, validator: Address) -> anyhow::Result<()> {
    ensure!(
        validator.is_validator(),
        Usage(format!(
            "{validator} is not a validator's address, which ends in \".node\": see `neurochain validator list`"
        ))
    );
    let [own, theirs] = [account, validator].map(|address| client.shard_of(address));
    ensure!(
        own == theirs,
        "this validator is on shard {theirs}, and your account is on shard {own}. An account delegates only on its own \
         shard. Choose from `neurochain validator list --shard {own}`, or make an account on shard {theirs} with \
         `neurochain wallet new --out stake.key --shard {theirs}`, send it the coins, and delegate with --key stake.key"
    );
    Ok(())
}

/// The order does not depend on the rewards unless it must, so that a second run signs the same action.
async fn all_validators(client: &Client, signing: &Signing) -> anyhow::Result<Vec<Address>> {
    ensure!(signing.offline.sign_to.is_none(), Usage("offline, claim needs --from".into()));
    let Delegations { address, mut delegations, .. } = client.delegations(signing.spender.address()?).await?;
    ensure!(!delegations.is_empty(), "{address} has no delegation, and so no rewards to take");
    if delegations.len() > MAX_CLAIMS {
        output::note(format_args!("Taking the {MAX_CLAIMS} largest rewards. Run this again for the rest."));
        delegations.sort_by_key(|delegation| Reverse(delegation.rewards));
    }
    Ok(delegations.iter().take(MAX_CLAIMS).map(|delegation| delegation.validator).collect())
}

/// Says how they stand after the block at `height`, if a node tells it soon.
async fn tell_delegations(client: &Client, address: Address, height: u64) {
    let caught_up = async {
        loop {
            match client.delegations(address).await {
                Ok(held) if held.height >= height => return describe(client, &held).await,
                _ => sleep(Duration::from_millis(100)).await,
            }
        }
    };
    if let Ok(text) = timeout(TELLING_TIME, caught_up).await {
        output::note(format_args!("\n{text}"));
    }
}

async fn describe(client: &Client, held: &Delegations) -> String {
    let Delegations { address, shard, height, delegations } = held;
    if delegations.is_empty() {
        return format!("{address} has no delegation. `neurochain validator list --shard {shard}` lists its choices.");
    }
    let validators = client.validators(*shard).await.map(|report| report.validators).unwrap_or_default();
    let epoch_end = client.genesis().spec().parameters.epoch_end(height.saturating_add(1).min(u64::MAX / 2));
    let sections = delegations.iter().map(|delegation| {
        let record = validators.iter().find(|record| record.address == delegation.validator);
        rows(delegation, record).iter().map(|(label, text)| format!("{label:<11} {text}\n")).collect::<String>() + "\n"
    });
    sections.collect::<String>() + &format!("At height {height}, on a node's word. The epoch ends at {epoch_end}.")
}

fn rows(delegation: &DelegationReport, record: Option<&ValidatorReport>) -> Vec<(&'static str, String)> {
    let DelegationReport { validator, stake, joining, rewards, forfeited, departures } = delegation;
    let mut rows = vec![("validator", validator.to_string())];
    if let Some(record) = record {
        rows.extend((!record.name.is_empty()).then(|| ("name", printable(&record.name))));
        rows.extend([("standing", printable(&record.standing.to_string())), ("commission", commission(record))]);
    }
    let stake = match *joining {
        Amount::ZERO => stake.to_string(),
        joining if joining == *stake => format!("{stake}, which counts from the next epoch"),
        joining => format!("{stake}, of which {joining} counts from the next epoch"),
    };
    rows.extend([("stake", stake), ("rewards", rewards.to_string())]);
    rows.extend(departures.iter().map(|Departure { amount, release_height, moved_to }| match moved_to {
        None => ("unbonding", format!("{amount}, spendable from height {release_height} at the earliest")),
        Some(to) => ("moved", format!("{amount} to {to}, and slashable here until at least height {release_height}")),
    }));
    if *forfeited > Amount::ZERO {
        rows.push(("slashed", format!("{forfeited} of what is unbonding, for the validator that it was moved from")));
    }
    rows
}

pub fn commission(record: &ValidatorReport) -> String {
    let rise =
        record.commission_rise.map(|rise| format!(", {} from height {}", BasisPoints(rise.bps), rise.first_height));
    format!("{}{}", BasisPoints(record.commission_bps), rise.unwrap_or_default())
}

/// For clap: a percentage, as ten-thousandths.
pub fn percent(text: &str) -> anyhow::Result<u16> {
    let millionths = Amount::parse_nro(text.trim().trim_end_matches('%')).ok().map(|number| number.0);
    let bps = millionths.filter(|number| number.is_multiple_of(10_000) && *number <= 100_000_000);
    bps.map(|number| (number / 10_000) as u16)
        .ok_or_else(|| anyhow::anyhow!("write a percentage from 0 to 100 with at most two decimals, like 7.5"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentage_reads_as_it_is_shown() {
        for bps in 0..=10_000 {
            assert_eq!(percent(&BasisPoints(bps.into()).to_string()).unwrap(), bps);
        }
        assert!(["100.01", "-1", "7,5", "0.001", "", "ten"].iter().all(|text| percent(text).is_err()));
    }
}
