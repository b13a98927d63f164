//! Where each validator, or its sentries, can be dialled. An entry is a peer's own word under a key that counts.

use std::collections::BTreeSet;

use neurochain_shared::Hash;
use serde::{Deserialize, Serialize};

use super::address::PeerAddress;
use crate::peer::MAX_SENTRIES;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Contact {
    /// The hash of the validator's consensus key.
    pub key: Hash,
    #[serde(flatten)]
    pub(super) address: PeerAddress,
    /// The address is of one of its sentries.
    pub is_sentry: bool,
}

/// The oldest first, and at most [`MAX_SENTRIES`] for each validator's key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AddressBook(Vec<Contact>);

impl AddressBook {
    pub fn contacts(&self) -> &[Contact] {
        &self.0
    }

    /// Takes in the peers that are connected now.
    pub(super) fn update(&mut self, connected: &[Contact], validator_keys: &BTreeSet<Hash>) {
        let direct: BTreeSet<_> = connected.iter().filter(|live| !live.is_sentry).map(|live| live.key).collect();
        let (mut known, connected): (BTreeSet<_>, BTreeSet<_>) =
            (self.0.iter().cloned().collect(), connected.iter().collect());
        let has_moved = |old: &Contact| !old.is_sentry && direct.contains(&old.key) && !connected.contains(old);
        self.0.retain(|old| !has_moved(old));
        self.0.extend(connected.iter().copied().filter(|live| known.insert((*live).clone())).cloned());
        // Those that are not connected give way, the oldest first.
        let mut ranked: Vec<_> = self.0.iter().rev().filter(|contact| validator_keys.contains(&contact.key)).collect();
        ranked.sort_by_key(|contact| (contact.key, !connected.contains(contact)));
        let kept =
            ranked.chunk_by(|one, other| one.key == other.key).flat_map(|of_key| of_key.iter().take(MAX_SENTRIES));
        let mut kept: BTreeSet<_> = kept.map(|contact| (*contact).clone()).collect();
        self.0.retain(|contact| kept.remove(contact));
    }

    pub(super) fn forget(&mut self, is_outdated: impl Fn(&Contact) -> bool) {
        self.0.retain(|contact| !is_outdated(contact));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn contact(key: u8, port: u16, is_sentry: bool) -> Contact {
        Contact { key: Hash([key; 32]), address: PeerAddress::configured(&format!("a.example.org:{port}")), is_sentry }
    }

    #[test]
    fn it_keeps_a_validators_last_address_and_a_few_sentries_for_as_long_as_the_key_counts() {
        let (mut book, keys) = (AddressBook::default(), [1, 2].map(|key| Hash([key; 32])).into());
        let steady = contact(2, 1, true);
        for port in 2..100 {
            book.update(
                &[contact(1, port, false), steady.clone(), contact(2, port, true), contact(3, 1, false)],
                &keys,
            );
        }
        book.update(&[], &keys);
        let sentries = (93..99).map(|port| contact(2, port, true));
        let expected = [steady].into_iter().chain(sentries).chain([contact(1, 99, false), contact(2, 99, true)]);
        assert_eq!(book.contacts(), expected.collect::<Vec<_>>());
        book.update(&[], &[Hash([1; 32])].into());
        assert_eq!(book.contacts(), [contact(1, 99, false)]);
    }
}
