//! A sentry, a validator behind two of them, and a validator that is linked directly.

use neurochain_node::message::{Inquiry, Process, SignedTestimony, Testimony, Word};
use neurochain_node::peer::{PeerId, Tie};
use neurochain_node::replica::Settings;
use neurochain_shared::merkle::Hashed;
use neurochain_shared::{Hash, MlDsa65, SignedVote};

use crate::rig::*;

/// Round 0 of height 1 is this validator's.
const FIRST: usize = 0;
const SENTRIES: [usize; 2] = [STRANGER + 10, STRANGER + 11];

/// An observer among a stranger and all validators, of which `ward` hides behind it.
fn sentry(shard: &Shard, ward: usize) -> Node {
    let mut node =
        Node::new(shard, Settings { keys: Vec::new(), ..settings(shard, 0) }).among(shard, &[0, 1, 2, 3, STRANGER]);
    node.tie(ward, Tie::Ward);
    node.sent.clear();
    node
}

fn hidden(shard: &Shard, entropy: u128) -> Node {
    let mut node = Node::new(shard, Settings { entropy, ..settings(shard, US) }).among(shard, &SENTRIES);
    SENTRIES.iter().for_each(|sentry| node.tie(*sentry, Tie::OurSentry));
    node
}

/// Takes out who was sent such a message, once for each time.
fn receivers(node: &mut Node, is_it: impl Fn(&Message) -> bool) -> Vec<usize> {
    let sent = node.sent.extract_if(.., |(_, message)| is_it(message));
    sent.flat_map(|(peers, _)| peers).map(|peer| peer.0 as usize).collect()
}

/// Who gets the very message after `from` has sent it.
fn passed_to(node: &mut Node, from: usize, message: &Message) -> Vec<usize> {
    node.hear(from, message.clone());
    receivers(node, |sent| sent == message)
}

fn hearsay(shard: &Shard, speaker: usize, word: Word) -> Message {
    Message::Hearsay { speaker: shard.member(speaker).address, word }
}

fn words(node: &Node) -> impl DoubleEndedIterator<Item = &Word> {
    node.messages().filter_map(|message| if let Message::Hearsay { word, .. } = message { Some(word) } else { None })
}

fn last_inquiry(node: &Node) -> Inquiry {
    words(node).rev().find_map(|word| if let Word::Inquiry(asked) = word { Some(asked.clone()) } else { None }).unwrap()
}

fn testimony(shard: &Shard, node: &Node, votes: &[SignedVote]) -> Testimony {
    let Inquiry { nonce, sits_out, .. } = last_inquiry(node);
    let (domain, asker, height) = (shard.state.domain(), shard.member(US).address, shard.state.height());
    Testimony { domain, asker, nonce, height, votes: votes.into(), waits: sits_out, process: None }
}

fn testify(shard: &Shard, node: &mut Node, witnesses: &[usize], votes: &[SignedVote]) {
    for witness in witnesses {
        let signed = testimony(shard, node, votes).sign(&shard.key(*witness), &MlDsa65);
        node.hear(SENTRIES[0], hearsay(shard, *witness, Word::Testimony(Box::new(signed))));
    }
}

fn objection(node: &Node) -> String {
    node.replica.health().not_signing.unwrap_or_default()
}

#[test]
fn a_sentry_passes_its_wards_messages_to_all_and_the_others_to_its_ward_alone() {
    let shard = Shard::new(4);
    let (mut node, payment) = (sentry(&shard, FIRST), |user| vec![shard.payment(user)]);
    let clock = |unix_ms| Word::Clock { unix_ms };
    for (from, reached) in [(FIRST, vec![1, 2, 3, STRANGER]), (1, vec![FIRST])] {
        let vote = Message::Vote(shard.vote(from, Prevote, 0, None));
        assert_eq!(passed_to(&mut node, from, &vote), reached);
        assert_eq!(
            passed_to(&mut node, from, &Message::Transactions { height: 1, transactions: payment(from) }),
            reached
        );
        node.hear(from, Message::Clock { unix_ms: 7 });
        assert_eq!(receivers(&mut node, |sent| *sent == hearsay(&shard, from, clock(7))), reached);
        node.hear(from, Message::Checked { source: 1, headers: Vec::new() });
        let voucher = hearsay(&shard, from, Word::Checked { source: 1, headers: Vec::new() });
        assert_eq!(receivers(&mut node, |sent| *sent == voucher), reached);
    }
}

