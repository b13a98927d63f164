//! The remote signer's rules against hostile requests, and real replicas that sign through it.

use std::collections::{BTreeMap, VecDeque};

use neurochain_ledger::Survivor;
use neurochain_node::health::SignerHealth;
use neurochain_node::message::VoteProof;
use neurochain_node::replica::{Settings, SignerNews};
use neurochain_node::signer::{Answer, Errand, Handover, Keep, Record, Request, Signatory, Signed};
use neurochain_shared::{
    Block, CertifiedHeader, Hash, ProtocolVersion, SetChange, ValidatorSet, Vote, VoteKind, decode, encode,
};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::rig::*;

/// The signer of [`US`], with a disk that has only what it was told to keep.
struct Signer {
    signatory: Signatory,
    disk: Vec<u8>,
    handover: Option<Box<Handover>>,
}

impl Signer {
    fn new(shard: &Shard) -> Self {
        Self::on(shard, encode(&Record::default()), None)
    }

    fn on(shard: &Shard, disk: Vec<u8>, handover: Option<Box<Handover>>) -> Self {
        let (keys, record) = (vec![shard.key(US)], decode(&disk).unwrap());
        let signatory = Signatory::new(&shard.fixture.genesis, 0, keys, record, handover.as_deref());
        Self { signatory: signatory.unwrap(), disk, handover }
    }

    fn kill(&mut self, shard: &Shard) {
        *self = Self::on(shard, self.disk.clone(), self.handover.take());
    }

    /// Stops it, runs `signer sign-from`, and starts it.
    fn sign_from(&mut self, shard: &Shard, height: u64) {
        let mut record: Record = decode(&self.disk).unwrap();
        record.first_height = height;
        self.disk = encode(&record);
        self.kill(shard);
    }

    fn ask(&mut self, request: Request) -> Answer {
        let (answer, keep) = self.signatory.answer(decode(&encode(&request)).unwrap());
        match keep {
            Keep::Nothing => {}
            Keep::Record => self.disk = encode(self.signatory.record()),
            Keep::Change(handover) => self.handover = Some(handover),
        }
        answer
    }

    /// The value that it signs.
    #[track_caller]
    fn cast(&mut self, request: Request) -> Option<Hash> {
        match signed(self.ask(request)) {
            Ok(Signed::Vote(signed)) => signed.vote.block,
            other => panic!("{other:?}"),
        }
    }

    #[track_caller]
    fn refuses(&mut self, request: Request, cause: &str) {
        let (before, answer) = (self.disk.clone(), self.ask(request));
        assert!(matches!(&answer, Answer::Refused(reason) if reason.contains(cause)), "{answer:?}");
        assert_eq!(self.disk, before);
    }

    /// Does the node's next errand, as its runtime would. `None` if there is none.
    fn serve(&mut self, node: &mut Node) -> Option<Option<Signed>> {
        let Errand { tip, request } = node.requests.take()?;
        let requests = tip.map(|tip| Request::Decided(tip.into())).into_iter().chain(request);
        let mut answers = requests.map(|request| self.ask(request)).inspect(|answer| {
            assert!(!matches!(answer, Answer::Refused(reason) if reason.contains("too few")), "a node proves its round")
        });
        Some(answers.find_map(|answer| signed(answer).ok()))
    }

    fn serve_all(&mut self, node: &mut Node) {
        while let Some(signed) = self.serve(node) {
            signed.into_iter().for_each(|signed| node.hear_signer(SignerNews::Signed(signed)));
        }
    }
}

fn signed(answer: Answer) -> Result<Signed, Answer> {
    if let Answer::Signed(signed) = answer { Ok(*signed) } else { Err(answer) }
}

fn proof(shard: &Shard, kind: ProofKind, round: u32, block: Option<&Block>) -> Option<VoteProof> {
    Some(VoteProof { kind, height: shard.height(), round, votes: shard.votes(&OTHERS, Prevote, round, block) })
}

