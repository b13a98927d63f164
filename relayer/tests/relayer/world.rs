//! A relayer and its shards on a virtual clock.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use neurochain_relayer::{Action, Call, Event, Relayer, Report, Route, RouteState};
use neurochain_shared::{self as shared, Amount, Delivery, ShardId};
use neurochain_testkit::fixture::Fixture;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::node::{Conduct, Shard, Watch};

pub const BLOCK_TIME: Duration = Duration::from_millis(200);

pub struct World {
    pub fixture: Fixture,
    pub shards: Vec<Shard>,
    pub conduct: Vec<Vec<Conduct>>,
    pub halted: Option<ShardId>,
    pub relayer: Relayer,
    pub now: Duration,
    /// With the height last sent on each.
    streams: BTreeMap<Call, (Watch, Option<u64>)>,
    /// What each shard's first user does in its coming blocks.
    plans: Vec<VecDeque<shared::Action>>,
    pub actions: Vec<Action>,
    pub truncated_updates: usize,
    pub random: ChaCha8Rng,
    /// For anything on its way to the relayer.
    pub longest_delay: Duration,
    in_transit: BTreeMap<(Duration, u64), Event>,
    last_arrivals: BTreeMap<Call, Duration>,
    sent: u64,
}

impl World {
    pub fn new(shards: u32, endpoints: usize) -> Self {
        Self::of(Fixture::builder().shards(shards).validators(1).users(1).build(), endpoints)
    }

    /// Every block ends an epoch, so that each change of stake changes the set.
    pub fn with_short_epochs(validators: usize, endpoints: usize) -> Self {
        let fixture = Fixture::builder().validators(validators).users(1).parameters(|rules| rules.epoch_blocks = 1);
        Self::of(fixture.build(), endpoints)
    }

    pub fn of(fixture: Fixture, endpoints: usize) -> Self {
        let count = fixture.network().shards;
        Self {
            shards: (0..count).map(|shard| Shard::new(fixture.chain(shard))).collect(),
            conduct: vec![vec![Conduct::Honest; endpoints]; count as usize],
            halted: None,
            relayer: relayer(&fixture, endpoints),
            now: Duration::ZERO,
            streams: BTreeMap::new(),
            plans: vec![VecDeque::new(); count as usize],
            actions: Vec::new(),
            truncated_updates: 0,
            random: ChaCha8Rng::seed_from_u64(0),
            longest_delay: Duration::ZERO,
            in_transit: BTreeMap::new(),
            last_arrivals: BTreeMap::new(),
            sent: 0,
            fixture,
        }
    }

    pub fn restart_relayer(&mut self) {
        self.relayer = relayer(&self.fixture, self.conduct[0].len());
        self.streams.clear();
        self.in_transit.clear();
        self.last_arrivals.clear();
    }

    /// Queues one payment for each of the source's next `count` blocks.
    pub fn pay(&mut self, from: ShardId, to: ShardId, count: usize) {
        let output = shared::Output::new(self.fixture.user(to, 0).address, Amount::from_nro(1));
        self.plans[from as usize].extend(vec![shared::Action::Pay(vec![output]); count]);
    }

    /// Makes a block that the relayer hears of only at the next step.
    pub fn change_set(&mut self, shard: ShardId) {
        let owner = &self.fixture.validators(shard)[0].owner;
        let shard = &mut self.shards[shard as usize];
        shard.decide(Some(owner.act(shard.chain().state(), shared::Action::Stake(Amount::from_nro(1)))));
    }

    /// Makes a block on each running shard, which the relayer hears of only at the next step.
    pub fn decide(&mut self) {
        for (id, shard) in (0..).zip(&mut self.shards).filter(|(id, _)| Some(*id) != self.halted) {
            let plan = self.plans[id as usize].pop_front();
            shard.decide(plan.map(|action| self.fixture.user(id, 0).act(shard.chain().state(), action)));
        }
    }

    pub fn run(&mut self, blocks: usize) {
        for _ in 0..blocks {
            let block_at = self.now + BLOCK_TIME;
            while self.step(block_at) {}
            self.now = block_at;
            self.decide();
            for call in self.streams.keys().copied().collect::<Vec<_>>() {
                let event = self.poll(call);
                self.send(event);
            }
            while self.step(block_at) {}
        }
    }

    pub fn run_for(&mut self, time: Duration) {
        self.run(time.div_duration_f64(BLOCK_TIME).ceil() as usize);
    }

