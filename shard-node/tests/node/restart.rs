//! What a stopped node's journal and blocks allow a restart to be.

use std::fs;
use std::process::Command;
use std::sync::Arc;

use neurochain_files::{keep_restart, write_genesis, write_key};
use neurochain_ledger::Survivor;
use neurochain_node::config::{Config, Environment, Settings};
use neurochain_node::restart::{Conflict, Listed, RestartRefusal, adopt, check_home, make};
use neurochain_node::store::{DataDir, Disk, Store};
use neurochain_shared::{Block, Certificate, CertifiedBlock, Restart};
use neurochain_testkit::fixture;
use tempfile::TempDir;

use crate::rig::*;

/// The home of a validator that has stopped.
struct Stopped(TempDir);

impl Stopped {
    /// It starts at the shard's genesis, among the others, and lives through `life`.
    fn after(shard: &Shard, life: impl FnOnce(&mut Node)) -> Self {
        let (data, home) = (Home::new(), TempDir::new().unwrap());
        life(&mut Node::open(&data, shard, settings(shard, US)).among(shard, &OTHERS));
        assert!(
            Command::new("cp").arg("-a").args([data.path(""), home.path().join("data")]).status().unwrap().success()
        );
        write_genesis(&home.path().join("genesis.json"), &shard.fixture.genesis).unwrap();
        fs::create_dir(home.path().join("keys")).unwrap();
        write_key(&home.path().join("keys/consensus.key"), &shard.key(US)).unwrap();
        fs::write(home.path().join("config.toml"), "shard_id = 0").unwrap();
        Self(home)
    }

    fn config(&self) -> Config {
        let environment: Environment = [("", ""); 0].into_iter().collect();
        Config::load(self.0.path(), Settings::default(), &environment).unwrap().0
    }

    fn make(&self, shard: &Shard) -> Restart {
        make(&self.config(), &listed(shard, &[0, US])).unwrap().restart
    }

    fn conflict_with(&self, restart: &Restart) -> Option<Conflict> {
        let conflict = match adopt(&self.config(), restart, true) {
            Err(RestartRefusal::Conflict(conflict)) => Some(conflict),
            other => other.map(|_| None).unwrap(),
        };
        assert_eq!(self.holds(restart), conflict.is_none());
        conflict
    }

    fn holds(&self, restart: &Restart) -> bool {
        self.config().genesis.restarts_of(0).iter().any(|held| **held == *restart)
    }

    fn may_start(&self) -> Result<(), RestartRefusal> {
        let config = self.config();
        let disk: Arc<dyn Disk> = Arc::new(DataDir::lock(&config.data_dir()).unwrap());
        check_home(&config, &Store::open(&disk, &config.genesis, 0, 100)?.1)
    }
}

fn listed(shard: &Shard, places: &[usize]) -> Vec<Listed> {
    places.iter().map(|place| Listed { address: shard.member(*place).address, new_key: None }).collect()
}

fn precommit(node: &mut Node, shard: &Shard, block: &Block) {
    node.submit(&block.body.transactions);
    node.hear_votes(shard.votes(&OTHERS, Prevote, block.header.round, Some(block)));
    node.hear_proposal(shard.proposal(block));
    assert!(node.has_cast(block.header.height, block.header.round, Step::Precommit, Some(block)));
}

#[test]
fn a_restart_keeps_the_block_of_the_highest_precommit_and_has_the_hash_of_one_made_after_its_decision() {
    let shard = Shard::new(4);
    let blocks = [0, 1].map(|round| shard.block_with(round, &[shard.payment(round as usize)]));
    let locked = Stopped::after(&shard, |node| {
        blocks.iter().for_each(|block| precommit(node, &shard, block));
        node.hear_votes(shard.votes(&OTHERS, Prevote, 2, None));
        node.wait(secs(10));
        assert!(node.has_cast(1, 2, Step::Precommit, None));
    });
    let restart = locked.make(&shard);
    let kept = CertifiedBlock { block: blocks[1].clone(), certificate: Certificate::new(1, []) };
    assert_eq!((restart.height(), &restart.precommitted), (2, &Some(kept)));
    assert!(!locked.holds(&restart), "making it adopts nothing");

    let decided = Stopped::after(&shard, |node| node.hear(0, shard.clone().decide(&blocks[1], &OTHERS))).make(&shard);
    assert_eq!((decided.hash(), decided.precommitted), (restart.hash(), None));
}

#[test]
fn no_restart_is_made_for_a_quorum_or_from_a_wrong_list() {
    let shard = Shard::new(4);
    let home = Stopped::after(&shard, |_| {});
    let refusal = |survivors: &[Listed]| make(&home.config(), survivors).unwrap_err().to_string();
    let mut quorum = listed(&shard, &OTHERS);
    assert!(refusal(&quorum).starts_with("no restart is needed"));
    assert!(refusal(&listed(&shard, &[0, 0])).ends_with("is listed twice"));
    let outsider = Listed { address: shard.fixture.user(0, 0).address.validator(), new_key: None };
    assert!(refusal(&[outsider]).contains("is not a registered validator"));

    quorum[0].new_key = Some(fixture::key("spare").public_key().clone());
    let made = make(&home.config(), &quorum).unwrap();
    assert_eq!((made.left_out, made.surviving_percent), (vec![shard.member(US).address], 50));
}

