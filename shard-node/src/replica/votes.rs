//! The votes of the height being decided and of the last few, and each validator's newest.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use neurochain_ledger::State;
use neurochain_shared::merkle::Hashed;
use neurochain_shared::{Address, Certificate, SetId, SignedVote, VoteError, VoteKind};

use crate::consensus::{Addition, VoteBook};
use crate::ingress::VerifiedVote;

/// Decided heights whose votes are still taken: as late precommits, and as evidence.
pub(super) const PAST_HEIGHTS: u64 = 32;

pub(super) struct Votes {
    /// Newest first: the height being decided, and at least one before it.
    books: VecDeque<VoteBook>,
    newest: BTreeMap<Address, SignedVote>,
    first_height: u64,
}

impl Votes {
    pub fn new(state: &State) -> Self {
        let first_height = state.height() + 1;
        let books = [
            VoteBook::new(first_height, state.set().clone()),
            VoteBook::new(state.height(), state.previous_set().clone()),
        ];
        Self { books: books.into(), newest: BTreeMap::new(), first_height }
    }

    pub fn current(&self) -> &VoteBook {
        &self.books[0]
    }

    pub fn at(&self, height: u64) -> Option<&VoteBook> {
        self.books.iter().find(|book| book.height() == height)
    }

    /// Verifies a lone vote. `None` if it would add nothing, which costs no signature check.
    pub fn verify_new(&self, state: &State, signed: &SignedVote) -> Result<Option<VerifiedVote>, VoteError> {
        let book = self.at(signed.vote.height).filter(|book| book.has_use_for(signed));
        book.map(|book| VerifiedVote::verify(state.network(), state.shard(), book.set(), signed)).transpose()
    }

    pub fn add(&mut self, verified: &VerifiedVote) -> Addition {
        let book = self.books.iter_mut().find(|book| book.height() == verified.vote.height);
        let addition = book.map_or(Addition::Known, |book| book.add(verified));
        let age = |signed: &SignedVote| (signed.vote.height, signed.vote.round, signed.vote.kind);
        if !matches!(addition, Addition::Known)
            && self.newest_of(&verified.signer).is_none_or(|last| age(last) < age(verified))
        {
            self.newest.insert(verified.signer, SignedVote::clone(verified));
        }
        addition
    }

    /// Opens the book for the block after `state`.
    pub fn after_commit(&mut self, state: &State) {
        self.books.truncate(PAST_HEIGHTS as usize);
        self.books.push_front(VoteBook::new(state.height() + 1, state.set().clone()));
        self.newest.retain(|address, _| state.validator(address).is_some());
    }

    pub fn newest_of(&self, validator: &Address) -> Option<&SignedVote> {
        self.newest.get(validator)
    }

    /// The height of its newest vote, or else the first at which we listened.
    pub fn last_heard(&self, validator: &Address) -> u64 {
        self.newest_of(validator).map_or(0, |signed| signed.vote.height).max(self.first_height)
    }

    /// Whether these very bytes are in a book of `set`.
    pub fn has(&self, set: SetId, signed: &SignedVote) -> bool {
        self.at(signed.vote.height)
            .is_some_and(|book| book.set().id() == set && book.first_like(signed) == Some(signed))
    }

    /// A validator's precommit for the last block.
    pub fn for_tip(&self, state: &State, round: u32, signer: Address) -> Option<SignedVote> {
        let mut cast = self.books[1].cast_by(signer, round, VoteKind::Precommit).iter();
        cast.find(|signed| signed.vote.block == Some(state.tip().hash)).cloned()
    }

    /// The last block's certificate, with the precommits that came late.
    pub fn last_commit(&self, state: &State, certificate: &Certificate) -> Hashed<Certificate> {
        let mut certificate = certificate.clone();
        let counted: BTreeSet<_> = certificate.signatures.iter().map(|by| by.signer).collect();
        let seen = self.books[1].votes_for(certificate.round, VoteKind::Precommit, Some(state.tip().hash));
        let late = seen.filter(|signed| !counted.contains(&signed.signer)).cloned();
        certificate.signatures.extend(Certificate::new(certificate.round, late).signatures);
        Hashed::new(certificate)
    }
}

#[cfg(test)]
mod tests {
    use neurochain_shared::{Hash, ValidatorSet};

    use super::*;
    use crate::replica::testing::Parts;

    #[test]
    fn a_conflict_is_found_for_as_long_as_its_height_is_kept() {
        let mut parts = Parts::new();
        let double = |place| [None, Some(Hash::of(b"a"))].map(|block| parts.vote(place, VoteKind::Prevote, 0, block));
        let (early, late) = (double(0), double(1));
        assert!([&early[0], &late[0]].iter().all(|signed| matches!(parts.add(signed), Addition::First)));
        (0..PAST_HEIGHTS).for_each(|_| parts.commit());
        assert!(matches!(parts.add(&early[1]), Addition::Conflict(_)));
        parts.commit();
        assert!(matches!(parts.add(&late[1]), Addition::Known));
    }

    #[test]
    fn a_vote_that_was_verified_against_another_set_does_not_count() {
        let mut parts = Parts::new();
        let (signed, state) = (parts.vote(0, VoteKind::Prevote, 0, None), parts.chain.state());
        let other = ValidatorSet::new(1, false, state.set().members().to_vec()).unwrap();
        parts.votes.add(&VerifiedVote::verify(state.network(), 0, &other, &signed).unwrap());
        assert_eq!(parts.votes.current().first_votes().count(), 0);
        parts.add(&signed);
        assert_eq!(parts.votes.newest_of(&signed.signer), Some(&signed));
    }
}
