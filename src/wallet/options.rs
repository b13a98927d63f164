//! The flags that the commands which use a journal share.

use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::anyhow;
use neurochain_shared::{Address, Amount, Hash};
use neurochain_wallet::keys::KeyFile;
use neurochain_wallet::{Client, Declined, Journal, JournalPlaces, Terms};

use super::amount;
use crate::Context;

/// A key, and the journal of what it has signed.
#[derive(clap::Args)]
pub struct Spender {
    /// The key file
    #[arg(long)]
    pub key: PathBuf,
    /// The account to sign for, if it has set its keys [default: the key's own address]
    #[arg(long, value_name = "ADDRESS")]
    pub account: Option<Address>,
    /// Where signed transactions are kept [default: the account's journal so far, or a new KEY.journal]
    #[arg(long, env = "NEUROCHAIN_JOURNAL", value_name = "DIR")]
    journal: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Patience {
    /// Stop waiting after this long. The transaction may still pay
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    timeout: u32,
}

#[derive(clap::Args)]
pub struct Fee {
    /// The fee of each transaction [default: the least that the shard takes]
    #[arg(long, value_name = "NRO", value_parser = amount)]
    fee: Option<Amount>,
    /// Pay a fee that is far above the usual one
    #[arg(long)]
    allow_high_fee: bool,
}

/// How to sign, and what to take for a retry.
#[derive(clap::Args)]
pub struct Choices {
    #[command(flatten)]
    fee: Fee,
    /// The last height at which a block may include it [default: 2,000 to 12,000 blocks from now; offline, none]
    #[arg(long, value_name = "HEIGHT")]
    valid_until: Option<u64>,
    /// Take this for a retry of the earlier equal command, however long ago that ran
    #[arg(long)]
    pub resume: bool,
    /// Sign a reference or a list although the account has paid without this journal, and may have paid it then
    #[arg(long)]
    trust_journal: bool,
}

impl Spender {
    pub fn address(&self) -> anyhow::Result<Address> {
        let own = KeyFile::read(&self.key)?.address();
        Ok(self.account.unwrap_or(own))
    }

    pub fn journal(&self, context: &Context, client: &Client, sender: Address) -> anyhow::Result<Journal> {
        let links = state_folder().map(|state| state.join("neurochain/journals"));
        let places = JournalPlaces {
            key: &self.key,
            named: self.journal.as_deref().or(client.stepped_journals()),
            links: links.as_deref(),
            network_file: context.network.as_deref().unwrap_or(Path::new(".")),
        };
        places
            .open(client.genesis(), sender)
            .map_err(|cause| anyhow!("cannot keep a journal at {cause}; name another with --journal"))
    }

    /// One for the plain account, and one for its `.node` account.
    pub fn journals(&self, context: &Context, client: &Client) -> anyhow::Result<[Journal; 2]> {
        let address = self.address()?;
        Ok([self.journal(context, client, address.owner())?, self.journal(context, client, address.validator())?])
    }

    pub async fn journal_with(&self, context: &Context, client: &Client, id: Hash) -> anyhow::Result<Journal> {
        for journal in self.journals(context, client)? {
            if journal.has(id).await? {
                return Ok(journal);
            }
        }
        Err(anyhow!("{}: `wallet status` tells whether it has paid", Declined::NotPending { id }))
    }
}

fn state_folder() -> Option<PathBuf> {
    let named = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    named.or_else(|| env::home_dir().filter(|home| home.is_dir()).map(|home| home.join(".local/state")))
}

impl Patience {
    pub fn duration(&self) -> Duration {
        Duration::from_secs(self.timeout.into())
    }
}

impl Fee {
    pub fn terms(&self) -> Terms {
        Terms { fee: self.fee, allows_high_fee: self.allow_high_fee, ..Terms::default() }
    }
}

impl Choices {
    pub fn terms(&self) -> Terms {
        Terms { valid_until: self.valid_until, trusts_journal: self.trust_journal, ..self.fee.terms() }
    }
}
