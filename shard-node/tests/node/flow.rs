//! Flow control: what a proposer holds back when a channel or its own shard is slow.

use std::collections::VecDeque;
use std::time::Duration;

use neurochain_ledger::Outbox;
use neurochain_node::ingress::Crowding;
use neurochain_node::mempool::MAX_POOL_BYTES;
use neurochain_shared::limits::{MAX_MEMO_BYTES, MAX_OUTPUTS};
use neurochain_shared::merkle::Hashed;
use neurochain_shared::{Action, Block, Delivery, Event, Hash, Intent, Output, ShardId, Transaction};
use neurochain_testkit::fixture::Chain;

use crate::rig::*;

const TICK: Duration = ms(100);
/// The user who pays inside the shard.
const HOMEBODY: usize = 0;

fn fixture(validators: usize) -> Fixture {
    Fixture::builder().shards(3).validators(validators).users(5).simulated().build()
}

fn payment(shard: &Shard, user: usize, nonce: u64, outputs: Vec<Output>) -> Transaction {
    let sender = shard.fixture.user(0, user);
    sender.sign(shard.state.network(), Intent { nonce, ..sender.intent(&shard.state, Action::Pay(outputs)) })
}

fn outputs(shard: &Shard, to: ShardId, count: usize) -> Vec<Output> {
    vec![Output::new(shard.fixture.user(to, 0).address, Amount(1)); count]
}

/// About 45 KB.
fn largest(shard: &Shard, user: usize, nonce: u64, to: ShardId) -> Transaction {
    let output = Output { memo: "m".repeat(MAX_MEMO_BYTES), ..outputs(shard, to, 1).remove(0) };
    payment(shard, user, nonce, vec![output; MAX_OUTPUTS])
}

/// The sole validator of shard 0, and a channel to each other shard that carries one packet at a time.
struct Source {
    shard: Shard,
    node: Node,
    channels: [Channel; 2],
    relayed_blocks: usize,
}

struct Channel {
    destination: Chain,
    /// `None` without a relayer.
    delay: Option<Duration>,
    time_per_lock: Duration,
    free_at: Duration,
    /// Each with the time at which its answer is back.
    in_transit: VecDeque<(Duration, Delivery)>,
}

impl Source {
    fn new(delay: Option<Duration>, time_per_lock: Duration) -> Self {
        let shard = Shard::of(fixture(1), 0);
        let channels = [1, 2].map(|id| Channel {
            destination: shard.fixture.chain(id),
            delay,
            time_per_lock,
            free_at: Duration::ZERO,
            in_transit: VecDeque::new(),
        });
        Self { node: Node::join(&shard, 0), shard, channels, relayed_blocks: 0 }
    }

    fn pay(&mut self, user: usize, outputs: Vec<Output>) -> Hash {
        let (replica, sender) = (&self.node.replica, self.shard.fixture.user(0, user).address);
        let payment =
            payment(&self.shard, user, replica.mempool().transactions.next_nonce(replica.state(), &sender), outputs);
        assert_eq!(self.node.submit(std::slice::from_ref(&payment)), [Ok(())]);
        payment.id()
    }

    fn pay_shard(&mut self, user: usize, to: ShardId, count: usize) -> Hash {
        self.pay(user, outputs(&self.shard, to, count))
    }

    fn tick(&mut self) {
        self.node.wait(TICK);
        let now = self.node.elapsed;
        for decided in &self.node.decided[self.relayed_blocks..] {
            for (id, channel) in (1..).zip(&mut self.channels) {
                let (state, events) = (&decided.committed.state, &decided.committed.events);
                let is_lock =
                    |event: &&Event| matches!(event, Event::Locked { counterparty, .. } if *counterparty == id);
                let (received, tip) =
                    (channel.destination.state().position(0).unwrap().received, decided.certified_header());
                let Some(delay) = channel.delay.filter(|_| state.channel(id).unwrap().sent > received) else {
                    continue;
                };
                let (delivery, _) = Outbox::of(state).delivery(id, received, std::iter::empty(), &tip).unwrap();
                let mut block = channel.destination.begin();
                block.add_delivery(Hashed::new(delivery)).unwrap();
                channel.destination.commit(block);
                channel.free_at =
                    channel.free_at.max(now) + channel.time_per_lock * events.iter().filter(is_lock).count() as u32;
                channel
                    .in_transit
                    .extend(channel.destination.delivery_for(state).map(|answer| (channel.free_at + delay, answer)));
            }
        }
        self.relayed_blocks = self.node.decided.len();
        for channel in &mut self.channels {
            while let Some((_, answer)) = channel.in_transit.pop_front_if(|(due, _)| *due <= now) {
                self.node.deliver(&answer).unwrap();
            }
        }
    }

    fn is_waiting(&self, id: Hash) -> bool {
        self.node.replica.mempool().transactions.by_id(&id).is_some()
    }

