//! What whoever holds shard 1's consensus keys can bring to shard 0.

use neurochain_ledger::Reception;
use neurochain_shared::merkle::{Hashed, Leaf, Tree};
use neurochain_shared::{
    Address, Amount, Cursor, Delivery, DeliveryError, Grant, Hash, Header, Lie, OutboxProof, Packet, Transfer, Verdict,
};
use neurochain_testkit::fixture::{self, Chain, certify};

pub type Contents = (Vec<Verdict>, Vec<Transfer>);

/// A cursor, and the packets that are next in sequence.
pub fn forge(victim: &Chain, received: u64, contents: impl IntoIterator<Item = Contents>) -> Delivery {
    forge_with(victim, received, contents, None)
}

pub fn forge_with(
    victim: &Chain,
    received: u64,
    contents: impl IntoIterator<Item = Contents>,
    grant: Option<Grant>,
) -> Delivery {
    let (state, cursor) = (victim.state(), Cursor { source: 1, destination: 0, received });
    let packet = |((verdicts, locks), sequence)| Packet { source: 1, destination: 0, sequence, verdicts, locks };
    let sequences = state.channel(1).unwrap().received + 1..;
    let packets: Vec<_> = contents.into_iter().zip(sequences).map(packet).map(Hashed::new).collect();
    let tree = Tree::new(
        [cursor.leaf_hash()]
            .into_iter()
            .chain(packets.iter().map(Leaf::leaf_hash))
            .chain(grant.iter().map(Leaf::leaf_hash)),
    );
    let set = state.trust(1).unwrap().set();
    let any = victim.begin().finish(0).block().header.clone();
    let header = Header { shard: 1, set: set.id(), next_set: set.id(), outbox_root: tree.root(), ..any };
    let outbox = OutboxProof {
        certified: certify(state.network(), &header, set.members()),
        cursor: tree.prove(0, cursor),
        grant: grant.map(|grant| tree.prove(packets.len() + 1, grant)),
        packets: packets.into_iter().zip(1..).map(|(packet, index)| tree.prove(index, packet)).collect(),
        rival: None,
    };
    Delivery { source: 1, destination: 0, set_changes: vec![], outbox: Some(outbox) }
}

pub fn accomplice() -> Address {
    fixture::address("accomplice", 0, 2)
}

pub fn lock(amount: Amount) -> Transfer {
    let from = fixture::address("forger", 1, 2);
    Transfer { transaction: Hash::default(), output: 0, from, to: accomplice(), amount, memo: String::new() }
}

pub fn locks(amounts: &[Amount]) -> Contents {
    (vec![], amounts.iter().copied().map(lock).collect())
}

pub fn commits(sequences: &[u64]) -> Contents {
    (sequences.iter().map(|&sequence| Verdict { sequence, commit: true }).collect(), vec![])
}

/// Locks `amount` and commits it at once.
pub fn theft(victim: &Chain, amount: Amount) -> Delivery {
    forge(victim, 0, [locks(&[amount]), commits(&[victim.state().channel(1).unwrap().received + 1])])
}

/// The lie that the delivery shows, for which version 1 refuses it and version 2 freezes the channel.
#[track_caller]
pub fn lie_in(victim: &Chain, delivery: &Delivery) -> Lie {
    let can_freeze = victim.state().position(delivery.source).unwrap().flow.is_some();
    match victim.state().check_delivery(delivery) {
        Ok(Reception::Freezes(lie)) if can_freeze => lie,
        Err(DeliveryError::Lie(lie)) if !can_freeze => lie,
        other => panic!("{other:?}"),
    }
}

pub fn is_taken(victim: &Chain, delivery: &Delivery) -> bool {
    matches!(victim.state().check_delivery(delivery), Ok(Reception::Taken(_)))
}
