//! Filling a snapshot's gap from another store, honest or not.

use neurochain_node::gaps::{Descent, Fault, FilledBlock, Step};
use neurochain_node::message::{MAX_EVENTS, Receipts};
use neurochain_shared::{CertifiedHeader, Output, decode};

use super::*;

impl Archived {
    /// Goes on from the peer's snapshot, which is one block behind the peer.
    fn skip_to(&mut self, peer: &Self) {
        let snapshot = Snapshot::of(&peer.store().archive.view(), &peer.store().history).unwrap().unwrap();
        let bytes = snapshot.into_bytes().unwrap();
        self.reopen(|home| _ = Store::restore(&home.disk(), &peer.fixture.genesis, 0, &*bytes).unwrap());
        self.transactions = peer.transactions.clone();
    }

    fn gaps(&self) -> Vec<Gap> {
        self.store().history.gaps(&self.store().archive.view())
    }

    /// One turn at its newest gap, with answers that pass `alter` on their way.
    fn fetch(&self, peer: &Self, mut alter: impl FnMut(&mut Receipts)) -> Result<Vec<FilledBlock>, Fault> {
        let (history, gap) = (&self.store().history, self.gaps().pop().unwrap());
        let anchor = history.anchor(&self.store().archive.view(), gap.last()).unwrap().unwrap();
        let mut descent = Descent::new(gap.first(), anchor);
        loop {
            let answer = peer.store().history.receipts_for_peer(&peer.store().archive.view(), descent.request());
            let mut answer = decode(&encode(&answer.unwrap())).unwrap();
            alter(&mut answer);
            let is_certified = |it: &CertifiedHeader| history.is_certified(&self.fixture.genesis, it).unwrap();
            match descent.accept(answer, is_certified)? {
                Step::Piece(rest) => descent = rest,
                Step::Blocks(blocks) => return Ok(blocks),
            }
        }
    }

    fn fill(&mut self, blocks: &[FilledBlock]) {
        self.store.as_mut().unwrap().archive.fill(blocks).unwrap();
    }

    fn fill_all(&mut self, peer: &Self) {
        while !self.gaps().is_empty() {
            self.fill(&self.fetch(peer, |_| {}).unwrap());
        }
    }

    #[track_caller]
    fn assert_same_past(&self, peer: &Self) {
        let past = |archived: &Self| {
            let (history, view) = (&archived.store().history, archived.store().archive.view());
            let sender = archived.fixture.user(0, 0).address;
            let block = |height| {
                let summary = history.summary(&view, height).unwrap().unwrap();
                let balance = history.balance_at(&view, sender, height, || unreachable!()).unwrap();
                (summary.header, summary.state_root, summary.transactions, balance)
            };
            ((1..=view.height()).map(block).collect::<Vec<_>>(), archived.answers().unwrap())
        };
        assert!(past(self) == past(peer));
    }
}

