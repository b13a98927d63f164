//! The check of deliveries against our own nodes of their sources.
//!
//! It is local policy, on what we propose and prevote. It never applies to a block with a quorum of prevotes or a
//! certificate, so a checking node that is down or wrong can only delay its channel.

mod source;
mod vouchers;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use neurochain_ledger::{Executed, State};
use neurochain_shared::merkle::{Leaf, Tree};
use neurochain_shared::{
    Address, CertifiedHeader, ChannelPosition, Cursor, Delivery, Event, Hash, OutboxProof, ShardId,
};

use self::source::Source;
use self::vouchers::{Voice, Vouchers};
use super::peers::Peers;
use super::votes::Votes;
use crate::check::{Answer, CheckHealth, Fault, Finding, HeaderId, Question, decisive_headers};
use crate::mempool::DeliveryPool;
use crate::message::Message;
use crate::peer::PeerId;

/// For each source, of our own findings and of each peer's: more than its deliveries in the mempool can have.
const REMEMBERED_HEADERS: usize = 64;
/// A validator with no vote at this height or the two before will not make up a quorum.
const SILENT_HEIGHTS: u64 = 2;

#[derive(Default)]
pub(super) struct Checks {
    sources: BTreeMap<ShardId, Source>,
    vouchers: Vouchers,
    /// What we must check of the last block that was proposed at this height.
    proposed: Vec<Delivery>,
}

/// What follows from an answer.
#[derive(Default)]
pub(super) struct Consequences {
    /// For all peers.
    pub voucher: Option<Message>,
    /// Deliveries that show two headers at one height, if the ledger bears them out.
    pub proofs: Vec<Delivery>,
}

impl Checks {
    pub fn new(sources: &[ShardId]) -> Self {
        Self { sources: sources.iter().map(|source| (*source, Source::default())).collect(), ..Self::default() }
    }

    /// Whether we may vote for the delivery.
    pub fn passes(&self, delivery: &Delivery) -> bool {
        let source = self.sources.get(&delivery.source);
        source.is_none_or(|source| decisive_headers(delivery).all(|id| source.has_executed(id)))
    }

    /// Whether it is worth waiting for [`Self::passes`].
    pub fn may_pass(&self, delivery: &Delivery) -> bool {
        let source = self.sources.get(&delivery.source);
        source.is_none_or(|source| decisive_headers(delivery).all(|id| source.may_execute(id)))
    }

    /// The validators within reach that check the delivery's source, and whether each has vouched for it.
    fn stances(&self, delivery: &Delivery, state: &State, peers: &Peers) -> BTreeMap<Address, bool> {
        let mut stances = BTreeMap::<Address, bool>::new();
        for ((peer, speaker), has_vouched) in
            self.vouchers.stances(delivery.source, &decisive_headers(delivery).collect())
        {
            // A restarted validator's old connection may linger.
            let distant = |speaker| Some(speaker).filter(|speaker| peers.has_heard_of(peer, speaker));
            if let Some(validator) = speaker.map_or_else(|| peers.validator(state, peer), distant) {
                *stances.entry(validator).or_default() |= has_vouched;
            }
        }
        stances
    }

    /// Whether it passes here and at every checker that we know of.
    pub fn passes_everywhere(&self, delivery: &Delivery, state: &State, peers: &Peers) -> bool {
        self.passes(delivery) && self.stances(delivery, state, peers).into_values().all(|has_vouched| has_vouched)
    }

    /// Whether we may propose the delivery: it passes, and the peers that check it leave it a quorum.
    pub fn clears(&self, delivery: &Delivery, state: &State, peers: &Peers, votes: &Votes) -> bool {
        let stances = self.stances(delivery, state, peers);
        let will_vote = |validator: &Address| {
            stances.get(validator) != Some(&false)
                && votes.last_heard(validator).saturating_add(SILENT_HEIGHTS) > state.height()
        };
        let has_quorum = || state.set().power_of(|member| will_vote(&member.address)) >= state.set().quorum_power();
        self.passes(delivery) && (stances.values().all(|has_vouched| *has_vouched) || has_quorum())
    }

    /// The deliveries of a valid block that keep us from voting for it. It begins to ask about them.
    pub fn objections(&mut self, parent: &State, executed: &Executed) -> Vec<Delivery> {
        let mut deliveries: Vec<_> = executed.block().body.deliveries.iter().collect();
        // Proof of a lie pays nothing. It is its source's last, since a frozen channel takes no more.
        for event in executed.events() {
            if let Event::ChannelStopped { counterparty, lie: Some(_) } = event
                && let Some(last) = deliveries.iter().rposition(|delivery| delivery.source == *counterparty)
            {
                deliveries.remove(last);
            }
        }
        let (mut positions, mut objections) = (BTreeMap::<_, ChannelPosition>::new(), Vec::new());
        for delivery in deliveries.into_iter().filter(|delivery| self.sources.contains_key(&delivery.source)) {
            let position =
                positions.entry(delivery.source).or_insert(parent.position(delivery.source).unwrap_or_default());
            // Nobody has verified a change that was already followed, so it must raise no alarm.
            let trimmed = delivery.trimmed(*position);
            position.trusted_set += trimmed.set_changes.len() as u64;
            objections.extend(Some(trimmed).filter(|trimmed| !self.passes(trimmed)));
        }
        self.proposed.clone_from(&objections);
        objections
    }

