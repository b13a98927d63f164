//! One shard's endpoints, and the ways to ask them so that a dead or slow one costs little.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use neurochain_proto::records_client::RecordsClient;
use neurochain_proto::shard_client::ShardClient;
use neurochain_proto::{self as pb, Channel};
use neurochain_shared::{Domain, Failover, Hash, Network, ShardId};
use tokio::sync::OnceCell;
use tokio::time::{Instant, timeout, timeout_at};

use crate::error::Fault;
use crate::{Error, printable};

/// For one answer, or one message of a stream.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
/// For all the calls and messages of one question, so that a node cannot feed it crumbs for ever.
const QUESTION_TIMEOUT: Duration = Duration::from_secs(30 * 60);
/// After this long without an answer, the next endpoint is asked as well.
const HEAD_START: Duration = Duration::from_secs(1);
/// How long the other endpoints get once one has given a good answer, and once one has given a poor one.
const GRACE_AFTER_GOOD: Duration = Duration::from_millis(250);
const GRACE_AFTER_POOR: Duration = Duration::from_secs(3);
/// After a poor answer, for an endpoint that is known to be up. A proof takes longer than a bare claim.
const GRACE_WHILE_WORKING: Duration = Duration::from_secs(60);

pub(crate) struct Endpoints {
    pub shard: ShardId,
    nodes: Vec<Node>,
    /// Its current endpoint is the one that answered last.
    failover: Mutex<Failover>,
    started: Instant,
}

#[derive(Clone)]
pub(crate) struct Node {
    url: Arc<str>,
    connection: Channel,
    grpc: ShardClient<Channel>,
    domain: Domain,
    identified: Arc<OnceCell<()>>,
}

/// Bounds the wait for a call or for a stream's next message.
pub(crate) async fn in_time<T>(call: impl Future<Output = Result<T, tonic::Status>>) -> Result<T, Fault> {
    Ok(timeout(ANSWER_TIMEOUT, call).await.map_err(|_| Fault::Silent)??)
}

pub(crate) async fn answer<T>(
    call: impl Future<Output = Result<tonic::Response<T>, tonic::Status>>,
) -> Result<T, Fault> {
    in_time(call).await.map(tonic::Response::into_inner)
}

impl Node {
    pub fn grpc(&self) -> ShardClient<Channel> {
        self.grpc.clone()
    }

    /// A node of release 0.1.0 answers `Unimplemented`.
    pub fn records(&self) -> RecordsClient<Channel> {
        RecordsClient::new(self.connection())
    }

    /// For the node's other services.
    pub fn connection(&self) -> Channel {
        self.connection.clone()
    }

    pub async fn status(&self) -> Result<pb::GetStatusResponse, Fault> {
        answer(self.grpc().get_status(pb::GetStatusRequest {})).await
    }

    /// A node of another network would call every account empty, so each is identified before its first use.
    async fn identify(&self) -> Result<(), Fault> {
        let status = self.status().await?;
        let (genesis, shard) = (Hash::try_from(status.genesis_hash.as_slice())?, status.shard);
        let ours = Domain { genesis_hash: genesis, shard } == self.domain;
        ours.then_some(()).ok_or(Fault::Foreign { genesis, shard })
    }
}

impl Endpoints {
    pub fn new(network: &Network, shard: ShardId, urls: &[String]) -> Result<Self, Error> {
        let node = |url: &String| {
            let unusable = |cause: pb::EndpointError| Error::Endpoint { url: url.clone(), problem: cause.to_string() };
            let connection = pb::connect(url).map_err(unusable)?;
            let grpc = ShardClient::new(connection.clone());
            let grpc = grpc.max_decoding_message_size(network.limits().message_bytes);
            Ok(Node {
                url: url.as_str().into(),
                connection,
                grpc,
                domain: network.domain(shard),
                identified: Arc::default(),
            })
        };
        let nodes = urls.iter().map(node).collect::<Result<_, Error>>()?;
        Ok(Self { shard, nodes, failover: Failover::new(urls.len()).into(), started: Instant::now() })
    }

    /// The first usable answer. `question` may run on several nodes at once.
    pub async fn ask<T, F>(&self, question: impl Fn(Node) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        self.ask_from(&mut self.place(), question).await
    }

    /// A copy of the order of asking, for a caller that must get round to every endpoint.
    pub fn place(&self) -> Failover {
        self.failover().clone()
    }

    /// Makes the next question from `place` start at another node.
    pub fn move_on(&self, place: &mut Failover) {
        place.fail_over((), self.started.elapsed());
    }

