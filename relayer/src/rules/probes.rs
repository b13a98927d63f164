//! Second opinions. An endpoint can leave things out or stand still without a false word, so the
//! others are asked for one update now and then. Only what they prove counts against it.

use std::time::Duration;

use super::messages::Step;
use super::view::{Proof, Request, View};
use super::{Action, Call, Fault, Route};

/// Another endpoint is asked at least this often.
const ROUTINE: Duration = Duration::from_secs(5);
/// And when a block is overdue, but no sooner than this after the last one.
const LEAST_PATIENCE: Duration = Duration::from_millis(500);
const ANSWER_WITHIN: Duration = Duration::from_secs(2);
/// How long the watched endpoint has to reach a height that another has proven.
const GRACE: Duration = Duration::from_millis(500);

pub(super) struct Probes {
    route: Route,
    endpoints: usize,
    asked: Vec<Asked>,
    answered: Vec<Answered>,
    /// Whether all the others have been asked since the watched endpoint was chosen.
    asked_all: bool,
    /// Whether they have also had their say.
    confirmed: bool,
    last_asked: usize,
    routine_at: Duration,
    last_block_at: Duration,
    patience: Duration,
    overdue_at: Duration,
}

struct Asked {
    call: Call,
    request: Request,
    until: Duration,
}

struct Answered {
    endpoint: usize,
    proof: Proof,
    grace_until: Duration,
}

impl Probes {
    pub fn new(route: Route, endpoints: usize, watched: usize, now: Duration) -> Self {
        Self {
            route,
            endpoints,
            asked: Vec::new(),
            answered: Vec::new(),
            asked_all: false,
            confirmed: false,
            last_asked: watched,
            routine_at: now + ROUTINE,
            last_block_at: now,
            patience: LEAST_PATIENCE,
            overdue_at: now + LEAST_PATIENCE,
        }
    }

    pub fn confirmed(&self) -> bool {
        self.confirmed
    }

    pub fn on_block(&mut self, now: Duration) {
        self.patience = ((now - self.last_block_at) * 3 / 2).clamp(LEAST_PATIENCE, ROUTINE);
        self.last_block_at = now;
        self.overdue_at = now + self.patience;
    }

    /// Now, and again before long, since the block that would show the watched endpoint up may be yet to come.
    pub fn ask_soon(&mut self, now: Duration) {
        (self.overdue_at, self.patience) = (now, LEAST_PATIENCE / 4);
    }

    pub fn deadline(&self) -> Duration {
        let asked = self.asked.iter().map(|asked| asked.until);
        let answered = self.answered.iter().map(|answered| answered.grace_until);
        asked.chain(answered).fold(self.routine_at.min(self.overdue_at), Duration::min)
    }

    /// Ends a probe, and returns what it asked for. `None` if `call` is not an open probe.
    pub fn close(&mut self, call: Call, step: &mut Step) -> Option<Request> {
        let asked = self.asked.remove(self.asked.iter().position(|asked| asked.call == call)?);
        step.actions.push(Action::Cancel(call));
        Some(asked.request)
    }

    pub fn close_all(self, step: &mut Step) {
        step.actions.extend(self.asked.iter().map(|asked| Action::Cancel(asked.call)));
    }

    pub fn record(&mut self, endpoint: usize, proof: Proof, now: Duration) {
        self.answered.push(Answered { endpoint, proof, grace_until: now + GRACE });
    }

    pub fn has_proofs(&self) -> bool {
        !self.answered.is_empty()
    }

    /// The watched endpoint's fault, and the endpoint that showed it up. `view` must be verified.
    pub fn judge(&mut self, view: Option<&View>, step: &mut Step) -> Option<(Fault, usize)> {
        let now = step.now;
        let expired = self.asked.extract_if(.., |asked| asked.until <= now);
        step.actions.extend(expired.map(|asked| Action::Cancel(asked.call)));
        let fault = |answered: &Answered| view.map_or(Some(Fault::Silent), |view| view.against(answered.proof));
        self.answered.retain(|answered| fault(answered).is_some());
        self.confirmed |= self.asked_all && self.asked.is_empty() && self.answered.is_empty();
        self.answered.iter().find_map(|answered| {
            let fault = fault(answered)?;
            (matches!(fault, Fault::Lying(_)) || answered.grace_until <= now).then_some((fault, answered.endpoint))
        })
    }

    /// Asks all the others once the watched endpoint shows its tip, and later one at a time.
    pub fn ask(&mut self, watched: usize, at_tip: bool, request: &Request, step: &mut Step) {
        let others = self.endpoints - 1;
        let count = if at_tip && !self.asked_all {
            self.asked_all = true;
            self.confirmed = others == 0;
            others
        } else if self.routine_at.min(self.overdue_at) <= step.now {
            self.patience = (self.patience * 2).min(ROUTINE);
            (self.routine_at, self.overdue_at) = (step.now + ROUTINE, step.now + self.patience);
            others.min(1)
        } else {
            0
        };
        let ring = (self.last_asked + 1..).map(|index| index % self.endpoints);
        for endpoint in ring.filter(|endpoint| *endpoint != watched).take(count) {
            let call = request.open(self.route, endpoint, step);
            self.asked.push(Asked { call, request: request.clone(), until: step.now + ANSWER_WITHIN });
            self.last_asked = endpoint;
        }
    }
}
