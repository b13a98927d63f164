//! Which peer to ask for a gap's blocks. They take turns, so that none decides how fast it closes.

use std::collections::BTreeMap;
use std::time::Duration;

use neurochain_shared::Hash;

use super::Gap;
use crate::peer::PeerId;

/// It may be filling the same gap.
const REST_AFTER_LACK: Duration = Duration::from_secs(10);
const REST_AFTER_SILENCE: Duration = Duration::from_secs(60);
const REST_AFTER_LIE: Duration = Duration::from_secs(600);
/// A peer's next turn comes after this many times what its last one took, unless no other is there.
const TURN_FACTOR: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Linked {
    pub peer: PeerId,
    /// Its record goes by this, so that connecting again does not clear it.
    pub key: Hash,
    /// A validator, or a peer that the settings name.
    pub is_member: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Delivered,
    Lacked,
    Silent,
    Lied,
}

#[derive(Default)]
pub struct Sources(BTreeMap<Hash, Source>);

#[derive(Default)]
struct Source {
    has_delivered: bool,
    turn: Duration,
    rests_until: Duration,
    /// By a gap's first height, which stays while the gap shrinks.
    lacks_until: BTreeMap<u64, Duration>,
}

impl Sources {
    /// The newest gap that some peer may have, and that peer. Anyone can connect under many keys, so a stranger that
    /// has delivered nothing comes last.
    pub fn choose<'a>(&mut self, gaps: &'a [Gap], linked: &[Linked], now: Duration) -> Option<(&'a Gap, Linked)> {
        self.0
            .retain(|key, source| source.turn.max(source.rests_until) > now || linked.iter().any(|it| it.key == *key));
        for Linked { key, .. } in linked {
            self.0.entry(*key).or_insert_with(|| Source { turn: now, ..Source::default() });
        }
        let offers = gaps.iter().rev().flat_map(|gap| linked.iter().map(move |peer| (gap, *peer)));
        let due = offers.filter(|(gap, peer)| {
            let source = &self.0[&peer.key];
            source.rests_until <= now && source.lacks_until.get(&gap.first()).is_none_or(|until| *until <= now)
        });
        due.min_by_key(|(_, peer)| (!(peer.is_member || self.0[&peer.key].has_delivered), self.0[&peer.key].turn))
    }

    pub fn note(&mut self, gap: &Gap, asked: Linked, outcome: Outcome, took: Duration, now: Duration) {
        let source = self.0.entry(asked.key).or_default();
        source.turn = now + took * TURN_FACTOR;
        match outcome {
            Outcome::Delivered => source.has_delivered = true,
            Outcome::Lacked => drop(source.lacks_until.insert(gap.first(), now + REST_AFTER_LACK)),
            Outcome::Silent => (source.has_delivered, source.rests_until) = (false, now + REST_AFTER_SILENCE),
            Outcome::Lied => (source.has_delivered, source.rests_until) = (false, now + REST_AFTER_LIE),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: Gap = Gap(1..=9);
    const NEW: Gap = Gap(20..=29);
    const QUICK: Duration = Duration::from_millis(10);

    fn peer(number: u8, is_member: bool) -> Linked {
        Linked { peer: PeerId(number.into()), key: Hash::of(&[number]), is_member }
    }

    #[test]
    fn a_peer_that_lacks_lies_or_is_silent_gives_way_and_is_asked_again_later() {
        let (mut sources, linked, now) = (Sources::default(), [peer(0, false), peer(1, true), peer(2, true)], QUICK);
        for (gap, asked, outcome) in
            [(NEW, 1, Outcome::Lied), (NEW, 2, Outcome::Lacked), (OLD, 2, Outcome::Lacked), (NEW, 0, Outcome::Silent)]
        {
            assert_eq!(sources.choose(&[OLD, NEW], &linked, now), Some((&gap, linked[asked])));
            sources.note(&gap, linked[asked], outcome, QUICK, now);
        }
        assert_eq!(sources.choose(&[OLD, NEW], &linked, now), None);
        assert_eq!(sources.choose(&[OLD, NEW], &linked, now + REST_AFTER_LACK), Some((&NEW, linked[2])));

        assert_eq!(sources.choose(&[NEW], &[], now + REST_AFTER_SILENCE), None);
        let liar_again = [Linked { peer: PeerId(7), ..linked[1] }];
        assert_eq!(sources.choose(&[NEW], &liar_again, now + REST_AFTER_SILENCE), None);
        assert!(sources.choose(&[NEW], &liar_again, now + REST_AFTER_LIE).is_some());
        assert_eq!(sources.0.len(), 1);
    }

    #[test]
    fn quick_peers_share_the_turns_and_a_slow_one_gets_little_of_the_time() {
        let (mut sources, linked) = (Sources::default(), [peer(0, true), peer(1, true), peer(2, true)]);
        let (mut now, mut spent) = (Duration::ZERO, [Duration::ZERO; 3]);
        for _ in 0..10_000 {
            let (gap, asked) = sources.choose(&[NEW], &linked, now).unwrap();
            let took = if asked == linked[0] { 100 * QUICK } else { QUICK };
            now += took;
            spent[asked.peer.0 as usize] += took;
            sources.note(gap, asked, Outcome::Delivered, took, now);
        }
        assert!(spent[0] < now / 8 && spent[1].abs_diff(spent[2]) <= QUICK, "{spent:?}");
    }
}
