//! Times the block that ends an epoch, with 10 delegators and with 100,000.

use std::time::{Duration, Instant};

use neurochain_shared::{Action, Amount, DelegationAction, Hash, Output, SecretKey};
use neurochain_testkit::fixture::{Chain, Fixture, Signer};

const EPOCH: u64 = 1_000;
const RUNS: usize = 301;

fn main() {
    let mut chains = [10, 100_000].map(delegated);
    for (epoch, what) in [(1, "they all start to vote"), (2, "they all earn")] {
        chains.iter_mut().for_each(|chain| chain.advance(epoch * EPOCH - 1 - chain.state().height()));
        // In turns, so that a busy moment of the machine slows both.
        let runs: Vec<_> = (0..RUNS).map(|_| chains.each_ref().map(time_next_block)).collect();
        let [few, many] = [0, 1].map(|at| median(runs.iter().map(|run| run[at]).collect()));
        let ratio = many.as_secs_f64() / few.as_secs_f64();
        println!("when {what}: {few:.1?} with 10 delegators, {many:.1?} with 100,000, a ratio of {ratio:.2}");
    }
}

/// A shard of four validators, to which this many accounts have delegated in the first epoch.
fn delegated(delegators: usize) -> Chain {
    let builder = Fixture::builder().simulated().shards(1).reward_pool(Amount::from_nro(1_000_000));
    let fixture = builder.parameters(|rules| rules.epoch_blocks = EPOCH).build();
    let mut chain = fixture.chain(0);
    for batch in (0..delegators).collect::<Vec<_>>().chunks(256) {
        let keys = batch.iter().map(|index| SecretKey::from_seed(&Hash::of(&index.to_le_bytes()).0));
        let holders: Vec<_> = keys.map(|key| Signer { address: key.address(), key }).collect();
        let funding = holders.iter().map(|holder| Output::new(holder.address, Amount::from_nro(2))).collect();
        let mut transactions = vec![fixture.user(0, 0).act(chain.state(), Action::Pay(funding))];
        for (holder, founder) in holders.iter().zip(fixture.validators(0).iter().cycle()) {
            let action = DelegationAction::Delegate { validator: founder.owner.address, amount: Amount::from_nro(1) };
            transactions.push(holder.act(chain.state(), Action::Delegation(action)));
        }
        chain.include(&transactions).expect("each holder is funded");
    }
    chain
}

/// With the hashing of the new state.
fn time_next_block(chain: &Chain) -> Duration {
    let (block, start) = (chain.begin(), Instant::now());
    std::hint::black_box(block.finish(0).commit().state.root());
    start.elapsed()
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}
