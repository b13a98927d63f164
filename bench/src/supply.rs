//! The benchmark's senders, and their payments, signed ahead of time.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use aws_lc_rs::signature::{ML_DSA_65_SIGNING, PqdsaKeyPair};
use neurochain_shared::{
    Action, Address, Amount, Genesis, GenesisAccount, Hash, MlDsa65, Output, SIGNATURE_BYTES, Scheme, SecretKey,
    ShardId, Transaction,
};
use neurochain_wallet::intent;

use super::{Options, cores};

pub const SENDERS: usize = 1_000;
const BALANCE: Amount = Amount::from_nro(100_000);

pub struct Payment {
    pub transaction: Transaction,
    /// Each sender keeps to one node, as a wallet does.
    pub sender_index: usize,
}

pub struct Supply {
    /// Signed with aws-lc-rs, which is five times as fast at it.
    senders: Vec<(SecretKey, PqdsaKeyPair)>,
    /// The senders and the other accounts, by shard.
    recipients: Vec<Vec<Address>>,
    outputs: usize,
    cross_shard_percent: u64,
    signed: usize,
    pub ready: VecDeque<Payment>,
}

/// The mean time of one verification, in the fastest of several runs, since noise only ever adds to it.
pub fn verification_time() -> Duration {
    const RUNS: usize = 20;
    const VERIFICATIONS: u32 = 200;
    let (key, message) = (SecretKey::generate(), [7; 150]);
    let signature = MlDsa65.sign(&key, &message);
    let run = |_| {
        let start = Instant::now();
        assert!((0..VERIFICATIONS).all(|_| MlDsa65.verify(key.public_key(), &message, &signature)));
        start.elapsed() / VERIFICATIONS
    };
    (0..RUNS).map(run).min().unwrap_or_default()
}

impl Supply {
    pub fn new(options: &Options) -> Self {
        let sender = |index: usize| {
            let shard = index as ShardId % options.shards;
            let key = SecretKey::generate_where(|address| address.shard(options.shards) == shard);
            let fast = PqdsaKeyPair::from_seed(&ML_DSA_65_SIGNING, key.seed()).expect("any 32 bytes are a seed");
            (key, fast)
        };
        let senders: Vec<_> = (0..SENDERS).map(sender).collect();
        let others = (SENDERS..options.accounts).map(|index| Address::from_key_hash(Hash::of(&index.to_le_bytes())));
        let mut recipients = vec![Vec::new(); options.shards as usize];
        for address in senders.iter().map(|(key, _)| key.address()).chain(others) {
            recipients[address.shard(options.shards) as usize].push(address);
        }
        let (outputs, cross_shard_percent) = (options.outputs, options.cross_shard_percent.into());
        Self { senders, recipients, outputs, cross_shard_percent, signed: 0, ready: VecDeque::new() }
    }

    pub fn accounts(&self) -> Vec<GenesisAccount> {
        self.recipients.iter().flatten().map(|&address| GenesisAccount { address, balance: BALANCE }).collect()
    }

    /// Signs, on every core, until `count` payments are ready.
    pub fn stock(&mut self, genesis: &Genesis, count: usize) {
        let numbers: Vec<_> = (self.signed..).take(count.saturating_sub(self.ready.len())).collect();
        let payments: Vec<_> = std::thread::scope(|scope| {
            let sign =
                |numbers: &[usize]| numbers.iter().map(|number| self.payment(genesis, *number)).collect::<Vec<_>>();
            let shares = numbers.chunks(numbers.len().div_ceil(cores()).max(1));
            let threads: Vec<_> = shares.map(|share| scope.spawn(move || sign(share))).collect();
            threads.into_iter().flat_map(|thread| thread.join().expect("signing does not fail")).collect()
        });
        self.signed += payments.len();
        self.ready.extend(payments);
    }

    /// The senders take turns. Only the first payment of each carries its key.
    fn payment(&self, genesis: &Genesis, number: usize) -> Payment {
        let (sender_index, nonce) = (number % SENDERS, (number / SENDERS) as u64);
        let ((key, fast), shards) = (&self.senders[sender_index], self.recipients.len() as u64);
        let output = |index: usize| {
            let draw = Hash::of_parts(&[&number.to_le_bytes(), &index.to_le_bytes()]);
            let [crossing, hop, account] = [0, 1, 2].map(|at| u64::from_le_bytes(draw.0.as_chunks().0[at]));
            let hop = if crossing % 100 < self.cross_shard_percent { 1 + hop % (shards - 1) } else { 0 };
            let accounts = &self.recipients[((sender_index as u64 + hop) % shards) as usize];
            Output::new(accounts[account as usize % accounts.len()], Amount(1))
        };
        let intent = intent(genesis, key.address(), nonce, Action::Pay((0..self.outputs).map(output).collect()));
        let mut signature = [0; SIGNATURE_BYTES];
        fast.sign(&intent.signing_bytes(), &mut signature).expect("the buffer fits a signature");
        let public_key = (nonce == 0).then(|| key.public_key().clone());
        let transaction =
            signature.as_slice().try_into().and_then(|signature| Transaction::new(intent, public_key, signature));
        Payment { transaction: transaction.expect("the options were checked"), sender_index }
    }
}
