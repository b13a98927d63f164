//! `neurochain wallet signer` and `set-keys`.

use std::path::{Path, PathBuf};

use neurochain_shared::limits::MAX_ACCOUNT_KEYS;
use neurochain_shared::{AccountKeys, Action, Address, Genesis, KeySignature, NewKeys};
use neurochain_wallet::signer;
use serde_json::json;

use super::signing::Signing;
use super::{connect, prompt, show};
use crate::outcome::Usage;
use crate::{Context, Outcome, output};

const SET_KEYS_HELP: &str = "\
The account keeps its address and its coins. A key that is not listed signs nothing for it afterwards.

Examples:
  neurochain wallet set-keys --key leaked.key --threshold 1 --signer new.key
  neurochain wallet set-keys --key ann.key --threshold 2 --signer ann.key ben.signer cleo.signer";

/// Write a file with no secret in it, by which `wallet set-keys` adds a key to an account. This needs no node
#[derive(clap::Args)]
pub struct Signer {
    /// The key file
    #[arg(long)]
    key: PathBuf,
    /// The account that the key is to sign for
    #[arg(long, value_name = "ADDRESS")]
    account: Address,
    /// Where to write it. An existing file is never overwritten
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

/// Move an account to a new key, or share it among up to 16
#[derive(clap::Args)]
#[command(after_help = SET_KEYS_HELP)]
pub struct SetKeys {
    /// How many of the keys must sign each transaction
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=MAX_ACCOUNT_KEYS as i64))]
    threshold: u8,
    /// Each of the account's keys from now on: a file from `wallet signer`, or a key file on this machine
    #[arg(long, value_name = "FILE", num_args = 1.., required = true)]
    signer: Vec<PathBuf>,
    #[command(flatten)]
    signing: Signing,
}

impl Signer {
    pub fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let (genesis, key) = (context.network_file()?.genesis, prompt::unlock(&self.key)?);
        signer::write(&self.out, &genesis, self.account, &key)?;
        let (account, key, file) = (self.account, key.address(), self.out.display().to_string());
        let text = format!("account  {account}\nkey      {key}\nfile     {file}");
        context.print(&json!({ "account": account, "key": key, "file": file }), text)?;
        Ok(Outcome::Done)
    }
}

impl SetKeys {
    pub async fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let (client, account) = (connect(context)?, self.signing.spender.address()?);
        let proofs = self.signer.iter().map(|path| proof(path, client.genesis(), account));
        let new = NewKeys { threshold: self.threshold, proofs: proofs.collect::<Result<_, _>>()? };
        let keys = new.keys().map_err(|cause| Usage(cause.0))?;
        output::note(format_args!("account   {account}\n{}", show::keys("new keys", &keys)));
        if keys.threshold() > 1 && keys.threshold() == keys.keys().len() {
            output::note("warning: every key must sign, so losing one of them loses the account.");
        }
        if !self.signing.yes && prompt::is_interactive() {
            prompt::confirm("Only these keys will sign for the account. Go on?")?;
        }
        let (outcome, _) = self.signing.run(context, &client, account, Action::SetKeys(new)).await?;
        if outcome == Outcome::Done && keys != AccountKeys::first(account) {
            let twin = if account.is_validator() { account.owner() } else { account.validator() };
            let count = (keys.threshold() > 1).then(|| format!(" --signatures {}", keys.threshold()));
            let count = count.unwrap_or_default();
            output::note(format_args!("Once this is in a block, sign for it with: --account {account}{count}"));
            output::note(format_args!("{twin} is another account, and this does not change its keys."));
        }
        Ok(outcome)
    }
}

fn proof(path: &Path, genesis: &Genesis, account: Address) -> anyhow::Result<KeySignature> {
    match signer::read(path, genesis, account)? {
        Some(proof) => Ok(proof),
        None => Ok(signer::prove(genesis, account, &prompt::unlock(path)?)),
    }
}
