//! `neurochain genesis`: the coordinator's part of the ceremony.

use std::fs;
use std::path::{Path, PathBuf};

use neurochain_ceremony::{Ceremony, GrpcUrl, Launch, Terms, read_entry};
use neurochain_files::{FileError, NetworkFile, write_genesis};
use neurochain_node::config::{ChainRules, Environment};
use neurochain_shared::{Amount, Genesis, GenesisAccount, Output, ShardId};
use neurochain_wallet::list::{ListError, PaymentList};
use serde_json::json;

use crate::outcome::Usage;
use crate::{Context, Outcome, output};

const GENESIS_FILE: &str = "genesis.json";
const NETWORK_FILE: &str = "network.toml";

const EXAMPLES: &str = "\
The same entries, balances and terms give the same genesis hash, in any order and on any host.

Examples:
  neurochain genesis entries/*.json --balances balances.csv --out pilot
  neurochain genesis entries/*.json --balances balances.csv --out pilot \\
      --reward-pool 50000 --set min_stake=5000 --grpc 1=https://api.example.org:26701";

/// Make a genesis and a network file from operators' entries and a list of balances
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The files that the operators made with `neurochain init`
    #[arg(required = true, value_name = "ENTRY")]
    entries: Vec<PathBuf>,
    /// A CSV file with the columns address and amount, in NRO
    #[arg(long, value_name = "FILE")]
    balances: Option<PathBuf>,
    /// The folder for genesis.json and network.toml
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// What each shard's reward pool starts with
    #[arg(long, value_name = "NRO", value_parser = Amount::parse_nro, default_value = "0")]
    reward_pool: Amount,
    /// Set a parameter of the chain; an amount is in NRO. Beats NEUROCHAIN_JAIL_BLOCKS and RELAY_TIMEOUT_BLOCKS
    #[arg(long, value_name = "NAME=VALUE")]
    set: Vec<String>,
    /// Publish a gRPC endpoint that no entry names, such as an observer's
    #[arg(long, value_name = "SHARD=URL", value_parser = shard_and_url)]
    grpc: Vec<(ShardId, GrpcUrl)>,
}

fn shard_and_url(text: &str) -> anyhow::Result<(ShardId, GrpcUrl)> {
    let (shard, url) = text.split_once('=').ok_or_else(|| anyhow::anyhow!("write it as SHARD=URL"))?;
    Ok((shard.parse()?, url.parse()?))
}

impl Args {
    pub fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let rules = ChainRules::read(&Environment::of_process())?;
        let parameters = rules.applied_to(Default::default());
        let mut terms = Terms { parameters, reward_pool: self.reward_pool, grpc: self.grpc, ..Terms::default() };
        for assignment in &self.set {
            terms.set(assignment).map_err(|cause| Usage(format!("--set {assignment}: {cause}")))?;
        }
        let entries = self.entries.iter().map(|path| Ok((path.display().to_string(), read_entry(path)?)));
        let entries = entries.collect::<Result<_, FileError>>()?;
        let balances = self.balances.as_deref().map(read_balances).transpose()?.unwrap_or_default();

        let Launch { genesis, endpoints } = Ceremony { entries, balances, terms }.assemble()?;
        ChainRules { shards: rules.shards, ..ChainRules::default() }.check(&genesis)?;

        let (genesis_path, network_path) = (self.out.join(GENESIS_FILE), self.out.join(NETWORK_FILE));
        if let Some(taken) = [&genesis_path, &network_path].into_iter().find(|path| path.exists()) {
            return Err(FileError::new(taken, "it already exists: remove it, or choose another --out").into());
        }
        fs::create_dir_all(&self.out).map_err(|cause| FileError::new(&self.out, cause))?;
        write_genesis(&genesis_path, &genesis)?;
        NetworkFile::write(&network_path, Path::new(GENESIS_FILE), endpoints)?;
        report(context, &genesis, &genesis_path, &network_path)?;
        Ok(Outcome::Done)
    }
}

fn read_balances(path: &Path) -> anyhow::Result<Vec<(String, GenesisAccount)>> {
    let file = path.display();
    let list = PaymentList::read(path).map_err(|error| {
        if let ListError::Rows(errors) = &error {
            errors.iter().for_each(|error| output::note(format_args!("{file}: {error}")));
        }
        match error {
            ListError::File(cause) => cause,
            error => FileError::new(path, error),
        }
    })?;
    let balance = |(row, Output { to, amount, .. })| {
        (format!("{file} row {row}"), GenesisAccount { address: to, balance: amount })
    };
    Ok(list.rows.into_iter().zip(list.outputs).map(balance).collect())
}

fn report(context: &Context, genesis: &Genesis, genesis_path: &Path, network_path: &Path) -> anyhow::Result<()> {
    let (spec, hash, supply) = (genesis.spec(), genesis.hash(), genesis.network().supply);
    let (mut lines, mut shards) = (vec![format!("Network {:?}, with a supply of {supply}", spec.name)], Vec::new());
    for shard in 0..spec.shards {
        let validators = spec.validators.iter().filter(|validator| validator.address.shard(spec.shards) == shard);
        let stakes: Vec<_> = validators.map(|validator| validator.stake).collect();
        let (stake, accounts) = (stakes.iter().copied().sum::<Amount>(), genesis.accounts_of(shard).count());
        if stakes.iter().any(|own| own.0 * 3 >= stake.0) {
            output::note(format!(
                "warning: one validator has a third or more of shard {shard}'s stake, so the shard stops without it"
            ));
        }
        lines.push(format!("  shard {shard}: validators {}, stake {stake}, accounts {accounts}", stakes.len()));
        shards.push(json!({ "shard": shard, "validators": stakes.len(), "stake": stake, "accounts": accounts }));
    }
    lines.push(format!("Genesis hash: {hash}"));
    lines.push(format!("Send {} and {} to every operator.", genesis_path.display(), network_path.display()));
    let value = json!({
        "name": spec.name, "genesis_hash": hash, "supply": supply, "shards": shards,
        "genesis": genesis_path.to_string_lossy(), "network": network_path.to_string_lossy(),
    });
    context.print(&value, lines.join("\n"))
}
