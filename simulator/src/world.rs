//! All the parts of one run, and the loop that gives each event to its part.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use neurochain_keyring::{self as keyring, Signer};
use neurochain_shared::{Genesis, Hash, SecretKey, ShardId};

use super::agenda::{Agenda, Event};
use super::byzantine::{Adversary, Conduct};
use super::captor::Captor;
use super::checkers::appoint_checkers;
use super::dice::Dice;
use super::forger::Forger;
use super::judge::Judge;
use super::links::Links;
use super::node::{Node, NodeId};
use super::plan::{Plan, Theme};
use super::relayers::Relayers;
use super::report::{Check, Checked, Run, Violation};
use super::settle::Healed;
use super::wallets::Wallets;

const PATROL_EVERY: Duration = Duration::from_millis(500);

pub struct World {
    seed: u64,
    pub plan: Plan,
    pub genesis: Genesis,
    pub dice: Dice,
    pub agenda: Agenda,
    /// Ordered by shard.
    pub nodes: Vec<Node>,
    pub links: Links,
    pub relayers: Relayers,
    pub forger: Forger,
    pub captor: Captor,
    pub wallets: Wallets,
    pub judge: Judge,
    /// The shard that has lost a third of its power.
    pub stricken: Option<ShardId>,
    pub healed: Option<Healed>,
    /// The time and serial number of every event so far, folded together.
    trace: u64,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut dice = Dice::new(seed);
        Self::of(seed, Plan::draw(seed, &mut dice), dice)
    }

    pub fn of(seed: u64, plan: Plan, mut dice: Dice) -> Self {
        let genesis = plan.genesis(&mut dice);
        let mut nodes = Vec::new();
        for (shard, shard_plan) in (0..).zip(&plan.shards) {
            let key = |name: &str| keyring::key(&format!("{name} of shard {shard}"));
            let mut add = |owner: Option<Signer>, keys: Vec<SecretKey>, adversary: Option<Adversary>| {
                let identity = keys.first().cloned().unwrap_or_else(|| key("observer")).public_key().hash();
                nodes.push(Node::new(shard, owner, keys, identity, adversary, plan.settings.newest_version));
            };
            for (index, &(_, conduct)) in shard_plan.founders.iter().enumerate() {
                let (owner, consensus_key) = plan.founder(shard, index);
                let keys = vec![consensus_key, key(&format!("spare key {index}"))];
                let favoured = dice.bits();
                add(Some(owner.clone()), keys.clone(), Adversary::new(conduct, favoured));
                if conduct == Conduct::Twin {
                    add(Some(owner), keys, Adversary::new(conduct, !favoured | dice.bits()));
                }
            }
            if shard_plan.has_candidate {
                add(Some(plan.candidate(shard)), vec![key("candidate's key"), key("candidate's spare key")], None);
            }
            if shard_plan.has_observer {
                add(None, Vec::new(), None);
            }
            shard_plan.hiding.into_iter().for_each(|hiding| hiding.set_up(shard, &mut nodes, &mut dice));
        }
        appoint_checkers(&plan, &mut nodes, &mut dice);
        let byzantine = nodes.iter().filter(|node| !node.is_honest()).filter_map(Node::address).collect();
        let mut judge = Judge::new(&genesis, byzantine);
        if let Some(capture) = &plan.capture {
            let checkers = nodes.iter().filter(|node| node.checked.contains(&capture.shard));
            judge.expect_capture(capture.shard, checkers.filter_map(Node::address).collect());
        }
        Self {
            judge,
            wallets: Wallets::new(&plan),
            links: Links::new(plan.shards.len()),
            relayers: Relayers::new(plan.relayers),
            forger: Forger::default(),
            captor: Captor::default(),
            agenda: Agenda::default(),
            genesis,
            stricken: None,
            healed: None,
            trace: seed,
            seed,
            nodes,
            plan,
            dice,
        }
    }

    /// `meddle` comes before each event. Tests plant faults with it.
    pub fn run(mut self, meddle: impl FnMut(&mut Self)) -> Run {
        let outcome = catch_unwind(AssertUnwindSafe(|| self.follow_agenda(meddle))).unwrap_or_else(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Err(Check::Panic.broken(text.unwrap_or("it left no message")))
        });
        self.finish(outcome.err())
    }

    fn follow_agenda(&mut self, mut meddle: impl FnMut(&mut Self)) -> Checked {
        tracing::info!("{:?} under {:?}", self.plan, self.genesis.spec().parameters);
        self.fill_agenda();
        loop {
            meddle(self);
            let (serial, event) = self.agenda.next();
            let _span = tracing::error_span!("at", ms = self.agenda.now.as_millis() as u64).entered();
            for word in [serial, self.agenda.now.as_micros() as u64] {
                self.trace = (self.trace ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
            }
            match event {
                Event::Start(id) => self.start(id)?,
                Event::Input(id, input) => self.hand_to(id, input),
                Event::Wake(id) => self.wake(id)?,
                Event::Dial(one, other) => self.dial(one, other),
                Event::Relayer(caller, event) => self.tell_relayer(caller, event),
                Event::TickRelayer(index) => self.tick_relayer(index),
                Event::StartRelayer(index) => self.start_relayer(index),
                Event::Pay | Event::Restake | Event::Delegate | Event::Fault | Event::Loss if self.healed.is_some() => {
                }
                Event::Pay => self.pay(),
                Event::Restake => self.restake(),
                Event::Delegate => self.delegate(),
                Event::Fault => self.strike(),
                Event::Loss => self.lose_a_node(),
                Event::Disaster => self.lose_a_third(),
                Event::Repair(id) => self.repair(id),
                Event::Upgrade(id) => self.upgrade(id),
                Event::Forge => self.forge(),
                Event::Plunder => self.plunder(),
                Event::Channel if self.healed.is_some() => {}
                Event::Channel => self.use_a_channel(),
                Event::Heal => self.heal(),
                Event::Patrol => {
                    self.spread_warrants();
                    self.tend_nodes()?;
                    self.tend_wallets()?;
                    self.vote_for_restart();
                    self.reopen_channels();
                    if self.has_settled()? {
                        return Ok(());
                    }
                    self.agenda.after(PATROL_EVERY, Event::Patrol);
                }
            }
        }
    }

    fn fill_agenda(&mut self) {
        let Self { agenda, dice, plan, .. } = self;
        let nodes = (0..self.nodes.len()).map(Event::Start);
        let relayers = (0..plan.relayers).filter(|_| plan.theme != Theme::FullChannels).map(Event::StartRelayer);
        let optional =
            [(!plan.faults.is_empty(), Event::Fault), (plan.restakes, Event::Restake), (plan.has_forger, Event::Forge)];
        let optional = optional.into_iter().filter_map(|(is_planned, event)| is_planned.then_some(event));
        for event in nodes.chain(relayers).chain(optional).chain([Event::Pay, Event::Patrol]) {
            agenda.at(dice.millis(0..=400), event);
        }
        if plan.delegates {
            agenda.at(dice.millis(0..=400), Event::Delegate);
        }
        let heal_at_ms = plan.heal_at.as_millis() as u64;
        if let Some(capture) = &plan.capture {
            agenda.at(capture.begins, Event::Plunder);
        }
        if plan.capture.is_some() || (plan.shards.len() > 1 && plan.restakes && dice.chance(60)) {
            agenda.at(dice.millis(0..=heal_at_ms / 2), Event::Channel);
        }
        if plan.loses_nodes {
            agenda.at(dice.millis(0..=heal_at_ms / 2), Event::Loss);
        }
        if plan.loses_a_third {
            agenda.at(dice.millis(heal_at_ms / 2..=heal_at_ms), Event::Disaster);
        }
        for (id, node) in self.nodes.iter().enumerate() {
            if let Some(upgrades_ms) = plan.shards[node.shard as usize].upgrades_ms.clone().filter(|_| dice.chance(85))
            {
                agenda.at(dice.millis(upgrades_ms), Event::Upgrade(id));
            }
        }
        agenda.at(plan.heal_at, Event::Heal);
    }

    fn finish(self, violation: Option<Violation>) -> Run {
        let digest = Hash::of_parts(&[&self.trace.to_le_bytes(), &self.judge.digest().0]);
        let mut tally = self.judge.tally;
        tally.deaths = self.nodes.iter().filter(|node| node.is_lost && node.is_honest()).count() as u64;
        tally.hidden_validators = self.nodes.iter().filter(|node| !node.cover.sentries.is_empty()).count() as u64;
        tally.real_signature_runs = self.plan.is_real.into();
        let (seed, elapsed) = (self.seed, self.agenda.now);
        Run { seed, digest, elapsed, settling: elapsed.saturating_sub(self.plan.heal_at), violation, tally }
    }

    pub fn shards(&self) -> Range<ShardId> {
        0..self.plan.shards.len() as ShardId
    }

    pub fn any_shard(&mut self) -> ShardId {
        self.dice.index(self.plan.shards.len()) as ShardId
    }

    pub fn nodes_of(&self, shard: ShardId) -> Range<NodeId> {
        self.nodes.partition_point(|node| node.shard < shard)..self.nodes.partition_point(|node| node.shard <= shard)
    }

    pub fn any_node_of(&mut self, shard: ShardId) -> NodeId {
        let nodes = self.nodes_of(shard);
        nodes.start + self.dice.index(nodes.len())
    }
}
