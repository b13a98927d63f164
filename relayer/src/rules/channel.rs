//! Both routes between two shards. They share two subscriptions, because each shard's stream brings its
//! outbox for one route and its position on the other.

use std::time::Duration;

use super::messages::Step;
use super::progress::{Progress, RouteParts};
use super::submitter::Submitter;
use super::subscription::Subscription;
use super::{Call, Event, RouteStatus};

/// Each array has one entry for each route. The other index is the opposite route.
pub(super) struct Channel {
    pub subscriptions: [Subscription; 2],
    submitters: [Submitter; 2],
    progress: [Progress; 2],
}

const DIRECTIONS: [(usize, usize); 2] = [(0, 1), (1, 0)];

impl Channel {
    pub fn new(subscriptions: [Subscription; 2]) -> Self {
        let submitters = subscriptions.each_ref().map(|subscription| Submitter::new(subscription.route));
        Self { subscriptions, submitters, progress: Default::default() }
    }

    pub fn deadline(&self) -> Duration {
        let retries = self.submitters.iter().filter_map(Submitter::deadline);
        let stalls = self.progress.iter().filter_map(Progress::deadline);
        self.subscriptions
            .iter()
            .map(Subscription::deadline)
            .chain(retries)
            .chain(stalls)
            .fold(Duration::MAX, Duration::min)
    }

    pub fn handle(&mut self, event: Event, step: &mut Step) {
        let first = self.subscriptions[0].route.source;
        let called = |call: Call| usize::from(call.shard != first);
        match event {
            Event::Tick => {}
            Event::Update(call, update) => self.subscriptions[called(call)].on_update(call, *update, step),
            Event::Closed(call, cause) => self.subscriptions[called(call)].on_closed(call, cause, step),
            Event::Answered(call, answer) => {
                self.submitters[1 - called(call)].on_answer(call, answer, &mut self.subscriptions[called(call)], step);
            }
        }
        // First all that can make a subscription leave its endpoint, so that the rest acts on views that stand.
        self.subscriptions.iter_mut().for_each(|subscription| subscription.review(step));
        let arrived =
            DIRECTIONS.map(|(from, to)| self.submitters[from].check_arrival(&mut self.subscriptions[to], step));
        for (from, to) in DIRECTIONS {
            let [source, destination] = self.subscriptions.get_disjoint_mut([from, to]).expect("the two differ");
            self.submitters[from].submit(source, destination, step);
        }
        for (from, to) in DIRECTIONS {
            let position = self.subscriptions[to].view.as_ref().map(|view| view.position);
            let is_shut = self.parts(from, to).why_shut().is_some();
            let is_blocked = position.is_none() || is_shut || self.submitters[from].is_busy();
            self.subscriptions[from].watch(position, is_blocked && self.progress[from].stalled && !arrived[from], step);
            let parts = RouteParts {
                source: &self.subscriptions[from],
                submitter: &self.submitters[from],
                destination: &self.subscriptions[to],
            };
            self.progress[from].update(parts, arrived[from], step);
        }
    }

    pub fn is_stalled(&self) -> bool {
        self.progress.iter().any(|progress| progress.stalled)
    }

    pub fn statuses(&self) -> [RouteStatus; 2] {
        DIRECTIONS.map(|(from, to)| self.progress[from].status(self.parts(from, to)))
    }

    fn parts(&self, from: usize, to: usize) -> RouteParts<'_> {
        RouteParts {
            source: &self.subscriptions[from],
            submitter: &self.submitters[from],
            destination: &self.subscriptions[to],
        }
    }
}
