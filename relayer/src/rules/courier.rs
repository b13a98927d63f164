//! Submitting one route's deliveries. Acceptance proves nothing: a delivery has arrived only when
//! the destination's position shows it.

use std::time::Duration;

use neurochain_shared::{ChannelPosition, Refusal, RefusalCode};

use super::feed::Feed;
use super::messages::Turn;
use super::{Action, Answer, Call, Fault, Report, Route};

/// A delivery that has not arrived goes to the next endpoint after this long.
const RETRY: Duration = Duration::from_secs(1);
const RETRY_AFTER_REFUSAL: Duration = Duration::from_millis(50);
/// Both waits double with each try, up to this.
const LONGEST_RETRY: Duration = Duration::from_secs(4);
/// An honest shard needs two blocks at most: the one being voted on, and the next.
const LOST_AFTER_BLOCKS: u64 = 4;

pub(super) struct Courier {
    route: Route,
    /// Deliveries go to the endpoint this many places after the watched one.
    detour: usize,
    errand: Option<Errand>,
    /// The last refusal since a delivery arrived.
    refusal: Option<String>,
}

/// Deliveries that were submitted and have not arrived.
struct Errand {
    /// Where the oldest leads, and the newest.
    oldest: ChannelPosition,
    newest: ChannelPosition,
    /// The endpoint that first answered for the oldest, and the destination's height then.
    taken: Option<(usize, u64)>,
    /// By any endpoint.
    accepted: bool,
    in_flight: Option<Call>,
    refused: bool,
    retries: u32,
    retry_at: Duration,
}

impl Courier {
    pub fn new(route: Route) -> Self {
        Self { route, detour: 0, errand: None, refusal: None }
    }

    pub fn is_busy(&self) -> bool {
        self.errand.is_some()
    }

    /// Once one endpoint has the delivery, another's refusal does not explain the wait.
    pub fn refusal(&self) -> Option<&str> {
        self.refusal.as_deref().filter(|_| !self.errand.as_ref().is_some_and(|errand| errand.accepted))
    }

    pub fn deadline(&self) -> Option<Duration> {
        self.errand.as_ref().map(|errand| errand.retry_at)
    }

    pub fn on_answer(&mut self, call: Call, answer: Answer, destination: &Feed, turn: &mut Turn) {
        let obstacle = match answer {
            Answer::Accepted => None,
            Answer::Refused(Refusal { code, message, .. }) => {
                turn.report(self.route, Report::Refused(code.clone()));
                // Another relayer was first, if the position bears that out.
                (code != RefusalCode::NothingNew).then(|| format!("{code}: {message}"))
            }
            Answer::Failed(cause) => {
                turn.report(self.route, Report::Unreachable);
                Some(format!("unreachable: {cause}"))
            }
        };
        let Some(errand) = self.errand.as_mut().filter(|errand| errand.in_flight == Some(call)) else { return };
        errand.in_flight = None;
        errand.taken = errand.taken.or(destination.view.as_ref().map(|view| (call.endpoint, view.height)));
        if let Some(obstacle) = obstacle {
            self.refusal = Some(format!("{}: {obstacle}", destination.urls[call.endpoint]));
            errand.refused = true;
            errand.retry_at = turn.now + backed_off(RETRY_AFTER_REFUSAL, errand.retries);
        } else {
            errand.accepted = true;
        }
    }

    /// Whether a delivery has arrived. Blames the endpoint if one is lost.
    pub fn check_arrival(&mut self, destination: &mut Feed, turn: &mut Turn) -> bool {
        let (Some(errand), Some(view)) = (&mut self.errand, &destination.view) else { return false };
        if covers(view.position, errand.oldest) {
            turn.report(self.route, Report::Delivered);
            self.refusal = None;
            if covers(view.position, errand.newest) {
                self.errand = None;
            } else {
                (errand.oldest, errand.accepted) = (errand.newest, !errand.refused);
                errand.taken = errand.taken.filter(|_| errand.in_flight.is_none()).map(|(by, _)| (by, view.height));
                if !errand.refused {
                    (errand.retries, errand.retry_at) = (0, turn.now + RETRY);
                }
            }
            return true;
        }
        if let Some((endpoint, height)) = errand.taken
            && view.height.saturating_sub(height) >= LOST_AFTER_BLOCKS
        {
            (self.errand, self.detour) = (None, 0);
            if endpoint == destination.endpoint() {
                destination.leave(Fault::Unmoving, turn);
            } else {
                destination.blame(endpoint, Fault::Unmoving, turn);
            }
        }
        false
    }

    /// Submits the source's offer if it goes further than all before it, or if a retry is due.
    pub fn submit(&mut self, source: &Feed, destination: &mut Feed, turn: &mut Turn) {
        let Some(position) = destination.view.as_ref().map(|view| view.position) else {
            (self.errand, self.detour) = (None, 0);
            return;
        };
        let Some((delivery, reach)) = source.offer(position) else {
            self.errand = None;
            return;
        };
        let errand = match &mut self.errand {
            Some(errand) if errand.retry_at <= turn.now => {
                if !errand.refused {
                    // It may have arrived unseen.
                    destination.doubt(turn.now);
                }
                self.detour = (self.detour + 1) % destination.urls.len();
                errand.retries = errand.retries.saturating_add(1);
                errand.retry_at = turn.now + backed_off(RETRY, errand.retries);
                errand
            }
            Some(errand) if errand.in_flight.is_some() || errand.refused || covers(errand.newest, reach) => return,
            Some(errand) => errand,
            None => self.errand.insert(Errand {
                oldest: reach,
                newest: reach,
                taken: None,
                accepted: false,
                in_flight: None,
                refused: false,
                retries: 0,
                retry_at: turn.now + RETRY,
            }),
        };
        let call = turn.call(destination.route, (destination.endpoint() + self.detour) % destination.urls.len());
        (errand.newest, errand.in_flight, errand.refused) = (reach, Some(call), false);
        turn.actions.push(Action::Submit { call, delivery: Box::new(delivery.trimmed(position)) });
    }
}

fn covers(position: ChannelPosition, goal: ChannelPosition) -> bool {
    position.received >= goal.received
        && position.acknowledged >= goal.acknowledged
        && position.trusted_set >= goal.trusted_set
}

fn backed_off(first: Duration, retries: u32) -> Duration {
    first.saturating_mul(2u32.saturating_pow(retries)).min(LONGEST_RETRY)
}
