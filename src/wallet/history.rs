//! `neurochain wallet history`.

use neurochain_shared::Amount;
use neurochain_wallet::{HistoryEntry, Period, printable};

use super::account::Whose;
use super::connect;
use crate::outcome::Usage;
use crate::{Context, Outcome, output};

const DATES: &str = "\
A DATE is a day, such as 2027-01-31, or a second, such as 2027-01-31T09:30:00. It is in UTC
unless an offset follows, as in 2027-01-31+02:00. Both ends are included.";

/// List an account's payments in and out, and every other change of its balance
#[derive(clap::Args)]
#[command(after_help = DATES)]
pub struct History {
    #[command(flatten)]
    whose: Whose,
    /// Start after this entry's id, or after this height
    #[arg(long, value_name = "CURSOR", conflicts_with_all = ["from", "to"])]
    after: Option<String>,
    /// Start with this day or second
    #[arg(long, value_name = "DATE")]
    from: Option<Period>,
    /// End with this day or second
    #[arg(long, value_name = "DATE")]
    to: Option<Period>,
    /// Print CSV for a spreadsheet
    #[arg(long)]
    csv: bool,
}

impl History {
    pub async fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let times = self.from.map_or(0, |from| from.first_ms)..=self.to.map_or(u64::MAX, |to| to.last_ms);
        if times.is_empty() {
            return Err(Usage("--from is after --to".into()).into());
        } else if self.csv && context.json {
            return Err(Usage("choose one of --csv and --json".into()).into());
        }
        let (client, address) = (connect(context)?, self.whose.address()?);
        let history = match self.from.or(self.to) {
            Some(_) => client.history_within(address, times).await?,
            None => client.history(address, self.after.as_deref()).await?,
        };
        let checked = if history.sum_verified { "they add up to the verified balance" } else { "not verified" };
        let footing = format!("Up to height {}, on a node's word: {checked}.", history.height);
        if self.csv {
            output::line(history.to_csv().trim_end_matches('\n'))?;
            output::note(footing);
        } else {
            let heading = columns(["time (UTC)", "height", "kind", "change", "transaction", "counterparty and memo"]);
            let rows: String = history.entries.iter().map(row).collect();
            context.print(&history, format!("{heading}{rows}\n{footing}"))?;
        }
        Ok(Outcome::Done)
    }
}

fn row(entry: &HistoryEntry) -> String {
    let change = format!("{}{}", if entry.change < 0 { '-' } else { '+' }, Amount(entry.change.unsigned_abs()));
    let transaction = entry.transaction.map(|id| id.to_string()).unwrap_or_default();
    let counterparty = entry.counterparty.map(|address| address.to_string()).unwrap_or_default();
    let rest = format!("{counterparty}  {}", printable(&entry.memo));
    columns([&entry.utc_time(), &entry.height.to_string(), &entry.kind.to_string(), &change, &transaction, &rest])
}

fn columns([time, height, kind, change, transaction, rest]: [&str; 6]) -> String {
    let line = format!("{time:<19}  {height:>8}  {kind:<8}  {change:>20}  {transaction:<12.12}  {rest}");
    format!("{}\n", line.trim_end())
}
