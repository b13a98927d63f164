//! `neurochain validator status` and `list`. Both take one node's word.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use neurochain_shared::{Address, Amount, Governed, ShardId};
use neurochain_wallet::{BasisPoints, Client, ValidatorReport, ValidatorsReport, printable};
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::wallet::delegation::commission;
use crate::wallet::{Whose, connect};
use crate::{Context, Outcome, output};

const NOT_REGISTERED: &str = "not registered: `neurochain validator register` does that";

/// Tell whether a validator is in the set and, if not, why and when it will be
#[derive(clap::Args)]
pub struct Status {
    #[command(flatten)]
    whose: Whose,
}

/// List a shard's validators with name, commission and participation, and its governed parameters
#[derive(clap::Args)]
pub struct List {
    /// The shard
    #[arg(long, value_name = "K", default_value_t = 0)]
    shard: ShardId,
}

impl Status {
    pub async fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let (client, address) = (connect(context)?, self.whose.address()?.validator());
        let (report, account) = tokio::try_join!(client.validators(client.shard_of(address)), client.account(address))?;
        let (shard, height, balance) = (report.shard, report.height, account.account.balance);
        let epoch_end = client.genesis().spec().parameters.epoch_end(height.saturating_add(1).min(u64::MAX / 2));
        let record = find(&report, address);
        let standing = record.map_or(NOT_REGISTERED.into(), |record| printable(&record.standing.to_string()));

        let mut rows = vec![
            ("validator", address.to_string()),
            ("shard", format!("{shard}, at height {height}; the epoch ends at {epoch_end}")),
            ("standing", standing),
            ("balance", balance.to_string()),
        ];
        rows.splice(3..3, record.into_iter().flat_map(waits).map(|text| ("waiting", text)));
        rows.extend(record.into_iter().flat_map(details));
        let mut value = match record {
            Some(record) => serde_json::to_value(record)?,
            None => {
                json!({ "address": address, "active": false, "stake": Amount::ZERO, "standing": NOT_REGISTERED, "waits": [] })
            }
        };
        let more = json!({ "registered": record.is_some(), "shard": shard, "height": height, "epoch_end": epoch_end, "balance": balance });
        more.as_object().into_iter().flatten().for_each(|(name, field)| value[name] = field.clone());
        let lines: Vec<_> = rows.iter().map(|(name, text)| format!("{name:<14} {text}")).collect();
        context.print(&value, lines.join("\n"))?;
        Ok(Outcome::Done)
    }
}

impl List {
    pub async fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let report = connect(context)?.validators(self.shard).await?;
        let mut text = format!("Shard {} at height {}\n", report.shard, report.height);
        let total: u128 = report.validators.iter().map(|record| u128::from(record.voting_power.0)).sum();
        let mut by_power: Vec<_> = report.validators.iter().collect();
        by_power.sort_by_key(|record| Reverse(record.voting_power));
        text.extend(by_power.into_iter().map(|record| entry(record, total)));
        let mut tally = BTreeMap::<_, u128>::new();
        for record in &report.validators {
            for (name, value) in &record.parameter_votes {
                *tally.entry((name, *value)).or_default() += u128::from(record.voting_power.0);
            }
        }
        text.extend(report.parameters.iter().map(|(name, value)| format!("\n{}", setting(name, *value))));
        for ((name, value), power) in tally {
            text += &format!("\n{}% of the stake votes for {}", power * 100 / total.max(1), setting(name, value));
        }
        context.print(&report, text)?;
        Ok(Outcome::Done)
    }
}

fn entry(record: &ValidatorReport, total_power: u128) -> String {
    let ValidatorReport { address, name, stake, delegated, standing, .. } = record;
    let heading = format!("{address}  {}", printable(name));
    let share = BasisPoints((u128::from(record.voting_power.0) * 10_000 / total_power.max(1)) as u32);
    let participation = match record.votes {
        0 => "none yet".into(),
        _ => BasisPoints(record.trust_score_bps).to_string(),
    };
    format!(
        "\n{}\n  commission {}; participation {participation}; {}\n  {share} of the power; {stake} of its own and {delegated} delegated\n",
        heading.trim_end(),
        commission(record),
        printable(&standing.to_string()),
    )
}

/// Says where a validator stands after the block at `height`, if a node tells it soon.
pub async fn tell_standing(client: &Client, address: Address, height: u64) {
    let caught_up = async {
        loop {
            match client.validators(client.shard_of(address)).await {
                Ok(report) if report.height >= height => return report,
                _ => sleep(Duration::from_millis(100)).await,
            }
        }
    };
    if let Ok(report) = timeout(Duration::from_secs(3), caught_up).await
        && let Some(record) = find(&report, address)
    {
        output::note(format_args!(
            "{address} has a stake of {} and a commission of {}: {}",
            record.stake,
            commission(record),
            printable(&record.standing.to_string())
        ));
        waits(record).for_each(|text| output::note(format_args!("Waiting: {text}")));
        next_key(record).into_iter().for_each(|text| output::note(format_args!("The key {text}")));
    }
}

fn find(report: &ValidatorsReport, address: Address) -> Option<&ValidatorReport> {
    report.validators.iter().find(|record| record.address == address)
}

fn details(record: &ValidatorReport) -> Vec<(&'static str, String)> {
    let score = format!("{}.{:02}%", record.trust_score_bps / 100, record.trust_score_bps % 100);
    let mut rows = vec![
        ("stake", record.stake.to_string()),
        ("delegated", format!("{}, by {} accounts", record.delegated, record.delegators)),
        ("commission", commission(record)),
        ("voting power", record.voting_power.to_string()),
        ("unbonding", record.unbonding.to_string()),
        ("consensus key", Address::from_key_hash(record.consensus_key_hash).to_string()),
    ];
    rows.splice(0..0, (!record.name.is_empty()).then(|| ("name", printable(&record.name))));
    rows.extend(next_key(record).map(|text| ("next key", text)));
    rows.push((
        "trust score",
        format!("{score}, with {} blocks proposed and {} votes", record.blocks_proposed, record.votes),
    ));
    rows.extend(record.parameter_votes.iter().map(|(name, value)| ("votes for", setting(name, *value))));
    rows
}

fn waits(record: &ValidatorReport) -> impl Iterator<Item = String> {
    record.waits.iter().map(|wait| printable(wait))
}

fn next_key(record: &ValidatorReport) -> Option<String> {
    let next = Address::from_key_hash(record.next_consensus_key_hash?);
    Some(format!(
        "{next} is not in force before the next epoch, nor before a node runs with it; keep both key files until it is"
    ))
}

fn setting(name: &str, value: u64) -> String {
    let value = if name.parse().is_ok_and(Governed::is_amount) { Amount(value).to_string() } else { value.to_string() };
    format!("{} = {value}", printable(name))
}