    /// Hands the relayer its next event or tick, if there is one by `until`.
    fn step(&mut self, until: Duration) -> bool {
        let tick_at = self.relayer.deadline().unwrap();
        let (at, event) = match self.in_transit.first_entry() {
            Some(next) if next.key().0 <= tick_at.min(until) => (next.key().0, next.remove()),
            _ if tick_at <= until => (tick_at, Event::Tick),
            _ => return false,
        };
        self.now = self.now.max(at);
        let is_tick = event == Event::Tick;
        for action in self.relayer.handle(event, self.now) {
            let event = self.carry_out(action.clone());
            self.send(event);
            self.actions.push(action);
        }
        assert!(!is_tick || self.relayer.deadline() > Some(self.now), "the relayer spins");
        true
    }

    fn send(&mut self, event: Option<Event>) {
        let Some(event @ (Event::Update(call, _) | Event::Closed(call, _) | Event::Answered(call, _))) = event else {
            return;
        };
        let delay = self.random.random_range(Duration::ZERO..=self.longest_delay);
        // Each stream keeps its order.
        let at = self.last_arrivals.entry(call).or_default();
        *at = (self.now + delay).max(*at);
        self.sent += 1;
        self.in_transit.insert((*at, self.sent), event);
    }

    fn carry_out(&mut self, action: Action) -> Option<Event> {
        match action {
            Action::Watch { call, after_sequence, trusted_set } => {
                self.streams.insert(call, (Watch { peer: call.counterparty, after_sequence, trusted_set }, None));
                self.poll(call)
            }
            Action::Cancel(call) => {
                assert!(self.streams.remove(&call).is_some(), "only an open stream is cancelled");
                None
            }
            Action::Submit { call, delivery } => {
                let conduct = Some(self.conduct_of(call)).filter(|conduct| *conduct != Conduct::Silent)?;
                Some(Event::Answered(call, self.shards[call.shard as usize].submit(*delivery, conduct)))
            }
            Action::Report(..) => None,
        }
    }

    fn conduct_of(&self, call: Call) -> Conduct {
        self.conduct[call.shard as usize][call.endpoint]
    }

    fn poll(&mut self, call: Call) -> Option<Event> {
        let conduct = self.conduct_of(call);
        let (watch, last_height) = self.streams.get_mut(&call)?;
        let update = match conduct {
            Conduct::Dead => return Some(Event::Closed(call, "connection refused".into())),
            Conduct::Silent => return None,
            _ => self.shards[call.shard as usize].update(*watch, conduct),
        };
        self.truncated_updates += usize::from(update.truncated);
        (last_height.replace(update.height) != Some(update.height)).then(|| Event::Update(call, Box::new(update)))
    }

    /// How many transfers were credited, and how many refunded.
    pub fn endings(&self) -> (usize, usize) {
        let events = || self.shards.iter().flat_map(|shard| &shard.events);
        let credited = events().filter(|event| matches!(event, shared::Event::Credited { .. })).count();
        (credited, events().filter(|event| matches!(event, shared::Event::Refunded { .. })).count())
    }

    /// Whether the ledgers have nothing for each other.
    pub fn is_quiet(&self) -> bool {
        let chains = || self.shards.iter().map(Shard::chain);
        chains().all(|from| chains().all(|to| from.delivery_for(to.state()).is_none()))
    }

    pub fn open_streams(&self) -> usize {
        self.streams.len()
    }

    pub fn submitted(&self) -> impl Iterator<Item = &Delivery> {
        self.actions.iter().filter_map(|action| match action {
            Action::Submit { delivery, .. } => Some(&**delivery),
            _ => None,
        })
    }

    pub fn reports(&self) -> impl Iterator<Item = &Report> {
        self.actions.iter().filter_map(|action| match action {
            Action::Report(_, report) => Some(report),
            _ => None,
        })
    }

    /// The shard, the endpoint and the kind of each fault found.
    pub fn left(&self) -> Vec<(ShardId, usize, &'static str)> {
        let left = self.reports().filter_map(|report| match report {
            Report::FailedOver { shard, endpoint, fault } => Some((*shard, *endpoint, fault.kind())),
            _ => None,
        });
        left.collect()
    }

    /// The routes that are not well, with the reasons.
    pub fn unwell(&self) -> BTreeMap<Route, String> {
        let unwell = self.relayer.statuses().into_iter().filter(|route| route.status != RouteState::Ok);
        unwell.map(|route| (route.route, route.reason.unwrap())).collect()
    }
}

fn relayer(fixture: &Fixture, endpoints: usize) -> Relayer {
    let names = |shard| (0..endpoints).map(|index| format!("node-{shard}-{index}")).collect();
    Relayer::new(&fixture.genesis, (0..fixture.network().shards).map(names).collect())
}
