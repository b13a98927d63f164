//! A peer's quorum has gone bad and signs anything. It can forge transfers, but never halt us.

use neurochain_ledger::BlockError;
use neurochain_shared::merkle::Hashed;
use neurochain_shared::{Action, Amount, ChannelState, DeliveryError, Lie, Transfer, Verdict};
use neurochain_testkit::fixture::{self, Chain, Fixture};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::captor::*;
use crate::support::*;

/// Under both versions, and with a limit that lets the whole supply through.
fn fixtures() -> [Fixture; 2] {
    let builder = Fixture::builder().validators(1).channel_limit_bps(10_000);
    [builder.clone().version_1().build(), builder.build()]
}

#[track_caller]
fn fault(victim: &Chain, contents: impl IntoIterator<Item = Contents>) -> Lie {
    lie_in(victim, &forge(victim, 0, contents))
}

#[test]
fn a_packet_never_sent_cannot_be_acknowledged() {
    for fixture in fixtures() {
        let mut victim = fixture.chain(0);
        pay(&mut victim, &fixture.user(0, 0), fixture.user(1, 0).address, nro(1));
        for acknowledged in [2, u64::MAX] {
            assert_eq!(lie_in(&victim, &forge(&victim, acknowledged, [])), Lie::NeverSent { acknowledged, sent: 1 });
        }
    }
}

#[test]
fn a_verdict_needs_a_hold_and_uses_it_up() {
    for victim in fixtures().map(|fixture| fixture.chain(0)) {
        let held = || locks(&[nro(1)]);
        assert_eq!(fault(&victim, [commits(&[1])]), Lie::NoSuchHold(1));
        assert_eq!(fault(&victim, [(commits(&[1]).0, held().1)]), Lie::NoSuchHold(1));
        assert_eq!(fault(&victim, [held(), commits(&[1, 1])]), Lie::NoSuchHold(1));
        for commit in [false, true] {
            let mut decided = victim.clone();
            deliver(&mut decided, &forge(&victim, 0, [held(), (vec![Verdict { sequence: 1, commit }], vec![])]));
            assert_eq!(fault(&decided, [commits(&[1])]), Lie::NoSuchHold(1));
        }
    }
}

#[test]
fn no_more_is_held_than_an_honest_source_could_have_open() {
    for victim in fixtures().map(|fixture| fixture.chain(0)) {
        let supply = victim.state().network().supply;
        let too_large = vec![Transfer { memo: "m".repeat(128), ..lock(Amount(1)) }; 9_000];
        for contents in [
            vec![locks(&[supply + Amount(1)])],
            vec![locks(&[supply]), locks(&[Amount(1)])],
            vec![locks(&[Amount(u64::MAX), Amount(2)])],
            vec![locks(&[Amount(1)]); 11],
            vec![(vec![], too_large)],
        ] {
            assert_eq!(fault(&victim, contents), Lie::TooMuchHeld);
        }
        for contents in [vec![locks(&[supply])], vec![locks(&[Amount(1)]); 10]] {
            assert!(is_taken(&victim, &forge(&victim, 0, contents)));
        }
    }
}

#[test]
fn a_lock_must_be_one_that_a_payment_could_make() {
    for victim in fixtures().map(|fixture| fixture.chain(0)) {
        let good = lock(nro(1));
        for bad in [
            Transfer { to: good.from, ..good.clone() },
            Transfer { from: good.to, ..good.clone() },
            Transfer { memo: "m".repeat(129), ..good.clone() },
            lock(Amount::ZERO),
        ] {
            assert_eq!(fault(&victim, [(vec![], vec![good.clone(), bad])]), Lie::InvalidLock(1));
        }
    }
}

