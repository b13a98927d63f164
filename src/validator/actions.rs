//! The commands that sign with a validator's owner key, and `report`, which any key can sign.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, ensure};
use neurochain_shared::{AccountKeys, Action, Address, Amount, ConsensusKey, DelegationAction, Governed, Output};
use neurochain_wallet::keys::KeyFile;
use neurochain_wallet::{Client, signed};

use super::status::tell_standing;
use crate::outcome::Usage;
use crate::wallet::delegation::percent;
use crate::wallet::signing::Signing;
use crate::wallet::{amount, connect};
use crate::{Context, Outcome, key_proof};

/// `withdraw` leaves this, or as many fees if that is more, so that the validator can pay for its next transactions.
const FEE_RESERVE: Amount = Amount::from_nro(1);
const RESERVED_FEES: u64 = 3;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Register a consensus key and bond a stake. The validator joins with the next epoch, if its node runs
    Register {
        /// The key's public file from `init --validator` or `signer init --validator`, or the key itself
        #[arg(long, value_name = "FILE")]
        consensus_key: PathBuf,
        /// At least min_stake, from the balance of the key's ".node" account
        #[arg(long, value_name = "NRO", value_parser = amount)]
        stake: Amount,
        #[command(flatten)]
        signing: Signing,
    },
    /// Add to the stake, from the balance of the ".node" account. It counts from the next epoch
    Stake {
        /// How much to add
        #[arg(long, value_name = "NRO", value_parser = amount)]
        amount: Amount,
        #[command(flatten)]
        signing: Signing,
    },
    /// Take stake back. It votes until the epoch ends, and is spendable unbonding_blocks later
    Unbond {
        /// How much to take back
        #[arg(long, value_name = "NRO", value_parser = amount, required_unless_present = "all")]
        amount: Option<Amount>,
        /// Take back the whole stake, and so leave the set
        #[arg(long, conflicts_with_all = ["amount", "sign_to"])]
        all: bool,
        #[command(flatten)]
        signing: Signing,
    },
    /// Move rewards and returned stake out of the ".node" account
    Withdraw {
        /// How much to move [default: all but 1 NRO, or three fees if that is more]
        #[arg(long, value_name = "NRO", value_parser = amount)]
        amount: Option<Amount>,
        /// The recipient [default: the owner key's plain address, unless the account has set its keys]
        #[arg(long, value_name = "ADDRESS")]
        to: Option<Address>,
        #[command(flatten)]
        signing: Signing,
    },
    /// Set the name and the commission that delegators see
    #[command(group = clap::ArgGroup::new("description").args(["name", "commission"]).required(true).multiple(true))]
    Describe {
        /// Up to 64 bytes. An empty one removes it
        #[arg(long, value_name = "TEXT")]
        name: Option<String>,
        /// The part of its delegators' rewards that the validator keeps. A cut holds at once, and a rise after two
        /// whole epochs
        #[arg(long, value_name = "PERCENT", value_parser = percent, allow_negative_numbers = true)]
        commission: Option<u16>,
        #[command(flatten)]
        signing: Signing,
    },
    /// Vote with another consensus key from the next epoch. The node or its signer must hold both until then
    ReplaceKey {
        /// The new key's public file from `init --validator` or `signer init --validator`, or the key itself
        #[arg(long, value_name = "FILE")]
        consensus_key: PathBuf,
        #[command(flatten)]
        signing: Signing,
    },
    /// Report double signing, from any account on the offender's shard, for a part of the slash
    Report {
        /// A file with the evidence's canonical bytes in hex
        evidence: PathBuf,
        #[command(flatten)]
        signing: Signing,
    },
    /// Vote for a governed parameter's value. With over 2/3 of the stake it holds from the next epoch
    Vote {
        /// min_stake, slash_fraction_double_sign_bps, slash_reward_fraction_bps, jail_blocks, fee_base,
        /// fee_per_output, fee_per_byte or channel_limit_bps
        parameter: Governed,
        /// In NRO for min_stake and the fees, and otherwise a whole number
        value: String,
        #[command(flatten)]
        signing: Signing,
    },
}

