//! The outbox: every cursor, grant and unacknowledged packet, so that the newest header proves all
//! that is outstanding.

use neurochain_shared::merkle::{Hashed, Leaf, Root, Tree};
use neurochain_shared::{
    CertifiedHeader, Cursor, Delivery, Grant, Network, OutboxProof, Packet, SetChange, ShardId, encoded_len,
};

use crate::State;

/// The leaves are, for each counterparty in order, its cursor, its packets and then its grant.
pub struct Outbox {
    network: Network,
    routes: Vec<Route>,
    tree: Tree,
}

struct Route {
    first_leaf: usize,
    cursor: Cursor,
    packets: Vec<Hashed<Packet>>,
    grant: Option<Grant>,
}

impl Outbox {
    pub fn of(state: &State) -> Self {
        let (mut routes, mut leaves) = (Vec::new(), Vec::new());
        for (counterparty, channel) in state.channels() {
            let received = state.position(counterparty).expect("there is a channel").cursor();
            let cursor = Cursor { source: state.shard(), destination: counterparty, received };
            let unacknowledged = channel.acknowledged + 1..=channel.sent;
            let packets: Vec<_> =
                unacknowledged.map(|sequence| state.sent_packet(counterparty, sequence).clone()).collect();
            let first_leaf = leaves.len();
            leaves.push(cursor.leaf_hash());
            leaves.extend(packets.iter().map(Leaf::leaf_hash));
            let grant = state.grant_for(counterparty);
            leaves.extend(grant.iter().map(Leaf::leaf_hash));
            routes.push(Route { first_leaf, cursor, packets, grant });
        }
        Self { network: *state.network(), routes, tree: Tree::new(leaves) }
    }

    pub fn root(&self) -> Root {
        self.tree.root()
    }

    /// The fullest delivery for `counterparty` within the size limit, and whether anything did not fit.
    /// `None` if there is no such counterparty.
    ///
    /// `certified` is the header of the block that left this outbox. `set_changes` are those up to
    /// that block which the counterparty lacks, oldest first; only as many are drawn as fit.
    pub fn delivery(
        &self,
        counterparty: ShardId,
        after_sequence: u64,
        set_changes: impl IntoIterator<Item = SetChange>,
        certified: &CertifiedHeader,
    ) -> Option<(Delivery, bool)> {
        let route = self.routes.iter().find(|route| route.cursor.destination == counterparty)?;
        let mut delivery =
            Delivery { source: route.cursor.source, destination: counterparty, set_changes: vec![], outbox: None };
        let mut room = self.network.limits().delivery_bytes - encoded_len(&delivery);
        let mut fits = |bytes: usize| room.checked_sub(bytes).map(|left| room = left).is_some();

        for change in set_changes {
            if !fits(encoded_len(&change)) {
                return Some((delivery, true));
            }
            delivery.set_changes.push(change);
        }
        let cursor = self.tree.prove(route.first_leaf, route.cursor);
        let grant = route.grant.clone().map(|grant| self.tree.prove(route.first_leaf + 1 + route.packets.len(), grant));
        let proof = OutboxProof { certified: certified.clone(), cursor, packets: Vec::new(), grant, rival: None };
        if !fits(encoded_len(&(&proof.certified, &proof.cursor, &proof.packets, &proof.grant, &proof.rival))) {
            return Some((delivery, true));
        }
        let proof = delivery.outbox.insert(proof);
        let packets = (route.first_leaf + 1..).zip(&route.packets);
        for (index, packet) in packets.filter(|(_, packet)| packet.sequence > after_sequence) {
            let proven = self.tree.prove(index, packet.clone());
            if !fits(encoded_len(&proven)) {
                return Some((delivery, true));
            }
            proof.packets.push(proven);
        }
        Some((delivery, false))
    }
}