/// With the proofs that an honest node would have, but for one that frees it from a lock.
fn vote(shard: &Shard, kind: VoteKind, round: u32, block: Option<&Block>) -> Request {
    let reached = proof(shard, ProofKind::RoundReached, round.saturating_sub(1), None).filter(|_| round > 1);
    let polka = block.filter(|_| kind == Precommit).and_then(|_| proof(shard, ProofKind::Polka, round, block));
    Request::Vote { vote: shard.vote(US, kind, round, block).vote, reached, polka }
}

fn bare(vote: Vote) -> Request {
    Request::Vote { vote, reached: None, polka: None }
}

fn tip(shard: &Shard) -> Request {
    let last = shard.decided.last().unwrap().clone();
    Request::Decided(CertifiedHeader { header: last.block.header, certificate: last.certificate }.into())
}

fn hash(block: &Block) -> Option<Hash> {
    Some(block.header.hash())
}

fn keyless(shard: &Shard) -> Settings {
    Settings { keys: Vec::new(), ..settings(shard, US) }
}

fn with_signer(mut node: Node, shard: &Shard) -> Node {
    node.hear_signer(SignerNews::Keys(vec![shard.member(US).key.clone()]));
    node
}

#[test]
fn a_step_gets_its_first_answer_again_whatever_is_asked_also_after_a_kill() {
    let shard = Shard::new(4);
    let (mut signer, first, second) = (Signer::new(&shard), shard.block(5), shard.block_with(5, &[shard.payment(0)]));
    let propose = |block| Request::Proposal {
        proposal: shard.proposal(block).signed.proposal,
        reached: proof(&shard, ProofKind::RoundReached, 4, None),
    };
    let asked = [propose(&first), vote(&shard, Prevote, 5, Some(&first)), vote(&shard, Precommit, 5, Some(&first))];
    let answers = asked.clone().map(|request| signer.ask(request));
    assert!(answers.iter().all(|answer| matches!(answer, Answer::Signed(_))), "{answers:?}");
    signer.kill(&shard);
    assert!(matches!(signer.ask(propose(&second)), Answer::At(_)));
    assert_eq!(signer.ask(vote(&shard, Prevote, 5, Some(&second))), answers[1]);
    assert_eq!(signer.ask(vote(&shard, Precommit, 5, None)), answers[2]);
    assert_eq!(asked.map(|request| signer.ask(request)), answers);
}

#[test]
fn a_hostile_node_cannot_take_the_record_where_the_shard_has_not_been() {
    let mut shard = Shard::new(4);
    let (mut signer, block) = (Signer::new(&shard), shard.block(0));
    let honest = shard.vote(US, Prevote, 0, Some(&block)).vote;
    signer.refuses(bare(Vote { height: u64::MAX, ..honest }), "no certificate");
    signer.refuses(bare(Vote { height: 2, ..honest }), "no certificate");
    signer.refuses(bare(Vote { round: u32::MAX, ..honest }), "too few votes of the round before");
    signer.refuses(bare(Vote { kind: Precommit, ..honest }), "quorum of prevotes");
    signer.refuses(bare(Vote { domain: shard.state.network().domain(1), ..honest }), "shard");
    signer.refuses(Request::Proposal { proposal: shard.proposal(&block).signed.proposal, reached: None }, "another");
    let own_word =
        VoteProof { kind: ProofKind::RoundReached, height: 1, round: 1, votes: shard.votes(&[US], Prevote, 1, None) };
    signer.refuses(Request::Vote { vote: Vote { round: 2, ..honest }, reached: Some(own_word), polka: None }, "power");
    let mut forged = shard.clone();
    forged.decide(&block, &[0, US]);
    signer.refuses(tip(&forged), "cannot follow");
    let note = forged.state.note_for(shard.member(US).key.hash(), ProtocolVersion(3)).unwrap();
    signer.refuses(Request::Note(note), "no certificate");
    assert_eq!(signer.cast(bare(honest)), hash(&block));

    // Nor back to where it has been, although a new process has yet to see a certificate.
    shard.decide(&block, &OTHERS);
    signer.ask(tip(&shard));
    assert!(matches!(signed(signer.ask(Request::Note(note))), Ok(Signed::Note(_))));
    assert_eq!(signer.cast(vote(&shard, Prevote, 0, None)), None);
    shard.decide_empty(1, &OTHERS);
    signer.ask(tip(&shard));
    assert_eq!(signer.cast(vote(&shard, Prevote, 0, None)), None);
    signer.kill(&shard);
    assert!(matches!(signer.ask(bare(Vote { block: None, ..honest })), Answer::At(_)));
}

