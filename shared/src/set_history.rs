//! The validator sets that one shard has had, followed from the genesis. Wallets and relayers trust only these.

use std::collections::BTreeMap;

use crate::{
    CertifiedHeader, Delivery, DeliveryError, Genesis, Header, LightClient, Network, SetChange, ShardId, TrustError,
};

/// A [`LightClient`] for each known set, so that old headers can be checked as well as new ones.
pub struct SetHistory {
    network: Network,
    /// By the set's number. The genesis set is always there.
    terms: BTreeMap<u64, Term>,
}

struct Term {
    client: LightClient,
    /// The last header of the set before.
    handover: Option<Header>,
}

impl SetHistory {
    /// `None` if the genesis has no such shard.
    pub fn new(genesis: &Genesis, shard: ShardId) -> Option<Self> {
        let founders = Term { client: LightClient::from_genesis(genesis, shard)?, handover: None };
        Some(Self { network: genesis.network(), terms: BTreeMap::from([(0, founders)]) })
    }

    /// The number of the newest set known.
    pub fn newest(&self) -> u64 {
        self.client_at(u64::MAX).set().id().number
    }

    /// Trusts the newest known set that is not after `number`.
    pub fn client_at(&self, number: u64) -> &LightClient {
        &self.terms.range(..=number).next_back().expect("the genesis set is always kept").1.client
    }

    /// Extends the history by one set. False for a change that was already followed, which is not checked.
    pub fn follow(&mut self, change: &SetChange) -> Result<bool, TrustError> {
        let is_new = change.retiring_set() >= self.newest();
        if is_new {
            let term = self.next_term(self.client_at(u64::MAX), change)?;
            self.learn([term]);
        }
        Ok(is_new)
    }

    /// Checks a delivery as a destination that trusts `start` would, and learns its sets.
    pub fn follow_delivery(&mut self, start: &LightClient, delivery: &Delivery) -> Result<(), DeliveryError> {
        let (mut client, mut terms) = (start.clone(), Vec::new());
        for change in delivery.set_changes.iter().filter(|change| change.retiring_set() >= start.set().id().number) {
            let term = self.next_term(&client, change)?;
            client = term.client.clone();
            terms.push(term);
        }
        delivery.verify(&self.network, &client)?;
        self.learn(terms);
        Ok(())
    }

    /// Checks a header of any height against the set that it names.
    pub fn verify(&self, certified: &CertifiedHeader) -> Result<(), TrustError> {
        self.client_at(certified.header.set.number).verify(&self.network, certified)?;
        self.check_office(&certified.header)
    }

    /// A retired set has nothing at stake, so its word counts only for the heights that were its own.
    pub fn check_office(&self, header: &Header) -> Result<(), TrustError> {
        let (set, height) = (header.set.number, header.height);
        let handover_to = |set: u64| self.terms.get(&set)?.handover.as_ref();
        let has_begun = handover_to(set).is_none_or(|before| before.height < height);
        let has_ended = match set.checked_add(1).and_then(handover_to) {
            Some(last) => last.height <= height && last != header,
            // The end of its term may have been forgotten.
            None => set < self.newest(),
        };
        (has_begun && !has_ended).then_some(()).ok_or(TrustError::OutOfOffice { set, height })
    }

    /// Forgets all sets but the genesis's, the `recent` newest, and the one that [`Self::client_at`] gives for
    /// `pinned`. Any other can be reached again from an older one.
    pub fn prune(&mut self, recent: u64, pinned: u64) {
        let (pinned, newest) = (self.client_at(pinned).set().id().number, self.newest());
        self.terms.retain(|&number, _| number == 0 || number == pinned || newest - number < recent);
    }

    fn next_term(&self, trusted: &LightClient, change: &SetChange) -> Result<Term, TrustError> {
        let mut client = trusted.clone();
        client.follow(&self.network, change)?;
        Ok(Term { client, handover: Some(change.certified.header.clone()) })
    }

    fn learn(&mut self, terms: impl IntoIterator<Item = Term>) {
        self.terms.extend(terms.into_iter().map(|term| (term.client.set().id().number, term)));
    }
}
