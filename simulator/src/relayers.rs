//! The production relayer, and the calls between it and the nodes.

use std::time::Duration;

use neurochain_node::store::StoreError;
use neurochain_relayer::{self as relayer, Action, Answer, Call, Relayer, Update};
use neurochain_shared::Refusal;

use super::agenda::Event;
use super::node::{Input, NodeId};
use super::world::World;

pub struct Relayers {
    slots: Vec<Option<Running>>,
    started: u64,
}

struct Running {
    relayer: Relayer,
    /// Each shard's nodes, in the order of its endpoints.
    endpoints: Vec<Vec<NodeId>>,
    life: u64,
    tick_at: Option<Duration>,
    /// The streams that it has not cancelled, each with the time at which its last event arrives.
    streams: Vec<(Call, Duration)>,
}

/// A call of one life of one relayer.
#[derive(Clone, Copy)]
pub struct Caller {
    index: usize,
    life: u64,
    call: Call,
}

#[derive(Clone, Copy)]
pub struct Stream {
    caller: Caller,
    after_sequence: u64,
    trusted_set: u64,
}

impl Relayers {
    pub fn new(count: usize) -> Self {
        Self { slots: (0..count).map(|_| None).collect(), started: 0 }
    }

    fn running(&mut self, caller: Caller) -> Option<&mut Running> {
        self.slots[caller.index].as_mut().filter(|running| running.life == caller.life)
    }

    /// When the stream's last event arrives. `None` if nobody reads it any more.
    fn last_arrival(&mut self, caller: Caller) -> Option<&mut Duration> {
        self.running(caller)?.streams.iter_mut().find(|stream| stream.0 == caller.call).map(|stream| &mut stream.1)
    }
}

impl World {
    pub fn start_relayer(&mut self, index: usize) {
        if self.relayers.slots[index].is_some() {
            return;
        }
        let endpoints = self.shards().map(|shard| {
            let mut nodes: Vec<_> = self.nodes_of(shard).collect();
            let first = self.dice.index(nodes.len());
            nodes.rotate_left(first);
            nodes
        });
        let endpoints: Vec<Vec<_>> = endpoints.collect();
        let names = endpoints.iter().map(|nodes| nodes.iter().map(|id| format!("node {id}")).collect());
        let relayer = Relayer::new(&self.genesis, names.collect());
        self.relayers.started += 1;
        let (life, tick_at) = (self.relayers.started, Some(self.agenda.now));
        self.relayers.slots[index] = Some(Running { relayer, endpoints, life, tick_at, streams: Vec::new() });
        self.tick_relayer(index);
    }

    pub fn stop_relayer(&mut self, index: usize) {
        self.relayers.slots[index] = None;
    }

    pub fn tick_relayer(&mut self, index: usize) {
        let now = self.agenda.now;
        if self.relayers.slots[index].as_mut().and_then(|running| running.tick_at.take_if(|at| *at == now)).is_some() {
            self.run_relayer(index, relayer::Event::Tick);
        }
    }

    pub fn tell_relayer(&mut self, caller: Caller, event: relayer::Event) {
        if self.relayers.running(caller).is_some() {
            self.run_relayer(caller.index, event);
        }
    }

    fn run_relayer(&mut self, index: usize, event: relayer::Event) {
        let Some(running) = &mut self.relayers.slots[index] else { return };
        let (now, life) = (self.agenda.now, running.life);
        for action in running.relayer.handle(event, now) {
            let (call, input) = match action {
                Action::Watch { call, after_sequence, trusted_set } => {
                    running.streams.push((call, now));
                    (call, Input::Watch(Stream { caller: Caller { index, life, call }, after_sequence, trusted_set }))
                }
                Action::Submit { call, delivery } => {
                    (call, Input::Delivery(Some(Caller { index, life, call }), delivery))
                }
                Action::Cancel(call) => {
                    running.streams.retain(|stream| stream.0 != call);
                    continue;
                }
                Action::Report(route, report) => {
                    tracing::debug!("relayer {index}, {route}: {report:?}");
                    continue;
                }
            };
            let (id, weather) =
                (running.endpoints[call.shard as usize][call.endpoint], self.links.weather[call.shard as usize]);
            if !self.dice.chance(weather.loss_percent) {
                self.agenda.after(weather.delay(&mut self.dice), Event::Input(id, input));
            }
        }
        let deadline = running.relayer.deadline().map(|deadline| deadline.max(now + Duration::from_millis(1)));
        if let Some(deadline) = deadline.filter(|deadline| running.tick_at.is_none_or(|planned| *deadline < planned)) {
            running.tick_at = Some(deadline);
            self.agenda.at(deadline, Event::TickRelayer(index));
        }
    }

    fn reply(&mut self, caller: Caller, event: relayer::Event) {
        let mut arrival = self.agenda.now + self.links.weather[caller.call.shard as usize].delay(&mut self.dice);
        if let Some(last) = self.relayers.last_arrival(caller) {
            arrival = arrival.max(*last);
            *last = arrival;
        }
        self.agenda.at(arrival, Event::Relayer(caller, event));
    }

    /// The input was for a node that is down.
    pub fn refuse_call(&mut self, input: Input) {
        match input {
            Input::Watch(stream) => self.close_streams(vec![stream]),
            Input::Delivery(Some(caller), _) => {
                self.reply(caller, relayer::Event::Answered(caller.call, Answer::Failed("it is down".into())));
            }
            _ => {}
        }
    }

    pub fn close_streams(&mut self, streams: Vec<Stream>) {
        for Stream { caller, .. } in streams {
            self.reply(caller, relayer::Event::Closed(caller.call, "it is down".into()));
        }
    }

    pub fn answer_delivery(&mut self, caller: Option<Caller>, result: Result<(), Refusal>) {
        let Some(caller) = caller else { return };
        self.reply(
            caller,
            relayer::Event::Answered(caller.call, result.map_or_else(Answer::Refused, |()| Answer::Accepted)),
        );
    }

    pub fn open_stream(&mut self, id: NodeId, stream: Stream) -> Result<(), StoreError> {
        self.process(id).streams.push(stream);
        self.update_stream(id, stream)
    }

    pub fn update_streams(&mut self, id: NodeId) -> Result<(), StoreError> {
        let mut streams = std::mem::take(&mut self.process(id).streams);
        streams.retain(|stream| self.relayers.last_arrival(stream.caller).is_some());
        self.process(id).streams.clone_from(&streams);
        streams.into_iter().try_for_each(|stream| self.update_stream(id, stream))
    }

    fn update_stream(&mut self, id: NodeId, stream: Stream) -> Result<(), StoreError> {
        let Stream { caller, after_sequence, trusted_set } = stream;
        let (store, peer) = (&self.process(id).store, caller.call.counterparty);
        let view = store.archive.view();
        let (delivery, truncated) = store.history.delivery(&view, peer, after_sequence, trusted_set)?.unzip();
        let position = view.state.position(peer).unwrap_or_default();
        let mut update = Update { height: view.height(), position, delivery, truncated: truncated == Some(true) };
        if let Some(delivery) = &mut update.delivery {
            self.forger.overhear(delivery);
            if !self.nodes[id].is_honest() && self.dice.chance(25) {
                self.distort(delivery);
            }
        }
        if let Some(update) = self.put_up_front(self.nodes[id].shard, peer, update) {
            self.reply(caller, relayer::Event::Update(caller.call, Box::new(update)));
        }
        Ok(())
    }
}
