//! `neurochain wallet new`, `recover` and `show`.

use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use anyhow::ensure;
use neurochain_files::write_key;
use neurochain_shared::limits::MAX_SHARDS;
use neurochain_shared::{Address, SecretKey, ShardId};
use neurochain_wallet::keys::{self, KeyFile};
use serde::Serialize;
use zeroize::Zeroizing;

use super::prompt;
use crate::outcome::Usage;
use crate::{Context, Outcome, output};

const MAX_PHRASE_BYTES: u64 = 4_096;

/// Make a key, and print its address. On a terminal, also its 24-word recovery phrase
#[derive(clap::Args)]
#[command(after_help = "Example:\n  neurochain wallet new --out me.key --shard 1 --network devnet/network.toml")]
pub struct New {
    /// Where to write the key. An existing file is never overwritten
    #[arg(long, value_name = "KEY")]
    out: PathBuf,
    /// Find a key whose address is on this shard
    #[arg(long, value_name = "K")]
    shard: Option<ShardId>,
    /// Print the recovery phrase also into a pipe, a file or JSON
    #[arg(long)]
    phrase: bool,
    #[command(flatten)]
    protection: Protection,
    #[command(flatten)]
    naming: Naming,
}

/// Write a key file again from its 24 words, read from the terminal or stdin
#[derive(clap::Args)]
pub struct Recover {
    /// Where to write the key. An existing file is never overwritten
    #[arg(long, value_name = "KEY")]
    out: PathBuf,
    #[command(flatten)]
    protection: Protection,
    #[command(flatten)]
    naming: Naming,
}

/// Print a key's address
#[derive(clap::Args)]
pub struct Show {
    /// The key file
    #[arg(long)]
    key: PathBuf,
    /// Also print the recovery phrase
    #[arg(long)]
    phrase: bool,
    #[command(flatten)]
    naming: Naming,
}

#[derive(clap::Args)]
pub struct Protection {
    /// Store the key unencrypted. Otherwise NEUROCHAIN_PASSPHRASE or a prompt gives the passphrase
    #[arg(long)]
    no_passphrase: bool,
}

#[derive(clap::Args)]
struct Naming {
    /// Use the key's validator account, whose address ends in ".node" and may be on another shard
    #[arg(long)]
    validator: bool,
    #[command(flatten)]
    shards: Shards,
}

#[derive(clap::Args)]
pub struct Shards {
    /// The number of shards, if no network file is named
    #[arg(long, env = "NEUROCHAIN_SHARDS", value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_SHARDS)))]
    shards: Option<u32>,
}

#[derive(Serialize)]
struct Described<'a> {
    address: Address,
    /// `None` if the number of shards is not known.
    shard: Option<ShardId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    recovery_phrase: Option<&'a str>,
}

impl Protection {
    pub fn save(&self, path: &Path, key: &SecretKey) -> anyhow::Result<()> {
        if self.no_passphrase {
            return Ok(write_key(path, key)?);
        }
        ensure!(!path.exists(), "{}: it already exists, and is never overwritten", path.display());
        Ok(keys::write_encrypted(path, key, &prompt::new_passphrase()?)?)
    }
}

impl Naming {
    fn account(&self, address: Address) -> Address {
        if self.validator { address.validator() } else { address }
    }
}

impl Shards {
    pub fn count(&self, context: &Context) -> anyhow::Result<Option<u32>> {
        Ok(if context.network.is_some() { Some(context.network_file()?.genesis.spec().shards) } else { self.shards })
    }
}

fn print(context: &Context, address: Address, shards: Option<u32>, phrase: Option<&str>) -> anyhow::Result<Outcome> {
    let shard = shards.map(|shards| address.shard(shards));
    let mut text = Zeroizing::new(format!("address  {address}"));
    text.extend(shard.map(|shard| format!("\nshard    {shard}")));
    if let Some(phrase) = phrase {
        text.push_str("\n\nWrite down this recovery phrase. It is the key: whoever has it can spend.\n\n");
        text.push_str(phrase);
    }
    context.print(&Described { address, shard, recovery_phrase: phrase }, &*text)?;
    Ok(Outcome::Done)
}

impl New {
    pub fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let shards = self.naming.shards.count(context)?;
        let key = match (self.shard, shards) {
            (None, _) => SecretKey::generate(),
            (Some(shard), Some(shards)) if shard < shards => {
                SecretKey::generate_where(|address| self.naming.account(address).shard(shards) == shard)
            }
            (Some(shard), Some(shards)) => {
                Err(Usage(neurochain_wallet::Error::NoSuchShard { shard, shards }.to_string()))?
            }
            (Some(_), None) => {
                Err(Usage("--shard needs the number of shards: pass --network FILE or --shards N".into()))?
            }
        };
        self.protection.save(&self.out, &key)?;
        let phrase = (self.phrase || (io::stdout().is_terminal() && !context.json)).then(|| keys::phrase(&key));
        if phrase.is_none() {
            output::note(format_args!(
                "To see the recovery phrase and write it down: neurochain wallet show --key {} --phrase",
                self.out.display()
            ));
        }
        print(context, self.naming.account(key.address()), shards, phrase.as_ref().map(|phrase| phrase.as_str()))
    }
}

impl Recover {
    pub fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let shards = self.naming.shards.count(context)?;
        let mut phrase = Zeroizing::new(String::new());
        if prompt::is_interactive() {
            phrase = prompt::hidden("The 24 words, on one line: ", "pipe the words to stdin")?;
        } else {
            io::stdin().take(MAX_PHRASE_BYTES).read_to_string(&mut phrase)?;
        }
        let key = keys::recover(&phrase)?;
        self.protection.save(&self.out, &key)?;
        print(context, self.naming.account(key.address()), shards, None)
    }
}

impl Show {
    pub fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let address = self.naming.account(KeyFile::read(&self.key)?.address());
        let phrase = self.phrase.then(|| prompt::unlock(&self.key).map(|key| keys::phrase(&key))).transpose()?;
        print(context, address, self.naming.shards.count(context)?, phrase.as_ref().map(|phrase| phrase.as_str()))
    }
}
