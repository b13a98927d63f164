//! Under any fees, shares and deadlines, and any order of payments and relays, the books balance and each
//! user ends with what a plain sum says.

use std::collections::BTreeMap;

use neurochain_ledger::{Audit, Committed};
use neurochain_shared::merkle::Hashed;
use neurochain_shared::{Action, Address, Amount, Event, Hash, Output, Parameters, Total};
use neurochain_testkit::fixture::{Chain, Fixture, STARTING_BALANCE, Signer, double_sign};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::*;

const USERS: usize = 4;

/// Users and validators go by a number, whose lowest bit is their shard.
#[derive(Clone, Debug)]
enum Step {
    Pay { from: usize, outputs: Vec<(usize, Amount)> },
    Stake { validator: usize, amount: Amount },
    Unbond { validator: usize, amount: Amount },
    Slash { validator: usize },
    Relay { to: usize },
    Idle { shard: usize },
}

fn step() -> impl Strategy<Value = Step> {
    let amount = || prop_oneof![1..1_000u64, 1..=nro(20_000).0, 1..=STARTING_BALANCE.0].prop_map(Amount);
    prop_oneof![
        5 => (0..USERS, vec((0..USERS, amount()), 1..4)).prop_map(|(from, outputs)| Step::Pay { from, outputs }),
        1 => (0..4usize, amount()).prop_map(|(validator, amount)| Step::Stake { validator, amount }),
        1 => (0..4usize, amount()).prop_map(|(validator, amount)| Step::Unbond { validator, amount }),
        1 => (0..4usize).prop_map(|validator| Step::Slash { validator }),
        5 => (0..2usize).prop_map(|to| Step::Relay { to }),
        2 => (0..2usize).prop_map(|shard| Step::Idle { shard }),
    ]
}

prop_compose! {
    /// Odd shares leave remainders, which must not be lost.
    fn parameters()(
        shares in [0..=10_000u64, 0..=10_000, 0..=10_000, 1..=10_000, 0..=5_000],
        fees in [1..10_000u64, 0..1_000],
        blocks in [1..8u64, 1..6, 1..10, 1..6],
    ) -> Parameters {
        Parameters {
            fee_proposer_bps: shares[0],
            fee_reward_pool_bps: shares[1].min(10_000 - shares[0]),
            epoch_reward_bps: shares[2],
            slash_fraction_double_sign_bps: shares[3],
            slash_reward_fraction_bps: shares[4],
            fee_base: Amount(fees[0]),
            fee_per_output: Amount(fees[1]),
            relay_timeout_blocks: blocks[0],
            epoch_blocks: blocks[1],
            unbonding_blocks: blocks[2],
            jail_blocks: blocks[3],
            ..Parameters::default()
        }
    }
}

struct Books {
    fixture: Fixture,
    chains: [Chain; 2],
    /// What each user has if only fees and the outputs that arrived count.
    expected: BTreeMap<Address, i128>,
    /// The outputs that were sent and have not ended, by transaction and place.
    open: BTreeMap<(Hash, u16), (Address, Output)>,
}

impl Books {
    fn new(parameters: Parameters, reward_pool: Amount) -> Self {
        let builder = Fixture::builder().validators(2).users(USERS / 2).reward_pool(reward_pool).simulated();
        let fixture = builder.parameters(|rules| *rules = parameters).build();
        let mut books = Self { chains: two_chains(&fixture), fixture, expected: [].into(), open: [].into() };
        books.expected = (0..USERS).map(|user| (books.user(user).address, STARTING_BALANCE.0.into())).collect();
        books
    }

    fn user(&self, number: usize) -> Signer {
        self.fixture.user(number as u32 % 2, number / 2)
    }

    fn act(&mut self, validator: usize, action: Action) -> Option<Committed> {
        let (owner, chain) =
            (&self.fixture.validators(validator as u32 % 2)[validator / 2].owner, &mut self.chains[validator % 2]);
        chain.include(&[owner.act(chain.state(), action)]).ok()
    }