#[test]
fn two_gaps_are_filled_with_short_proofs_and_can_be_passed_on() {
    let [mut node, mut peer, mut third] = [(); 3].map(|()| Archived::new(quick_rules()));
    node.grow_to(2, 16);
    peer.grow_to(40, 16);
    node.skip_to(&peer);
    node.archive(peer.shard.decided.last().unwrap().clone());
    peer.grow_to(290, 16);
    let owner = peer.fixture.validators(0)[0].owner.clone();
    peer.decide(&[owner.act(&peer.shard.state, Action::Stake(Amount(1)))]);
    peer.grow_to(620, 16);
    node.skip_to(&peer);
    third.skip_to(&peer);
    assert_eq!(node.gaps(), [Gap(3..=39), Gap(41..=619)]);
    assert_eq!(node.fetch(&third, |_| {}).unwrap_err(), Fault::Lacks(619));

    // Block 256 is of the first set, and block 512 of the second.
    let forgeries: [fn(&mut Receipts); 3] = [
        |answer| answer.certificates[1].1 = answer.certificates[0].1.clone(),
        |answer| answer.certificates[0].1.round += 1,
        |answer| answer.certificates[0].1.signatures.clear(),
    ];
    assert_eq!(forgeries.map(|forge| node.fetch(&peer, forge).unwrap_err()), [256, 512, 512].map(Fault::Certificate));

    // A block that comes twice is stored once, and a start in between forgets nothing.
    let blocks = node.fetch(&peer, |_| {}).unwrap();
    (0..2).for_each(|_| node.fill(&blocks));
    node.reopen(|_| {});
    assert_eq!(node.gaps(), [Gap(3..=39), Gap(41..=107)]);
    node.fill_all(&peer);
    third.fill_all(&node);
    for filled in [&mut node, &mut third] {
        filled.archive(peer.shard.decided.last().unwrap().clone());
        filled.assert_same_past(&peer);
    }
    let (first, late) = (peer.transactions[0], peer.transactions[40]);
    assert_eq!([third.check_proofs(first), third.check_proofs(late)], [255, peer.check_proofs(late)]);
    node.reopen(|home| home.delete(&["state", "catalog"]));
    node.assert_same_past(&peer);
    assert!(node.longest_proof() < 256);
    let verified = verify(&node.home.disk(), &node.fixture.genesis, 0).unwrap();
    assert_eq!((verified.receipts, verified.gaps), (620, vec![]));
}

#[test]
fn undone_blocks_are_never_joined_to_the_chain_of_a_snapshot() {
    let [mut node, mut peer] = [(); 2].map(|()| Archived::new(quick_rules()));
    node.grow_to(6, 4);
    peer.grow_to(12, 3);
    node.skip_to(&peer);
    let blocks = node.fetch(&peer, |_| {}).unwrap();
    let refusal = node.store.as_mut().unwrap().archive.fill(&blocks).unwrap_err().to_string();
    assert!(refusal.contains("block 6 is not the decided one"), "{refusal}");
    node.reopen(|_| {});
    assert_eq!(node.gaps(), [Gap(7..=11)]);

    node.reopen(|home| home.delete(&["receipts", "certificates"]));
    node.fill_all(&peer);
    node.archive(peer.shard.decided.last().unwrap().clone());
    node.assert_same_past(&peer);
}

#[test]
fn a_node_does_not_start_on_a_snapshot_that_undoes_its_last_block_or_a_change_of_set() {
    let restakes = |stake, height| {
        let mut archived = Archived::new(quick_rules());
        let owner = archived.fixture.validators(0)[0].owner.clone();
        archived.decide(&[owner.act(&archived.shard.state, Action::Stake(Amount(stake)))]);
        archived.grow_to(height, 16);
        archived
    };
    for (own_height, snapshot_height, undone) in [(3, 3, 3), (52, 55, 50)] {
        let (mut node, peer) = (restakes(1, own_height), restakes(2, snapshot_height + 1));
        let snapshot = Snapshot::of(&peer.store().archive.view(), &peer.store().history).unwrap().unwrap();
        node.store = None;
        Store::restore(&node.home.disk(), &peer.fixture.genesis, 0, &*snapshot.into_bytes().unwrap()).unwrap();
        for _ in 0..2 {
            let opened = Store::open(&node.home.disk(), &node.fixture.genesis, 0, HISTORY_BLOCKS);
            let refusal = opened.err().unwrap().to_string();
            assert!(refusal.contains(&format!("block {undone} is not the decided one")), "{refusal}");
        }
        node.reopen(|home| home.delete(&["receipts", "certificates"]));
        assert_eq!(node.gaps(), [Gap(1..=snapshot_height)]);
    }
}

