//! The stream from one shard about one counterparty. It brings that shard's outbox for the counterparty, and its
//! position on the opposite route. The subscription keeps it open on an endpoint that deserves it.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use neurochain_shared::{ChannelPosition, Delivery, DeliveryError, Failover, Genesis, SetHistory};

use super::deadlines::Deadlines;
use super::forks::Forks;
use super::messages::Step;
use super::probes::Probes;
use super::view::{Request, View};
use super::{Action, Call, Fault, Report, Route, Update};

/// The least time between leaving an endpoint and trying it again.
const REST: Duration = Duration::from_millis(500);
/// A stream that is quiet for this long is opened anew, and one that then stays quiet is given up.
const QUIET: Duration = Duration::from_secs(10);
/// Besides this many, the genesis set and the destination's are kept.
const RECENT_SETS: u64 = 16;

pub(super) struct Subscription {
    pub route: Route,
    pub urls: Arc<[String]>,
    failover: Failover<Fault>,
    /// From the watched endpoint.
    pub view: Option<View>,
    /// The last packet that any endpoint has proven.
    pub sent: u64,
    pub sets: SetHistory,
    /// The last verified delivery, and the set at which it starts. It outlives its endpoint.
    candidate: Option<(Delivery, u64)>,
    /// As last heard of.
    destination: ChannelPosition,
    stream: Option<Stream>,
    deadlines: Deadlines,
    forks: Forks,
    generation: u64,
}

struct Stream {
    call: Call,
    request: Request,
    /// It starts after all that is known, so that a backlog which cannot move is not sent with each block.
    skips_backlog: bool,
    answered: bool,
    heard_at: Duration,
    probes: Probes,
}

impl Subscription {
    pub fn new(genesis: &Genesis, route: Route, urls: Arc<[String]>) -> Self {
        // The node that gets a delivery sends it to all its peers, so a shard's channels start on different ones.
        let mut failover = Failover::new(urls.len());
        let place = route.destination - u32::from(route.destination > route.source);
        failover.prefer(place as usize % urls.len());
        Self {
            route,
            failover,
            view: None,
            sent: 0,
            sets: SetHistory::new(genesis, route.source).expect("the genesis has each route's shards"),
            candidate: None,
            destination: ChannelPosition::default(),
            stream: None,
            urls,
            deadlines: Deadlines::new(genesis.spec().parameters.relay_timeout_blocks),
            forks: Forks::default(),
            generation: 0,
        }
    }

    /// The one that is watched.
    pub fn endpoint(&self) -> usize {
        self.failover.current()
    }

    /// Whether the view shows the whole outbox, and the other endpoints have nothing against it.
    pub fn is_complete(&self) -> bool {
        self.view.as_ref().is_some_and(|view| !view.truncated)
            && self.stream.as_ref().is_some_and(|stream| stream.probes.confirmed())
    }

    /// A verified delivery that a destination at `position` should take, and where that would lead.
    pub fn delivery_for(&self, position: ChannelPosition) -> Option<(Cow<'_, Delivery>, ChannelPosition)> {
        if let Some(proof) = self.forks.proof_for(position) {
            return Some((Cow::Borrowed(proof), proof.advance(position).ok()?));
        }
        let (delivery, _) = self.candidate.as_ref().filter(|(_, first_set)| *first_set <= position.trusted_set)?;
        let next_set = delivery.outbox.as_ref().map(|outbox| outbox.certified.header.next_set.number);
        // The destination's word alone must not hold a delivery back.
        if next_set.is_some_and(|number| number < position.trusted_set.min(self.sets.newest())) {
            return None;
        }
        // A destination at version 1 reads no grant.
        let is_readable = position.flow.is_some() || delivery.grant().is_none();
        let delivery = if is_readable { Cow::Borrowed(delivery) } else { Cow::Owned(delivery.trimmed(position)) };
        match delivery.advance(position) {
            // A destination that was rolled back lacks packets that are gone. The cursor is what proves that to it.
            Err(DeliveryError::Gap { .. }) => {
                let bare = delivery.trimmed(ChannelPosition { received: u64::MAX, ..position });
                let reach = bare.advance(position).ok()?;
                Some((Cow::Owned(bare), reach))
            }
            reach => Some((delivery, reach.ok()?)),
        }
    }

