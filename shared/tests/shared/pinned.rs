//! The vectors of docs/encoding.md. Wallets in other languages depend on them, so a change here
//! is a change of protocol.

use neurochain_shared::merkle::{Leaf, Tree};
use neurochain_shared::{
    Account, Action, Amount, Event, Genesis, GenesisAccount, GenesisSpec, GenesisValidator, Hash, Intent, MlDsa65,
    Output, Parameters, SecretKey, Vote, VoteKind, encode,
};
use neurochain_testkit::fixture::Chain;

const PAGE: &str = include_str!("../../../docs/encoding.md");

fn computed() -> Vec<(&'static str, String)> {
    let [alice, bob] = [1, 2].map(|byte| SecretKey::from_seed(&[byte; 32]));
    let (stake, balance) = (Amount::from_nro(10_000), Amount::from_nro(100));
    let genesis = Genesis::new(GenesisSpec {
        protocol: None,
        name: "example".into(),
        shards: 1,
        parameters: Parameters::default(),
        reward_pool: Amount::ZERO,
        validators: vec![GenesisValidator {
            address: bob.address().validator(),
            stake,
            consensus_key: bob.public_key().clone(),
        }],
        accounts: vec![GenesisAccount { address: alice.address(), balance }],
    })
    .unwrap();
    let domain = genesis.network().domain(0);
    let action = Action::Pay(vec![Output { to: bob.address(), amount: Amount(12_500_000), memo: "rent".into() }]);
    let fee = Parameters::default().min_fee(&action);
    let intent = Intent { domain, sender: alice.address(), nonce: 0, fee, last_valid_height: Some(100), action };
    let transaction = intent.sign(&alice, &MlDsa65).unwrap();

    let chain = Chain::new(&genesis, 0);
    let mut block = chain.begin();
    block.add_transaction(&transaction).unwrap();
    let committed = block.finish(1_700_000_000_000).commit();
    let header = &committed.block.header;
    let vote = Vote { domain, height: 1, round: 0, kind: VoteKind::Precommit, block: Some(header.hash()) };
    let paid: &Event = &committed.events[1];
    assert_eq!(Tree::of(&committed.events).root(), header.events_root);

    let proof = committed.state.prove_account(&alice.address());
    let account = Account { balance: Amount(87_498_996), nonce: 1, ..Account::default() };
    assert!(account.is_proven(&alice.address(), &proof, &committed.state.root()));
    vec![
        ("alice", alice.address().to_string()),
        ("alice's shard of 16", alice.address().shard(16).to_string()),
        ("bob", bob.address().to_string()),
        ("genesis hash", genesis.hash().to_string()),
        ("signed bytes", hex::encode(transaction.signing_bytes())),
        ("transaction id", transaction.id().to_string()),
        ("hash of the signature", Hash::of(&transaction.signature().to_bytes()).to_string()),
        ("transaction leaf hash", transaction.leaf_hash().to_string()),
        ("set hash", header.set.hash.to_string()),
        ("header", hex::encode(encode(header))),
        ("header hash", header.hash().to_string()),
        ("precommit", hex::encode(vote.signing_bytes())),
        ("proven event", hex::encode(encode(&Tree::of(&committed.events).prove(1, paid.clone())))),
        ("state root", committed.state.root().to_string()),
        ("alice's state proof", hex::encode(encode(&proof))),
    ]
}

#[test]
fn the_documented_vectors_are_what_the_code_gives() {
    let mut expected = String::new();
    for (name, value) in computed() {
        expected += &format!("{name}:\n");
        for line in value.as_bytes().chunks(96) {
            expected += &format!("  {}\n", str::from_utf8(line).unwrap());
        }
    }
    assert!(PAGE.contains(&expected), "the code now gives:\n{expected}");
}