    fn pay(&mut self, from: usize, outputs: &[(usize, Amount)]) -> Option<Committed> {
        let outputs: Vec<_> = outputs.iter().map(|&(to, amount)| Output::new(self.user(to).address, amount)).collect();
        let (sender, chain) = (self.user(from), &mut self.chains[from % 2]);
        let payment = sender.act(chain.state(), Action::Pay(outputs.clone()));
        let cost = outputs.iter().map(|output| output.amount.0).sum::<u64>() + payment.fee.0;
        // A refund in the same block may add to the balance.
        let Amount(spendable) = chain.begin().state().account(&sender.address).balance;
        let committed = chain.include(std::slice::from_ref(&payment)).ok();
        assert_eq!(committed.is_some(), cost <= spendable);
        if committed.is_some() {
            *self.expected.get_mut(&sender.address).unwrap() -= i128::from(payment.fee.0);
            self.open.extend((0..).zip(outputs).map(|(at, output)| ((payment.id(), at), (sender.address, output))));
        }
        committed
    }

    /// Says whether the step made a block.
    fn take(&mut self, step: &Step) -> bool {
        let committed = match *step {
            Step::Pay { from, ref outputs } => self.pay(from, outputs),
            Step::Stake { validator, amount } => self.act(validator, Action::Stake(amount)),
            Step::Unbond { validator, amount } => self.act(validator, Action::Unbond(amount)),
            Step::Slash { validator } => {
                let chain = &mut self.chains[validator % 2];
                let (state, mut block) = (chain.state(), chain.begin());
                let offender = state.set().members().iter().cycle().nth(validator / 2).unwrap();
                let evidence = Hashed::new(double_sign(state.network(), offender, state.height() + 1));
                block.add_evidence(evidence).is_ok().then(|| chain.commit(block))
            }
            Step::Relay { to } => {
                let delivery = self.chains[1 - to].delivery_for(self.chains[to].state());
                delivery.map(|delivery| deliver(&mut self.chains[to], &delivery))
            }
            Step::Idle { shard } => Some(idle(&mut self.chains[shard])),
        };
        committed.inspect(|committed| self.check(committed)).is_some()
    }

    fn check(&mut self, committed: &Committed) {
        for event in &committed.events {
            let (transfer, has_arrived) = match event {
                Event::Paid(transfer) | Event::Credited { transfer, .. } => (transfer, true),
                Event::Refunded { transfer, .. }
                | Event::Bounced { transfer, .. }
                | Event::OverLimit { transfer, .. } => (transfer, false),
                _ => continue,
            };
            let (from, output) = self.open.remove(&(transfer.transaction, transfer.output)).expect("it ends once");
            let amount = if has_arrived { i128::from(output.amount.0) } else { 0 };
            *self.expected.get_mut(&from).unwrap() -= amount;
            *self.expected.get_mut(&output.to).unwrap() += amount;
        }
        assert_eq!(committed.state.check_books(), Ok(()));
        let audit = Audit::of(&self.chains.each_ref().map(Chain::state));
        assert!(audit.ok, "{audit:?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn no_coin_is_made_or_lost_and_each_user_ends_with_the_sum_of_what_arrived(
        parameters in parameters(),
        reward_pool in 0..1_000_000_000u64,
        steps in vec(step(), 1..50),
    ) {
        let mut books = Books::new(parameters, Amount(reward_pool));
        steps.iter().for_each(|step| _ = books.take(step));
        let falls_quiet = (0..50).any(|_| [0, 1].map(|to| books.take(&Step::Relay { to })) == [false; 2]);
        prop_assert!(falls_quiet && books.open.is_empty(), "never ended: {:?}", books.open);
        for (address, expected) in books.expected {
            let account = books.chains[address.shard(2) as usize].state().account(&address);
            prop_assert_eq!((account.balance.0.into(), account.locked, account.incoming), (expected, Amount(0), Total(0)));
        }
    }
}