    /// Why there is no view.
    pub fn why_no_view(&self) -> String {
        let detail = self.failover.last_fault().map(|(endpoint, fault)| format!(" ({}: {fault})", self.urls[endpoint]));
        format!("no endpoint of shard {} gives a usable answer{}", self.route.source, detail.unwrap_or_default())
    }

    pub fn deadline(&self) -> Duration {
        match &self.stream {
            Some(stream) => stream.probes.deadline().min(stream.heard_at + QUIET),
            None => self.failover.failed_at(self.endpoint()).map_or(Duration::ZERO, |at| at + REST),
        }
    }

    pub fn on_update(&mut self, call: Call, update: Update, step: &mut Step) {
        let Some(stream) = &mut self.stream else { return };
        if stream.call == call {
            if let Err(fault) = self.take(update, step) {
                self.fail_over(fault, step);
            }
        } else if let Some(request) = stream.probes.close(call, step) {
            let Ok(mut view) = View::new(self.route, request, update) else { return };
            if view.verify(&mut self.sets).is_ok() {
                self.forks.observe(&view, &mut self.sets, step.now);
                self.sent = self.sent.max(view.packets().map_or(0, |(_, last)| last));
                stream.probes.record(call.endpoint, view.proof(), step.now);
            }
        }
    }

    fn take(&mut self, update: Update, step: &mut Step) -> Result<(), Fault> {
        let Some(stream) = &mut self.stream else { return Ok(()) };
        let mut view = View::new(self.route, stream.request.clone(), update)?;
        // An idle channel costs no signature check.
        if !(stream.answered && self.view.as_ref().is_some_and(|earlier| view.repeats(earlier))) {
            view.verify(&mut self.sets)?;
            if !stream.skips_backlog {
                self.candidate = view.delivery.clone().map(|delivery| (delivery, view.request.trusted_set()));
            }
        }
        self.forks.observe(&view, &mut self.sets, step.now);
        if view.position.generation() != self.generation {
            // What it proved before may have been forged or rolled back.
            (self.generation, self.sent) = (view.position.generation(), 0);
        }
        if let Some(earlier) = &self.view {
            for report in self.deadlines.observe(earlier, &view, self.sent) {
                step.report(self.route, report);
            }
        }
        if self.view.as_ref().is_none_or(|earlier| earlier.height < view.height) {
            stream.probes.on_block(step.now);
        }
        (stream.answered, stream.heard_at) = (true, step.now);
        self.sent = self.sent.max(view.packets().map_or(0, |(_, last)| last));
        self.view = Some(view);
        Ok(())
    }

    pub fn on_closed(&mut self, call: Call, cause: String, step: &mut Step) {
        match &mut self.stream {
            Some(stream) if stream.call == call => self.fail_over(Fault::Dead(cause), step),
            Some(stream) => drop(stream.probes.close(call, step)),
            None => {}
        }
    }

    /// Moves to the endpoint whose last fault is longest ago.
    pub fn fail_over(&mut self, fault: Fault, step: &mut Step) {
        if let Some(stream) = self.stream.take() {
            step.actions.push(Action::Cancel(stream.call));
            stream.probes.close_all(step);
        }
        self.view = None;
        self.report(self.endpoint(), &fault, step);
        self.failover.fail_over(fault, step.now);
    }

    /// Moves to `alive` if `endpoint` is the watched one, and has said nothing from `since` on.
    pub fn leave_if_frozen(&mut self, endpoint: usize, since: Duration, alive: usize, step: &mut Step) {
        let is_quiet = self.stream.as_ref().is_some_and(|stream| stream.heard_at <= since);
        if is_quiet && endpoint == self.endpoint() && endpoint != alive {
            self.fail_over(Fault::Silent, step);
            self.failover.prefer(alive);
        }
    }

