//! `neurochain signer`.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use clap::value_parser;
use neurochain_node::home::CONSENSUS_KEY_FILE;
use neurochain_node::signer_host::{SignerHome, SignerSettings, serve};
use neurochain_shared::{Address, SecretKey, ShardId};
use neurochain_wallet::keys::KeyFile;
use serde_json::json;
use zeroize::Zeroizing;

use crate::wallet::keys::Protection;
use crate::wallet::prompt;
use crate::{Context, Outcome, key_proof, shutdown, stderr};

const EXAMPLES: &str = "\
Examples:
  neurochain signer init --home signer --network network.toml --validator nro1....node
  neurochain signer init --home signer --nodes nro1...
  neurochain signer --home signer";

const HEIGHT_ADVICE: &str = "\
A signer does not start if its record is lost or damaged, or a key was imported. A height that is too low can get
the validator slashed. One that is too high only keeps it silent, and this command can lower it again.

Stop every process that holds the key. Then read `height` in /health of each of the signer's nodes and of another
validator, and add 2 to the highest. If the shard waits for this validator, add 1 instead, and until the next block
run only the node that signed last, whose own journal knows its votes at that height. If the signer then stops on
a vote that it lacked, it has taken that vote into its record: give the same height once more.";

/// Hold a validator's consensus keys on a host of their own, and sign for its nodes, until SIGTERM or Ctrl-C
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, subcommand_negates_reqs = true)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// The signer's folder, with signer.toml, keys/ and its record
    #[arg(long, value_name = "DIR", required = true)]
    home: Option<PathBuf>,
    /// A file whose first line unlocks the keys. Otherwise NEUROCHAIN_PASSPHRASE or a prompt does
    #[arg(long, value_name = "FILE")]
    passphrase_file: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Command {
    Init(Init),
    SignFrom(SignFrom),
}

/// Set up a signer's folder. It can be run again: it never replaces a key, a genesis or a line of signer.toml
#[derive(clap::Args)]
struct Init {
    /// The signer's folder
    #[arg(long, value_name = "DIR")]
    home: PathBuf,
    /// The validator's shard. Needed with --network, unless that has one, or the home or --validator tells it
    #[arg(long, value_name = "K")]
    shard: Option<ShardId>,
    /// The keys of the nodes that may ask, as `neurochain init --signer` prints them
    #[arg(long, value_name = "KEY,...", value_delimiter = ',')]
    nodes: Option<Vec<Address>>,
    /// Where nodes connect, over UDP [default: 0.0.0.0:26704]
    #[arg(long, value_name = "IP:PORT")]
    listen: Option<SocketAddr>,
    /// Write each key's public file for this validator, which `init`, `register` and `replace-key` take
    #[arg(long, value_name = "ADDRESS")]
    validator: Option<Address>,
    /// Take this consensus key instead of making one. The signer then waits for `signer sign-from`
    #[arg(long, value_name = "KEY")]
    import: Option<PathBuf>,
    #[command(flatten)]
    protection: Protection,
}

/// Tell a stopped signer from which height its keys have signed nothing
#[derive(clap::Args)]
#[command(after_help = HEIGHT_ADVICE)]
struct SignFrom {
    /// The signer's folder
    #[arg(long, value_name = "DIR")]
    home: PathBuf,
    /// The first height at which it may sign
    #[arg(long, value_parser = value_parser!(u64).range(1..u64::MAX))]
    height: u64,
}

impl Args {
    pub async fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        match self.command {
            Some(Command::Init(init)) => init.run(context)?,
            Some(Command::SignFrom(from)) => from.run(context)?,
            None => {
                let home = SignerHome(self.home.expect("it is required without a subcommand")).open()?;
                let passphrase = self.passphrase_file.as_deref().map(first_line).transpose()?;
                let unlock = |path: &PathBuf| match &passphrase {
                    Some(passphrase) => KeyFile::read(path)?.unlock(|| Ok(passphrase.clone())),
                    None => prompt::unlock(path),
                };
                let keys = home.key_paths()?.iter().map(unlock).collect::<anyhow::Result<_>>()?;
                stderr::detach();
                shutdown::on_hangup(|| tracing::info!("ignoring SIGHUP"))?;
                serve(home, keys, shutdown::on_signal()?).await?;
            }
        }
        Ok(Outcome::Done)
    }
}

