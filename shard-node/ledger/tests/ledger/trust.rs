//! The trust score reports participation, and nothing depends on it.

use neurochain_shared::Action;
use neurochain_testkit::fixture::{Chain, Fixture, Signer};

use crate::support::*;

fn advance_without(chain: &mut Chain, absent: &Signer, blocks: u64) {
    for _ in 0..blocks {
        chain.commit_signed_by(chain.begin(), |member| member.address != absent.address);
    }
}

fn score(chain: &Chain, validator: &Signer) -> u16 {
    chain.state().trust_scores().iter().find(|score| score.0 == validator.address).unwrap().1
}

#[test]
fn the_score_is_the_share_of_the_last_100_blocks_signed() {
    let fixture = Fixture::builder().simulated().build();
    let (mut chain, flaky) = (fixture.chain(0), owner(&fixture, 0));
    assert_eq!(score(&chain, &flaky), 10_000);
    // Each block records the precommits for the one before.
    advance_without(&mut chain, &flaky, 10);
    chain.advance(21);
    assert_eq!([score(&chain, &flaky), score(&chain, &owner(&fixture, 1))], [6_666, 10_000]);
    for (height, expected) in [(101, 9_000), (102, 9_100), (111, 10_000)] {
        advance_to(&mut chain, height);
        assert_eq!(score(&chain, &flaky), expected);
    }
    let record = chain.state().participation_of(&flaky.address);
    assert_eq!((record.votes, record.missed), (100, 10));
}

#[test]
fn the_score_moves_neither_power_nor_threshold_nor_proposer_nor_reward() {
    let fixture = brisk().reward_pool(nro(1_000)).simulated().build();
    let (absent, [mut diligent, mut lax]) = (owner(&fixture, 0), [fixture.chain(0), fixture.chain(0)]);
    // Its score falls to nothing, and it is never absent for as long as that would cost it the seat.
    [&mut diligent, &mut lax].into_iter().for_each(|chain| chain.advance(2));
    for _ in 0..105 {
        // More stake makes each epoch derive the set anew.
        let stake = absent.act(lax.state(), Action::Stake(nro(1)));
        diligent.include(std::slice::from_ref(&stake)).unwrap();
        let mut block = lax.begin();
        block.add_transaction(&stake).unwrap();
        lax.commit_signed_by(block, |member| member.address != absent.address);

        let [left, right] = [&diligent, &lax].map(|chain| {
            let (set, height) = (chain.state().set(), chain.state().height() + 1);
            let proposers = [0, 1, 2].map(|round| set.proposer(height, round).address);
            (set.members().to_vec(), set.quorum_power(), proposers, balance(chain, absent.address))
        });
        assert_eq!(left, right);
    }
    assert_eq!([score(&diligent, &absent), score(&lax, &absent)], [10_000, 0]);
}

#[test]
fn the_margin_counts_the_largest_members_first_and_not_one_that_three_records_lack() {
    let fixture = brisk().validators(7).simulated().build();
    let (mut chain, [flaky, large]) = (fixture.chain(0), [0, 1].map(|index| owner(&fixture, index)));
    let margin = |chain: &Chain| (chain.state().margin().can_lose, chain.state().margin().not_voting);
    advance_without(&mut chain, &flaky, 3);
    assert_eq!(margin(&chain), (2, vec![]));
    chain.advance(1);
    assert_eq!(margin(&chain), (1, vec![flaky.address]));
    chain.advance(1);
    assert_eq!(margin(&chain), (2, vec![]));

    // With twice the others' stake it has two eighths, and with three times a third.
    let stake = chain.state().validator(&large.address).unwrap().stake;
    for can_lose in [1, 0] {
        chain.include(&[large.act(chain.state(), Action::Stake(stake))]).unwrap();
        chain.advance(2 * chain.state().parameters().epoch_blocks);
        assert_eq!(margin(&chain), (can_lose, vec![]));
    }
}