    pub fn blame(&mut self, endpoint: usize, fault: Fault, step: &mut Step) {
        self.report(endpoint, &fault, step);
        self.failover.blame(endpoint, fault, step.now);
    }

    fn report(&self, endpoint: usize, fault: &Fault, step: &mut Step) {
        step.report(self.route, Report::FailedOver { shard: self.route.source, endpoint, fault: fault.clone() });
    }

    /// Brings the next second opinion forward.
    pub fn probe_soon(&mut self, now: Duration) {
        if let Some(stream) = &mut self.stream {
            stream.probes.ask_soon(now);
        }
    }

    /// Leaves the endpoint if it is silent, or if another has shown it up.
    pub fn review(&mut self, step: &mut Step) {
        let Some(stream) = &mut self.stream else { return };
        if !stream.answered && stream.heard_at + QUIET <= step.now {
            return self.fail_over(Fault::Silent, step);
        }
        let contested = self.view.as_mut().filter(|_| stream.probes.has_proofs());
        if let Some(Err(fault)) = contested.map(|view| view.verify(&mut self.sets)) {
            return self.fail_over(fault, step);
        }
        if let Some((fault, better)) = stream.probes.judge(self.view.as_ref(), step) {
            self.fail_over(fault, step);
            self.failover.prefer(better);
        }
    }

    /// Opens the stream, or opens it again from another start, and asks for second opinions.
    pub fn watch(&mut self, destination: Option<ChannelPosition>, skips_backlog: bool, step: &mut Step) {
        self.destination = destination.unwrap_or(self.destination);
        self.forks.review(self.destination, step.now);
        self.sets.prune(RECENT_SETS, self.destination.trusted_set);
        let (after_sequence, set) = if skips_backlog {
            (self.sent, u64::MAX)
        } else {
            (self.destination.received, self.destination.trusted_set)
        };
        let request = Request { after_sequence, start: self.sets.client_at(set).clone() };
        let stream = match self.stream.take() {
            Some(stream) if self.is_outdated(&stream, &request, skips_backlog, step.now) => {
                step.actions.push(Action::Cancel(stream.call));
                self.open(request, skips_backlog, stream.probes, step)
            }
            Some(stream) => stream,
            None if step.now < self.deadline() => return,
            None => self.open(
                request,
                skips_backlog,
                Probes::new(self.route, self.urls.len(), self.endpoint(), step.now),
                step,
            ),
        };
        let stream = self.stream.insert(stream);
        let probe = match self.view {
            // Every unacknowledged packet, because each refutes a claim that it is acknowledged.
            Some(_) => Request { after_sequence: 0, start: self.sets.client_at(u64::MAX).clone() },
            // A fair race: on a slow link a smaller answer would always win.
            None => stream.request.clone(),
        };
        stream.probes.ask(self.failover.current(), self.view.as_ref().is_some_and(View::reaches_tip), &probe, step);
    }

    fn is_outdated(&self, stream: &Stream, wanted: &Request, skips_backlog: bool, now: Duration) -> bool {
        let (from, to) = (stream.request.after_sequence, wanted.after_sequence);
        let must_skip = skips_backlog || self.view.as_ref().is_some_and(|view| view.truncated);
        stream.answered
            && (stream.skips_backlog != skips_backlog
                || stream.request.trusted_set() != wanted.trusted_set()
                || from > to
                || (from < to && must_skip)
                || stream.heard_at + QUIET <= now)
    }

    fn open(&self, request: Request, skips_backlog: bool, probes: Probes, step: &mut Step) -> Stream {
        let call = request.open(self.route, self.endpoint(), step);
        Stream { call, request, skips_backlog, answered: false, heard_at: step.now, probes }
    }
}
