//! The stream from one shard about one counterparty. It brings that shard's outbox for the counterparty, and its
//! position on the opposite route. The feed keeps it open on an endpoint that deserves it.

use std::sync::Arc;
use std::time::Duration;

use neurochain_shared::{ChannelPosition, Delivery, Failover, Genesis, SetHistory};

use super::deadlines::Deadlines;
use super::messages::Turn;
use super::probes::Probes;
use super::view::{Request, View};
use super::{Action, Call, Fault, Report, Route, Update};

/// The least time between leaving an endpoint and trying it again.
const REST: Duration = Duration::from_millis(500);
/// A stream that is quiet for this long is opened anew, and one that then stays quiet is given up.
const QUIET: Duration = Duration::from_secs(10);
/// Besides this many, the genesis set and the destination's are kept.
const RECENT_SETS: u64 = 16;

pub(super) struct Feed {
    pub route: Route,
    pub urls: Arc<[String]>,
    failover: Failover<Fault>,
    /// From the watched endpoint.
    pub view: Option<View>,
    /// The last packet that any endpoint has proven.
    pub sent: u64,
    pub sets: SetHistory,
    /// The last verified delivery, and the set at which it starts. It outlives its endpoint.
    offer: Option<(Delivery, u64)>,
    /// As last heard of.
    destination: ChannelPosition,
    stream: Option<Stream>,
    deadlines: Deadlines,
}

struct Stream {
    call: Call,
    request: Request,
    /// It starts after all that is known, so that a backlog which cannot move is not sent with each block.
    parked: bool,
    answered: bool,
    heard_at: Duration,
    probes: Probes,
}

impl Feed {
    pub fn new(genesis: &Genesis, route: Route, urls: Arc<[String]>) -> Self {
        Self {
            route,
            failover: Failover::new(urls.len()),
            view: None,
            sent: 0,
            sets: SetHistory::new(genesis, route.source).expect("the genesis has each route's shards"),
            offer: None,
            destination: ChannelPosition::default(),
            stream: None,
            urls,
            deadlines: Deadlines::new(genesis.spec().parameters.relay_timeout_blocks),
        }
    }

    /// The one that is watched.
    pub fn endpoint(&self) -> usize {
        self.failover.current()
    }

    /// Whether the view shows the whole outbox, and the other endpoints have nothing against it.
    pub fn is_complete(&self) -> bool {
        self.view.as_ref().is_some_and(|view| !view.truncated)
            && self.stream.as_ref().is_some_and(|stream| stream.probes.vouched())
    }

    /// A verified delivery that a destination at `position` should take, and where that would lead.
    pub fn offer(&self, position: ChannelPosition) -> Option<(&Delivery, ChannelPosition)> {
        let (delivery, _) = self.offer.as_ref().filter(|(_, first_set)| *first_set <= position.trusted_set)?;
        let next_set = delivery.outbox.as_ref().map(|outbox| outbox.certified.header.next_set.number);
        // The destination's word alone must not hold a delivery back.
        if next_set.is_some_and(|number| number < position.trusted_set.min(self.sets.newest())) {
            return None;
        }
        Some((delivery, delivery.advance(position).ok()?))
    }

    /// Why there is no view.
    pub fn trouble(&self) -> String {
        let detail = self.failover.last_fault().map(|(endpoint, fault)| format!(" ({}: {fault})", self.urls[endpoint]));
        format!("no endpoint of shard {} gives a usable answer{}", self.route.source, detail.unwrap_or_default())
    }

    pub fn deadline(&self) -> Duration {
        match &self.stream {
            Some(stream) => stream.probes.deadline().min(stream.heard_at + QUIET),
            None => self.failover.failed_at(self.endpoint()).map_or(Duration::ZERO, |at| at + REST),
        }
    }

    pub fn on_update(&mut self, call: Call, update: Update, turn: &mut Turn) {
        let Some(stream) = &mut self.stream else { return };
        if stream.call == call {
            if let Err(fault) = self.take(update, turn) {
                self.leave(fault, turn);
            }
        } else if let Some(request) = stream.probes.close(call, turn) {
            let Ok(mut view) = View::new(self.route, request, update) else { return };
            if view.verify(&mut self.sets).is_ok() {
                self.sent = self.sent.max(view.packets().map_or(0, |(_, last)| last));
                stream.probes.record(call.endpoint, view.proof(), turn.now);
            }
        }
    }