    /// As [`Self::ask`], for a caller that keeps its own place, which moves to the node that answers.
    pub async fn ask_from<T, F>(&self, place: &mut Failover, question: impl Fn(Node) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        let mut unasked = place.order().into_iter();
        let (mut asked, mut tried, mut faults) = (FuturesUnordered::new(), Vec::new(), Vec::new());
        loop {
            if let Some(index) = unasked.next() {
                asked.push(self.put(index, &question));
                tried.push(index);
            }
            match timeout(HEAD_START, asked.next()).await {
                Ok(Some(Ok((index, answer)))) => {
                    for failover in [place, &mut self.failover()] {
                        // Those that were asked earlier have failed, or are slow.
                        for &overtaken in tried.iter().take_while(|tried| **tried != index) {
                            failover.blame(overtaken, (), self.started.elapsed());
                        }
                        failover.prefer(index);
                    }
                    return Ok(answer);
                }
                Ok(Some(Err(fault))) => faults.push(fault),
                Ok(None) => return Err(Error::Unavailable { shard: self.shard, faults }),
                Err(_) => {}
            }
        }
    }

    /// Asks all at once, so that a stale node cannot hide what the others know. Never empty.
    pub async fn ask_all<T, F>(
        &self,
        question: impl Fn(Node) -> F,
        is_good: impl Fn(&T) -> bool,
    ) -> Result<Vec<T>, Error>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        let (question, mut open) = (&question, (0..self.nodes.len()).collect::<BTreeSet<_>>());
        let put = |&index: &usize| async move { (index, self.put(index, question).await) };
        let mut asked: FuturesUnordered<_> = open.iter().map(put).collect();
        let (mut answers, mut faults) = (Vec::new(), Vec::new());
        let (mut first_at, mut good_at) = (None::<Instant>, None::<Instant>);
        loop {
            let is_working = self.is_any_up(&open);
            let grace = if is_working { GRACE_WHILE_WORKING } else { GRACE_AFTER_POOR };
            let next = match good_at.map(|at| at + GRACE_AFTER_GOOD).or(first_at.map(|at| at + grace)) {
                Some(deadline) => timeout_at(deadline, asked.next()).await,
                None => Ok(asked.next().await),
            };
            let (index, result) = match next {
                Ok(Some(next)) => next,
                // One may have shown meanwhile that it is up.
                Err(_) if good_at.is_none() && !is_working && self.is_any_up(&open) => continue,
                _ if answers.is_empty() => return Err(Error::Unavailable { shard: self.shard, faults }),
                _ => return Ok(answers),
            };
            open.remove(&index);
            match result {
                Ok((_, answer)) => {
                    if answers.is_empty() {
                        self.failover().prefer(index);
                        first_at = Some(Instant::now());
                    }
                    good_at = good_at.or(is_good(&answer).then(Instant::now));
                    answers.push(answer);
                }
                Err(fault) => faults.push(fault),
            }
        }
    }

    fn is_any_up(&self, indexes: &BTreeSet<usize>) -> bool {
        indexes.iter().any(|&index| self.nodes[index].identified.initialized())
    }

    /// Makes the next question start at another node.
    pub fn rotate(&self) {
        self.move_on(&mut self.failover());
    }

    fn failover(&self) -> MutexGuard<'_, Failover> {
        self.failover.lock().expect("nothing panics while it holds the order")
    }

    async fn put<T, F>(&self, index: usize, question: &impl Fn(Node) -> F) -> Result<(usize, T), String>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        let node = &self.nodes[index];
        let blame = |fault: Fault| printable(&format!("{}: {:.300}", node.url, fault.to_string()));
        node.identified.get_or_try_init(|| node.identify()).await.map_err(blame)?;
        let answer = timeout(QUESTION_TIMEOUT, question(node.clone())).await.unwrap_or(Err(Fault::Silent));
        Ok((index, answer.map_err(blame)?))
    }
}

#[cfg(test)]
mod tests {
    use neurochain_testkit::fixture::Fixture;
    use tokio::time::sleep;

    use super::*;

    #[tokio::test]
    async fn a_quick_poor_answer_does_not_cut_off_a_slow_good_one() {
        let urls = ["http://127.0.0.1:1/quick", "http://127.0.0.1:1/slow"].map(String::from);
        let endpoints = Endpoints::new(&Fixture::new(1, 1).network(), 0, &urls).unwrap();
        endpoints.nodes.iter().for_each(|node| node.identified.set(()).unwrap());
        let question = |node: Node| async move {
            let is_slow = node.url.ends_with("slow");
            if is_slow {
                sleep(GRACE_AFTER_POOR + GRACE_AFTER_GOOD).await;
            }
            Ok(is_slow)
        };
        assert_eq!(endpoints.ask_all(question, |is_slow| *is_slow).await.unwrap(), [false, true]);
        assert_eq!(endpoints.ask_all(question, |is_slow| !is_slow).await.unwrap(), [false]);
    }
}