fn first_line(path: &Path) -> anyhow::Result<Zeroizing<String>> {
    let text = Zeroizing::new(neurochain_files::read_text(path)?);
    let line = text.lines().next().unwrap_or_default();
    ensure!(!line.is_empty(), "{}: its first line is empty, and should be the passphrase", path.display());
    Ok(Zeroizing::new(line.into()))
}

impl Init {
    fn run(self, context: &Context) -> anyhow::Result<()> {
        let home = SignerHome(self.home.clone());
        let genesis = context.network.is_some().then(|| context.network_file()).transpose()?.map(|file| file.genesis);
        let told =
            self.validator.zip(genesis.as_ref()).map(|(of, genesis)| of.validator().shard(genesis.spec().shards));
        let settings = SignerSettings { shard_id: self.shard.or(told), listen: self.listen, nodes: self.nodes.clone() };
        let identity = home.prepare(settings, genesis.as_ref())?;
        let added = self.add_key(&home)?;

        let (paths, dir) = (home.key_paths()?, self.home.display());
        let held = paths.iter().map(|path| Ok(KeyFile::read(path)?.address())).collect::<anyhow::Result<Vec<_>>>()?;
        let mut proofs = Vec::new();
        if let Some(validator) = self.validator {
            let unlock = |(path, address): (&PathBuf, &Address)| match &added {
                Some(key) if key.address() == *address => Ok((path.clone(), key.clone())),
                _ => prompt::unlock(path).map(|key| (path.clone(), key)),
            };
            let keys = paths.iter().zip(&held).map(unlock).collect::<anyhow::Result<Vec<_>>>()?;
            proofs = key_proof::write_all(&self.home, &keys, validator, home.chain()?.as_ref())?;
        }
        let mut text = format!("The signer's key, for `neurochain init --signer-key`: {identity}");
        text.extend(held.iter().map(|key| format!("\nIt holds the consensus key {key}")));
        text += &key_proof::advice(&proofs);
        if self.import.is_some() && added.is_some() {
            text += "\nBefore it starts, it needs a height: see `neurochain signer sign-from --help`";
        }
        let proofs: Vec<_> = proofs.iter().map(|path| path.to_string_lossy()).collect();
        context
            .print(&json!({ "home": dir.to_string(), "key": identity, "consensus_keys": held, "proofs": proofs }), text)
    }

    /// The record comes first, so that no kill leaves a key with a record that is not its own.
    fn add_key(&self, home: &SignerHome) -> anyhow::Result<Option<SecretKey>> {
        let (paths, usual) = (home.key_paths()?, home.keys_dir().join(CONSENSUS_KEY_FILE));
        let key = match &self.import {
            Some(source) => {
                let key = prompt::unlock(source)?;
                if paths.iter().any(|path| KeyFile::read(path).is_ok_and(|file| file.address() == key.address())) {
                    return Ok(None);
                }
                home.hold_record()?;
                key
            }
            None if paths.is_empty() => home.begin_record().map(|()| SecretKey::generate())?,
            None => return Ok(None),
        };
        let path = if usual.exists() { home.keys_dir().join(format!("{}.key", key.address())) } else { usual };
        self.protection.save(&path, &key)?;
        Ok(Some(key))
    }
}

impl SignFrom {
    fn run(self, context: &Context) -> anyhow::Result<()> {
        let signed = SignerHome(self.home).sign_from(self.height)?;
        let mut text = format!("The signer signs nothing below height {}.", self.height);
        if signed >= self.height {
            text += &format!(" Its record still binds it up to height {signed}.");
        }
        context.print(&json!({ "first_height": self.height, "last_signed_height": signed }), text)
    }
}
