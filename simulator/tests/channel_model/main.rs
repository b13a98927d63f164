//! Every state of a small channel with grants, stops and realignments. docs/simulation.md says what this shows.

mod rules;
mod world;

use std::collections::{HashSet, VecDeque};

use rules::Without;
use world::{Budget, World};

const NOTHING: Budget = Budget { payments: 0, refills: 0, pauses: 0, realignments: 0, forgeries: 0 };

/// The number of states, or the fault that the fewest steps reach, and the state with it.
fn explore(budget: Budget, is_upgraded: bool, without: Option<Without>) -> Result<usize, (&'static str, Box<World>)> {
    let start = World::new(budget, is_upgraded);
    let (mut seen, mut queue) = (HashSet::from([start.clone()]), VecDeque::from([start]));
    while let Some(world) = queue.pop_front() {
        if let Some(fault) = world.fault(without) {
            return Err((fault, Box::new(world)));
        }
        for next in world.successors(without) {
            if !seen.contains(&next) {
                seen.insert(next.clone());
                queue.push_back(next);
            }
        }
    }
    Ok(seen.len())
}

fn check(budgets: &[Budget]) {
    for (&budget, is_upgraded) in budgets.iter().flat_map(|budget| [(budget, false), (budget, true)]) {
        match explore(budget, is_upgraded, None) {
            Ok(states) => println!("{states} states with {budget:?}, upgraded: {is_upgraded}"),
            Err((fault, world)) => panic!("{fault}: {world:#?}"),
        }
    }
}

#[test]
fn every_check_holds_in_every_state_of_the_small_worlds() {
    check(&[
        Budget { payments: 1, refills: 1, pauses: 1, ..NOTHING },
        Budget { payments: 1, realignments: 1, ..NOTHING },
        Budget { forgeries: 3, refills: 1, ..NOTHING },
    ]);
}

#[test]
#[ignore = "takes minutes and some GiB; run it with --release"]
fn every_check_holds_in_every_state_of_the_large_worlds() {
    check(&[
        Budget { payments: 2, refills: 2, pauses: 1, ..NOTHING },
        Budget { payments: 2, realignments: 1, ..NOTHING },
        Budget { payments: 1, refills: 1, pauses: 1, realignments: 2, ..NOTHING },
        Budget { forgeries: 5, refills: 2, realignments: 1, ..NOTHING },
        Budget { payments: 1, forgeries: 2, realignments: 1, ..NOTHING },
    ]);
}

#[test]
fn each_rule_is_needed() {
    let (honest, captured) =
        (Budget { payments: 2, realignments: 1, ..NOTHING }, Budget { forgeries: 4, refills: 1, ..NOTHING });
    let (frozen, overpaid) = ("an honest channel is frozen", "more is paid than the bucket and its refill");
    for (rule, budget, is_upgraded, expected) in [
        (Without::Bouncing, honest, false, frozen),
        (Without::WithheldCursor, honest, true, frozen),
        (Without::FirstObeyingPacket, honest, true, frozen),
        (Without::HoldsUnderTheBrim, captured, false, overpaid),
        (Without::UnansweredCommit, captured, true, overpaid),
        (Without::Generations, honest, false, "the channel is stuck"),
        (Without::WaitingForOpenLocks, honest, false, frozen),
        (Without::RestatedCommits, honest, false, "a transfer does not end exactly once"),
    ] {
        let fault = explore(budget, is_upgraded, Some(rule)).map_err(|(fault, _)| fault);
        assert_eq!(fault, Err(expected), "without {rule:?}");
    }
}