#[test]
fn a_node_adopts_only_a_restart_that_has_each_block_which_may_be_final() {
    let shard = Shard::new(4);
    let (mut next, blocks) = (shard.clone(), [0, 1].map(|round| shard.block(round)));
    next.decide(&blocks[1], &OTHERS);
    // Each is further than the one before.
    let homes = [
        Stopped::after(&shard, |_| {}),
        Stopped::after(&shard, |node| precommit(node, &shard, &blocks[0])),
        Stopped::after(&shard, |node| precommit(node, &shard, &blocks[1])),
        Stopped::after(&shard, |node| node.hear_round(&shard, &blocks[1], &OTHERS)),
        Stopped::after(&shard, |node| {
            node.hear_round(&shard, &blocks[1], &OTHERS);
            precommit(node, &next, &next.block(0));
        }),
    ];
    let restarts = homes.each_ref().map(|home| home.make(&shard));
    let (precommitted, decided) =
        (|height, round| Some(Conflict::Precommitted { height, round }), Some(Conflict::Decided(1)));
    let expected = [
        [None; 5],
        [precommitted(1, 0), None, None, None, None],
        [precommitted(1, 1), precommitted(1, 1), None, None, None],
        [decided, decided, None, None, None],
        [decided, decided, precommitted(2, 0), precommitted(2, 0), None],
    ];
    for (home, expected) in homes.iter().zip(expected) {
        assert_eq!(restarts.each_ref().map(|restart| home.conflict_with(restart)), expected);
        home.may_start().unwrap();
    }
}

#[test]
fn a_restart_is_replaced_only_on_request_and_one_put_in_by_hand_is_checked_at_the_start() {
    let shard = Shard::new(4);
    let idle = Stopped::after(&shard, |_| {});
    let locked = Stopped::after(&shard, |node| precommit(node, &shard, &shard.block(0)));
    let (first, second) = (idle.make(&shard), locked.make(&shard));
    assert_eq!([0, 1].map(|_| adopt(&idle.config(), &first, false).unwrap()), [0, 0]);
    assert!(
        matches!(adopt(&idle.config(), &second, false), Err(RestartRefusal::Replaces(hash)) if hash == first.hash())
    );
    assert!(idle.holds(&first));
    adopt(&idle.config(), &second, true).unwrap();
    assert!(idle.holds(&second) && !idle.holds(&first));

    let mut stripped = first.clone();
    stripped.positions.clear();
    assert!(matches!(adopt(&idle.config(), &stripped, true), Err(RestartRefusal::NotReproduced)));
    assert!(idle.holds(&second));

    let decided = Stopped::after(&shard, |node| node.hear_round(&shard, &shard.block(0), &OTHERS));
    for home in [locked, decided] {
        keep_restart(&home.config().restarts_dir(), &first).unwrap();
        assert!(matches!(home.may_start(), Err(RestartRefusal::Contradicted { .. })));
    }
}

#[test]
fn a_restart_that_has_run_is_not_replaced() {
    let mut shard = Shard::new(4);
    let idle = Stopped::after(&shard, |_| {});
    let (first, second) = (idle.make(&shard), make(&idle.config(), &listed(&shard, &[US])).unwrap().restart);
    shard.fixture.genesis.adopt(first.clone()).unwrap();
    let started = Stopped::after(&shard, |node| assert_eq!(node.height(), 1));
    fs::remove_dir_all(started.config().data_dir().join("state")).unwrap();
    assert!(started.may_start().unwrap_err().to_string().contains("its home no longer holds that"));
    assert_eq!(started.conflict_with(&first), None);
    started.may_start().unwrap();
    assert!(matches!(adopt(&started.config(), &second, true), Err(RestartRefusal::RivalHasRun(_))));
}

#[test]
fn a_node_names_a_restart_that_it_lacks_on_an_honest_validators_word_or_once_it_has_stalled() {
    let (shard, mut node) = four();
    let survivor = Survivor { address: shard.member(0).address, key: shard.member(0).key.clone() };
    let block = shard.state.restart(None, &[survivor]).unwrap().blocks().next().unwrap();
    let names_it =
        |node: &Node| node.replica.health().condition.reason().is_some_and(|it| it.contains("restart adopt"));
    for (peer, is_named) in [(0, false), (1, true)] {
        node.hear(peer, Message::Block(Box::new(block.clone())));
        assert_eq!((names_it(&node), node.height()), (is_named, 0));
    }
    node.disconnect(1);
    assert!(!names_it(&node));
    node.wait(secs(15));
    assert!(names_it(&node));
    node.hear(3, shard.clone().decide(&shard.block(0), &OTHERS));
    node.wait(secs(15));
    assert!(node.height() == 1 && !names_it(&node));
}
