//! What every client shares: a shard's history of sets, and the choice among its endpoints.

use std::time::Duration;

use neurochain_shared::{Action, Amount, CertifiedHeader, Failover, SetChange, SetHistory, TrustError};
use neurochain_testkit::fixture::Fixture;

/// A shard's first set, and the changes of its first blocks, of which each changes the set. Only version 1
/// changes it in the very first.
fn changes(count: usize) -> (SetHistory, Vec<SetChange>) {
    let fixture =
        Fixture::builder().version_1().shards(1).validators(1).parameters(|rules| rules.epoch_blocks = 1).build();
    let mut chain = fixture.chain(0);
    for _ in 0..count {
        let stake = fixture.validators(0)[0].owner.act(chain.state(), Action::Stake(Amount::from_nro(1)));
        chain.include(&[stake]).unwrap();
    }
    (SetHistory::new(&fixture.genesis, 0).unwrap(), chain.set_changes().to_vec())
}

#[test]
fn a_retired_set_is_believed_for_its_own_heights_only() {
    let (mut sets, changes) = changes(3);
    assert_eq!(sets.follow(&changes[1]), Err(TrustError::MissingSetChange { signed: 1, trusted: 0 }));
    changes.iter().for_each(|change| assert_eq!(sets.follow(change), Ok(true)));
    assert_eq!((sets.follow(&changes[0]), sets.newest()), (Ok(false), 3));
    changes.iter().for_each(|change| sets.verify(&change.certified).unwrap());

    let CertifiedHeader { mut header, .. } = changes[1].certified.clone();
    header.time_ms += 1;
    // Before its term, a rival of its last header, and after its term.
    for height in 1..=3 {
        header.height = height;
        assert_eq!(sets.check_office(&header), Err(TrustError::OutOfOffice { set: 1, height }));
    }
}

#[test]
fn pruning_keeps_the_first_the_pinned_and_the_recent_sets() {
    let (mut sets, changes) = changes(6);
    changes.iter().for_each(|change| assert_eq!(sets.follow(change), Ok(true)));
    sets.prune(2, 2);
    assert_eq!([0, 1, 2, 3, 4, 5, 6].map(|number| sets.client_at(number).set().id().number), [0, 0, 2, 2, 2, 5, 6]);
    assert!(sets.verify(&changes[2].certified).is_err(), "the end of set 2's term is forgotten");
}

#[test]
fn the_next_endpoint_is_the_one_whose_fault_is_longest_ago() {
    let (mut failover, at) = (Failover::new(4), Duration::from_secs);
    failover.blame(1, "slow", at(1));
    failover.fail_over("dead", at(2));
    assert_eq!((failover.order(), failover.last_fault()), (vec![2, 3, 1, 0], Some((0, &"dead"))));
    failover.prefer(0);
    assert_eq!(failover.order(), [0, 2, 3, 1]);

    let mut only = Failover::new(1);
    only.fail_over((), at(1));
    assert_eq!(only.order(), [0]);
}
