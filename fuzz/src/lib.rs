//! What the targets share: a small network whose chain gives each its valid first inputs.

use std::fs;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use neurochain_ledger::{Committed, replay};
use neurochain_node::replica::{BlockWrite, Decided, Effects};
use neurochain_node::store::{Disk, Store};
use neurochain_shared::merkle::Hashed;
use neurochain_shared::{Action, Amount, Governed, Output, Transaction};
use neurochain_testkit::fixture::{self, Chain, Fixture, double_sign};

/// Under `cargo fuzz`, a simulated network takes any signature, so that altered inputs reach the rules.
pub static FIXTURE: LazyLock<Fixture> = LazyLock::new(|| {
    Fixture::builder().validators(1).users(1).simulated().parameters(|rules| rules.epoch_blocks = 2).build()
});

/// One of each kind, each valid in form as shard 0's first transaction.
pub fn transactions() -> Vec<Transaction> {
    let (chain, owner) = (FIXTURE.chain(0), &FIXTURE.validators(0)[0].owner);
    let key = owner.consensus_key(&FIXTURE.network(), &fixture::key("new"));
    let output = |shard| Output { memo: "rent é".into(), ..Output::new(FIXTURE.user(shard, 0).address, Amount(5)) };
    let actions = [
        Action::Pay(vec![output(0), output(1)]),
        Action::Stake(Amount(1)),
        Action::Unbond(Amount(1)),
        Action::Vote { parameter: Governed::JailBlocks, value: 5 },
        Action::ReplaceKey(key.clone()),
        Action::Report(double_sign(&FIXTURE.network(), &chain.state().set().members()[0], 1).into()),
        Action::Register { key, stake: Amount(1) },
    ];
    actions.map(|action| owner.act(chain.state(), action)).into()
}

/// Shard 1, with a change of its set and a transfer to shard 0.
pub fn peer_chain() -> Chain {
    let (mut chain, owner) = (FIXTURE.chain(1), &FIXTURE.validators(1)[0].owner);
    chain.include(&[owner.act(chain.state(), Action::Stake(Amount(1)))]).unwrap();
    chain.advance(1);
    chain.include(&[owner.pay(chain.state(), FIXTURE.user(0, 0).address, Amount(1))]).unwrap();
    chain
}

/// Shard 0's first blocks: a delivery with a payment, a stake that changes the set, evidence, and nothing.
pub fn blocks() -> Vec<Arc<Decided>> {
    let (mut chain, owner) = (FIXTURE.chain(0), &FIXTURE.validators(0)[0].owner);
    let decide = |height| {
        let (mut block, state) = (chain.begin(), chain.state());
        match height {
            1 => {
                block.add_delivery(Hashed::new(peer_chain().delivery_for(state).unwrap())).unwrap();
                block.add_transaction(&transactions()[0]).unwrap();
            }
            2 => block.add_transaction(&owner.act(state, Action::Stake(Amount(1)))).unwrap(),
            3 => block.add_evidence(Hashed::new(double_sign(state.network(), &state.set().members()[0], 1))).unwrap(),
            _ => {}
        }
        let committed: Committed = chain.commit(block);
        Arc::new(Decided { committed, certificate: chain.tip().unwrap().certificate.clone() })
    };
    (1..=4).map(decide).collect()
}

/// Writes blocks to an empty disk as a node of shard 0 does.
pub fn store(disk: &Arc<dyn Disk>, blocks: &[Arc<Decided>]) -> Store {
    let (mut store, _) = Store::open(disk, &FIXTURE.genesis, 0, 100).unwrap();
    for decided in blocks {
        let committed = replay(&store.archive.view().state, &decided.committed.block).unwrap().commit();
        let body = BlockWrite::Body(committed.block.clone().into());
        let decided = Decided { committed, certificate: decided.certificate.clone() };
        let blocks = vec![body, BlockWrite::Decision(Arc::new(decided))];
        let (_, decisions) = store.writer.persist(Effects { blocks, ..Effects::default() }).unwrap();
        store.archive.append(&decisions).unwrap();
    }
    store
}

/// Puts valid inputs where `cargo fuzz run` looks for a target's corpus.
pub fn seed(target: &str, inputs: impl IntoIterator<Item = Vec<u8>>) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target);
    fs::create_dir_all(&folder).unwrap();
    for (number, input) in inputs.into_iter().enumerate() {
        fs::write(folder.join(format!("seed-{number}")), input).unwrap();
    }
}
