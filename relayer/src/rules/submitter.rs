//! Submitting one route's deliveries. Acceptance proves nothing: a delivery has arrived only when
//! the destination's position shows it.

use std::time::Duration;

use neurochain_shared::{ChannelPosition, Refusal, RefusalCode};

use super::messages::Step;
use super::subscription::Subscription;
use super::{Action, Answer, Call, Fault, Report, Route};

/// A delivery that has not arrived goes to the next endpoint after this long.
const RETRY: Duration = Duration::from_secs(1);
const RETRY_AFTER_REFUSAL: Duration = Duration::from_millis(50);
/// Both waits double with each try, up to this.
const LONGEST_RETRY: Duration = Duration::from_secs(4);
/// An honest shard needs two blocks at most: the one being voted on, and the next.
const LOST_AFTER_BLOCKS: u64 = 4;

pub(super) struct Submitter {
    route: Route,
    /// Deliveries go to the endpoint this many places after the watched one.
    endpoint_offset: usize,
    pending: Option<PendingDeliveries>,
    /// The last refusal since a delivery arrived.
    refusal: Option<String>,
}

/// Deliveries that were submitted and have not arrived.
struct PendingDeliveries {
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

impl Submitter {
    pub fn new(route: Route) -> Self {
        Self { route, endpoint_offset: 0, pending: None, refusal: None }
    }

    pub fn is_busy(&self) -> bool {
        self.pending.is_some()
    }

    /// Once one endpoint has the delivery, another's refusal does not explain the wait.
    pub fn refusal(&self) -> Option<&str> {
        self.refusal.as_deref().filter(|_| !self.pending.as_ref().is_some_and(|pending| pending.accepted))
    }

    pub fn deadline(&self) -> Option<Duration> {
        self.pending.as_ref().map(|pending| pending.retry_at)
    }

    pub fn on_answer(&mut self, call: Call, answer: Answer, destination: &Subscription, step: &mut Step) {
        let obstacle = match answer {
            Answer::Accepted => None,
            Answer::Refused(Refusal { code, message, .. }) => {
                step.report(self.route, Report::Refused(code.clone()));
                // Another relayer was first, if the position bears that out.
                (code != RefusalCode::NothingNew).then(|| format!("{code}: {message}"))
            }
            Answer::Failed(cause) => {
                step.report(self.route, Report::Unreachable);
                Some(format!("unreachable: {cause}"))
            }
        };
        let Some(pending) = self.pending.as_mut().filter(|pending| pending.in_flight == Some(call)) else { return };
        pending.in_flight = None;
        pending.taken = pending.taken.or(destination.view.as_ref().map(|view| (call.endpoint, view.height)));
        if let Some(obstacle) = obstacle {
            self.refusal = Some(format!("{}: {obstacle}", destination.urls[call.endpoint]));
            pending.refused = true;
            pending.retry_at = step.now + backed_off(RETRY_AFTER_REFUSAL, pending.retries);
        } else {
            pending.accepted = true;
        }
    }

    /// Whether a delivery has arrived. Blames the endpoint if one is lost.
    pub fn check_arrival(&mut self, destination: &mut Subscription, step: &mut Step) -> bool {
        let (Some(pending), Some(view)) = (&mut self.pending, &destination.view) else { return false };
        if view.position.covers(pending.oldest) {
            step.report(self.route, Report::Delivered);
            self.refusal = None;
            if view.position.covers(pending.newest) {
                self.pending = None;
            } else {
                (pending.oldest, pending.accepted) = (pending.newest, !pending.refused);
                pending.taken = pending.taken.filter(|_| pending.in_flight.is_none()).map(|(by, _)| (by, view.height));
                if !pending.refused {
                    (pending.retries, pending.retry_at) = (0, step.now + RETRY);
                }
            }
            return true;
        }
        if let Some((endpoint, height)) = pending.taken
            && view.height.saturating_sub(height) >= LOST_AFTER_BLOCKS
        {
            (self.pending, self.endpoint_offset) = (None, 0);
            if endpoint == destination.endpoint() {
                destination.fail_over(Fault::Unmoving, step);
            } else {
                destination.blame(endpoint, Fault::Unmoving, step);
            }
        }
        false
    }

    /// Submits the source's delivery if it goes further than all before it, or if a retry is due.
    pub fn submit(&mut self, source: &Subscription, destination: &mut Subscription, step: &mut Step) {
        let Some(position) = destination.view.as_ref().map(|view| view.position) else {
            (self.pending, self.endpoint_offset) = (None, 0);
            return;
        };
        let Some((delivery, reach)) = source.delivery_for(position) else {
            self.pending = None;
            return;
        };
        let pending = match &mut self.pending {
            Some(pending) if pending.retry_at <= step.now => {
                if !pending.refused {
                    // It may have arrived unseen.
                    destination.probe_soon(step.now);
                }
                self.endpoint_offset = (self.endpoint_offset + 1) % destination.urls.len();
                pending.retries = pending.retries.saturating_add(1);
                pending.retry_at = step.now + backed_off(RETRY, pending.retries);
                pending
            }
            Some(pending) if pending.in_flight.is_some() || pending.refused || pending.newest.covers(reach) => return,
            Some(pending) => pending,
            None => self.pending.insert(PendingDeliveries {
                oldest: reach,
                newest: reach,
                taken: None,
                accepted: false,
                in_flight: None,
                refused: false,
                retries: 0,
                retry_at: step.now + RETRY,
            }),
        };
        let call =
            step.call(destination.route, (destination.endpoint() + self.endpoint_offset) % destination.urls.len());
        (pending.newest, pending.in_flight, pending.refused) = (reach, Some(call), false);
        step.actions.push(Action::Submit { call, delivery: Box::new(delivery.trimmed(position)) });
    }
}

fn backed_off(first: Duration, retries: u32) -> Duration {
    first.saturating_mul(2u32.saturating_pow(retries)).min(LONGEST_RETRY)
}