#[test]
fn the_votes_of_a_validator_with_half_the_stake_do_not_take_it_to_the_next_round() {
    let shard = Shard::new(2);
    let mut signer = Signatory::new(&shard.fixture.genesis, 0, vec![shard.key(0)], Record::default(), None).unwrap();
    for (round, voters, of_round, is_signed) in [(2, &[0][..], 1, false), (2, &[0, 1], 1, true), (5, &[1], 5, true)] {
        let votes = shard.votes(voters, Prevote, of_round, None);
        let reached = Some(VoteProof { kind: ProofKind::RoundReached, height: 1, round: of_round, votes });
        let vote = shard.vote(0, Prevote, round, None).vote;
        let (answer, _) = signer.answer(Request::Vote { vote, reached, polka: None });
        assert_eq!(signed(answer).is_ok(), is_signed, "{voters:?} in round {of_round}");
    }
}

#[test]
fn a_standby_can_finish_a_height_that_only_a_lost_node_saw_decided() {
    for changes_set in [false, true] {
        let shard = Shard::new(4);
        let (mut signer, mut block, other) = (Signer::new(&shard), shard.block(0), shard.block(1));
        // In this set, the others' votes would prove nothing.
        let next = ValidatorSet::new(1, false, shard.state.set().members()[US..].to_vec()).unwrap();
        if changes_set {
            block.header.next_set = next.id();
        }
        signer.cast(vote(&shard, Precommit, 0, Some(&block)));
        let certificate = shard.certify(&block, &[0, 1, US]).certificate;
        let certified = CertifiedHeader { header: block.header.clone(), certificate };
        signer.ask(match changes_set {
            true => Request::Follow(SetChange { certified, next }.into()),
            false => Request::Decided(certified.into()),
        });
        signer.cast(bare(Vote { height: 2, ..shard.vote(US, Prevote, 0, None).vote }));

        for round in [2, 4] {
            assert_eq!(signer.cast(vote(&shard, Precommit, 0, None)), hash(&block));
            assert_eq!(signer.cast(vote(&shard, Prevote, round, Some(&other))), None, "it is still locked");
            assert_eq!(signer.cast(vote(&shard, Prevote, round + 1, Some(&block))), hash(&block));
            signer.kill(&shard);
        }
    }
}

#[test]
fn it_signs_after_a_restart_that_it_has_adopted_and_nothing_new_up_to_it() {
    let mut shard = Shard::new(4);
    let (mut signer, stalled) = (Signer::new(&shard), shard.vote(US, Prevote, 0, None).vote);
    signer.cast(bare(stalled));
    let survivor = Survivor { address: shard.member(US).address, key: shard.member(US).key.clone() };
    let restart = shard.state.restart(None, &[survivor]).unwrap();
    let follow = Request::Follow(restart.proof_for(1).unwrap().set_change().into());
    signer.refuses(follow.clone(), "restarts/ folder");
    shard.fixture.genesis.adopt(restart).unwrap();
    signer.kill(&shard);
    signer.refuses(bare(Vote { round: 1, ..stalled }), "starts anew after height 1");
    signer.ask(follow);
    signer.refuses(bare(Vote { round: 1, ..stalled }), "starts anew after height 1");
    assert_eq!(signer.cast(bare(Vote { height: 2, ..stalled })), None);
}