    /// How long it takes from here until a block has the payment.
    fn time_to_block(&mut self, id: Hash) -> Duration {
        let start = self.node.elapsed;
        while self.is_waiting(id) {
            assert!(self.node.elapsed < start + secs(60), "it waits for ever");
            self.tick();
        }
        self.node.elapsed - start
    }

    /// Payments inside the shard keep its blocks coming, and each must be in the very next.
    fn run_busy(&mut self, length: Duration) {
        let end = self.node.elapsed + length;
        while self.node.elapsed < end {
            let id = self.pay_shard(HOMEBODY, 0, 1);
            assert!(self.time_to_block(id) <= BLOCK_WAIT);
        }
    }

    /// The uNRO, which is the transfers, that were committed and that were refunded on the channel to shard 1.
    fn endings(&self) -> (u128, u128) {
        let channel = self.node.replica.state().channel(1).unwrap();
        (channel.committed_total.0, channel.refunded_total.0)
    }
}

#[test]
fn an_overloaded_channel_runs_near_its_capacity_and_refunds_nothing_while_payments_inside_go_on() {
    // It carries 2,000 transfers a second, and one block has room for 9,000.
    let mut source = Source::new(Some(ms(200)), Duration::from_micros(500));
    (0..80).for_each(|_| _ = source.pay_shard(1, 1, 250));
    source.run_busy(secs(12));
    assert_eq!(source.endings(), (20_000, 0));
}

#[test]
fn a_channel_that_is_slower_than_its_first_window_refunds_only_at_first() {
    let mut source = Source::new(Some(ms(200)), ms(2));
    (0..120).for_each(|_| _ = source.pay_shard(1, 1, 50));
    source.run_busy(secs(8));
    let (_, refunded) = source.endings();
    source.run_busy(secs(14));
    assert_eq!(source.endings(), (6_000 - refunded, refunded));
    assert!(refunded <= 3_100, "{refunded}");
}

#[test]
fn a_slow_channel_does_not_hold_up_another() {
    let mut source = Source::new(Some(ms(200)), Duration::ZERO);
    source.channels[0].time_per_lock = ms(1);
    let held = (0..20).map(|_| source.pay_shard(1, 1, 250)).last().unwrap();
    source.run_busy(secs(1));
    let other = source.pay_shard(2, 2, 250);
    source.run_busy(BLOCK_WAIT);
    assert_eq!([held, other].map(|id| source.is_waiting(id)), [true, false]);
}

#[test]
fn blocks_of_transfers_alone_slow_down_for_answers_that_take_twice_the_timeout() {
    let mut source = Source::new(Some(secs(4)), Duration::ZERO);
    for _ in 0..100 {
        source.pay_shard(1, 1, 1);
        source.tick();
    }
    (0..80).for_each(|_| source.tick());
    assert_eq!(source.endings(), (100, 0));
}

#[test]
fn a_relayer_that_falls_ten_seconds_behind_on_all_channels_refunds_nothing() {
    let mut source = Source::new(None, Duration::ZERO);
    for tick in 1..=150 {
        source.channels.iter_mut().for_each(|channel| channel.delay = Some((TICK * tick).min(secs(10))));
        [1, 2].into_iter().for_each(|to| _ = source.pay_shard(1, to, 1));
        source.tick();
    }
    (0..150).for_each(|_| source.tick());
    assert_eq!(source.endings(), (150, 0));
}

#[test]
fn without_a_relayer_each_transfer_is_locked_promptly_and_refunded_in_its_tenth_block() {
    let mut source = Source::new(None, Duration::ZERO);
    let waits = [(); 30].map(|()| {
        let id = source.pay_shard(1, 1, 1);
        source.time_to_block(id)
    });
    assert_eq!(waits[..9], [1, 1, 1, 1, 1, 2, 2, 4, 4].map(|times| BLOCK_WAIT * times));
    assert_eq!((waits.iter().max(), waits[29]), (Some(&(BLOCK_WAIT * 4)), BLOCK_WAIT));
    source.node.wait(EMPTY_WAIT * 10);
    let heights = |is_wanted: fn(&Event) -> bool| {
        let blocks = (1..).zip(&source.node.decided);
        blocks.filter(move |(_, decided)| decided.committed.events.iter().any(is_wanted)).map(|(height, _)| height)
    };
    assert!(heights(|event| matches!(event, Event::Locked { .. })).eq(1..=30));
    assert!(heights(|event| matches!(event, Event::Refunded { .. })).eq(11..=40));
}

#[test]
fn a_channel_that_is_down_holds_a_flood_for_six_seconds_only() {
    let mut source = Source::new(None, Duration::ZERO);
    let last = (0..16).map(|_| source.pay_shard(1, 1, 250)).last().unwrap();
    assert!((secs(6)..=secs(7) + TICK * 2).contains(&source.time_to_block(last)));
}

