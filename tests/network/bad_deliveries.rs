//! A lying relayer, played against a real node: each bad delivery is refused with its cause.

use neurochain_shared::merkle::{Hashed, Leaf, Proven};
use neurochain_shared::{
    Account, Amount, CommitSig, Delivery, Domain, Hash, MlDsa65, OutboxProof, Packet, SIGNATURE_BYTES, Transaction,
    TransferState, Vote, VoteKind, encode,
};

use crate::harness::{Network, Plan, wait_until};

const SOURCE: &str = "shard-0-node-0";
const DESTINATION: &str = "shard-1-node-0";
const AMOUNT: Amount = Amount::from_nro(3);

/// Two locks wait in two packets, with no relayer. Of three validators, two are exactly 2/3.
struct Scene {
    network: Network,
    payments: Vec<Transaction>,
    honest: Delivery,
}

impl Scene {
    async fn set() -> Self {
        let plan = Plan::new(2, 3).pace(20, 500).parameters(|rules| rules.relay_timeout_blocks = 1_000);
        let network = Network::prepare(plan).await;
        tokio::join!(network.start("shard-0"), network.start("shard-1"));
        let mut payments = Vec::new();
        for _ in 0..2 {
            let payment = network.send(&network.user(0, 0), network.stranger("recipient", 1), AMOUNT).await;
            network.included(&payment).await;
            payments.push(payment);
        }
        let honest = network.outbox(SOURCE, 1).await;
        assert_eq!(honest.packets().count(), 2);
        Self { network, payments, honest }
    }

    async fn refuses(&self, cause: &str, change: impl FnOnce(&mut OutboxProof)) {
        let mut delivery = self.honest.clone();
        change(delivery.outbox.as_mut().unwrap());
        self.is_refused(DESTINATION, &delivery, cause).await;
    }

    async fn is_refused(&self, node: &str, delivery: &Delivery, cause: &str) {
        let verdict = self.network.deliver(node, encode(delivery)).await;
        assert!(verdict.as_ref().is_err_and(|no| no.message.contains(cause)), "expected {cause:?}: {verdict:?}");
    }

    /// A node's real signature on the honest precommit, after a change to it.
    fn commit_sig(&self, name: &str, change: impl FnOnce(Vote) -> Vote) -> CommitSig {
        let certified = &self.honest.outbox.as_ref().unwrap().certified;
        let vote = change(Vote {
            domain: self.network.genesis().network().domain(0),
            height: certified.header.height,
            round: certified.certificate.round,
            kind: VoteKind::Precommit,
            block: Some(certified.header.hash()),
        });
        let signed = vote.sign(self.network.node(name).address, &self.network.consensus_key(name), &MlDsa65);
        CommitSig { signer: signed.signer, signature: signed.signature }
    }

    /// Replaces the first validator's signature.
    async fn refuses_certificate_with(&self, cause: &str, third: Option<CommitSig>) {
        let honest = ["shard-0-node-1", "shard-0-node-2"].map(|name| self.commit_sig(name, |vote| vote));
        let signatures = honest.into_iter().chain(third).collect();
        self.refuses(cause, |outbox| outbox.certified.certificate.signatures = signatures).await;
    }

    /// Nothing has changed, and the honest delivery still counts, once.
    async fn assert_unharmed(self) {
        let (network, to) = (&self.network, self.network.stranger("recipient", 1));
        network.wait_for_height(DESTINATION, network.height(DESTINATION).await + 2).await;
        assert_eq!(network.account(to).await, Account::default());

        network.deliver(DESTINATION, encode(&self.honest)).await.unwrap();
        wait_until("the holds", async || network.account(to).await.incoming == (AMOUNT + AMOUNT).into()).await;
        self.is_refused(DESTINATION, &self.honest, "already arrived").await;
        network.start("relayer").await;
        for payment in &self.payments {
            assert_eq!(network.ended(payment).await.state, TransferState::Credited);
        }
        network.assert_settled().await;
        self.is_refused(DESTINATION, &self.honest, "already arrived").await;
        assert_eq!(network.account(to).await, Account { balance: AMOUNT + AMOUNT, ..Account::default() });
    }
}

#[tokio::test]
async fn a_certificate_needs_more_than_two_thirds_of_this_set_in_one_round() {
    let scene = Scene::set().await;
    scene.refuses_certificate_with("a quorum needs", None).await;
    scene.refuses_certificate_with("twice", Some(scene.commit_sig("shard-0-node-1", |vote| vote))).await;
    scene.refuses_certificate_with("not in the validator set", Some(scene.commit_sig(DESTINATION, |vote| vote))).await;

    let other_votes: [fn(Vote) -> Vote; 5] = [
        |vote| Vote { round: vote.round + 1, ..vote },
        |vote| Vote { kind: VoteKind::Prevote, ..vote },
        |vote| Vote { block: None, ..vote },
        |vote| Vote { domain: Domain { shard: 1, ..vote.domain }, ..vote },
        |vote| Vote { domain: Domain { genesis_hash: Hash::of(b"another genesis"), ..vote.domain }, ..vote },
    ];
    for change in other_votes {
        scene.refuses_certificate_with("is not its precommit", Some(scene.commit_sig(SOURCE, change))).await;
    }
    scene.assert_unharmed().await;
}

#[tokio::test]
async fn a_delivery_must_prove_every_byte_and_its_place() {
    let scene = Scene::set().await;
    scene.refuses("gap", |outbox| drop(outbox.packets.remove(0))).await;
    scene.is_refused(SOURCE, &scene.honest, "meant for shard 1").await;
    scene.is_refused(SOURCE, &Delivery { source: 1, destination: 0, ..scene.honest.clone() }, "another channel").await;

    // What rs_merkle alone would accept: a forged leaf beside the true one or beyond the tree, surplus
    // hashes, another leaf count, and a proof that starts above the leaves.
    let forge = |proven: &Proven<Hashed<Packet>>| {
        let mut packet = Packet { sequence: 3, ..Packet::clone(&proven.leaf) };
        packet.locks[0].amount = Amount::from_nro(1_000);
        Proven { leaf: Hashed::new(packet), ..proven.clone() }
    };
    scene.refuses("certified root", |outbox| outbox.packets.push(forge(&outbox.packets[1]))).await;
    scene.refuses("leaf 7", |outbox| outbox.packets.push(Proven { index: 7, ..forge(&outbox.packets[1]) })).await;
    scene.refuses("hashes", |outbox| outbox.packets[0].siblings.push(outbox.cursor.leaf.leaf_hash())).await;
    scene.refuses("hashes", |outbox| outbox.packets[0].siblings = outbox.packets[0].siblings.split_off(1)).await;
    scene.refuses("hashes", |outbox| outbox.certified.header.outbox_root.leaves = 8).await;

    let bytes = encode(&scene.honest);
    let signatures = &scene.honest.outbox.as_ref().unwrap().certified.certificate.signatures;
    let start_of = |by: &CommitSig| bytes.windows(SIGNATURE_BYTES).position(|run| run == by.signature.to_bytes());
    let signatures: Vec<_> = signatures.iter().map(|by| start_of(by).unwrap()).collect();
    let in_signature = |at: usize| signatures.iter().any(|start| (*start..start + SIGNATURE_BYTES).contains(&at));
    for at in (0..bytes.len()).filter(|at| !in_signature(*at) || at % 200 == 0) {
        let mut changed = bytes.clone();
        changed[at] ^= 1;
        assert!(scene.network.deliver(DESTINATION, changed).await.is_err(), "byte {at} can be changed");
    }
    scene.assert_unharmed().await;
}
