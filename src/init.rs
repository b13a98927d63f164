//! `neurochain init`: an operator's home, for a ceremony or for a network that exists.

use std::net::SocketAddr;
use std::path::{self, PathBuf};

use anyhow::ensure;
use neurochain_ceremony::{Entry, GrpcUrl};
use neurochain_files::{check_host_port, read_key};
use neurochain_node::config::{CONFIG_FILE, KEYS_DIR, Settings, SignerEndpoint, TlsFiles, check_sentries};
use neurochain_node::home::{Joined, NewHome, choose_shard, listen_address};
use neurochain_shared::limits::MAX_SHARDS;
use neurochain_shared::{Address, Amount, Parameters, SecretKey, ShardId};
use serde_json::{Value, json};

use crate::outcome::Usage;
use crate::wallet::keys::Protection;
use crate::wallet::prompt;
use crate::{Context, Outcome, key_proof, output};

const EXAMPLES: &str = "\
It can be run again: it never replaces a key, a genesis or a line of config.toml.

Examples:
  Make keys, and an entry for the coordinator of a new network:
    neurochain init --home node --name pilot --shards 2 --shard 0 --stake 10000 \\
        --owner-key owner.key --advertise a.example.org:26700 --grpc http://a.example.org:26701
  Check the coordinator's genesis against that entry, and adopt it:
    neurochain init --home node --network pilot/network.toml
  Join a running network:
    neurochain init --home node --network pilot/network.toml --shard 1
  Write the consensus key's public file, for an owner key on another host:
    neurochain init --home node --validator nro1....node";

/// Set up a node's home: make an entry for a new network, or join one from its network file
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The node's folder
    #[arg(long, value_name = "DIR")]
    home: PathBuf,
    /// The node's shard. Needed unless the network has one, or the home or the owner key tells it
    #[arg(long, value_name = "K")]
    shard: Option<ShardId>,
    /// Follow the chain without ever signing
    #[arg(long, conflicts_with = "name")]
    observer: bool,
    /// Write each consensus key's public file for this validator, which `init`, `register` and `replace-key` take
    #[arg(long, value_name = "ADDRESS", conflicts_with_all = ["name", "signer"])]
    validator: Option<Address>,
    /// Hold no consensus key, and ask the `neurochain signer` there
    #[arg(long, value_name = "HOST:PORT", value_parser = host_port, requires = "signer_key", conflicts_with = "name")]
    signer: Option<String>,
    /// The signer's key, as `neurochain signer init` prints it
    #[arg(long, value_name = "KEY", requires = "signer")]
    signer_key: Option<Address>,
    #[command(flatten)]
    offer: Offer,
    #[command(flatten)]
    endpoints: Endpoints,
}