#[test]
fn a_node_that_lacks_the_lock_gets_nil_until_it_shows_a_later_quorum() {
    let shard = Shard::new(4);
    let (mut signer, locked, other) = (Signer::new(&shard), shard.block(1), shard.block(0));
    assert_eq!(signer.cast(vote(&shard, Precommit, 1, Some(&locked))), hash(&locked));
    // Far enough for the precommit itself to leave the record.
    assert_eq!(signer.cast(vote(&shard, Prevote, 30, Some(&locked))), hash(&locked));
    signer.kill(&shard);
    assert!(matches!(signer.ask(vote(&shard, Precommit, 1, None)), Answer::At(_)));
    for (round, polka_round, cast) in [(31, None, None), (32, Some(0), None), (33, Some(2), hash(&other))] {
        let Request::Vote { vote, reached, .. } = vote(&shard, Prevote, round, Some(&other)) else { unreachable!() };
        let polka = polka_round.and_then(|round| proof(&shard, ProofKind::Polka, round, Some(&other)));
        assert_eq!(signer.cast(Request::Vote { vote, reached, polka }), cast, "round {round}");
    }
    assert_eq!(signer.cast(vote(&shard, Precommit, 30, Some(&locked))), None, "a later prevote is out");
}

#[test]
fn a_vote_of_its_key_that_it_did_not_sign_stops_it_and_closes_that_height() {
    let mut shard = Shard::new(4);
    let (mut signer, block) = (Signer::new(&shard), shard.block(0));
    signer.cast(vote(&shard, Prevote, 0, None));
    for harmless in [shard.vote(US, Prevote, 0, None), shard.vote(0, Precommit, 0, None)] {
        assert!(matches!(signer.ask(Request::Seen(harmless)), Answer::At(_)));
    }
    let mut node = with_signer(Node::new(&shard, keyless(&shard)), &shard);
    node.greet(&shard, 0, vec![shard.vote(US, Precommit, 0, Some(&block))]);
    signer.serve_all(&mut node);
    signer.refuses(vote(&shard, Precommit, 0, None), "stop any other process");
    signer.kill(&shard);
    signer.refuses(vote(&shard, Precommit, 0, None), "only from height 2");
    shard.decide(&block, &OTHERS);
    signer.ask(tip(&shard));
    assert_eq!(signer.cast(vote(&shard, Prevote, 0, None)), None);
}

#[test]
fn a_height_that_a_twin_closed_can_be_opened_again_and_the_twins_votes_then_bind_the_signer() {
    let mut shard = Shard::new(4);
    let mut node = with_signer(Node::new(&shard, keyless(&shard)), &shard).among(&shard, &OTHERS);
    let first = shard.block(0);
    node.hear(0, shard.decide(&first, &OTHERS));
    let (mut signer, block, other) = (Signer::new(&shard), shard.block(0), shard.block(1));
    node.hear_votes([shard.vote(US, Precommit, 0, Some(&block)), shard.vote(US, Precommit, 1, None)]);
    signer.serve_all(&mut node);
    signer.refuses(vote(&shard, Prevote, 2, None), "stop any other process");

    signer.sign_from(&shard, 2);
    node.requests.start_over();
    signer.serve_all(&mut node);
    assert_eq!(signer.cast(vote(&shard, Precommit, 0, None)), hash(&block));
    assert!(matches!(signer.ask(vote(&shard, Prevote, 1, None)), Answer::At(_)), "the twin may have voted there");
    assert_eq!(signer.cast(vote(&shard, Prevote, 2, Some(&other))), None);
    assert_eq!(signer.cast(vote(&shard, Prevote, 3, Some(&block))), hash(&block));
    signer.ask(Request::Seen(shard.vote(US, Prevote, 4, None)));
    signer.refuses(vote(&shard, Precommit, 4, None), "stop any other process");
}

