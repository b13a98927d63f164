//! Validators that check deliveries against a node of their source.

use neurochain_node::check::{Answer, Fault, Finding, HeaderId, Question};

use super::agenda::Event;
use super::dice::Dice;
use super::node::{Input, Node, NodeId};
use super::plan::Plan;
use super::world::World;

/// In some runs, some or all of the honest validators check every other shard.
pub fn appoint_checkers(plan: &Plan, nodes: &mut [Node], dice: &mut Dice) {
    let has_checkers = if plan.capture.is_some() { dice.chance(40) } else { plan.restakes && dice.chance(20) };
    if has_checkers {
        let percent = dice.pick(&[35, 65, 100]);
        for node in nodes.iter_mut().filter(|node| node.is_honest() && node.owner.is_some() && dice.chance(percent)) {
            node.checked = (0..).take(plan.shards.len()).filter(|shard| *shard != node.shard).collect();
        }
    }
}

impl World {
    /// Each checker keeps to one honest node of the source, which meets the same faults as any other.
    pub fn ask_checking_node(&mut self, id: NodeId, question: Question) {
        let is_sound = |id: &NodeId| self.nodes[*id].is_honest() && !self.nodes[*id].is_lost;
        let sound: Vec<_> = self.nodes_of(question.source).filter(is_sound).collect();
        let process = sound.get(id % sound.len().max(1)).and_then(|checking| self.nodes[*checking].process.as_ref());
        let answer = process.map(|process| {
            let height = process.store.archive.view().height();
            let find = |header: &HeaderId| match self.judge.hash_at(question.source, header.height) == header.hash {
                true => Finding::Executed,
                false => {
                    Finding::Other(process.store.history.certified_header(header.height).ok().flatten().map(Box::new))
                }
            };
            let executed = question.headers.iter().filter(|header| (1..=height).contains(&header.height));
            Answer { height, trouble: None, findings: executed.map(|header| (*header, find(header))).collect() }
        });
        self.judge.tally.headers_checked += answer.as_ref().map_or(0, |answer| answer.findings.len() as u64);
        let answer = answer.ok_or_else(|| Fault::Unreachable("it is down".into()));
        let weather = self.links.weather[question.source as usize];
        if !self.dice.chance(weather.loss_percent) {
            self.agenda.after(weather.delay(&mut self.dice), Event::Input(id, Input::Checked(question.source, answer)));
        }
    }
}