#[test]
fn a_shards_holdings_can_reach_the_supply_and_never_pass_it() {
    let [_, fixture] = fixtures();
    let (mut victim, elsewhere) = (fixture.chain(0), fixture.genesis.shard_supply(1));
    assert_eq!(
        refused_delivery(&victim, &forge(&victim, 0, [locks(&[elsewhere + Amount(1)]), commits(&[1])])),
        DeliveryError::AboveSupply
    );
    let everything = forge(&victim, 0, [locks(&[elsewhere]), commits(&[1])]);
    deliver(&mut victim, &everything);
    assert_eq!(balance(&victim, lock(elsewhere).to), elsewhere);
    assert_eq!(
        refused_delivery(&victim, &forge(&victim, 0, [locks(&[Amount(1)]), commits(&[3])])),
        DeliveryError::AboveSupply
    );
    let dropped = (vec![Verdict { sequence: 3, commit: false }], vec![]);
    assert!(is_taken(&victim, &forge(&victim, 0, [locks(&[Amount(1)]), dropped])));

    // What has left makes room again.
    pay(&mut victim, &fixture.user(0, 0), fixture.user(1, 0).address, Amount(1));
    let acknowledgement = forge(&victim, 1, []);
    deliver(&mut victim, &acknowledgement);
    assert!(is_taken(&victim, &forge(&victim, 1, [locks(&[Amount(1)]), commits(&[3])])));
}

#[test]
fn a_block_takes_256_deliveries_however_small() {
    let victim = Fixture::builder().validators(1).simulated().build().chain(0);
    let (mut ahead, mut block) = (victim.clone(), victim.begin());
    let mut outcomes = (0..300).map(|_| {
        let next = forge(&ahead, 0, [Contents::default()]);
        deliver(&mut ahead, &next);
        block.add_delivery(Hashed::new(next))
    });
    assert_eq!(outcomes.position(|outcome| outcome == Err(BlockError::TooLarge("deliveries"))), Some(256));
}

#[test]
fn no_forgery_halts_the_receiver_or_unbalances_its_books() {
    // The largest supply, so that sums are as close to overflowing as they can be.
    let builder = brisk().validators(1).channel_limit_bps(10_000).simulated();
    let rest = Amount(u64::MAX / 3) - builder.clone().build().network().supply;
    let fixture = builder.fund(fixture::address("whale", 1, 2), rest).build();
    let (validator, abroad) = (owner(&fixture, 0), fixture.user(1, 0).address);
    let amounts = [0, 1, 1_000, rest.0 / 3, rest.0 / 2, rest.0, u64::MAX].map(Amount);
    let mut credits = 0;
    for seed in 0..12 {
        println!("seed {seed}");
        let (mut victim, mut rng) = (fixture.chain(0), ChaCha8Rng::seed_from_u64(seed));
        for _ in 0..60 {
            let channel = victim.state().channel(1).unwrap().clone();
            let mut contents = vec![Contents::default(); rng.random_range(0..3)];
            for (verdicts, locks) in &mut contents {
                let sequence = (channel.received + 1).saturating_sub(rng.random_range(0..4));
                verdicts.extend(rng.random_bool(0.5).then(|| Verdict { sequence, commit: rng.random() }));
                for _ in 0..rng.random_range(0..3) {
                    locks.push(Transfer { to: validator.address, ..lock(*amounts.choose(&mut rng).unwrap()) });
                }
            }
            let mut block = victim.begin();
            let _ = block.add_delivery(Hashed::new(forge(&victim, rng.random_range(0..channel.sent + 2), contents)));
            if block.state().channel_state(1) == ChannelState::Frozen {
                assert_eq!(block.finish(0).commit().state.check_books(), Ok(()));
                block = victim.begin();
            }
            // Forged coins go on into stakes and locks.
            let half = Amount(block.state().account(&validator.address).balance.0 / 2 + 1);
            let next = [validator.act(block.state(), Action::Stake(half)), validator.pay(block.state(), abroad, half)];
            let _ = block.add_transaction(next.choose(&mut rng).unwrap());
            assert_eq!(victim.commit(block).state.check_books(), Ok(()));
        }
        credits += usize::from(victim.state().channel(1).unwrap().credited_total.0 > 1 << 60);
    }
    assert!(credits > 0, "no run got a large forgery through, so none tested the limits");
}
