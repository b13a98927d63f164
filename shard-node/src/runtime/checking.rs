//! Putting the replica's questions to the checking nodes, over gRPC.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use neurochain_proto::shard_client::ShardClient;
use neurochain_proto::{self as pb, Channel};
use neurochain_shared::{
    CertifiedHeader, DecodeError, Hash, Header, NodeStatus, SetChange, ShardId, decode, printable,
};
use tonic::Status;

use super::NodeError;
use crate::check::{Answer, Fault, Finding, HeaderId, Question};
use crate::config::Config;
use crate::handle::{Inbox, Priority};
use crate::replica::Input;

/// Less than the replica waits before it asks again.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(4);
const MAX_QUOTED_CHARS: usize = 400;

type Client = ShardClient<Channel>;

pub(super) struct CheckingNodes {
    /// Each with its `trust_votes_until`.
    clients: BTreeMap<ShardId, (Client, u64)>,
    genesis_hash: Hash,
    inbox: Arc<Inbox>,
}

impl CheckingNodes {
    pub fn connect(config: &Config, inbox: Arc<Inbox>) -> Result<Self, NodeError> {
        let mut clients = BTreeMap::new();
        for check in &config.checks {
            let channel = pb::connect(&check.grpc).map_err(|cause| NodeError::CheckingNode(check.shard, cause))?;
            clients.insert(check.shard, (ShardClient::new(channel), check.trust_votes_until.unwrap_or(0)));
        }
        Ok(Self { clients, genesis_hash: config.genesis.hash(), inbox })
    }

    /// Returns at once. The answer reaches the replica through its inbox.
    pub fn ask(&self, question: Question) {
        let Some((client, reviewed)) = self.clients.get(&question.source).cloned() else { return };
        let (genesis_hash, inbox) = (self.genesis_hash, self.inbox.clone());
        tokio::spawn(async move {
            let answer = tokio::time::timeout(ANSWER_TIMEOUT, answer(client, genesis_hash, reviewed, &question)).await;
            let silent = || Fault::Unreachable(format!("no word for {} s", ANSWER_TIMEOUT.as_secs()));
            let input = Input::Checked(question.source, answer.unwrap_or_else(|_| Err(silent())));
            inbox.ticket(Priority::Urgent, 0).await.send(input);
        });
    }
}

async fn answer(mut client: Client, genesis_hash: Hash, reviewed: u64, question: &Question) -> Result<Answer, Fault> {
    let said = client.get_status(pb::GetStatusRequest {}).await.map_err(failed)?.into_inner();
    if said.genesis_hash != genesis_hash.0 {
        return Err(Fault::WrongNetwork(decode(&said.genesis_hash).map_err(garbled)?));
    }
    if said.shard != question.source {
        return Err(Fault::WrongShard(said.shard));
    }
    if said.newest_protocol_version == 0 {
        return Err(Fault::Unreachable("it runs release 0.1.0, which serves no headers; upgrade it".into()));
    }
    // It is as of `said.height`, and so covers every header below.
    if said.trust_vote_height > reviewed {
        return Err(Fault::TrustVote(said.trust_vote_height));
    }
    let mut findings = Vec::new();
    for id in question.headers.iter().filter(|id| id.height <= said.height) {
        findings.extend(find(&mut client, *id).await?.map(|finding| (*id, finding)));
    }
    let status = NodeStatus::from(quoted(&said.status).as_str());
    let is_following = matches!(status, NodeStatus::Ok | NodeStatus::WrongClock);
    Ok(Answer { height: said.height, trouble: (!is_following).then(|| (status, quoted(&said.reason))), findings })
}

/// A node keeps the header of each block that it has executed, also once the block is pruned.
async fn find(client: &mut Client, id: HeaderId) -> Result<Option<Finding>, Fault> {
    let request = |certify| pb::GetHeadersRequest { first_height: id.height, last_height: id.height, certify };
    let page = client.get_headers(request(false)).await.map_err(failed)?.into_inner();
    let Some(bytes) = page.headers.first() else { return find_before_snapshot(client, id).await };
    if decode::<Header>(bytes).map_err(garbled)?.hash() == id.hash {
        return Ok(Some(Finding::Executed));
    }
    let certified = client.get_headers(request(true)).await.map_err(failed)?.into_inner().certified_header;
    Ok(Some(Finding::Other(decode::<CertifiedHeader>(&certified).ok().map(Box::new))))
}

/// A snapshot brings the changes of set before it, and a channel that was long idle cannot go on without them.
async fn find_before_snapshot(client: &mut Client, id: HeaderId) -> Result<Option<Finding>, Fault> {
    let page = client.get_set_changes(pb::GetSetChangesRequest { trusted_set: id.set }).await.map_err(failed)?;
    let change = page.get_ref().set_changes.first().map(|bytes| decode::<SetChange>(bytes));
    let ours = change.transpose().map_err(garbled)?.map(|change| change.certified);
    Ok(ours.filter(|ours| ours.header.height == id.height).map(|ours| Finding::of(id, ours)))
}

fn failed(status: Status) -> Fault {
    Fault::Unreachable(quoted(&pb::describe(&status)))
}

fn garbled(cause: DecodeError) -> Fault {
    Fault::Unreachable(format!("its answer cannot be read: {cause}"))
}

fn quoted(text: &str) -> String {
    printable(&text.chars().take(MAX_QUOTED_CHARS).collect::<String>())
}
