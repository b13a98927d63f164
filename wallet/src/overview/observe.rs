//! Asking every endpoint, and watching the channels for as long as it takes to see whether they move.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant, SystemTime};

use futures::future::join_all;
use neurochain_files::NetworkFile;
use neurochain_proto::relay_client::RelayClient;
use neurochain_proto::shard_client::ShardClient;
use neurochain_proto::{self as pb, Channel};
use neurochain_shared::{Amount, Domain, Hash, ShardId, wire};
use tokio::time::{sleep, timeout};

use super::diagnose::{self, Position, ShardSample};
use super::versions::{Versions, version};
use super::{ChannelLoad, EndpointStatus, Margin, NodeView, Overview, restarts};
use crate::channel::{ChannelEnd, LONGEST_WATCH, POLL_INTERVAL, outstanding_hashes};
use crate::error::Fault;
use crate::printable;
use crate::restart::{LastRestarts, last_restarts};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(4);

/// One endpoint and what it last said. One that has failed is not asked again.
struct Probe {
    url: String,
    domain: Domain,
    connection: Result<Channel, Failure>,
    answer: Answer,
}

#[derive(Clone)]
struct Failure {
    status: EndpointStatus,
    reason: String,
}

#[derive(Default)]
struct Answer {
    status: pb::GetStatusResponse,
    versions: Option<Versions>,
    margin: Option<Margin>,
    loads: BTreeMap<ShardId, ChannelLoad>,
    ends: BTreeMap<ShardId, ChannelEnd>,
    /// When it answered, since a dead endpoint can hold up the rest.
    block_age_ms: Option<u64>,
}

impl Overview {
    /// Returns at once if nothing is outstanding or in doubt, and otherwise watches for up to ten seconds.
    pub async fn observe(network: &NetworkFile) -> Self {
        let probe = |shard, url| Probe::new(network.genesis.network().domain(shard), url);
        let mut shards: Vec<Vec<_>> =
            network.shards.iter().map(|shard| shard.grpc.iter().map(|url| probe(shard.id, url)).collect()).collect();
        let mut watched = None;
        let first = sample(&mut shards, &mut watched).await;
        let (start, mut last) = (Instant::now(), first.clone());
        loop {
            let (mut overview, is_undecided) = diagnose::overview(&first, &last, start.elapsed());
            if !is_undecided || network.stepped || start.elapsed() >= LONGEST_WATCH {
                overview.problems.extend(restarts::unlisted(&network.genesis, &last));
                return overview;
            }
            sleep(POLL_INTERVAL).await;
            last = sample(&mut shards, &mut watched).await;
        }
    }
}

/// The first sample settles which ends of channels are `watched`: both ends of each that has packets out.
async fn sample(shards: &mut [Vec<Probe>], watched: &mut Option<BTreeSet<(ShardId, ShardId)>>) -> Vec<ShardSample> {
    join_all(shards.iter_mut().flatten().map(Probe::refresh)).await;
    let watched = &*watched.get_or_insert_with(|| {
        let busy = shards.iter().filter_map(|probes| best(probes)).flat_map(|probe| {
            let busy = probe.answer.loads.iter().filter(|(_, load)| load.outstanding_packets > 0);
            busy.flat_map(|(counterparty, _)| {
                [(probe.domain.shard, *counterparty), (*counterparty, probe.domain.shard)]
            })
        });
        busy.collect()
    });
    let samples = shards.iter().map(|probes| async move {
        let nodes = probes.iter().map(Probe::view).collect();
        let Some(probe) = best(probes) else { return ShardSample { nodes, ..ShardSample::default() } };
        let counterparties = watched.iter().filter(|(shard, _)| *shard == probe.domain.shard);
        let positions = join_all(
            counterparties
                .map(|&(_, counterparty)| async move { Some((counterparty, probe.position(counterparty).await?)) }),
        );
        let (positions, restarts) = tokio::join!(positions, probe.restarts());
        let (mut ends, mut known) = (probe.answer.ends.clone(), BTreeMap::new());
        for (counterparty, (position, hashes)) in positions.into_iter().flatten() {
            known.insert(counterparty, position);
            ends.entry(counterparty).and_modify(|end| end.outstanding_hashes = hashes);
        }
        ShardSample {
            nodes,
            best: Some(probe.view()),
            versions: probe.answer.versions.clone(),
            margin: probe.answer.margin.clone().filter(|_| probe.view().status.is_ok()),
            block_age_ms: probe.answer.block_age_ms,
            loads: probe.answer.loads.clone(),
            awaiting_check: probe.answer.status.awaiting_check.clone(),
            positions: known,
            ends,
            restarts,
        }
    });
    join_all(samples).await
}

