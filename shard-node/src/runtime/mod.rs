//! A running node: the replica on its thread, the disk on two more, and the network on tokio's.
//!
//! ```text
//! peers, clients -> ingress -> replica  -> writer -> peers
//!                                            '-> archive -> what clients are told
//! ```

mod checking;
mod consensus;
mod disk;
#[cfg(feature = "fault-injection")]
mod faults;
mod gaps;
mod keys;
mod offers;
mod peers;
mod roster;
mod signer;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use neurochain_ledger::State;
use neurochain_proto::EndpointError;
use neurochain_shared::ShardId;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use self::checking::CheckingNodes;
use self::consensus::Clock;
use self::peers::PeerHandler;
use self::signer::{Outbox, SignerClient};
use crate::api::{self, Backend, Metrics};
use crate::config::Config;
use crate::handle::{Inbox, NodeHandle, Wiring};
use crate::health::SignerHealth;
use crate::ingress::Ingress;
use crate::mark::SigningMark;
use crate::p2p::{self, P2pError, Transport};
use crate::replica::{Input, Replica, Settings, SignerNews};
use crate::restart::{self, RestartRefusal};
use crate::store::{DataDir, Disk, Store, StoreError};
use crate::workers::Workers;

#[derive(Debug, thiserror::Error)]
pub enum NodeError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    P2p(#[from] P2pError),
    #[error(transparent)]
    Listen(#[from] api::ListenError),
    #[error(transparent)]
    File(#[from] neurochain_files::FileError),
    #[error(transparent)]
    Restart(#[from] RestartRefusal),
    #[error("the checking node of shard {0} cannot be used: {1}")]
    CheckingNode(ShardId, EndpointError),
    #[error("the node stopped on a fault of its own: {0}")]
    Panicked(#[from] tokio::task::JoinError),
}

/// Runs the node until `shutdown` resolves or its disk fails. Needs a multi-threaded tokio runtime.
/// Each message on `reloads` has it read its TLS files again.
pub async fn run(
    config: Config,
    shutdown: impl Future<Output = ()>,
    reloads: mpsc::Receiver<()>,
) -> Result<(), NodeError> {
    let disk: Arc<dyn Disk> = Arc::new(DataDir::lock(&config.data_dir())?.with_cache(config.state_cache_mib));
    let listeners = api::Listeners::bind(&config, Workers::count()).await?;
    let (Store { writer, archive, history, snapshots }, recovered) =
        tokio::task::block_in_place(|| Store::open(&disk, &config.genesis, config.shard, config.sync_history_blocks))?;
    restart::check_home(&config, &recovered)?;

    let mut mark = SigningMark::read(&config)?;
    let settings = replica_settings(&config, mark.lost_record(&recovered.journal));
    let own_keys = settings.keys.clone();
    let signer = config.signer.as_ref().filter(|_| !config.observer);
    let outbox = signer.map(|_| Arc::new(Outbox::starting_at(recovered.tip.clone())));
    let (validator_keys_sender, validator_keys) = watch::channel(recovered.state.validator_keys());
    let remembered = crate::roster::read_book(&config.home, recovered.state.domain());
    let transport = Transport::bind(p2p::Options {
        key: signer.map_or_else(|| keys::first_identity(&own_keys, &recovered.state), |signer| signer.node_key.clone()),
        domain: recovered.state.domain(),
        listen: config.quic_listen,
        advertise: config.quic_advertise.clone(),
        seeds: config.first_peers().to_vec(),
        is_hidden: config.is_hidden(),
        remembered: remembered.clone(),
        max_frame_bytes: recovered.state.network().limits().message_bytes,
        handshake_rate_limit: config.handshake_rate_limit,
        validator_keys: validator_keys.clone(),
    })?;

    let (clock, ingress) = (Clock::start(), Ingress::default());
    let mut replica = Replica::new(settings, recovered, ingress.clone(), clock.now());
    if signer.is_some() {
        replica.handle(Input::Signer(SignerNews::Health(SignerHealth::starting())), clock.now());
    }
    let (inbox, queues) = Inbox::new();
    let checking = CheckingNodes::connect(&config, inbox.clone())?;
    let (view_sender, view) = watch::channel(archive.view());
    let (health_sender, health) = watch::channel((replica.health(), Instant::now()));
    let (damage_sender, mut damage) = mpsc::channel(1);
    let mut state_faults = archive.state_faults();
    let node = NodeHandle::new(Wiring {
        views: view,
        health,
        history: history.clone(),
        inbox: inbox.clone(),
        workers: Workers::new(),
        ingress: ingress.clone(),
        damage: damage_sender,
    });
    let (metrics, min_validators) = (Arc::new(Metrics::new()), config.min_validators);
    let backend = Arc::new(Backend::new(node.clone(), metrics.clone(), &config));
    announce(&config, &replica, transport.local_addr(), &listeners);

    let mut tasks = JoinSet::new();
    tasks.spawn(roster::keep(config.home.clone(), remembered, transport.clone(), node.clone()));
    let exchange = gaps::Exchange::start(&node, &transport, &mut tasks);
    let handler = Arc::new(PeerHandler::new(
        node.clone(),
        ingress,
        inbox.clone(),
        transport.clone(),
        exchange.clone(),
        validator_keys,
    ));
    let (decided_sender, decided) = std::sync::mpsc::sync_channel(disk::QUEUED_BLOCKS);
    if config.fill_gaps {
        let (filler, handler) =
            (gaps::Filler::new(&config, &node, &transport, exchange, &decided_sender), handler.clone());
        tasks.spawn(filler.run(move || handler.linked()));
    }
    if let Some((signer, outbox)) = signer.zip(outbox.clone()) {
        let (endorsements, endorsed) = watch::channel(Vec::new());
        tasks.spawn(keys::follow_endorsed(backend.views(), signer.node_key.clone(), endorsed, transport.clone()));
        let client = SignerClient {
            signer: signer.clone(),
            domain: replica.state().domain(),
            outbox,
            inbox: inbox.clone(),
            views: backend.views(),
            history: history.clone(),
            metrics: metrics.clone(),
            endorsements,
            health: SignerHealth::starting(),
            is_slow: false,
        };
        tasks.spawn(client.run());
    }
    tasks.spawn(handler.offers.clone().expire());
    #[cfg(feature = "fault-injection")]
    let handler = faults::Filter::wrap(handler, node, inbox, &config.home, &mut tasks);
    transport.start(handler);
    tasks.spawn(keys::follow(backend.views(), own_keys, transport.clone(), validator_keys_sender));
    listeners.serve(&backend, &mut tasks);
    tasks.spawn(api::measure_usage(config.data_dir(), metrics.usage.clone()));
    tasks.spawn(api::reload_tls(config.tls.clone(), reloads));

    // Each thread ends when the one before it has, so that all that was decided is archived.
    let mut threads = JoinSet::new();
    let (stop, stopped) = watch::channel(());
    let (effects_sender, effects) = std::sync::mpsc::sync_channel(disk::QUEUED_EFFECTS);
    let thread =
        consensus::Thread { replica, clock, queues, checking, effects: effects_sender, health: health_sender, stopped };
    threads.spawn_blocking(move || {
        thread.run();
        Ok(())
    });
    let sender = transport.clone();
    threads.spawn_blocking(move || disk::write(writer, mark, &effects, &sender, outbox.as_deref(), &decided_sender));
    let archiver = disk::Archiver { archive, snapshots, history, metrics, min_validators, view: view_sender };
    threads.spawn_blocking(move || archiver.run(&decided));

    let mut outcome = tokio::select! {
        () = shutdown => Ok(()),
        Some(error) = damage.recv() => Err(error.into()),
        Ok(()) = state_faults.changed() => Ok(()),
        Some(ended) = threads.join_next() => flatten(ended),
    };
    drop(stop);
    tasks.shutdown().await;
    while let Some(ended) = threads.join_next().await {
        outcome = outcome.and(flatten(ended));
    }
    transport.close().await;
    crate::roster::remove_peers(&config.home);
    // The thread that met it has only unwound, which says less.
    if let Some(fault) = state_faults.borrow().clone() {
        return Err(StoreError::Table(fault).into());
    }
    if outcome.is_ok() {
        tracing::info!("stopped");
    }
    outcome
}

fn flatten(ended: Result<Result<(), StoreError>, tokio::task::JoinError>) -> Result<(), NodeError> {
    Ok(ended??)
}

fn replica_settings(config: &Config, lost_record: Option<u64>) -> Settings {
    Settings {
        keys: if config.observer { Vec::new() } else { config.keys.clone() },
        block_wait: config.block_wait,
        empty_block_wait: config.empty_block_wait,
        sync_history_blocks: config.sync_history_blocks,
        halt_height: config.halt_height,
        #[cfg(feature = "fault-injection")]
        newest_version: faults::newest_version(&config.home),
        #[cfg(not(feature = "fault-injection"))]
        newest_version: neurochain_shared::ProtocolVersion::NEWEST,
        lost_record,
        checked: config.checks.iter().map(|check| check.shard).collect(),
        entropy: p2p::random_u128(),
    }
}

fn announce(config: &Config, replica: &Replica, quic: SocketAddr, listeners: &api::Listeners) {
    let (state, role) = (replica.state(), replica.health().validator);
    let role = match (role, &config.signer) {
        (Some(address), _) => format!("validator {address}"),
        (None, Some(signer)) if !config.observer => format!("a node of the signer at {}", signer.address),
        (None, _) => "an observer".into(),
    };
    tracing::info!(
        %quic,
        grpc = %listeners.grpc_address,
        http = %listeners.http_address,
        "running shard {} of {:?} from height {} as {role}",
        config.shard,
        config.genesis.spec().name,
        state.height(),
    );
    if config.is_hidden() {
        tracing::info!("hidden: talking only to the sentries {}", config.sentries.join(", "));
        if !config.peers.is_empty() || config.quic_advertise.is_some() {
            tracing::warn!("peers and quic_advertise have no effect, since sentries is set");
        }
    }
    warn_if_few(state, config.min_validators);
}

fn warn_if_few(state: &State, min_validators: usize) {
    let count = state.set().members().len();
    if count < min_validators {
        tracing::warn!(
            "the shard has {count} validators, fewer than min_validators ({min_validators}): bft_ready is false"
        );
    }
}