#[test]
fn a_payment_to_a_channel_that_higher_fees_keep_full_still_gets_its_turn() {
    let mut source = Source::new(Some(ms(200)), ms(5));
    for nonce in 0..100 {
        let (sender, mut intent) = (
            source.shard.fixture.user(0, 1),
            (*payment(&source.shard, 1, nonce, outputs(&source.shard, 1, 100))).clone(),
        );
        intent.fee = Amount(intent.fee.0 * 2);
        source.node.submit(&[sender.sign(source.shard.state.network(), intent)]);
    }
    let both = source.pay(2, [outputs(&source.shard, 1, 1), outputs(&source.shard, 2, 1)].concat());
    assert!((secs(30)..secs(40)).contains(&source.time_to_block(both)));
    assert!(source.node.replica.mempool().transactions.count() > 0, "the channel is still full");
}

#[test]
fn waiting_transfers_neither_crowd_nor_fill_the_mempool_for_payments_inside() {
    let shard = Shard::of(fixture(1), 0);
    let mut node = Node::join(&shard, 0);
    let mut transfers = (0..).flat_map(|nonce| [1, 2, 3, 4].map(|user| largest(&shard, user, nonce, 1)));
    assert_eq!(transfers.find_map(|transfer| node.submit(&[transfer]).remove(0).err()), Some(AdmissionError::Full));
    let pool = &node.replica.mempool().transactions;
    assert!(pool.bytes().abs_diff(MAX_POOL_BYTES / 4 * 3) < 1 << 20);
    assert_eq!(pool.crowding(), Crowding::ForTransfers);
    let admit = |to| node.ingress.admit_from_client(&shard.state, &largest(&shard, HOMEBODY, 1, to), pool.crowding());
    assert_eq!((admit(0).map(drop), admit(1).map(drop)), (Ok(()), Err(AdmissionError::Full)));

    let inside = [0, 1].map(|nonce| largest(&shard, HOMEBODY, nonce, 0));
    assert_eq!(node.submit(&inside), [Ok(()), Ok(())]);
    node.wait(BLOCK_WAIT);
    assert_eq!(node.decided[0].committed.block.body.transactions[..2], inside);
}

/// Decides a height among four, whose votes take 50 ms and `per_payment` for each payment. Gives the size of the
/// block if it was ours. The others propose empty ones.
fn decide(shard: &mut Shard, node: &mut Node, per_payment: Duration) -> Option<usize> {
    node.wait(BLOCK_WAIT);
    let ours = node.last_proposal().filter(|proposal| proposal.header.height == shard.height()).map(|proposal| {
        let pool = &node.replica.mempool().transactions;
        let transactions = proposal.compact.transactions.iter().map(|hash| pool.by_leaf_hash(hash).unwrap().clone());
        Block { body: proposal.compact.with_transactions(transactions.collect()), header: proposal.header }
    });
    let block = ours.clone().unwrap_or_else(|| shard.block(0));
    node.hear_proposal(shard.proposal(&block));
    node.wait(ms(50) + per_payment * block.body.transactions.len() as u32);
    node.hear_round(shard, &block, &OTHERS);
    shard.decide(&block, &OTHERS);
    assert_eq!(node.height(), shard.state.height());
    ours.map(|block| block.body.transactions.len())
}

#[test]
fn blocks_shrink_to_what_the_shard_decides_in_time_and_grow_again() {
    let mut shard = Shard::of(fixture(4), 0);
    let mut node = Node::join(&shard, US);
    node.submit(&(0..600).map(|nonce| largest(&shard, 1, nonce, 0)).collect::<Vec<_>>());
    let mut sizes = |count, per_payment| {
        let ours = std::iter::repeat_with(|| decide(&mut shard, &mut node, per_payment)).flatten();
        ours.take(count).collect::<Vec<_>>()
    };
    let (slow, fast) = (sizes(5, ms(20)), sizes(2, ms(1)));
    assert!(slow[0] > 150 && slow[3..].iter().all(|size| (24..=26).contains(size)), "{slow:?}");
    assert!(fast[1] >= 48, "{fast:?}");
}

#[test]
fn a_proposal_that_failed_halves_the_next_and_a_round_without_one_does_not() {
    let size_in_round_5 = |has_failed: bool| {
        let shard = Shard::of(fixture(4), 0);
        let mut node = Node::join(&shard, US);
        node.submit(&(0..200).map(|nonce| largest(&shard, 1, nonce, 0)).collect::<Vec<_>>());
        if has_failed {
            node.hear_proposal(shard.proposal(&shard.block(0)));
        }
        node.hear_votes(shard.votes(&[0, 1], Prevote, 5, None));
        node.last_proposal().unwrap().compact.transactions.len()
    };
    assert!((size_in_round_5(false) / 2).abs_diff(size_in_round_5(true)) <= 1);
}
