//! When a single run is over. Traffic that comes after its start must not keep it going for good.

use std::collections::BTreeMap;

use super::subscription::Subscription;
use super::{Relayer, Route, RouteState, RouteStatus};

/// The packets that were outstanding, and then those with the verdicts on them.
const PASSES: u8 = 2;

#[derive(Default)]
pub struct Clearing(BTreeMap<Route, Goal>);

#[derive(Default)]
struct Goal {
    passes_done: u8,
    /// The packet that must be acknowledged, and the set that the destination must trust.
    target: Option<(u64, u64)>,
}

/// The routes that cannot move. There is at least one.
#[derive(Debug, thiserror::Error)]
#[error("{}", self.describe())]
pub struct Stuck(pub Vec<RouteStatus>);

impl Clearing {
    /// `Some` once every channel is clear or stalled. Call it after each event.
    pub fn outcome(&mut self, relayer: &Relayer) -> Option<Result<(), Stuck>> {
        let (mut stuck, mut is_moving) = (Vec::new(), false);
        for channel in relayer.channels.values() {
            let [one, other] = &channel.subscriptions;
            let reached =
                [(one, other), (other, one)].map(|(from, to)| self.0.entry(from.route).or_default().step(from, to));
            match reached {
                [true, true] => {}
                _ if channel.is_stalled() => stuck.push(channel),
                _ => is_moving = true,
            }
        }
        (!is_moving).then(|| {
            let statuses = stuck.iter().flat_map(|channel| channel.statuses());
            let stalled: Vec<_> = statuses.filter(|route| route.status == RouteState::Stalled).collect();
            if stalled.is_empty() { Ok(()) } else { Err(Stuck(stalled)) }
        })
    }
}

impl Goal {
    /// Whether the route is clear.
    fn step(&mut self, source: &Subscription, destination: &Subscription) -> bool {
        let views = source.view.as_ref().zip(destination.view.as_ref());
        while let Some((from, to)) = views.filter(|_| self.passes_done < PASSES && source.is_complete()) {
            let (packet, set) = *self.target.get_or_insert((source.sent, source.sets.newest()));
            if from.position.acknowledged.min(to.position.received) < packet || to.position.trusted_set < set {
                break;
            }
            (self.passes_done, self.target) = (self.passes_done + 1, None);
        }
        self.passes_done == PASSES
    }
}

impl Stuck {
    fn describe(&self) -> String {
        const NAMED: usize = 4;
        let line = |stuck: &RouteStatus| {
            format!("the route from {} cannot move: {}", stuck.route, stuck.reason.as_deref().unwrap_or_default())
        };
        let more = (self.0.len() > NAMED).then(|| format!("and {} more", self.0.len() - NAMED));
        self.0.iter().take(NAMED).map(line).chain(more).collect::<Vec<_>>().join("; ")
    }
}
