//! Whether a route is moving, and if not, why.

use std::time::Duration;

use neurochain_shared::ChannelState;
use serde::{Deserialize, Serialize};

use super::messages::Step;
use super::submitter::Submitter;
use super::subscription::Subscription;
use super::{Report, Route};

/// A route is stalled when it has had work, or has been blind, for this long without an arrival.
/// It outlasts a few failed rounds of consensus.
pub const STALLED_AFTER: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RouteState {
    Ok,
    /// One of its shards has not answered yet.
    Starting,
    Stalled,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct RouteStatus {
    #[serde(flatten)]
    pub route: Route,
    pub status: RouteState,
    /// Unless the status is `Ok`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The source's packets that are not acknowledged, as far as is known.
    pub backlog: u64,
    /// The endpoint of the source that is watched, and its height.
    pub endpoint: Option<String>,
    pub source_height: Option<u64>,
}

#[derive(Default)]
pub(super) struct Progress {
    waiting_since: Option<Duration>,
    started: bool,
    pub stalled: bool,
    newest_set: u64,
    acknowledged: u64,
}

/// All that bears on one route.
#[derive(Clone, Copy)]
pub(super) struct RouteParts<'a> {
    pub source: &'a Subscription,
    pub submitter: &'a Submitter,
    pub destination: &'a Subscription,
}

impl Progress {
    pub fn deadline(&self) -> Option<Duration> {
        self.waiting_since.filter(|_| !self.stalled).map(|since| since + STALLED_AFTER)
    }

    pub fn update(&mut self, parts: RouteParts, arrived: bool, step: &mut Step) {
        let RouteParts { source, submitter, destination } = parts;
        let position = destination.view.as_ref().map(|view| view.position);
        let has_all = position.is_some_and(|position| position.received >= source.sent);
        let is_shut = parts.why_shut().is_some();
        let is_idle = has_all && !is_shut && source.is_complete() && !submitter.is_busy();
        // Following a long history from the genesis is progress too.
        let caught_up_some = source.sets.newest() > self.newest_set && position.is_some() && !submitter.is_busy();
        self.newest_set = source.sets.newest();
        self.acknowledged = source.view.as_ref().map_or(self.acknowledged, |view| view.position.acknowledged);
        self.started |= source.view.is_some() && position.is_some();

        let since = self.waiting_since.filter(|_| !arrived && !caught_up_some).unwrap_or(step.now);
        self.waiting_since = (!is_idle).then_some(since);
        let stalled = is_shut || !is_idle && since + STALLED_AFTER <= step.now;
        if stalled != self.stalled {
            step.report(source.route, if stalled { Report::Stalled(parts.obstacle()) } else { Report::Recovered });
        }
        self.stalled = stalled;
    }

    pub fn status(&self, parts: RouteParts) -> RouteStatus {
        let status = match self {
            Self { stalled: true, .. } => RouteState::Stalled,
            Self { started: false, .. } => RouteState::Starting,
            _ => RouteState::Ok,
        };
        let source = parts.source;
        RouteStatus {
            route: source.route,
            status,
            reason: (status != RouteState::Ok).then(|| parts.obstacle()),
            backlog: source.sent.saturating_sub(self.acknowledged),
            endpoint: source.view.as_ref().map(|_| source.urls[source.endpoint()].clone()),
            source_height: source.view.as_ref().map(|view| view.height),
        }
    }
}

impl RouteParts<'_> {
    /// Why the destination takes nothing of this route until its validators, or the source's, have voted.
    pub fn why_shut(self) -> Option<String> {
        let Route { source, destination } = self.source.route;
        let position = self.destination.view.as_ref()?.position;
        if position.state != ChannelState::Open {
            return Some(format!("shard {destination} has {} its channel with shard {source}", position.state));
        }
        let generation = self.source.view.as_ref()?.position.generation();
        let behind = if generation < position.generation() { source } else { destination };
        (generation != position.generation()).then(|| format!("shard {behind} has yet to realign the channel"))
    }

    fn obstacle(self) -> String {
        if let Some(reason) = self.why_shut() {
            return reason;
        }
        let Route { source, destination } = self.source.route;
        match (&self.source.view, &self.destination.view, self.submitter.refusal()) {
            (None, _, _) => self.source.why_no_view(),
            (_, None, _) => self.destination.why_no_view(),
            _ if !self.submitter.is_busy() => format!("no endpoint of shard {source} shows all of its outbox"),
            (_, _, Some(refusal)) => format!("shard {destination} refuses the delivery ({refusal})"),
            (_, Some(view), None) => {
                format!("shard {destination} puts the delivery in no block (its height is {})", view.height)
            }
        }
    }
}
