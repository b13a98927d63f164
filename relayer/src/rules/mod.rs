//! The relayer's decisions. The same events at the same times always give the same actions.

mod channel;
mod clearing;
mod deadlines;
mod forks;
mod messages;
mod probes;
mod progress;
mod submitter;
mod subscription;
mod view;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use neurochain_shared::{Genesis, ShardId};

use channel::Channel;
pub use clearing::{Clearing, Stuck};
use messages::Step;
pub use messages::{Action, Answer, Call, Event, Fault, Report, Route, Update};
pub use progress::{RouteState, RouteStatus, STALLED_AFTER};
use subscription::Subscription;

/// Two shards, the lower first.
type ChannelId = (ShardId, ShardId);

/// Relays between all shards of a network. No channel waits for another.
pub struct Relayer {
    channels: BTreeMap<ChannelId, Channel>,
    /// Each channel's deadline.
    timers: BTreeSet<(Duration, ChannelId)>,
    step: Step,
}

impl Relayer {
    /// `endpoints` names each shard's endpoints, in the order in which they are tried. The first
    /// deadline is at once.
    ///
    /// # Panics
    /// If a shard of the genesis has no endpoint.
    pub fn new(genesis: &Genesis, endpoints: Vec<Vec<String>>) -> Self {
        let shards = genesis.spec().shards;
        let urls: Vec<Arc<[String]>> = endpoints.into_iter().map(Arc::from).collect();
        assert!(urls.len() == shards as usize && urls.iter().all(|urls| !urls.is_empty()), "a shard has no endpoint");
        let subscription = |source, destination| {
            Subscription::new(genesis, Route { source, destination }, urls[source as usize].clone())
        };
        let channel_ids = (0..shards).flat_map(|low| (low + 1..shards).map(move |high| (low, high)));
        let channels: BTreeMap<_, _> =
            channel_ids.map(|(a, b)| ((a, b), Channel::new([subscription(a, b), subscription(b, a)]))).collect();
        let timers = channels.iter().map(|(channel_id, channel)| (channel.deadline(), *channel_id)).collect();
        Self { channels, timers, step: Step::default() }
    }

    /// `now` is the time since any fixed moment.
    pub fn handle(&mut self, event: Event, now: Duration) -> Vec<Action> {
        self.step.now = self.step.now.max(now);
        match event {
            Event::Tick => {
                let due = self.timers.iter().take_while(|(at, _)| *at <= now);
                for channel_id in due.map(|(_, channel_id)| *channel_id).collect::<Vec<_>>() {
                    self.dispatch(channel_id, Event::Tick);
                }
            }
            Event::Update(call, _) | Event::Closed(call, _) | Event::Answered(call, _) => {
                self.dispatch((call.shard.min(call.counterparty), call.shard.max(call.counterparty)), event);
            }
        }
        mem::take(&mut self.step.actions)
    }

    /// When to send [`Event::Tick`]. `None` on a network of one shard.
    pub fn deadline(&self) -> Option<Duration> {
        self.timers.first().map(|(at, _)| *at)
    }

    /// Every route, in order.
    pub fn statuses(&self) -> Vec<RouteStatus> {
        let mut statuses: Vec<_> = self.channels.values().flat_map(Channel::statuses).collect();
        statuses.sort_by_key(|status| status.route);
        statuses
    }

    fn dispatch(&mut self, channel_id: ChannelId, event: Event) {
        let Some(channel) = self.channels.get_mut(&channel_id) else { return };
        self.timers.remove(&(channel.deadline(), channel_id));
        channel.handle(event, &mut self.step);
        self.timers.insert((channel.deadline(), channel_id));
    }
}