#[test]
fn a_proposal_goes_on_only_once_the_sentry_could_answer_for_its_block() {
    let shard = Shard::new(4);
    let (mut node, payment) = (sentry(&shard, FIRST), shard.payment(0));
    let proposal = Message::Proposal(Box::new(shard.proposal(&shard.block_with(0, std::slice::from_ref(&payment)))));
    assert_eq!(passed_to(&mut node, FIRST, &proposal), [0; 0]);
    assert_eq!(receivers(&mut node, |sent| matches!(sent, Message::GetTransactions { .. })), [FIRST]);
    node.hear(FIRST, Message::BlockTransactions(vec![payment]));
    assert_eq!(receivers(&mut node, |sent| *sent == proposal), [1, 2, 3, STRANGER]);

    node.connect(&shard, STRANGER + 1);
    assert_eq!(receivers(&mut node, |sent| *sent == proposal), [STRANGER + 1], "a newcomer gets it too");
}

#[test]
fn a_sentry_fetches_a_block_that_its_ward_asks_for() {
    let shard = Shard::new(4);
    let (mut node, block) = (sentry(&shard, US), shard.block(0));
    let request = Message::GetProposal { height: 1, round: 0, block: block.header.hash(), held: Vec::new() };
    for (asker, asked) in [(STRANGER, vec![]), (US, vec![FIRST])] {
        node.hear(asker, request.clone());
        node.wait(ms(200));
        assert_eq!(receivers(&mut node, |sent| *sent == request), asked);
    }
}

#[test]
fn a_stranger_gets_nothing_passed_on_but_what_is_true_and_new() {
    let shard = Shard::new(4);
    let mut node = sentry(&shard, US);
    node.tie(STRANGER, Tie::Ward);
    let vote = shard.vote(1, Prevote, 0, None);
    let forged = Message::Vote(SignedVote { signer: shard.member(3).address, ..vote.clone() });
    let pulse = hearsay(&shard, 1, Word::Clock { unix_ms: 0 });
    let news = [
        Message::Vote(vote),
        Message::Proposal(Box::new(shard.proposal(&shard.block(0)))),
        Message::Transactions { height: 1, transactions: vec![shard.payment(0)] },
    ];
    news.iter().for_each(|message| assert_eq!(passed_to(&mut node, STRANGER, message), [US]));
    for message in news.iter().chain([&forged, &pulse]) {
        node.wait(secs(1));
        assert_eq!(passed_to(&mut node, STRANGER, message), [0; 0]);
    }
    // Its signer may have cause to say it again, but not at once.
    assert_eq!([(); 2].map(|()| passed_to(&mut node, 1, &news[0])), [vec![US], vec![]]);
    assert_eq!(passed_to(&mut node, 3, &pulse), [0; 0], "no validator speaks for another");
}

#[test]
fn a_validator_cannot_flood_a_ward_through_its_sentry_nor_drown_another_validator() {
    let shard = Shard::new(4);
    let mut node = sentry(&shard, US);
    (0..10_000).for_each(|unix_ms| node.hear(1, Message::Clock { unix_ms }));
    let is_hearsay = |sent: &Message| matches!(sent, Message::Hearsay { .. });
    assert!((4_000..4_200).contains(&receivers(&mut node, is_hearsay).len()));
    node.hear(1, hearsay(&shard, 1, Word::Clock { unix_ms: 0 }));
    node.hear(3, Message::Checked { source: 1, headers: vec![Hash::default(); 1_000] });
    node.hear(3, Message::Clock { unix_ms: 0 });
    assert_eq!(receivers(&mut node, is_hearsay), [US]);
}

/// All that a validator sends up to its own proposal to each of its peers, among which is an observer that has this tie.
fn sent_beside(tie: Option<Tie>) -> [Vec<Message>; 3] {
    let mut shard = Shard::repeatable(4);
    let mut node = Node::new(&shard, settings(&shard, US)).among(&shard, &[0, 1, STRANGER]);
    tie.into_iter().for_each(|tie| node.tie(STRANGER, tie));
    for _ in 0..2 {
        node.submit(&[shard.payment(0)]);
        let block = shard.block(0);
        node.hear(STRANGER, hearsay(&shard, 3, Word::Clock { unix_ms: START_MS }));
        node.hear(STRANGER, Message::Vote(shard.vote(3, Prevote, 0, Some(&block))));
        node.hear_round(&shard, &block, &[0, 1]);
        shard.decide(&block, &[0, 1, US]);
    }
    node.wait(secs(1));
    assert!(node.height() == 2 && node.last_proposal().is_some());
    let to = |peer: usize| node.sent.iter().filter(move |(peers, _)| peers.contains(&PeerId(peer as u64)));
    [0, 1, STRANGER].map(|peer| to(peer).map(|(_, message)| message.clone()).collect())
}