/// A healthy node if there is one, and of those the highest.
fn best(probes: &[Probe]) -> Option<&Probe> {
    let answering = probes.iter().filter(|probe| probe.connection.is_ok());
    answering.max_by_key(|probe| (probe.view().status.is_ok(), probe.answer.status.height))
}

async fn promptly<T>(call: impl Future<Output = Result<tonic::Response<T>, tonic::Status>>) -> Result<T, Fault> {
    Ok(timeout(ANSWER_TIMEOUT, call).await.map_err(|_| Fault::Silent)??.into_inner())
}

fn block_age_ms(status: &pb::GetStatusResponse) -> Option<u64> {
    let now_ms = SystemTime::UNIX_EPOCH.elapsed().ok()?.as_millis() as u64;
    (status.height > 0).then(|| now_ms.saturating_sub(status.block_time_ms))
}

/// A node's words, made short and safe to print.
fn quoted(text: &str) -> String {
    printable(&format!("{text:.300}"))
}

impl Probe {
    fn new(domain: Domain, url: &str) -> Self {
        let unusable =
            |cause: pb::EndpointError| Failure { status: EndpointStatus::Unreachable, reason: cause.to_string() };
        Self { url: quoted(url), domain, connection: pb::connect(url).map_err(unusable), answer: Answer::default() }
    }

    async fn refresh(&mut self) {
        let Ok(connection) = self.connection.clone() else { return };
        match self.ask(connection).await {
            Ok(answer) => self.answer = answer,
            Err(fault) => {
                let foreign = matches!(fault, Fault::Foreign { .. });
                let status = if foreign { EndpointStatus::Foreign } else { EndpointStatus::Unreachable };
                self.connection = Err(Failure { status, reason: quoted(&fault.to_string()) });
            }
        }
    }

    async fn ask(&self, connection: Channel) -> Result<Answer, Fault> {
        let status = promptly(ShardClient::new(connection).get_status(pb::GetStatusRequest {})).await?;
        let (genesis, shard) = (Hash::try_from(status.genesis_hash.as_slice())?, status.shard);
        if (Domain { genesis_hash: genesis, shard }) != self.domain {
            return Err(Fault::Foreign { genesis, shard });
        }
        let load = |channel: &pb::ChannelSummary| {
            let load = ChannelLoad {
                outstanding_packets: channel.outstanding_packets,
                locked: Amount(channel.locked),
                oldest_lock_height: channel.oldest_lock_height,
                committed_total: wire::total("committed_total", &channel.committed_total)?,
                refunded_total: wire::total("refunded_total", &channel.refunded_total)?,
            };
            Ok::<_, Fault>((channel.peer, load))
        };
        let loads = status.channels.iter().map(load).collect::<Result<_, _>>()?;
        let (ends, versions) = (ChannelEnd::all_of(&status)?, Some((&status).try_into()?));
        let margin = status.margin.as_ref().map(Margin::try_from).transpose()?;
        Ok(Answer { loads, ends, versions, margin, block_age_ms: block_age_ms(&status), status })
    }

    async fn position(&self, counterparty: ShardId) -> Option<(Position, BTreeMap<u64, Hash>)> {
        let mut relay = RelayClient::new(self.connection.clone().ok()?);
        let channel = promptly(relay.get_channel(pb::GetChannelRequest { peer: counterparty })).await.ok()?;
        let &pb::ChannelPosition { received, acknowledged, .. } = channel.position.as_ref()?;
        Some((Position { received, acknowledged }, outstanding_hashes(&channel)))
    }

    async fn restarts(&self) -> Option<LastRestarts> {
        timeout(ANSWER_TIMEOUT, last_restarts(self.connection.clone().ok()?)).await.ok()?.ok()
    }

    fn view(&self) -> NodeView {
        let (url, said) = (self.url.clone(), &self.answer.status);
        match self.connection.clone() {
            Err(Failure { status, reason }) => {
                NodeView { url, status, height: None, reason: Some(reason), newest_protocol_version: None }
            }
            Ok(_) => NodeView {
                url,
                status: EndpointStatus::Answers(quoted(&said.status).as_str().into()),
                height: Some(said.height),
                reason: (!said.reason.is_empty()).then(|| quoted(&said.reason)),
                newest_protocol_version: Some(version(said.newest_protocol_version)),
            },
        }
    }
}