#[test]
fn after_a_lost_record_a_replay_does_not_get_the_vote_that_the_signer_once_replaced() {
    let (shard, home) = (Shard::new(4), Home::new());
    let (mut signer, block) = (Signer::new(&shard), shard.block(0));
    signer.cast(vote(&shard, Prevote, 0, None));
    let mut node = with_signer(Node::open(&home, &shard, keyless(&shard)), &shard).among(&shard, &[0, 1]);
    node.hear_proposal(shard.proposal(&block));
    signer.serve_all(&mut node);
    assert!(node.has_cast(1, 0, Step::Prevote, None));

    let mut signer = Signer::new(&shard);
    let mut node = with_signer(node.reopen(&home, &shard, |_| {}), &shard).among(&shard, &[0, 1]);
    signer.serve_all(&mut node);
    signer.sign_from(&shard, 1);
    assert_eq!(signer.cast(vote(&shard, Prevote, 0, Some(&block))), None);
}

#[test]
fn a_peer_that_shows_one_vote_again_and_again_crowds_out_no_request() {
    let shard = Shard::new(4);
    let mut node = with_signer(Node::new(&shard, keyless(&shard)), &shard).among(&shard, &OTHERS);
    node.hear_proposal(shard.proposal(&shard.block(0)));
    let standbys = shard.vote(US, Precommit, 0, None);
    (STRANGER..STRANGER + 9).for_each(|peer| node.greet(&shard, peer, vec![standbys.clone(); 16]));
    let asked: Vec<_> = std::iter::from_fn(|| node.requests.take()).filter_map(|errand| errand.request).collect();
    assert_eq!(asked.iter().filter(|request| matches!(request, Request::Seen(_))).count(), 1);
    assert!(asked.iter().any(|request| matches!(request, Request::Vote { .. })));
}

#[test]
fn a_node_follows_while_its_signer_is_away_says_so_and_then_votes_at_the_present_height() {
    let mut shard = Shard::new(4);
    let mut node = with_signer(Node::new(&shard, keyless(&shard)), &shard).among(&shard, &OTHERS);
    node.hear_signer(SignerNews::Health(SignerHealth { connected: false, reason: Some("it is away".into()) }));
    let block = shard.block(0);
    node.hear_round(&shard, &block, &OTHERS);
    shard.decide(&block, &OTHERS);
    let health = node.replica.health();
    assert_eq!((health.height, health.condition, health.not_signing), (1, Condition::Ok, Some("it is away".into())));

    let (mut signer, next) = (Signer::new(&shard), shard.block(0));
    node.hear_proposal(shard.proposal(&next));
    assert!(!node.messages().any(|message| matches!(message, Message::Vote(_))));
    signer.serve_all(&mut node);
    assert!(node.has_cast(1, 0, Step::Precommit, Some(&block)), "a late precommit still counts");
    assert!(node.has_cast(2, 0, Step::Prevote, Some(&next)));
}

#[test]
fn a_node_that_is_killed_before_an_answer_asks_again_and_keeps_its_lock() {
    let (shard, home) = (Shard::new(4), Home::new());
    let (mut signer, block) = (Signer::new(&shard), shard.block(0));
    let mut node = with_signer(Node::open(&home, &shard, keyless(&shard)), &shard).among(&shard, &[0, 1]);
    node.hear_proposal(shard.proposal(&block));
    node.hear_votes(shard.votes(&[0, 1], Prevote, 0, Some(&block)));
    let prevote = signer.serve(&mut node).unwrap().unwrap();
    assert!(node.requests.take().is_none(), "its own prevote counts only once it is signed");
    node.hear_signer(SignerNews::Signed(prevote));
    assert!(signer.serve(&mut node).unwrap().is_some());

    let mut node = with_signer(node.reopen(&home, &shard, |_| {}), &shard).among(&shard, &[0, 1]);
    signer.serve_all(&mut node);
    assert!(node.has_cast(1, 0, Step::Precommit, Some(&block)));
    node.hear_votes(shard.votes(&[0, 1], Precommit, 0, Some(&block)));
    assert_eq!(node.height(), 1);
}