#[test]
fn a_directly_linked_validator_sends_not_one_message_more_because_another_hides() {
    let sentry_of_3 = Tie::SentryOf([Shard::repeatable(4).member(3).key.hash()].into());
    let (plain, with_sentry) = (sent_beside(None), sent_beside(Some(sentry_of_3)));
    assert_eq!(plain, with_sentry);
    assert!(plain.iter().flatten().all(|message| !matches!(message, Message::Hearsay { .. })));
    let votes = plain.map(|sent| sent.iter().filter(|message| matches!(message, Message::Vote(_))).count());
    assert_eq!(votes, [5; 3], "its own, and no other's");
}

#[test]
fn a_hidden_proposer_keeps_its_whole_timeout_for_as_long_as_its_own_sentry_passes_its_pulses_on() {
    let shard = Shard::new(4);
    for (principal, is_waited_for) in [(FIRST, true), (1, false)] {
        let mut node = Node::new(&shard, settings(&shard, US)).among(&shard, &[1, 3, SENTRIES[0], SENTRIES[1]]);
        node.tie(SENTRIES[0], Tie::SentryOf([shard.member(FIRST).key.hash()].into()));
        node.tie(SENTRIES[1], Tie::SentryOf([shard.member(principal).key.hash()].into()));
        node.submit(&[shard.payment(0)]);
        for sentry in [0, 1, 1, 1, 1, 1] {
            node.hear(SENTRIES[sentry], hearsay(&shard, FIRST, Word::Clock { unix_ms: START_MS }));
            node.wait(ms(400));
        }
        assert_eq!(node.signed().is_empty(), is_waited_for);
    }
}

#[test]
fn a_hidden_validator_signs_only_on_a_quorums_signed_answers_to_its_own_question() {
    let shard = Shard::new(4);
    let (mut node, earlier) = (hidden(&shard, 1), hidden(&shard, 2));
    node.hear(SENTRIES[0], Message::Proposal(Box::new(shard.proposal(&shard.block(0)))));
    for witness in OTHERS {
        let sign = |testimony: Testimony, signer| testimony.sign(&shard.key(signer), &MlDsa65);
        let damning = sign(testimony(&shard, &node, &[shard.vote(US, Prevote, 0, None)]), witness);
        for signed in [
            SignedTestimony { testimony: testimony(&shard, &node, &[]), ..damning },
            sign(testimony(&shard, &earlier, &[]), witness),
            sign(Testimony { asker: shard.member(witness).address, ..testimony(&shard, &node, &[]) }, witness),
            sign(testimony(&shard, &node, &[]), (witness + 1) % 4),
        ] {
            node.hear(SENTRIES[0], hearsay(&shard, witness, Word::Testimony(Box::new(signed))));
        }
    }
    testify(&shard, &mut node, &[0], &[]);
    node.wait(secs(1));
    assert_eq!((node.signed(), last_inquiry(&node).answered), (vec![], vec![shard.member(0).address]));
    testify(&shard, &mut node, &[1], &[]);
    assert_eq!(node.signed(), [(1, 0, Step::Prevote)]);
}

#[test]
fn a_hidden_validator_takes_its_votes_back_only_while_a_quorum_keeps_saying_that_it_waits() {
    let shard = Shard::new(4);
    for (seconds_of_answers, takes_back) in [(3, false), (14, true)] {
        let (mut node, last) = (hidden(&shard, 1), [shard.vote(US, Prevote, 0, None)]);
        for _ in 0..seconds_of_answers {
            testify(&shard, &mut node, &[0, 1], &last);
            node.wait(secs(1));
        }
        node.wait(secs(60));
        assert_eq!(objection(&node).is_empty(), takes_back, "{}", objection(&node));
    }
}

#[test]
fn a_validator_testifies_to_the_askers_newest_vote_and_only_so_often() {
    let (shard, mut node) = four();
    node.connect(&shard, SENTRIES[0]);
    node.tie(SENTRIES[0], Tie::SentryOf([shard.member(3).key.hash()].into()));
    let newest = shard.vote(3, Prevote, 0, None);
    node.hear_votes([newest.clone()]);
    let inquiry = Word::Inquiry(Inquiry { nonce: Hash::of(b"a"), answered: Vec::new(), sits_out: false });
    (0..100).for_each(|_| node.hear(SENTRIES[0], hearsay(&shard, 3, inquiry.clone())));
    let Some(Word::Testimony(signed)) = words(&node).next() else { panic!("it did not answer") };
    assert!(signed.is_signed_by(&shard.member(US).key, &MlDsa65) && signed.testimony.votes == [newest]);
    assert_eq!(words(&node).count(), 5);
}

