//! `neurochain wallet balance`.

use std::path::PathBuf;

use neurochain_shared::{AccountKeys, Address};
use neurochain_wallet::keys::KeyFile;
use serde_json::json;

use super::{connect, show};
use crate::{Context, Outcome, output};

/// An account, by its address or its key file.
#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Whose {
    /// The account
    address: Option<Address>,
    /// The account's key file, instead of its address. It needs no passphrase
    #[arg(long)]
    key: Option<PathBuf>,
}

/// Print an account, proven against a certified header
#[derive(clap::Args)]
pub struct Balance {
    #[command(flatten)]
    whose: Whose,
}

impl Whose {
    pub fn address(&self) -> anyhow::Result<Address> {
        match &self.key {
            Some(key) => Ok(KeyFile::read(key)?.address()),
            None => Ok(self.address.expect("clap requires one of the two")),
        }
    }
}

impl Balance {
    pub async fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let address = self.whose.address()?;
        let client = connect(context)?;
        let balance = client.balance(address).await?;
        let (account, shard, height, stale) = (balance.account, balance.shard, balance.height, balance.is_stale());
        if stale && client.is_stepped() {
            output::note(format_args!(
                "warning: the newest block changed this account: advance shard-{shard} to prove that"
            ));
        } else if stale {
            let age =
                balance.age().map(|age| format!("the newest block that any node shows is {} s old", age.as_secs()));
            let age = age.unwrap_or("no node shows a block yet".into());
            output::note(format_args!("warning: this may be out of date: {age}"));
        } else if balance.claimed.account != account {
            let claimed = balance.claimed.account.balance;
            output::note(format_args!(
                "A node reports a later change, to a balance of {claimed}, that is not proven yet."
            ));
        }
        let keys = balance.keys.as_ref();
        let value = json!({
            "address": address, "shard": shard, "balance": account.balance, "nonce": account.nonce,
            "locked": account.locked, "incoming": account.incoming, "height": height, "verified": true, "stale": stale,
            "threshold": keys.map(AccountKeys::threshold), "keys": keys.map(|keys| Vec::from_iter(keys.keys())),
        });
        let set = keys.filter(|keys| **keys != AccountKeys::first(address));
        let keys = set.map(|keys| show::keys("keys", keys) + "\n").unwrap_or_default();
        let text = format!(
            "address   {address}\nshard     {shard}\nbalance   {}\nlocked    {}\nincoming  {}\nnonce     {}\n{keys}verified  at height {height}{}",
            account.balance,
            account.locked,
            account.incoming,
            account.nonce,
            if stale { ", but STALE" } else { "" }
        );
        context.print(&value, text)?;
        Ok(Outcome::Done)
    }
}
