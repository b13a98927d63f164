//! A shard as a relayer meets it: the real ledger, a pool of deliveries, and ways to misbehave.

use neurochain_ledger::Outbox;
use neurochain_relayer::{Answer, Update};
use neurochain_shared::merkle::Hashed;
use neurochain_shared::{ChannelState, Delivery, Event, Header, Refusal, RefusalCode, ShardId, Total, Transaction};
use neurochain_testkit::fixture::{Chain, certify};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conduct {
    Honest,
    Dead,
    /// Takes calls and answers none.
    Silent,
    /// Answers as of this height.
    StuckAt(usize),
    /// Answers as of this many blocks ago.
    Lags(usize),
    ForgesPackets,
    WithholdsPackets,
    /// Shows the first block again and again, under ever greater heights.
    ForgesHeights,
    OverstatesReceived,
    /// Calls all its packets acknowledged, and so leaves them out.
    OverstatesAcknowledged,
    UnderstatesAcknowledged,
    OverstatesTrust,
    ClaimsPause,
    OverstatesGrant,
    WithholdsGrant,
    /// Shows a history in which the last block is another one.
    Forks,
    SwallowsDeliveries,
    RefusesDeliveries,
}

#[derive(Clone, Copy)]
pub struct Watch {
    pub peer: ShardId,
    pub after_sequence: u64,
    pub trusted_set: u64,
}

#[derive(Clone)]
pub struct Shard {
    /// The chain at each height.
    history: Vec<Chain>,
    pub pool: Vec<Delivery>,
    pub events: Vec<Event>,
}

impl Shard {
    pub fn new(chain: Chain) -> Self {
        Self { history: vec![chain], pool: Vec::new(), events: Vec::new() }
    }

    pub fn chain(&self) -> &Chain {
        self.history.last().unwrap()
    }

    /// Goes back to an old copy.
    pub fn roll_back(&mut self, height: usize) {
        self.history.truncate(height + 1);
    }

    pub fn decide(&mut self, transactions: impl IntoIterator<Item = Transaction>) {
        let mut chain = self.chain().clone();
        let mut block = chain.begin();
        for delivery in self.pool.drain(..) {
            // One may have been overtaken by another.
            let _ = block.add_delivery(Hashed::new(delivery));
        }
        for transaction in transactions {
            block.add_transaction(&transaction).unwrap();
        }
        self.events.extend(chain.commit(block).events);
        self.history.push(chain);
    }

    fn seen_by(&self, conduct: Conduct) -> &Chain {
        let tip = self.history.len() - 1;
        &self.history[match conduct {
            Conduct::StuckAt(height) => height.min(tip),
            Conduct::Lags(blocks) => tip.saturating_sub(blocks),
            Conduct::ForgesHeights => tip.min(1),
            _ => tip,
        }]
    }

    pub fn update(&self, watch: Watch, conduct: Conduct) -> Update {
        let chain = self.seen_by(conduct);
        let state = chain.state();
        let (mut height, mut position) = (state.height(), state.position(watch.peer).unwrap());
        let Some(tip) = chain.tip() else { return Update { height, position, delivery: None, truncated: false } };
        let changes = chain.set_changes().iter().skip(watch.trusted_set as usize).cloned();
        let (mut delivery, truncated) =
            Outbox::of(state).delivery(watch.peer, watch.after_sequence, changes, tip).unwrap();
        match (conduct, &mut delivery.outbox) {
            (Conduct::ForgesPackets, Some(outbox)) => outbox.packets.iter_mut().for_each(|proven| {
                let mut packet = (*proven.leaf).clone();
                packet.locks.clear();
                proven.leaf = Hashed::new(packet);
            }),
            (Conduct::WithholdsPackets, Some(outbox)) => outbox.packets.clear(),
            (Conduct::ForgesHeights, Some(outbox)) => {
                height = self.history.len() as u64 - 1;
                outbox.certified.header.height = height;
            }
            (Conduct::OverstatesAcknowledged, Some(outbox)) => {
                position.acknowledged = state.channel(watch.peer).unwrap().sent;
                outbox.packets.clear();
            }
            (Conduct::OverstatesReceived, _) => position.received = u64::MAX,
            (Conduct::UnderstatesAcknowledged, _) => position.acknowledged = 0,
            (Conduct::OverstatesTrust, _) => position.trusted_set = u64::MAX,
            (Conduct::ClaimsPause, _) => position.state = ChannelState::Paused,
            (Conduct::OverstatesGrant, _) => position.flow.as_mut().unwrap().granted = Total(u128::MAX),
            (Conduct::WithholdsGrant, Some(outbox)) => (position.flow, outbox.grant) = (None, None),
            (Conduct::Forks, Some(outbox)) => {
                let header = Header { round: 7, ..outbox.certified.header.clone() };
                outbox.certified = certify(state.network(), &header, state.previous_set().members());
            }
            _ => {}
        }
        Update { height, position, delivery: Some(delivery), truncated }
    }

    pub fn submit(&mut self, delivery: Delivery, conduct: Conduct) -> Answer {
        match (conduct, self.seen_by(conduct).state().check_delivery(&delivery)) {
            (Conduct::Dead, _) => Answer::Failed("connection refused".into()),
            (Conduct::SwallowsDeliveries, _) => Answer::Accepted,
            (Conduct::RefusesDeliveries, _) => Answer::Refused(Refusal::new(RefusalCode::Busy, "try later")),
            (_, Ok(_)) => {
                self.pool.push(delivery);
                Answer::Accepted
            }
            (_, Err(error)) => Answer::Refused(error.into()),
        }
    }
}