fn question(shard: &Shard, asker: usize, number: usize) -> Message {
    let nonce = Hash::of(&number.to_be_bytes());
    hearsay(shard, asker, Word::Inquiry(Inquiry { nonce, answered: Vec::new(), sits_out: false }))
}

fn connect_sentry_of(shard: &Shard, node: &mut Node, peer: usize, validator: usize) {
    node.connect(shard, peer);
    node.tie(peer, Tie::SentryOf([shard.member(validator).key.hash()].into()));
}

#[test]
fn questions_that_one_sentry_makes_up_leave_room_for_those_that_another_brings() {
    let (shard, mut open) = four();
    let (mut between, mut behind) = (sentry(&shard, US), hidden(&shard, 1));
    let is_answer = |sent: &Message| matches!(sent, Message::Hearsay { word: Word::Testimony(_), .. });
    for node in [&mut open, &mut between] {
        SENTRIES.iter().for_each(|peer| connect_sentry_of(&shard, node, *peer, 3));
    }
    for node in [&mut open, &mut between, &mut behind] {
        (1..50).for_each(|number| node.hear(SENTRIES[0], question(&shard, 3, number)));
        node.hear(SENTRIES[1], question(&shard, 3, 0));
    }
    for witness in [&mut open, &mut behind] {
        assert_eq!(receivers(witness, is_answer).last(), Some(&SENTRIES[1]));
    }

    // The two reach a hidden witness over one link.
    let mut behind = hidden(&shard, 1);
    between.messages().for_each(|passed| behind.hear(SENTRIES[0], passed.clone()));
    let Some(Word::Testimony(last)) = words(&behind).next_back() else { panic!("it did not answer") };
    assert_eq!(last.testimony.nonce, Hash::of(&0usize.to_be_bytes()));
}

#[test]
fn a_validator_earns_little_more_room_by_more_sentries_and_none_by_new_ones() {
    let shard = Shard::new(4);
    let (mut node, mut passed) = (sentry(&shard, US), Vec::new());
    for peer in SENTRIES[0]..SENTRIES[0] + 3 {
        connect_sentry_of(&shard, &mut node, peer, 1);
        for number in 0..300 {
            let headers = vec![Hash::of(&(peer * 300 + number).to_be_bytes()); 128];
            node.hear(peer, hearsay(&shard, 1, Word::Checked { source: 1, headers }));
        }
        passed.push(receivers(&mut node, |sent| matches!(sent, Message::Hearsay { .. })).len());
        if peer != SENTRIES[0] {
            node.disconnect(peer);
        }
    }
    assert!(matches!(passed[..], [250..260, 125..130, 0]), "{passed:?}");
}

#[test]
fn deliveries_that_push_each_other_out_of_the_pool_are_not_new_each_time() {
    let shard = Shard::new(4);
    let (mut node, mut source) = (sentry(&shard, US), shard.fixture.chain(1));
    OTHERS.iter().for_each(|checker| node.hear(*checker, Message::Checked { source: 1, headers: Vec::new() }));
    let send = |_| {
        let payment = shard.fixture.user(1, 0).pay(source.state(), shard.fixture.user(0, 0).address, Amount(1));
        source.include(&[payment]).unwrap();
        Message::Delivery { height: 1, delivery: Hashed::new(source.delivery_for(&shard.state).unwrap()) }
    };
    let deliveries: Vec<_> = (0..9).map(send).collect();
    for expected in [8, 0] {
        deliveries.iter().for_each(|delivery| node.hear(STRANGER, delivery.clone()));
        assert_eq!(receivers(&mut node, |sent| matches!(sent, Message::Delivery { .. })).len(), expected);
        node.wait(secs(1));
    }
}

#[test]
fn of_two_hidden_twins_the_younger_stops_whichever_of_them_asks() {
    let shard = Shard::new(4);
    for (started_unix_ms, stops) in [(START_MS - 1, true), (START_MS + 1, false)] {
        let mut node = hidden(&shard, 1);
        testify(&shard, &mut node, &OTHERS, &[]);
        node.wait(secs(40));
        node.sent.clear();
        let inquiry = Inquiry { nonce: Hash::of(b"a twin's"), answered: Vec::new(), sits_out: false };
        node.hear(SENTRIES[0], hearsay(&shard, US, Word::Inquiry(inquiry)));
        let process = Some(Process { started_unix_ms, id: Hash::default() });
        let signed = Testimony { process, ..testimony(&shard, &node, &[]) }.sign(&shard.key(US), &MlDsa65);
        node.hear(SENTRIES[0], hearsay(&shard, US, Word::Testimony(Box::new(signed))));
        assert_eq!(objection(&node).contains("an older process"), stops);
    }
}