    /// Asks from now on about the headers of the pool's deliveries and the proposed ones, and no others.
    pub fn seek(&mut self, pool: &DeliveryPool, now: Duration) {
        for (shard, source) in &mut self.sources {
            let deliveries = pool.to_check(*shard).chain(self.proposed.iter().filter(|it| it.source == *shard));
            let mut needed = BTreeSet::new();
            for delivery in deliveries {
                // Of forged changes, only the first is signed by a true set, and so can prove a fork.
                needed.extend(delivery.set_changes.first().map(|change| HeaderId::of(&change.certified.header)));
                needed.extend(decisive_headers(delivery));
            }
            source.seek(needed, now);
        }
    }

    pub fn questions(&mut self, now: Duration) -> Vec<Question> {
        self.sources.iter_mut().filter_map(|(shard, source)| source.question(*shard, now)).collect()
    }

    pub fn deadline(&self) -> Option<Duration> {
        self.sources.values().map(Source::deadline).min()
    }

    pub fn on_answer(
        &mut self,
        shard: ShardId,
        answer: Result<Answer, Fault>,
        pool: &DeliveryPool,
        now: Duration,
    ) -> Consequences {
        let Some(source) = self.sources.get_mut(&shard) else { return Consequences::default() };
        let (mut headers, mut proofs) = (Vec::new(), Vec::new());
        for (id, finding) in source.on_answer(answer, now) {
            let Finding::Other(ours) = finding else {
                headers.push(id.hash);
                continue;
            };
            tracing::error!(
                "FORGED HEADER: shard {shard} has certified {} at height {}, and our node of it has executed another",
                id.hash,
                id.height
            );
            let mut deliveries = pool.to_check(shard).chain(&self.proposed);
            proofs.extend(ours.and_then(|ours| deliveries.find_map(|delivery| proof_of_fork(delivery, id, &ours))));
        }
        Consequences { voucher: (!headers.is_empty()).then_some(Message::Checked { source: shard, headers }), proofs }
    }

    /// Tells a new peer which sources we check, and what we vouch for.
    pub fn greetings(&self) -> impl Iterator<Item = Message> {
        self.sources.iter().map(|(shard, source)| Message::Checked { source: *shard, headers: source.executed() })
    }

    /// The same again for each source whose delivery waits. One lost voucher for a change of set would otherwise hold
    /// its channel for good, since every later delivery carries that change.
    pub fn reminders(&self, pool: &DeliveryPool) -> Vec<Message> {
        let waiting: BTreeSet<_> = pool.uncleared().map(|delivery| delivery.source).collect();
        self.greetings()
            .filter(|it| matches!(it, Message::Checked { source, .. } if waiting.contains(source)))
            .collect()
    }

    pub fn on_voucher(&mut self, voice: Voice, source: ShardId, headers: &[Hash]) {
        self.vouchers.add(voice, source, headers);
    }

    pub fn on_disconnected(&mut self, peer: PeerId) {
        self.vouchers.remove(peer);
    }

    pub fn after_commit(&mut self) {
        self.proposed.clear();
    }

    pub fn health(&self, now: Duration) -> Vec<CheckHealth> {
        self.sources.iter().map(|(shard, source)| source.health(*shard, now)).collect()
    }
}

/// The delivery's header `disputed` beside `ours`, after the changes that lead to its set.
fn proof_of_fork(delivery: &Delivery, disputed: HeaderId, ours: &CertifiedHeader) -> Option<Delivery> {
    let &Delivery { source, destination, ref set_changes, ref outbox } = delivery;
    let headers = set_changes.iter().map(|change| &change.certified).chain(outbox.iter().map(|it| &it.certified));
    let (place, theirs) = headers.enumerate().find(|(_, certified)| HeaderId::of(&certified.header) == disputed)?;
    // A change of set comes without a cursor, and two headers need none.
    let cursor = Cursor { source, destination, received: 0 };
    let outbox = OutboxProof {
        certified: theirs.clone(),
        cursor: Tree::new([cursor.leaf_hash()]).prove(0, cursor),
        packets: Vec::new(),
        grant: None,
        rival: Some(Box::new(ours.clone())),
    };
    Some(Delivery { source, destination, set_changes: set_changes[..place].to_vec(), outbox: Some(outbox) })
}
