//! Transactions as files: `--sign-to`, and `neurochain wallet inspect` and `sign`. None of this asks a node.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, ensure};
use neurochain_files::FileError;
use neurochain_shared::limits::MAX_ACCOUNT_KEYS;
use neurochain_shared::{Action, Address, Genesis, Intent, Total};
use neurochain_wallet::keys::KeyFile;
use neurochain_wallet::{Bundle, Fees, Terms, intent};
use serde_json::json;

use super::advice::with_advice;
use super::describe::{Description, signatures_paid_for};
use super::options::Spender;
use super::prompt;
use crate::outcome::Usage;
use crate::{Context, Outcome, output};

#[derive(clap::Args)]
pub struct Offline {
    /// Work offline: sign into this file, for `wallet sign` and `wallet submit`
    #[arg(long, value_name = "FILE", requires = "nonce", conflicts_with_all = ["reference", "resume", "trust_journal"])]
    pub sign_to: Option<PathBuf>,
    /// With --sign-to: the account's nonce, which `wallet balance` shows
    #[arg(long, value_name = "N", requires = "sign_to")]
    nonce: Option<u64>,
    /// With --sign-to: how many signatures the fee pays for [default: 1, or with --account 16, which is always enough]
    #[arg(long, value_name = "N", requires = "sign_to", value_parser = clap::value_parser!(u8).range(1..=MAX_ACCOUNT_KEYS as i64))]
    signatures: Option<u8>,
}

/// A file from `--sign-to`, with any copies that were signed side by side.
#[derive(clap::Args)]
pub struct Copies {
    /// The file from --sign-to, and any copies of it that others have signed
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

/// Print all that a file from --sign-to would do, and who has signed it. This needs no key and no node
#[derive(clap::Args)]
pub struct Inspect {
    #[command(flatten)]
    copies: Copies,
}

/// Add a signature to a file from --sign-to, for a shared account. This needs no node
#[derive(clap::Args)]
pub struct Sign {
    /// The file, which gets the signature
    file: PathBuf,
    /// The key file
    #[arg(long)]
    key: PathBuf,
    /// Sign without asking
    #[arg(long, short)]
    yes: bool,
}

impl Offline {
    /// One transaction for each action, from `--nonce` on. Only for a command with `--sign-to`.
    pub fn plan(
        &self,
        genesis: &Genesis,
        spender: &Spender,
        sender: Address,
        actions: Vec<Action>,
        terms: &Terms,
    ) -> anyhow::Result<Vec<Intent>> {
        let most = if spender.account.is_some() { MAX_ACCOUNT_KEYS } else { 1 };
        let fees = Fees::of_genesis(genesis).for_signatures(self.signatures.map_or(most, usize::from));
        let first = self.nonce.expect("clap requires it with --sign-to");
        let plan = |(offset, action): (u64, Action)| {
            let nonce = first.checked_add(offset).ok_or_else(|| Usage("--nonce is too large".into()))?;
            let fee = fees.of(&action, terms).map_err(with_advice)?;
            Ok(Intent { fee, last_valid_height: terms.valid_until, ..intent(genesis, sender, nonce, action) })
        };
        (0..).zip(actions).map(plan).collect()
    }
}

pub fn write(context: &Context, spender: &Spender, intents: Vec<Intent>, path: &Path) -> anyhow::Result<Outcome> {
    let bundle = Bundle::new(intents, &prompt::unlock(&spender.key)?)?;
    bundle.write(path)?;
    let (intents, file) = (bundle.intents(), path.display().to_string());
    let ids: Vec<_> = intents.iter().map(Intent::id).collect();
    let fee: Total = intents.iter().map(|intent| intent.fee).sum();
    let what = if let [id] = ids[..] { id.to_string() } else { format!("{} transactions", ids.len()) };
    let mut text = format!("Signed {what}. To send it: neurochain wallet submit {file}");
    if spender.account.is_some() {
        text += &format!("\nIf more keys must sign, each does so first: neurochain wallet sign --key KEY {file}");
    }
    context.print(&json!({ "id": ids[0], "ids": ids, "nonce": intents[0].nonce, "fee": fee, "file": file }), text)?;
    Ok(Outcome::Done)
}

impl Copies {
    pub fn read(&self) -> Result<Bundle, FileError> {
        let mut bundle = Bundle::read(&self.files[0])?;
        self.files[1..].iter().try_for_each(|copy| bundle.merge(copy))?;
        Ok(bundle)
    }
}

/// The genesis of the network file, if one is named. It must be the bundle's.
fn genesis_of(context: &Context, bundle: &Bundle) -> anyhow::Result<Option<Genesis>> {
    if context.network.is_none() {
        return Ok(None);
    }
    let genesis = context.network_file()?.genesis;
    let domain = genesis.network().domain(bundle.sender().shard(genesis.spec().shards));
    bundle.intents()[0].domain.require(domain).context("the file is not for the network that is named")?;
    Ok(Some(genesis))
}

/// The writer chose the fee, and may have passed --allow-high-fee.
fn warn_of_high_fee(bundle: &Bundle, genesis: Option<&Genesis>) {
    let Some(fees) = genesis.map(Fees::of_genesis) else { return };
    let check = |intent: &Intent| fees.of(&intent.action, &Terms { fee: Some(intent.fee), ..Terms::default() }).err();
    if let Some(cause) = bundle.intents().iter().find_map(check) {
        output::note(format_args!("warning: {cause}."));
    }
}

impl Inspect {
    pub fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let bundle = self.copies.read()?;
        let genesis = genesis_of(context, &bundle)?;
        let description = Description::of(&bundle, genesis.as_ref());
        context.print(&description, &description)?;
        warn_of_high_fee(&bundle, genesis.as_ref());
        Ok(Outcome::Done)
    }
}

impl Sign {
    pub fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let (mut bundle, key) = (Bundle::read(&self.file)?, KeyFile::read(&self.key)?.address());
        let genesis = genesis_of(context, &bundle)?;
        bundle.check_new_signer(key).map_err(|cause| FileError::new(&self.file, cause))?;
        output::note(Description::of(&bundle, genesis.as_ref()));
        warn_of_high_fee(&bundle, genesis.as_ref());
        let paid_for = genesis.map(|genesis| signatures_paid_for(&bundle, &genesis));
        if let Some(count) = paid_for.filter(|count| *count <= bundle.signers().len()) {
            output::note(format_args!(
                "warning: the fee pays for only {count} of the signatures. If the account takes more, the nodes will \
                 refuse it: write it again with --signatures N."
            ));
        }
        if !self.yes {
            ensure!(
                prompt::is_interactive(),
                Usage("nothing was signed, as there is no terminal to ask on: pass --yes".into())
            );
            prompt::confirm("Sign this?")?;
        }
        bundle.sign_in_place(&prompt::unlock(&self.key)?, &self.file)?;
        let (signers, file) = (bundle.signers(), self.file.display().to_string());
        let text = format!(
            "Signed with {key}, which makes {} signatures. Once there are enough: neurochain wallet submit {file}",
            signers.len()
        );
        context.print(&json!({ "id": bundle.intents()[0].id(), "signed_by": signers, "file": file }), text)?;
        Ok(Outcome::Done)
    }
}
