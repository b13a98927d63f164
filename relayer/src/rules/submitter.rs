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
/// A call without an answer is repeated at the next endpoint after twice as long as answers have lately taken, and
/// no sooner than this.
const RETRY_UNANSWERED: Duration = Duration::from_millis(300);
/// All three waits double with each try, up to this.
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
    /// The longest of the recent ones, fading.
    answer_time: Duration,
    /// The first call that was given up since an answer, and when it was made.
    unanswered: Option<(Call, Duration)>,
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
    /// With the time at which it was made.
    in_flight: Option<(Call, Duration)>,
    refused: bool,
    retries: u32,
    retry_at: Duration,
    /// When to give up the call in flight for another endpoint.
    give_up_at: Option<Duration>,
}

impl PendingDeliveries {
    fn due(&self) -> Duration {
        self.give_up_at.map_or(self.retry_at, |at| at.min(self.retry_at))
    }
}

impl Submitter {
    pub fn new(route: Route) -> Self {
        Self { route, endpoint_offset: 0, pending: None, refusal: None, answer_time: Duration::ZERO, unanswered: None }
    }

    pub fn is_busy(&self) -> bool {
        self.pending.is_some()
    }

    /// Once one endpoint has the delivery, another's refusal does not explain the wait.
    pub fn refusal(&self) -> Option<&str> {
        self.refusal.as_deref().filter(|_| !self.pending.as_ref().is_some_and(|pending| pending.accepted))
    }

    pub fn deadline(&self) -> Option<Duration> {
        self.pending.as_ref().map(PendingDeliveries::due)
    }

    pub fn on_answer(&mut self, call: Call, answer: Answer, destination: &mut Subscription, step: &mut Step) {
        let is_alive = !matches!(answer, Answer::Failed(_));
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
        let is_this = |made: &mut (Call, Duration)| made.0 == call;
        let awaited = self.pending.as_mut().and_then(|pending| pending.in_flight.take_if(is_this));
        if let Some((_, made_at)) = awaited.or(self.unanswered.take_if(is_this)).filter(|_| is_alive) {
            self.answer_time = (step.now - made_at).max(self.answer_time * 3 / 4);
        }
        let Some(pending) = self.pending.as_mut().filter(|_| awaited.is_some()) else { return };
        pending.give_up_at = None;
        pending.taken = pending.taken.or(destination.view.as_ref().map(|view| (call.endpoint, view.height)));
        if let Some(obstacle) = obstacle {
            self.refusal = Some(format!("{}: {obstacle}", destination.urls[call.endpoint]));
            pending.refused = true;
            pending.retry_at = step.now + backed_off(RETRY_AFTER_REFUSAL, pending.retries);
        } else {
            pending.accepted = true;
        }
        if let Some((unanswered, made_at)) = self.unanswered.take_if(|_| is_alive) {
            destination.leave_if_frozen(unanswered.endpoint, made_at, call.endpoint, step);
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
                    (pending.retries, pending.retry_at) = (0, step.now + retry_wait(self.answer_time, 0));
                }
            }
            return true;
        }
        if let Some((endpoint, height)) = pending.taken
            && view.height.saturating_sub(height) >= LOST_AFTER_BLOCKS
        {
            (self.pending, self.endpoint_offset) = (None, 0);
            if endpoint != destination.endpoint() {
                destination.blame(endpoint, Fault::Unmoving, step);
            } else if destination.urls.len() > 1 {
                // Leaving the only one would just blind both routes for a while.
                destination.fail_over(Fault::Unmoving, step);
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
            Some(pending) if pending.due() <= step.now => {
                self.unanswered = self.unanswered.or(pending.in_flight);
                if !pending.refused {
                    // It may have arrived unseen.
                    destination.probe_soon(step.now);
                }
                self.endpoint_offset = (self.endpoint_offset + 1) % destination.urls.len();
                pending.retries = pending.retries.saturating_add(1);
                pending.retry_at = step.now + retry_wait(self.answer_time, pending.retries);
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
                retry_at: step.now + retry_wait(self.answer_time, 0),
                give_up_at: None,
            }),
        };
        let call =
            step.call(destination.route, (destination.endpoint() + self.endpoint_offset) % destination.urls.len());
        (pending.newest, pending.in_flight, pending.refused) = (reach, Some((call, step.now)), false);
        let patience = backed_off(RETRY_UNANSWERED.max(self.answer_time * 2), pending.retries);
        pending.give_up_at = (destination.urls.len() > 1).then_some(step.now + patience);
        step.actions.push(Action::Submit { call, delivery: Box::new(delivery.trimmed(position)) });
    }
}

/// When answers are slow, so are arrivals, and a second copy would only add to the load.
fn retry_wait(answer_time: Duration, retries: u32) -> Duration {
    backed_off(RETRY.max(answer_time * 3), retries)
}

fn backed_off(first: Duration, retries: u32) -> Duration {
    first.saturating_mul(2u32.saturating_pow(retries)).min(LONGEST_RETRY)
}