/// One validator is down, so each block needs the signer. Its two nodes race, and at last one of them dies.
fn run_with_standby(seed: u64) -> u32 {
    const SEATS: [usize; 4] = [0, 1, US, US];
    let (shard, mut random) = (Shard::repeatable(4), ChaCha8Rng::seed_from_u64(seed));
    let mut signer = Signer::new(&shard);
    let mut nodes = SEATS.map(|seat| match seat {
        US => with_signer(Node::new(&shard, keyless(&shard)), &shard),
        _ => Node::new(&shard, settings(&shard, seat)),
    });
    let pairs: Vec<_> = (0..4).flat_map(|from| (0..4).map(move |to| (from, to))).filter(|(a, b)| a != b).collect();
    pairs.iter().for_each(|&(at, peer)| nodes[at].connect_as(peer, shard.member(SEATS[peer]).key.hash()));
    let (mut links, mut values) = (BTreeMap::<_, VecDeque<_>>::new(), BTreeMap::new());
    let (mut slow_until, mut goal) = ([0; 4], None);
    for tick in 0..20_000 {
        let (is_calm, alive) = if tick < 400 { (false, 4) } else { (true, 3) };
        for from in 0..alive {
            let node = &mut nodes[from];
            node.wait(ms(100));
            if !is_calm && random.random_bool(0.02) {
                slow_until[from] = tick + random.random_range(0..50);
            }
            if SEATS[from] == US
                && (is_calm || random.random_bool(0.6))
                && let Some(Some(signed)) = signer.serve(node)
            {
                let (place, value) = match &signed {
                    Signed::Vote(it) => ((it.vote.height, it.vote.round, it.vote.kind.into()), it.vote.block),
                    Signed::Proposal(it) => {
                        ((it.proposal.height, it.proposal.round, Step::Propose), Some(it.proposal.block))
                    }
                    Signed::Note(_) | Signed::Testimony(_) => continue,
                };
                assert_eq!(*values.entry(place).or_insert(value), value, "seed {seed}: two values at {place:?}");
                if is_calm || random.random_bool(0.9) {
                    node.hear_signer(SignerNews::Signed(signed));
                } else {
                    signer.kill(&shard);
                    nodes.iter_mut().for_each(|node| node.requests.start_over());
                }
            }
            for (peers, message) in std::mem::take(&mut nodes[from].sent) {
                peers.iter().for_each(|to| links.entry((from, to.0 as usize)).or_default().push_back(message.clone()));
            }
        }
        for (&(from, to), link) in links.iter_mut().filter(|((from, to), _)| *from.max(to) < alive) {
            if tick >= slow_until[to] && (is_calm || random.random_bool(0.5)) {
                link.drain(..).for_each(|message| nodes[to].hear(from, message));
            }
        }
        let lowest = nodes[..3].iter().map(Node::height).min().unwrap();
        if is_calm && lowest >= *goal.get_or_insert(lowest + 4) {
            let chains = nodes.each_ref().map(|node| node.decided.iter().map(|it| it.committed.block.header.hash()));
            assert!(
                chains.iter().all(|chain| chain.clone().zip(chains[0].clone()).all(|(a, b)| a == b)),
                "seed {seed}"
            );
            return values.keys().map(|(_, round, _)| *round).max().unwrap();
        }
    }
    panic!("seed {seed}: the shard is stuck: {:?}", nodes.map(|node| node.replica.health().condition));
}

#[test]
fn two_nodes_of_one_signer_never_sign_twice_and_either_carries_on_alone() {
    let latest_round = (0..12).map(run_with_standby).max();
    assert!(latest_round >= Some(3), "the schedules are too kind: {latest_round:?}");
}