    fn take(&mut self, update: Update, turn: &mut Turn) -> Result<(), Fault> {
        let Some(stream) = &mut self.stream else { return Ok(()) };
        let mut view = View::new(self.route, stream.request.clone(), update)?;
        // An idle channel costs no signature check.
        if !(stream.answered && self.view.as_ref().is_some_and(|earlier| view.repeats(earlier))) {
            view.verify(&mut self.sets)?;
            if !stream.parked {
                self.offer = view.delivery.clone().map(|delivery| (delivery, view.request.trusted_set()));
            }
        }
        if let Some(earlier) = &self.view {
            for report in self.deadlines.observe(earlier, &view, self.sent) {
                turn.report(self.route, report);
            }
        }
        if self.view.as_ref().is_none_or(|earlier| earlier.height < view.height) {
            stream.probes.on_block(turn.now);
        }
        (stream.answered, stream.heard_at) = (true, turn.now);
        self.sent = self.sent.max(view.packets().map_or(0, |(_, last)| last));
        self.view = Some(view);
        Ok(())
    }

    pub fn on_closed(&mut self, call: Call, cause: String, turn: &mut Turn) {
        match &mut self.stream {
            Some(stream) if stream.call == call => self.leave(Fault::Dead(cause), turn),
            Some(stream) => drop(stream.probes.close(call, turn)),
            None => {}
        }
    }

    /// Moves to the endpoint whose last fault is longest ago.
    pub fn leave(&mut self, fault: Fault, turn: &mut Turn) {
        if let Some(stream) = self.stream.take() {
            turn.actions.push(Action::Cancel(stream.call));
            stream.probes.close_all(turn);
        }
        self.view = None;
        self.report(self.endpoint(), &fault, turn);
        self.failover.fail_over(fault, turn.now);
    }

    pub fn blame(&mut self, endpoint: usize, fault: Fault, turn: &mut Turn) {
        self.report(endpoint, &fault, turn);
        self.failover.blame(endpoint, fault, turn.now);
    }

    fn report(&self, endpoint: usize, fault: &Fault, turn: &mut Turn) {
        turn.report(self.route, Report::Left { shard: self.route.source, endpoint, fault: fault.clone() });
    }

    /// Brings the next second opinion forward.
    pub fn doubt(&mut self, now: Duration) {
        if let Some(stream) = &mut self.stream {
            stream.probes.hasten(now);
        }
    }

    /// Leaves the endpoint if it is silent, or if another has shown it up.
    pub fn review(&mut self, turn: &mut Turn) {
        let Some(stream) = &mut self.stream else { return };
        if !stream.answered && stream.heard_at + QUIET <= turn.now {
            return self.leave(Fault::Silent, turn);
        }
        let contested = self.view.as_mut().filter(|_| stream.probes.has_proofs());
        if let Some(Err(fault)) = contested.map(|view| view.verify(&mut self.sets)) {
            return self.leave(fault, turn);
        }
        if let Some((fault, better)) = stream.probes.judge(self.view.as_ref(), turn) {
            self.leave(fault, turn);
            self.failover.prefer(better);
        }
    }

    /// Opens the stream, or opens it again from another start, and asks for second opinions.
    pub fn watch(&mut self, destination: Option<ChannelPosition>, parked: bool, turn: &mut Turn) {
        self.destination = destination.unwrap_or(self.destination);
        self.sets.prune(RECENT_SETS, self.destination.trusted_set);
        let (after_sequence, set) =
            if parked { (self.sent, u64::MAX) } else { (self.destination.received, self.destination.trusted_set) };
        let request = Request { after_sequence, start: self.sets.client_at(set).clone() };
        let stream = match self.stream.take() {
            Some(stream) if self.is_outdated(&stream, &request, parked, turn.now) => {
                turn.actions.push(Action::Cancel(stream.call));
                self.open(request, parked, stream.probes, turn)
            }
            Some(stream) => stream,
            None if turn.now < self.deadline() => return,
            None => {
                self.open(request, parked, Probes::new(self.route, self.urls.len(), self.endpoint(), turn.now), turn)
            }
        };
        let stream = self.stream.insert(stream);
        let probe = match self.view {
            // Every unacknowledged packet, because each refutes a claim that it is acknowledged.
            Some(_) => Request { after_sequence: 0, start: self.sets.client_at(u64::MAX).clone() },
            // A fair race: on a slow link a smaller answer would always win.
            None => stream.request.clone(),
        };
        stream.probes.ask(self.failover.current(), self.view.as_ref().is_some_and(View::reaches_tip), &probe, turn);
    }

    fn is_outdated(&self, stream: &Stream, wanted: &Request, parked: bool, now: Duration) -> bool {
        let (from, to) = (stream.request.after_sequence, wanted.after_sequence);
        let must_skip = parked || self.view.as_ref().is_some_and(|view| view.truncated);
        stream.answered
            && (stream.parked != parked
                || stream.request.trusted_set() != wanted.trusted_set()
                || from > to
                || (from < to && must_skip)
                || stream.heard_at + QUIET <= now)
    }

    fn open(&self, request: Request, parked: bool, probes: Probes, turn: &mut Turn) -> Stream {
        let call = request.open(self.route, self.endpoint(), turn);
        Stream { call, request, parked, answered: false, heard_at: turn.now, probes }
    }
}
