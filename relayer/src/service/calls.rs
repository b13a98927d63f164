//! The gRPC calls. Each is a task that turns what it hears into events.

use std::collections::BTreeMap;
use std::time::Duration;

use neurochain_files::NetworkFile;
use neurochain_proto::relay_client::RelayClient;
use neurochain_proto::{self as pb, Channel};
use neurochain_shared::{DecodeError, Delivery, decode, encode, wire};
use tokio::sync::{mpsc, watch};
use tokio::task::{AbortHandle, JoinSet};

use super::Error;
use crate::{Answer, Call, Event, Update};

/// Enough to upload the largest delivery over a slow link. The retry does not wait for it.
const SUBMIT_TIMEOUT: Duration = Duration::from_secs(30);
/// How much of a node's own words is kept.
const MAX_QUOTE_CHARS: usize = 300;

/// Dropping it ends every call.
pub struct Calls {
    clients: Vec<Vec<RelayClient<Channel>>>,
    events: mpsc::Sender<Event>,
    tasks: JoinSet<()>,
    streams: BTreeMap<Call, AbortHandle>,
}

impl Calls {
    pub fn new(network: &NetworkFile, events: mpsc::Sender<Event>) -> Result<Self, Error> {
        let limit = network.genesis.network().limits().message_bytes;
        let client = |url: &String| match pb::connect(url) {
            Ok(channel) => Ok(RelayClient::new(channel).max_decoding_message_size(limit)),
            Err(cause) => Err(Error::Endpoint { url: url.clone(), problem: cause.to_string() }),
        };
        let clients = network.shards.iter().map(|shard| shard.grpc.iter().map(client).collect());
        Ok(Self {
            clients: clients.collect::<Result<_, _>>()?,
            events,
            tasks: JoinSet::new(),
            streams: BTreeMap::new(),
        })
    }

    pub fn watch(&mut self, call: Call, after_sequence: u64, trusted_set: u64) {
        let (mut client, events) = (self.client(call), self.events.clone());
        let request = pb::WatchOutboxRequest { peer: call.counterparty, after_sequence, trusted_set, with_grant: true };
        let task = self.spawn(async move {
            let (newest, unread) = watch::channel(pb::OutboxUpdate::default());
            let read = async move {
                let mut stream = client.watch_outbox(request).await.map_err(describe)?.into_inner();
                while let Some(message) = stream.message().await.map_err(describe)? {
                    newest.send_replace(message);
                }
                Err::<(), _>("it closed the stream".to_string())
            };
            let cause = tokio::try_join!(read, forward_newest(call, unread, &events)).err().unwrap_or_default();
            let _ = events.send(Event::Closed(call, cause)).await;
        });
        self.streams.insert(call, task);
    }

    pub fn cancel(&mut self, call: Call) {
        if let Some(task) = self.streams.remove(&call) {
            task.abort();
        }
    }

    pub fn submit(&mut self, call: Call, delivery: Box<Delivery>) {
        let (mut client, events) = (self.client(call), self.events.clone());
        self.spawn(async move {
            let submit = client.submit_delivery(pb::SubmitDeliveryRequest { delivery: encode(&delivery) });
            let answer = match tokio::time::timeout(SUBMIT_TIMEOUT, submit).await {
                Ok(Ok(response)) => response.into_inner().refusal.map_or(Answer::Accepted, |refusal| {
                    let (code, message) = (quote(&refusal.code), quote(&refusal.message));
                    Answer::Refused(pb::Refusal { code, message, ..refusal }.into())
                }),
                Ok(Err(status)) => Answer::Failed(describe(status)),
                Err(_) => Answer::Failed("it did not answer in time".into()),
            };
            let _ = events.send(Event::Answered(call, answer)).await;
        });
    }

    fn client(&self, call: Call) -> RelayClient<Channel> {
        self.clients[call.shard as usize][call.endpoint].clone()
    }

    fn spawn(&mut self, task: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
        while self.tasks.try_join_next().is_some() {}
        self.tasks.spawn(task)
    }
}

/// Each update says all that the ones before it did. So a relayer that falls behind skips to the newest, and its
/// delay stays bounded.
async fn forward_newest(
    call: Call,
    mut updates: watch::Receiver<pb::OutboxUpdate>,
    events: &mpsc::Sender<Event>,
) -> Result<(), String> {
    while updates.changed().await.is_ok()
        && let Ok(place) = events.reserve().await
    {
        let update =
            update(&updates.borrow_and_update()).map_err(|cause| format!("its update is malformed: {cause}"))?;
        place.send(Event::Update(call, Box::new(update)));
    }
    Ok(())
}

fn update(message: &pb::OutboxUpdate) -> Result<Update, DecodeError> {
    Ok(Update {
        height: message.height,
        position: wire::required("position", message.position.clone())?.try_into()?,
        delivery: (!message.delivery.is_empty()).then(|| decode(&message.delivery)).transpose()?,
        truncated: message.truncated,
    })
}

fn describe(status: tonic::Status) -> String {
    quote(&pb::describe(&status))
}

/// A node's words, cut short and unable to steer a terminal or forge a log line.
fn quote(text: &str) -> String {
    text.chars().take(MAX_QUOTE_CHARS).map(|c| if c == ' ' || c.is_ascii_graphic() { c } else { '?' }).collect()
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use neurochain_testkit::fixture::Fixture;

    use super::*;
    use crate::{Action, Relayer};

    #[test]
    fn updates_that_come_while_the_relayer_is_busy_give_way_to_the_newest() {
        let mut relayer = Relayer::new(&Fixture::new(2, 1).genesis, vec![vec![String::new()]; 2]);
        let Action::Watch { call, .. } = relayer.handle(Event::Tick, Duration::ZERO)[0] else { panic!("it watches") };
        let ((newest, unread), (sender, mut events)) = (watch::channel(Default::default()), mpsc::channel(1));
        let mut forwarding = std::pin::pin!(forward_newest(call, unread, &sender));
        for height in 1..=5 {
            let position = Some(neurochain_shared::ChannelPosition::default().into());
            newest.send_replace(pb::OutboxUpdate { height, position, ..Default::default() });
            assert_eq!(forwarding.as_mut().now_or_never(), None);
        }
        let heights = std::iter::from_fn(|| {
            let Ok(Event::Update(_, update)) = events.try_recv() else { return None };
            assert_eq!(forwarding.as_mut().now_or_never(), None);
            Some(update.height)
        });
        assert_eq!(heights.collect::<Vec<_>>(), [1, 5]);
    }
}
