//! Second opinions. An endpoint can leave things out or stand still without a false word, so the
//! others are asked for one update now and then. Only what they prove counts against it.

use std::time::Duration;

use super::messages::Turn;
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
    swept: bool,
    /// Whether they have also had their say.
    vouched: bool,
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
            swept: false,
            vouched: false,
            last_asked: watched,
            routine_at: now + ROUTINE,
            last_block_at: now,
            patience: LEAST_PATIENCE,
            overdue_at: now + LEAST_PATIENCE,
        }
    }

    pub fn vouched(&self) -> bool {
        self.vouched
    }

    pub fn on_block(&mut self, now: Duration) {
        self.patience = ((now - self.last_block_at) * 3 / 2).clamp(LEAST_PATIENCE, ROUTINE);
        self.last_block_at = now;
        self.overdue_at = now + self.patience;
    }

    pub fn hasten(&mut self, now: Duration) {
        self.overdue_at = now;
    }

    pub fn deadline(&self) -> Duration {
        let asked = self.asked.iter().map(|asked| asked.until);
        let answered = self.answered.iter().map(|answered| answered.grace_until);
        asked.chain(answered).fold(self.routine_at.min(self.overdue_at), Duration::min)
    }

    /// Ends a probe, and returns what it asked for. `None` if `call` is not an open probe.
    pub fn close(&mut self, call: Call, turn: &mut Turn) -> Option<Request> {
        let asked = self.asked.remove(self.asked.iter().position(|asked| asked.call == call)?);
        turn.actions.push(Action::Cancel(call));
        Some(asked.request)
    }

    pub fn close_all(self, turn: &mut Turn) {
        turn.actions.extend(self.asked.iter().map(|asked| Action::Cancel(asked.call)));
    }

    pub fn record(&mut self, endpoint: usize, proof: Proof, now: Duration) {
        self.answered.push(Answered { endpoint, proof, grace_until: now + GRACE });
    }

    pub fn has_proofs(&self) -> bool {
        !self.answered.is_empty()
    }

    /// The watched endpoint's fault, and the endpoint that showed it up. `view` must be verified.
    pub fn judge(&mut self, view: Option<&View>, turn: &mut Turn) -> Option<(Fault, usize)> {
        let now = turn.now;
        let expired = self.asked.extract_if(.., |asked| asked.until <= now);
        turn.actions.extend(expired.map(|asked| Action::Cancel(asked.call)));
        let fault = |answered: &Answered| view.map_or(Some(Fault::Silent), |view| view.against(answered.proof));
        self.answered.retain(|answered| fault(answered).is_some());
        self.vouched |= self.swept && self.asked.is_empty() && self.answered.is_empty();
        self.answered.iter().find_map(|answered| {
            let fault = fault(answered)?;
            (matches!(fault, Fault::Lying(_)) || answered.grace_until <= now).then_some((fault, answered.endpoint))
        })
    }

    /// Asks all the others once the watched endpoint shows its tip, and later one at a time.
    pub fn ask(&mut self, watched: usize, at_tip: bool, request: &Request, turn: &mut Turn) {
        let others = self.endpoints - 1;
        let count = if at_tip && !self.swept {
            self.swept = true;
            self.vouched = others == 0;
            others
        } else if self.routine_at.min(self.overdue_at) <= turn.now {
            self.patience = (self.patience * 2).min(ROUTINE);
            (self.routine_at, self.overdue_at) = (turn.now + ROUTINE, turn.now + self.patience);
            others.min(1)
        } else {
            0
        };
        let ring = (self.last_asked + 1..).map(|index| index % self.endpoints);
        for endpoint in ring.filter(|endpoint| *endpoint != watched).take(count) {
            let call = request.open(self.route, endpoint, turn);
            self.asked.push(Asked { call, request: request.clone(), until: turn.now + ANSWER_WITHIN });
            self.last_asked = endpoint;
        }
    }
}