#[derive(clap::Args)]
#[command(next_help_heading = "An entry for a new network")]
struct Offer {
    /// The name that the operators have agreed on
    #[arg(long, requires_all = ["stake", "owner_key", "reached_at"])]
    name: Option<String>,
    /// The number of shards that they have agreed on
    #[arg(long, value_name = "N", env = "NEUROCHAIN_SHARDS", default_value = "1")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_SHARDS)))]
    shards: u32,
    /// The validator's stake
    #[arg(long, value_name = "NRO", value_parser = Amount::parse_nro, requires = "name")]
    stake: Option<Amount>,
    /// The key that controls the stake; made if there is none. The node never reads it
    #[arg(long, value_name = "KEY", requires = "name")]
    owner_key: Option<PathBuf>,
    /// A public file from `--validator`, for a consensus key on another host. Without it, the home gets a key
    #[arg(long, value_name = "FILE", requires = "name")]
    consensus_key: Option<PathBuf>,
    #[command(flatten)]
    protection: Protection,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Endpoints")]
struct Endpoints {
    /// Where peers reach this node, over UDP
    #[arg(long, value_name = "HOST:PORT", value_parser = host_port, group = "reached_at")]
    advertise: Option<String>,
    /// Hide behind these observers, in place of --advertise. --grpc is then one of theirs
    #[arg(long, value_name = "HOST:PORT,...", value_delimiter = ',', value_parser = host_port, group = "reached_at")]
    #[arg(conflicts_with = "peers")]
    sentries: Option<Vec<String>>,
    /// Where wallets and relayers reach this node. Without it, gRPC stays on loopback
    #[arg(long, value_name = "URL")]
    grpc: Option<GrpcUrl>,
    /// Nodes of the shard to start from [default: those of the network file]
    #[arg(long, value_name = "HOST:PORT,...", value_delimiter = ',', value_parser = host_port)]
    peers: Option<Vec<String>>,
    /// Where to listen for peers [default: the port of --advertise]
    #[arg(long, value_name = "IP:PORT")]
    quic_listen: Option<SocketAddr>,
    /// Where to listen for gRPC, as behind a proxy [default: the port of --grpc]
    #[arg(long, value_name = "IP:PORT")]
    grpc_listen: Option<SocketAddr>,
    /// Where to serve the explorer, /health and /metrics [default: 127.0.0.1:26702]
    #[arg(long, value_name = "IP:PORT")]
    http_listen: Option<SocketAddr>,
    /// Serve gRPC and HTTP over TLS with this PEM chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_certificate: Option<PathBuf>,
    /// The certificate's PEM key
    #[arg(long, value_name = "FILE", requires = "tls_certificate")]
    tls_key: Option<PathBuf>,
}

fn host_port(text: &str) -> Result<String, String> {
    check_host_port(text).map(|()| text.into()).map_err(|_| "write it as host:port, like a.example.org:26700".into())
}

impl Endpoints {
    fn settings(&self) -> anyhow::Result<Settings> {
        let tls = match self.tls_certificate.as_ref().zip(self.tls_key.as_ref()) {
            // In config.toml a relative path would start at the home.
            Some((chain, key)) => Some(TlsFiles { certificate: path::absolute(chain)?, key: path::absolute(key)? }),
            None => None,
        };
        self.sentries
            .as_deref()
            .map_or(Ok(()), check_sentries)
            .map_err(|cause| Usage(format!("--sentries {cause}")))?;
        let own_grpc = self.grpc.as_ref().filter(|_| self.sentries.is_none());
        if let Some(url) = own_grpc.filter(|url| url.tls != tls.is_some() && self.grpc_listen.is_none()) {
            let cure = match url.tls {
                true => "needs --tls-certificate and --tls-key, or --grpc-listen behind a proxy that serves TLS",
                false => "must start with https://, since the node will serve TLS only",
            };
            return Err(Usage(format!("--grpc {url} {cure}")).into());
        }
        Ok(Settings {
            quic_listen: self.quic_listen.or_else(|| listen_address(self.advertise.as_ref()?)),
            quic_advertise: self.advertise.clone(),
            peers: self.peers.clone(),
            sentries: self.sentries.clone(),
            grpc_listen: self.grpc_listen.or_else(|| listen_address(&own_grpc?.host_port)),
            http_listen: self.http_listen,
            tls,
            ..Settings::default()
        })
    }
}

impl Args {
    pub fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        let settings = Settings {
            shard_id: self.shard,
            observer: self.observer.then_some(true),
            signer: self.signer.zip(self.signer_key).map(|(address, key)| SignerEndpoint { address, key }),
            ..self.endpoints.settings()?
        };
        let home = NewHome(self.home);
        if self.offer.name.is_some() {
            self.offer.enter(context, &home, settings, self.endpoints.grpc)?;
        } else if context.network.is_some() {
            join(context, &home, settings, self.validator)?;
        } else if self.validator.is_some() || settings.signer.is_some() {
            // A home whose first key has retired needs no new one.
            if settings != Settings::default() || home.consensus_key_paths()?.is_empty() {
                home.set_up(&settings)?;
            }
            let dir = home.0.display().to_string();
            print_with_keys(context, &home, self.validator, json!({ "home": dir }), format!("Set up {dir}"))?;
        } else {
            return Err(Usage("pass --network FILE to join a network, or --name to enter a new one".into()).into());
        }
        Ok(Outcome::Done)
    }
}

