//! Both routes between two shards. They share two feeds, because each shard's stream brings its
//! outbox for one route and its position on the other.

use std::time::Duration;

use super::courier::Courier;
use super::feed::Feed;
use super::messages::Turn;
use super::progress::{Parts, Progress};
use super::{Call, Event, RouteStatus};

/// Each array has one entry for each route. The other index is the opposite route.
pub(super) struct Channel {
    pub feeds: [Feed; 2],
    couriers: [Courier; 2],
    progress: [Progress; 2],
}

const DIRECTIONS: [(usize, usize); 2] = [(0, 1), (1, 0)];

impl Channel {
    pub fn new(feeds: [Feed; 2]) -> Self {
        let couriers = feeds.each_ref().map(|feed| Courier::new(feed.route));
        Self { feeds, couriers, progress: Default::default() }
    }

    pub fn deadline(&self) -> Duration {
        let retries = self.couriers.iter().filter_map(Courier::deadline);
        let stalls = self.progress.iter().filter_map(Progress::deadline);
        self.feeds.iter().map(Feed::deadline).chain(retries).chain(stalls).fold(Duration::MAX, Duration::min)
    }

    pub fn handle(&mut self, event: Event, turn: &mut Turn) {
        let first = self.feeds[0].route.source;
        let called = |call: Call| usize::from(call.shard != first);
        match event {
            Event::Tick => {}
            Event::Update(call, update) => self.feeds[called(call)].on_update(call, *update, turn),
            Event::Closed(call, cause) => self.feeds[called(call)].on_closed(call, cause, turn),
            Event::Answered(call, answer) => {
                self.couriers[1 - called(call)].on_answer(call, answer, &self.feeds[called(call)], turn);
            }
        }
        // First all that can make a feed leave its endpoint, so that the rest acts on views that stand.
        self.feeds.iter_mut().for_each(|feed| feed.review(turn));
        let arrived = DIRECTIONS.map(|(from, to)| self.couriers[from].check_arrival(&mut self.feeds[to], turn));
        for (from, to) in DIRECTIONS {
            let [source, destination] = self.feeds.get_disjoint_mut([from, to]).expect("the two differ");
            self.couriers[from].submit(source, destination, turn);
        }
        for (from, to) in DIRECTIONS {
            let position = self.feeds[to].view.as_ref().map(|view| view.position);
            let is_blocked = position.is_none() || self.couriers[from].is_busy();
            self.feeds[from].watch(position, is_blocked && self.progress[from].stalled && !arrived[from], turn);
            let parts =
                Parts { source: &self.feeds[from], courier: &self.couriers[from], destination: &self.feeds[to] };
            self.progress[from].update(parts, arrived[from], turn);
        }
    }

    pub fn is_stalled(&self) -> bool {
        self.progress.iter().any(|progress| progress.stalled)
    }

    pub fn statuses(&self) -> [RouteStatus; 2] {
        DIRECTIONS.map(|(from, to)| {
            let parts =
                Parts { source: &self.feeds[from], courier: &self.couriers[from], destination: &self.feeds[to] };
            self.progress[from].status(parts)
        })
    }
}