impl Command {
    pub async fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let (client, signing) = (connect(context)?, self.signing());
        let mut sender = signing.spender.address()?.validator();
        let action = self.action(&client, sender).await?;
        let mut subject = sender;
        if let Action::Report(evidence) = &action {
            subject = evidence.validator();
            sender = match signing.spender.account {
                Some(account) => account,
                None => reporter(&client, sender, subject).await?,
            };
        }
        let (outcome, height) = signing.run(context, &client, sender, action).await?;
        if let Some(height) = height {
            tell_standing(&client, subject, height).await;
        }
        Ok(outcome)
    }

    fn signing(&self) -> &Signing {
        match self {
            Self::Register { signing, .. }
            | Self::Stake { signing, .. }
            | Self::Unbond { signing, .. }
            | Self::Withdraw { signing, .. }
            | Self::Describe { signing, .. }
            | Self::ReplaceKey { signing, .. }
            | Self::Report { signing, .. }
            | Self::Vote { signing, .. } => signing,
        }
    }

    async fn action(&self, client: &Client, validator: Address) -> anyhow::Result<Action> {
        Ok(match self {
            Self::Register { consensus_key, stake, signing } => {
                Action::Register { key: prove(client, validator, consensus_key, signing)?, stake: *stake }
            }
            Self::Stake { amount, .. } => Action::Stake(*amount),
            Self::Unbond { amount: Some(amount), .. } => Action::Unbond(*amount),
            Self::Unbond { amount: None, .. } => {
                let report = client.validators(client.shard_of(validator)).await?;
                let record = report.validators.iter().find(|record| record.address == validator);
                let stake = record.map(|record| record.stake).filter(|stake| *stake > Amount::ZERO);
                Action::Unbond(stake.with_context(|| format!("{validator} has no stake"))?)
            }
            Self::Withdraw { amount, to, signing } => {
                let to = match to {
                    Some(to) => *to,
                    None => default_recipient(client, validator, signing).await?,
                };
                let pay = |amount| Action::Pay(vec![Output::new(to, amount)]);
                pay(match amount {
                    Some(amount) => *amount,
                    None if signing.offline.sign_to.is_some() => Err(Usage("offline, withdraw needs --amount".into()))?,
                    None => spare(client, validator, signing.fee(client, validator, &pay(FEE_RESERVE)).await?).await?,
                })
            }
            Self::Describe { name, commission, .. } => {
                let name = name.as_deref().map(|name| name.trim().into());
                let action = DelegationAction::Describe { name, commission_bps: *commission };
                action.check().map_err(|cause| Usage(cause.0))?;
                Action::Delegation(action)
            }
            Self::ReplaceKey { consensus_key, signing } => {
                Action::ReplaceKey(prove(client, validator, consensus_key, signing)?)
            }
            Self::Report { evidence, .. } => Action::Report(signed::read_evidence(evidence, client.genesis())?.into()),
            &Self::Vote { parameter, ref value, .. } => Action::Vote {
                parameter,
                value: parameter_value(parameter, value).map_err(|cause| Usage(cause.to_string()))?,
            },
        })
    }
}

/// The first key may have leaked or be one officer's, and the plain account may still be that key's alone.
async fn default_recipient(client: &Client, validator: Address, signing: &Signing) -> anyhow::Result<Address> {
    let is_set = |keys: AccountKeys| keys != AccountKeys::first(validator);
    let has_set_keys = signing.spender.account.is_some()
        || signing.offline.sign_to.is_none() && client.balance(validator).await?.keys.is_some_and(is_set);
    ensure!(!has_set_keys, Usage("an account that has set its keys has no default recipient: pass --to".into()));
    Ok(validator.owner())
}

async fn spare(client: &Client, validator: Address, fee: Amount) -> anyhow::Result<Amount> {
    let reserve = FEE_RESERVE.max(Amount(fee.0.saturating_mul(RESERVED_FEES)));
    let spare = client.balance(validator).await?.account.balance.saturating_sub(reserve);
    ensure!(spare > Amount::ZERO, "{validator} holds no more than the {reserve} that is left for fees");
    Ok(spare)
}

fn prove(client: &Client, validator: Address, path: &Path, signing: &Signing) -> anyhow::Result<ConsensusKey> {
    let key = key_proof::proven(path, validator, Some(client.genesis()))?;
    ensure!(
        !validator.belongs_to(&key.public_key)
            && key.public_key.address() != KeyFile::read(&signing.spender.key)?.address(),
        "the consensus key must not be the owner key, which holds the stake"
    );
    Ok(key)
}

/// Whichever of the key's two accounts is on the offender's shard. If both are, the plain one unless it is empty.
async fn reporter(client: &Client, validator: Address, offender: Address) -> anyhow::Result<Address> {
    let shard = client.shard_of(offender);
    let [plain, node] = [validator.owner(), validator].map(|account| client.shard_of(account) == shard);
    ensure!(plain || node, "the offender is on shard {shard}, and only an account of that shard can report it");
    let is_empty =
        async || client.account(validator.owner()).await.is_ok_and(|report| report.account.balance == Amount::ZERO);
    Ok(if !plain || (node && is_empty().await) { validator } else { validator.owner() })
}

fn parameter_value(parameter: Governed, text: &str) -> anyhow::Result<u64> {
    if parameter.is_amount() {
        let amount = Amount::parse_nro(text)?;
        let bounds = parameter.check(amount.0).err().map(|error| error.bounds.into_inner());
        if let Some((least, most)) = bounds {
            anyhow::bail!("{parameter} must be from {} to {}, not {amount}", Amount(least), Amount(most));
        }
        return Ok(amount.0);
    }
    let value = text.trim().parse().with_context(|| format!("{parameter} is a whole number, not {text:?}"))?;
    parameter.check(value)?;
    Ok(value)
}
