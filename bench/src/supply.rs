//! The benchmark's senders, and their payments, signed ahead of time.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

use aws_lc_rs::signature::{KeyPair, ML_DSA_65_SIGNING, PqdsaKeyPair};
use neurochain_shared::{
    Action, Address, Amount, Genesis, GenesisAccount, Hash, MlDsa65, Output, PublicKey, SIGNATURE_BYTES, Scheme,
    SecretKey, ShardId, Transaction,
};
use neurochain_wallet::intent;

use super::{Options, cores};

const BALANCE: Amount = Amount::from_nro(100_000);

pub struct Payment {
    pub transaction: Transaction,
    /// Each sender keeps to one node, as a wallet does.
    pub sender_index: usize,
    /// It has an output for another shard.
    pub is_transfer: bool,
}

pub struct Supply {
    /// Each key's seed, since the key itself takes kilobytes. aws-lc-rs signs, five times as fast as a wallet does.
    senders: Vec<(Hash, Address)>,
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

pub fn key_pair(seed: &Hash) -> (PqdsaKeyPair, PublicKey) {
    let pair = PqdsaKeyPair::from_seed(&ML_DSA_65_SIGNING, &seed.0).expect("any 32 bytes are a seed");
    let public_key = PublicKey::try_from(pair.public_key().as_ref()).expect("it is a key of ML-DSA-65");
    (pair, public_key)
}

/// Makes one thing for each number, on every core.
pub fn in_parallel<T: Send>(numbers: Range<usize>, make: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let numbers: Vec<_> = numbers.collect();
    std::thread::scope(|scope| {
        let shares = numbers.chunks(numbers.len().div_ceil(cores()).max(1));
        let threads: Vec<_> =
            shares.map(|share| scope.spawn(|| share.iter().map(|number| make(*number)).collect::<Vec<_>>())).collect();
        threads.into_iter().flat_map(|thread| thread.join().expect("keys and signatures do not fail")).collect()
    })
}

impl Supply {
    pub fn new(options: &Options) -> Self {
        let secret = SecretKey::generate();
        let senders = in_parallel(0..options.senders, |index| {
            let seed = |attempt: u64| Hash::of_parts(&[secret.seed(), &index.to_le_bytes(), &attempt.to_le_bytes()]);
            let mut keys = (0..).map(seed).map(|seed| (seed, key_pair(&seed).1.address()));
            let shard = index as ShardId % options.shards;
            keys.find(|(_, address)| address.shard(options.shards) == shard).expect("the attempts never end")
        });
        let others =
            (options.senders..options.accounts).map(|index| Address::from_key_hash(Hash::of(&index.to_le_bytes())));
        let mut recipients = vec![Vec::new(); options.shards as usize];
        for address in senders.iter().map(|(_, address)| *address).chain(others) {
            recipients[address.shard(options.shards) as usize].push(address);
        }
        let (outputs, cross_shard_percent) = (options.outputs, options.cross_shard_percent.into());
        Self { senders, recipients, outputs, cross_shard_percent, signed: 0, ready: VecDeque::new() }
    }

    pub fn accounts(&self) -> Vec<GenesisAccount> {
        self.recipients.iter().flatten().map(|&address| GenesisAccount { address, balance: BALANCE }).collect()
    }

    /// Signs until `count` payments are ready.
    pub fn stock(&mut self, genesis: &Genesis, count: usize) {
        let numbers = self.signed..self.signed + count.saturating_sub(self.ready.len());
        let payments = in_parallel(numbers, |number| payment_of(&self.senders, genesis, number, self.outputs(number)));
        self.signed += payments.len();
        self.ready.extend(payments);
    }

    /// Drops those that are ready, whose nonces the next ones take.
    pub fn set_cross_shard_percent(&mut self, percent: u8) {
        self.signed -= std::mem::take(&mut self.ready).len();
        self.cross_shard_percent = percent.into();
    }

    /// One payment for each list, in the place of those that are ready. All must be sent.
    pub fn pay_lists(&mut self, genesis: &Genesis, lists: &[Vec<Output>]) -> VecDeque<Payment> {
        let first = self.signed - std::mem::take(&mut self.ready).len();
        self.signed = first + lists.len();
        in_parallel(first..self.signed, |number| {
            payment_of(&self.senders, genesis, number, lists[number - first].clone())
        })
        .into()
    }

    fn outputs(&self, number: usize) -> Vec<Output> {
        let (sender_index, shards) = (number % self.senders.len(), self.recipients.len() as u64);
        let output = |index: usize| {
            let draw = Hash::of_parts(&[&number.to_le_bytes(), &index.to_le_bytes()]);
            let [crossing, hop, account] = [0, 1, 2].map(|at| u64::from_le_bytes(draw.0.as_chunks().0[at]));
            let hop = if crossing % 100 < self.cross_shard_percent { 1 + hop % (shards - 1) } else { 0 };
            let accounts = &self.recipients[((sender_index as u64 + hop) % shards) as usize];
            Output::new(accounts[account as usize % accounts.len()], Amount(1))
        };
        (0..self.outputs).map(output).collect()
    }
}

/// The senders take turns. Only the first payment of each carries its key.
pub fn payment_of(senders: &[(Hash, Address)], genesis: &Genesis, number: usize, outputs: Vec<Output>) -> Payment {
    let (sender_index, nonce) = (number % senders.len(), (number / senders.len()) as u64);
    let ((seed, address), shards) = (&senders[sender_index], genesis.spec().shards);
    let (pair, public_key) = key_pair(seed);
    let intent = intent(genesis, *address, nonce, Action::Pay(outputs));
    let mut signature = [0; SIGNATURE_BYTES];
    pair.sign(&intent.signing_bytes(), &mut signature).expect("the buffer fits a signature");
    let public_key = (nonce == 0).then_some(public_key);
    let is_transfer = intent.action.outputs().iter().any(|output| output.to.shard(shards) != intent.domain.shard);
    let transaction =
        signature.as_slice().try_into().and_then(|signature| Transaction::new(intent, public_key, signature));
    Payment { transaction: transaction.expect("the options were checked"), sender_index, is_transfer }
}