impl Offer {
    fn enter(self, context: &Context, home: &NewHome, settings: Settings, grpc: Option<GrpcUrl>) -> anyhow::Result<()> {
        let Self {
            name: Some(network),
            shards,
            stake: Some(stake),
            owner_key: Some(key_path),
            consensus_key: proof,
            protection,
        } = self
        else {
            unreachable!("--name requires the others")
        };
        let (peer, sentries) =
            (settings.quic_advertise.clone().unwrap_or_default(), settings.sentries.clone().unwrap_or_default());
        let among_node_keys = path::absolute(&key_path)?.starts_with(path::absolute(home.0.join(KEYS_DIR))?);
        ensure!(!among_node_keys, Usage("the node reads its keys folder, so keep the owner key elsewhere".into()));

        let is_new = !key_path.exists();
        ensure!(
            !is_new || proof.is_none(),
            "{}: there is no such key, and a proof names its validator's",
            key_path.display()
        );
        ensure!(
            proof.is_some() || home.node_key_path()?.is_none(),
            Usage("this home has a signer: pass its --consensus-key".into())
        );
        let owner = if is_new {
            let shard = choose_shard(settings.shard_id, shards)?;
            SecretKey::generate_where(|address| address.validator().shard(shards) == shard)
        } else {
            prompt::unlock(&key_path)?
        };
        let address = owner.address().validator();
        let shard = address.shard(shards);
        if let Some(wanted) = settings.shard_id.filter(|wanted| *wanted != shard) {
            let path = key_path.display();
            anyhow::bail!(
                "the validator of {path} belongs to shard {shard}, not {wanted}: name a new file to make a key"
            );
        }
        if is_new {
            protection.save(&key_path, &owner)?;
        }
        let proven = proof.map(|path| key_proof::proven(&path, address, None)).transpose()?;
        home.prepare(&Settings { shard_id: Some(shard), ..settings })?;
        let owner_key = owner.public_key().clone();
        let entry =
            |consensus_key| Entry { network, shards, address, stake, peer, sentries, grpc, owner_key, consensus_key };
        let signed = match &proven {
            Some(proven) => entry(proven.public_key.clone()).sign_proven(&owner, proven),
            None => {
                let consensus = home.set_up(&Settings::default())?;
                entry(consensus.public_key().clone()).sign(&owner, &consensus)
            }
        };
        signed.clone().verify()?;
        home.keep_entry(&signed)?;

        let usual = Parameters::default().min_stake;
        if stake < usual {
            output::note(format!("warning: the stake is below {usual}, so the coordinator must lower min_stake"));
        }
        let (entry_path, key_path) = (home.entry_path().display().to_string(), key_path.display().to_string());
        let rest = match proven {
            Some(_) => format!("Copy it and {} into the node's home.", home.0.join(CONFIG_FILE).display()),
            None => format!(
                "{key_path} controls the stake. Back it up and keep it off this host: the node does not need it."
            ),
        };
        let text = format!(
            "Validator {address} of shard {shard}, with a stake of {stake}\n\
             Send {entry_path} to the coordinator. It holds no secret.\n{rest}"
        );
        let value =
            json!({ "address": address, "shard": shard, "stake": stake, "entry": entry_path, "owner_key": key_path });
        context.print(&value, text)
    }
}

fn join(context: &Context, home: &NewHome, mut settings: Settings, validator: Option<Address>) -> anyhow::Result<()> {
    let network = context.network_file()?;
    settings.shard_id = settings.shard_id.or(validator.map(|it| it.validator().shard(network.genesis.spec().shards)));
    let Joined { shard, entry, unadopted } = home.join(&network, settings)?;
    for hash in unadopted {
        output::note(format_args!(
            "warning: the network file lists restart {hash}. This node has run before, so it takes that only from \
             `neurochain restart adopt`"
        ));
    }
    let (name, hash, dir) = (&network.genesis.spec().name, network.genesis.hash(), home.0.display().to_string());
    let role = match &entry {
        Some(entry) => format!("The genesis holds your entry: {} with a stake of {}", entry.address, entry.stake),
        None => "The node follows the chain. `neurochain validator register --help` tells how to validate".into(),
    };
    let text = format!(
        "Joined shard {shard} of network {name:?}\nGenesis hash: {hash}\n{role}\n\
         Start it with: neurochain node --home {dir}"
    );
    let value = json!({
        "home": dir, "shard": shard, "genesis_hash": hash, "validator": entry.map(|entry| entry.address),
        "consensus_key": home.node_key_path()?.is_none().then(|| home.consensus_key_path().display().to_string()),
    });
    print_with_keys(context, home, validator, value, text)
}

/// Adds what other hosts need: the node's key for its signer, or the proofs for `validator`.
fn print_with_keys(
    context: &Context,
    home: &NewHome,
    validator: Option<Address>,
    mut value: Value,
    mut text: String,
) -> anyhow::Result<()> {
    let paths = home.consensus_key_paths()?;
    if let Some(path) = home.node_key_path()? {
        ensure!(
            validator.is_none(),
            Usage("this home's signer has the keys: run `signer init --validator` there".into())
        );
        let key = read_key(&path)?.address();
        text += &format!("\nThe node's key, for the signer's nodes: {key}");
        value["node_key"] = json!(key);
        for path in paths {
            output::note(format_args!("warning: the node will not start until {} is gone", path.display()));
        }
    } else if let Some(validator) = validator {
        let keys =
            paths.into_iter().map(|path| read_key(&path).map(|key| (path, key))).collect::<Result<Vec<_>, _>>()?;
        let proofs = key_proof::write_all(&home.0, &keys, validator, home.chain()?.as_ref())?;
        text += &key_proof::advice(&proofs);
        value["proofs"] = proofs.iter().map(|path| path.to_string_lossy()).collect();
    }
    context.print(&value, text)
}