#[test]
fn nothing_that_a_peer_alters_is_taken() {
    let [mut node, mut peer] = [(); 2].map(|()| Archived::new(quick_rules()));
    node.grow_to(2, 4);
    peer.grow_to(10, 4);
    node.skip_to(&peer);
    let below = peer.shard.decided[1].block.header.clone();
    let fault = |alter: &dyn Fn(&mut Receipts)| node.fetch(&peer, alter).unwrap_err();
    // Blocks 9, 6 and 5 have events.
    assert_eq!(fault(&|answer| answer.headers[0].time_ms += 1), Fault::Header(9));
    assert_eq!(fault(&|answer| answer.headers[2].prev_state_root = Hash::default()), Fault::Header(7));
    assert_eq!(fault(&|answer| _ = answer.headers.remove(1)), Fault::Header(8));
    assert_eq!(fault(&|answer| answer.headers.push(below.clone())), Fault::Header(2));
    assert_eq!(fault(&|answer| answer.events.swap(0, 1)), Fault::Events(9));
    assert_eq!(fault(&|answer| answer.events.truncate(1)), Fault::Events(9));
    assert_eq!(fault(&|answer| drop(answer.events.pop())), Fault::Events(5));
    assert_eq!(fault(&|answer| answer.events.push(answer.events[0].clone())), Fault::Events(3));
    let inflate = |answer: &mut Receipts| {
        let Event::Paid(transfer) = &mut answer.events[1] else { panic!("it follows the inclusion") };
        transfer.amount.0 += 1;
    };
    assert_eq!(fault(&inflate), Fault::Events(9));
}

#[test]
fn a_block_too_large_for_one_answer_comes_in_pieces_that_are_checked_together() {
    let [mut node, mut peer] = [(); 2].map(|()| Archived::new(quick_rules()));
    let (payer, payee) = (peer.fixture.user(0, 0), peer.fixture.user(0, 1).address);
    let payout = |nonce| {
        let mut intent = payer.intent(&peer.shard.state, Action::Pay(vec![Output::new(payee, Amount(1)); 256]));
        intent.nonce = nonce;
        payer.sign(peer.shard.state.network(), intent)
    };
    peer.decide(&(0..17).map(payout).collect::<Vec<_>>());
    peer.grow_to(3, 4);
    node.skip_to(&peer);
    node.fill(&node.fetch(&peer, |_| {}).unwrap());
    assert_eq!(node.gaps(), [Gap(1..=1)]);

    let fault = |alter: fn(&mut Vec<Event>)| {
        let alter_first =
            |answer: &mut Receipts| (answer.events.len() == MAX_EVENTS).then(|| alter(&mut answer.events));
        node.fetch(&peer, |answer| _ = alter_first(answer)).unwrap_err()
    };
    assert_eq!([fault(|events| events.swap(1, 2)), fault(|events| events.truncate(9))], [Fault::Events(1); 2]);
    node.fill_all(&peer);
    node.archive(peer.shard.decided.last().unwrap().clone());
    node.assert_same_past(&peer);
}

#[test]
fn a_filling_that_is_cut_anywhere_goes_on_from_there() {
    const CUTS: usize = 6;
    let [mut node, mut peer] = [(); 2].map(|()| Archived::new(quick_rules()));
    peer.grow_to(24, 4);
    node.skip_to(&peer);
    node.archive(peer.shard.decided.last().unwrap().clone());
    let (before, file) = (tempfile::tempdir().unwrap(), node.home.path("receipts/00000001.log"));
    let copy =
        |from: &Path, to: &Path| assert!(Command::new("cp").arg("-rT").args([from, to]).status().unwrap().success());
    node.reopen(|home| copy(&home.path(""), before.path()));
    let start = fs::read(&file).unwrap().len();
    node.fill_all(&peer);
    let (written, mut left) = (fs::read(&file).unwrap(), Vec::new());
    for cut in 1..=CUTS {
        node.reopen(|home| {
            home.delete(&["state"]);
            copy(before.path(), &home.path(""));
            fs::write(&file, &written[..start + (written.len() - start) * cut / CUTS]).unwrap();
        });
        left.push(node.gaps().iter().map(Gap::blocks).sum::<u64>());
        node.fill_all(&peer);
        node.assert_same_past(&peer);
        node.verify().unwrap();
    }
    assert!(left.is_sorted_by(|more, fewer| more > fewer) && left.last() == Some(&0), "{left:?}");
}
