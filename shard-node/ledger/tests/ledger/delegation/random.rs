//! Random histories: rewards against a naive calculation, and the books under slashes and outages.

use std::collections::BTreeMap;

use neurochain_ledger::Committed;
use neurochain_shared::merkle::Hashed;
use neurochain_shared::{Address, Event, ProtocolVersion, RewardKind};
use proptest::prelude::*;

use super::*;

const SHORT_EPOCH: u64 = 4;

#[derive(Clone, Copy, Debug)]
struct Step {
    kind: u8,
    user: usize,
    validator: usize,
    other: usize,
    amount: Amount,
}

fn steps(kinds: u8) -> impl Strategy<Value = Vec<Step>> {
    let amount = prop_oneof![1..10u64, 1..30_000_000_000u64, 1..30_000_000_000u64];
    let step = (0..kinds, 0..3usize, 3..6usize, 1..3usize, amount).prop_map(|(kind, user, validator, by, amount)| {
        Step { kind, user, validator, other: 3 + (validator + by) % 3, amount: Amount(amount) }
    });
    prop::collection::vec(step, 60..100)
}

fn fixture() -> Fixture {
    let builder = shard().stakes([90_000, 90_000, 90_000, 90_000, 10_000, 12_345].map(nro)).reward_pool(nro(777_777));
    builder.parameters(|rules| (rules.epoch_blocks, rules.unbonding_blocks) = (SHORT_EPOCH, 10)).build()
}

impl Step {
    /// For a `kind` below 8.
    fn action(self, fixture: &Fixture) -> (Signer, Action) {
        let (user, [validator, other]) =
            (fixture.user(0, self.user), [self.validator, self.other].map(|at| owner(fixture, at)));
        let part = (!self.amount.0.is_multiple_of(3)).then_some(Amount(self.amount.0.div_ceil(4)));
        match self.kind {
            0..3 => (user, delegate(&validator, self.amount)),
            3 => (user, undelegate(&validator, part)),
            4 | 5 => (user, redelegate(&validator, &other, part)),
            6 => (user, claim(&validator)),
            _ => (validator, commission((self.amount.0 % 10_001) as u16)),
        }
    }
}

/// Visits every delegation in every block. Keys are a delegator and a validator.
#[derive(Default)]
struct Naive {
    staked: BTreeMap<(Address, Address), u64>,
    voting: BTreeMap<(Address, Address), u64>,
    earned: BTreeMap<(Address, Address), f64>,
    claimed: BTreeMap<(Address, Address), u64>,
}

