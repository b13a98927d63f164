use std::time::Duration;

use neurochain_shared::{Allowance, Amount, ChannelState, Hash, SetId, ShardId, Total};

use super::end::Progress;
use super::resume::Ends;
use super::{Agreement, ChannelEnd, Objection, WatchedEnd, agreement};

pub const LIMIT: Amount = Amount::from_nro(1_000);

/// A healthy end that has exchanged five packets each way, with a block each second.
pub fn end(shard: ShardId, height: u64) -> ChannelEnd {
    let (set, full) = (SetId { number: 3, hash: Hash::default() }, Some(Allowance { limit: LIMIT, available: LIMIT }));
    let progress = Progress {
        sent: 5,
        received: 5,
        received_hash: Some(Hash::of(b"packet 5")),
        withheld: 0,
        generation: 0,
        awaits_restatement: false,
        grant: LIMIT.into(),
        granted: LIMIT.into(),
        own_set: set,
        trusted_set: set,
    };
    let (time_ms, progress) = (height * 1_000, Some(progress));
    ChannelEnd {
        shard,
        height,
        time_ms,
        is_ok: true,
        outgoing: full,
        incoming: full,
        progress,
        ..ChannelEnd::default()
    }
}

pub fn progress(end: &mut ChannelEnd) -> &mut Progress {
    end.progress.as_mut().unwrap()
}

pub fn begin(end: &mut ChannelEnd, generation: u64) {
    let it = progress(end);
    (it.generation, it.awaits_restatement, it.received_hash) = (generation, true, None);
    (it.grant, it.granted) = (Total(0), Total(0));
}

/// Shard 0's view after five seconds and five blocks, with `change` made to both looks.
fn watch(change: impl Fn(&mut ChannelEnd, &mut ChannelEnd)) -> Ends {
    let [first, last] = [10, 15].map(|height| {
        let (mut ours, mut theirs) = (end(0, height), end(1, height));
        change(&mut ours, &mut theirs);
        [ours, theirs]
    });
    let watched = |index: usize| WatchedEnd { first: &first[index], last: &last[index] };
    let agreement = agreement(watched(0), watched(1), Duration::from_secs(5));
    let [ours, theirs] = last;
    Ends { ours, theirs: Some(theirs), agreement }
}

#[track_caller]
fn evidence(change: impl Fn(&mut ChannelEnd, &mut ChannelEnd)) -> String {
    let Agreement::Disputed(dispute) = watch(change).agreement else { panic!("there is no dispute") };
    assert!(dispute.cause().starts_with("shard 0 was rolled back"), "{}", dispute.cause());
    dispute.packets.or(dispute.set).unwrap()
}

#[test]
fn a_rollback_shows_in_whatever_it_has_lost() {
    assert_eq!(watch(|_, _| {}).agreement, Agreement::Agreed);
    assert!(evidence(|ours, _| progress(ours).sent = 3).ends_with("received 5 packets, and shard 0 has sent 3"));
    assert!(evidence(|ours, _| progress(ours).received = 4).ends_with("5 packets, and has now received 4"));
    let resent = |ours: &mut ChannelEnd, _: &mut _| ours.outstanding_hashes = [(5, Hash::of(b"another"))].into();
    assert!(evidence(resent).contains("another packet 5"));
    assert!(evidence(|ours, _| progress(ours).own_set.number = 2).contains("set 3"));
    assert!(evidence(|_, theirs| progress(theirs).trusted_set.hash = Hash::of(b"forged")).contains("set 3"));
    assert!(evidence(|_, theirs| progress(theirs).generation = 1).contains("no record"));
    let midway = |ours: &mut _, theirs: &mut _| (begin(ours, 1), progress(theirs).generation = 1).0;
    assert!(evidence(midway).contains("no record"));
    let of_first_release = |ours: &mut ChannelEnd, theirs: &mut ChannelEnd| {
        (ours.progress, theirs.credited_total) = (None, Total(1));
    };
    assert!(evidence(of_first_release).contains("has credited"));
}

#[test]
fn a_node_that_lags_or_was_read_first_is_no_rollback() {
    let short = |lag: fn(&mut ChannelEnd)| watch(|ours, _| (progress(ours).sent = 3, lag(ours)).1).agreement;
    assert!(matches!(short(|ours| ours.time_ms -= 6_000), Agreement::Doubtful(_)), "it trails");
    assert!(matches!(short(|ours| ours.height = 10), Agreement::Doubtful(_)), "it is cut off");
    assert!(matches!(short(|ours| ours.is_ok = false), Agreement::Doubtful(_)), "it syncs");
    // In each look, they have received a packet more than we had sent when we were read.
    let raced = watch(|ours, theirs| (progress(ours).sent, progress(theirs).received) = (ours.height, ours.height + 1));
    assert_eq!(raced.agreement, Agreement::Agreed);
}

#[test]
fn every_voter_of_both_shards_picks_the_same_generation_and_a_late_one_picks_none() {
    let picks = |change: &dyn Fn(&mut ChannelEnd, &mut ChannelEnd)| {
        let mirrored = watch(|ours, theirs| change(theirs, ours));
        [watch(change), mirrored].map(|ends| ends.generation_to_begin(true).unwrap())
    };
    assert_eq!(picks(&|one, _| progress(one).sent = 3), [Some(1); 2]);
    assert_eq!(picks(&|one, _| one.state = ChannelState::Frozen), [Some(1); 2]);
    assert_eq!(picks(&|one, other| (progress(one).sent = 3, begin(other, 1)).1), [Some(1), None]);
    assert_eq!(picks(&|one, other| (one.state = ChannelState::Frozen, begin(other, 1)).1), [Some(1), None]);
    assert_eq!(picks(&|one, other| (progress(one).sent = 3, begin(one, 1), begin(other, 1)).1), [None; 2]);
    assert_eq!(picks(&|one, other| (progress(one).generation, progress(other).generation) = (1, 1)), [None; 2]);
    assert_eq!(picks(&|_, other| progress(other).generation = 1), [Some(2); 2], "rolled back past a realignment");
}

#[test]
fn a_plain_vote_is_refused_where_the_ends_disagree_and_goes_ahead_where_nobody_knows() {
    let plain = |ends: Ends| ends.generation_to_begin(false);
    assert_eq!(plain(watch(|ours, _| ours.state = ChannelState::Paused)), Ok(None));
    assert!(matches!(plain(watch(|_, theirs| progress(theirs).sent = 3)), Err(Objection::MustRealign(_))));
    assert!(matches!(plain(watch(|_, theirs| begin(theirs, 1))), Err(Objection::MustRealign(_))));
    let alone = || Ends { theirs: None, ..watch(|_, _| {}) };
    assert_eq!((plain(alone()), alone().generation_to_begin(true)), (Ok(None), Ok(Some(1))));
    assert_eq!(watch(|_, theirs| theirs.incoming = None).generation_to_begin(true), Err(Objection::Version1(1)));
}
