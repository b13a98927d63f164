//! `neurochain wallet derive`, and the flags that choose derived keys.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context as _, ensure};
use neurochain_shared::ShardId;
use neurochain_wallet::DerivedKeys;
use serde_json::json;

use super::keys::{Protection, Shards};
use super::prompt;
use crate::outcome::Usage;
use crate::{Context, Outcome, output};

const MAX_INDEXES: u64 = 1_000_000;

const HELP: &str = "\
The same phrase, shard and index always give the same key. `wallet sweep --index` empties their accounts.

Examples:
  neurochain wallet derive --key me.key --shard 1 --index 0-9999 > deposits.csv
  neurochain wallet derive --key me.key --shard 1 --index 7 --out customer-7.key";

/// List the addresses of keys that come from this key's phrase, or write one of those keys
#[derive(clap::Args)]
#[command(after_help = HELP, mut_arg("index", |index| index.required(true)))]
#[command(mut_arg("no_passphrase", |flag| flag.requires("out")))]
pub struct Derive {
    /// The parent key's file
    #[arg(long)]
    key: PathBuf,
    #[command(flatten)]
    selection: Selection,
    /// Write the derived key here, for use as any other. An existing file is never overwritten
    #[arg(long, value_name = "KEY")]
    out: Option<PathBuf>,
    #[command(flatten)]
    protection: Protection,
    #[command(flatten)]
    shards: Shards,
}

#[derive(clap::Args)]
pub struct Selection {
    /// Which derived keys: a number, such as a customer's, or a range with both its ends, such as 0-9999
    #[arg(long, value_name = "N[-M]")]
    index: Option<Indexes>,
    /// The shard of the derived keys [default: the parent key's]
    #[arg(long, value_name = "K", requires = "index")]
    shard: Option<ShardId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Indexes {
    first: u64,
    last: u64,
}

impl FromStr for Indexes {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let number = |text: &str| text.trim().parse().context("give a whole number below 2^64, or a range as 0-9999");
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let (first, last): (u64, u64) = (number(first)?, number(last)?);
        ensure!(first <= last, "a range starts with its lower end");
        ensure!(last - first < MAX_INDEXES, "one command takes at most {MAX_INDEXES} indexes");
        Ok(Self { first, last })
    }
}

impl Selection {
    /// Empty without `--index`.
    pub fn indexes(&self) -> Vec<u64> {
        self.index.iter().flat_map(|range| range.first..=range.last).collect()
    }

    pub fn unlock(&self, parent: &Path, shards: u32) -> anyhow::Result<DerivedKeys> {
        let parent = prompt::unlock(parent)?;
        let shard = self.shard.unwrap_or_else(|| parent.address().shard(shards));
        Ok(DerivedKeys::new(parent, shard, shards).map_err(|cause| Usage(cause.to_string()))?)
    }
}

impl Derive {
    pub fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let unknown = || Usage("derived keys depend on the number of shards: pass --network FILE or --shards N".into());
        let (shards, indexes) = (self.shards.count(context)?.ok_or_else(unknown)?, self.selection.indexes());
        if self.out.is_some() && indexes.len() > 1 {
            Err(Usage("--out writes one key, so --index must be one number".into()))?;
        }
        let keys = self.selection.unlock(&self.key, shards)?;
        if let Some(out) = &self.out {
            self.protection.save(out, &keys.key(indexes[0]))?;
            output::note(format_args!("Wrote the key to {}.", out.display()));
        }
        let (shard, addresses) = (keys.shard(), keys.addresses(&indexes));
        let rows = || indexes.iter().zip(&addresses);
        if context.json {
            let rows: Vec<_> = rows().map(|(index, address)| json!({ "index": index, "address": address })).collect();
            context.print(&json!({ "shard": shard, "addresses": rows }), "")?;
        } else {
            let rows: String = rows().map(|(index, address)| format!("\n{index},{shard},{address}")).collect();
            output::line(format_args!("index,shard,address{rows}"))?;
        }
        Ok(Outcome::Done)
    }
}