impl Naive {
    fn follow(&mut self, Committed { block, parent, state, events, .. }: &Committed) {
        for transaction in &block.body.transactions {
            let mut change = |validator, by: &dyn Fn(u64) -> u64| {
                let staked = self.staked.entry((transaction.sender, validator)).or_default();
                std::mem::replace(staked, by(*staked)).abs_diff(*staked)
            };
            let less = |amount: Option<Amount>| move |staked| amount.map_or(0, |amount| staked - amount.0);
            let Action::Delegation(action) = &transaction.action else { continue };
            match *action {
                DelegationAction::Delegate { validator, amount } => change(validator, &|staked| staked + amount.0),
                DelegationAction::Undelegate { validator, amount } => change(validator, &less(amount)),
                DelegationAction::Redelegate { from, to, amount } => {
                    let moved = change(from, &less(amount));
                    change(to, &|staked| staked + moved)
                }
                _ => 0,
            };
        }
        let (height, set) = (state.height(), parent.set());
        let fees: u64 = block.body.transactions.iter().map(|transaction| transaction.fee.0).sum();
        // What a uNRO of power earns at an epoch's end, as a member without delegators shows it.
        let payout = events.iter().find_map(|event| match *event {
            Event::Rewarded { account, amount, kind: RewardKind::Epoch } if state.pool(&account).is_none() => {
                Some(amount.0 as f64 / set.member(&account).unwrap().power as f64)
            }
            _ => None,
        });
        for (&(delegator, validator), &voting) in &self.voting {
            let power = set.member(&validator).unwrap().power as f64;
            let of_fees = if block.header.proposer == validator { (fees * 4 / 10) as f64 / power } else { 0.0 };
            let kept = f64::from(state.pool(&validator).unwrap().commission.at(height)) / 10_000.0;
            *self.earned.entry((delegator, validator)).or_default() +=
                voting as f64 * (payout.unwrap_or(0.0) + of_fees) * (1.0 - kept);
        }
        if height.is_multiple_of(SHORT_EPOCH) {
            self.voting = self.staked.clone();
        }
        for event in events {
            if let Event::RewardsClaimed { delegator, validator, amount } = *event {
                *self.claimed.entry((delegator, validator)).or_default() += amount.0;
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(12))]

    #[test]
    fn each_delegators_rewards_and_each_power_are_those_of_a_naive_calculation(steps in steps(8)) {
        let fixture = fixture();
        let (mut chain, mut naive) = (fixture.chain(0), Naive::default());
        for step in steps {
            let ((signer, action), mut block) = (step.action(&fixture), chain.begin());
            let _ = block.add_transaction(&signer.act(chain.state(), action));
            naive.follow(&chain.commit(block));
            let state = chain.state();
            for founder in fixture.validators(0) {
                let voting = naive.voting.iter().filter(|(pair, _)| pair.1 == founder.owner.address);
                prop_assert_eq!(power(&chain, &founder.owner).0, founder.stake.0 + voting.map(|entry| entry.1).sum::<u64>());
            }
            for (pair, &staked) in &naive.staked {
                let report = state.delegation_report(pair.0, pair.1);
                let (stake, rewards) = report.map_or((0, 0), |report| (report.stake.0, report.rewards.0));
                let found = (rewards + naive.claimed.get(pair).unwrap_or(&0)) as f64;
                let short = naive.earned.get(pair).unwrap_or(&0.0) - found;
                prop_assert_eq!(stake, staked);
                // Each block rounds down a few times, and so does the payout that is read here.
                let blocks = state.height() as f64;
                prop_assert!((-blocks..=4.0 * blocks).contains(&short), "{found} uNRO is {short} short");
            }
        }
    }

    #[test]
    fn under_slashes_and_outages_the_books_hold_and_everyone_can_leave(steps in steps(13)) {
        let fixture = fixture();
        let (mut chain, mut offences) = (fixture.chain(0), BTreeMap::new());
        let founders = fixture.validators(0);
        for step in steps {
            let (founder, mut block) = (&founders[step.validator], chain.begin());
            match step.kind {
                8 | 9 if step.validator > 3 => {
                    offences.remove(&step.validator).into_iter().for_each(|evidence| drop(block.add_evidence(evidence)));
                    let _ = block.add_transaction(&founder.owner.act(chain.state(), Action::Stake(nro(10_000))));
                }
                8..=10 => {
                    let value = nro(if step.user == 0 { 45_000 } else { 10_000 }).0;
                    for voter in founders {
                        let vote = Action::Vote { parameter: Governed::MinStake, value };
                        let _ = block.add_transaction(&voter.owner.act(chain.state(), vote));
                    }
                }
                11 => chain.stop(founder.consensus_key.public_key()),
                12 => chain.run(founder.consensus_key.public_key(), ProtocolVersion::V2),
                _ => {
                    let (signer, action) = step.action(&fixture);
                    let _ = block.add_transaction(&signer.act(chain.state(), action));
                }
            }
            if chain.state().set().member(&founder.owner.address).is_some() {
                offences.insert(step.validator, Hashed::new(offence(&chain, &founder.owner)));
            }
            // The outages here take no care of the quorum.
            if !chain.has_quorum() {
                founders.iter().for_each(|founder| chain.run(founder.consensus_key.public_key(), ProtocolVersion::V2));
            }
            chain.commit(block);
            prop_assert!(Audit::of(&[chain.state()]).ok);
        }
        founders.iter().for_each(|founder| chain.run(founder.consensus_key.public_key(), ProtocolVersion::V2));
        for user in (0..3).map(|at| fixture.user(0, at)) {
            for founder in &founders[3..] {
                let _ = chain.include(&[user.act(chain.state(), undelegate(&founder.owner, None))]);
            }
        }
        chain.advance(2 * (SHORT_EPOCH + 10));
        assert_no_delegation_is_left(&chain);
    }
}
