//! Votes that an earlier process cast with our key at one height, and what they leave us free to sign.
//!
//! Malachite does not know that they bind us, so each vote that it asks for passes through here.

use neurochain_shared::{Hash, Vote, VoteKind};

use super::{Step, VoteBook};

#[derive(Default)]
pub(crate) struct Reclaimed {
    votes: Vec<Vote>,
    /// The height, round and block of the last precommit among them that is not nil.
    lock: Option<(u64, u32, Hash)>,
}

pub(super) fn place(vote: &Vote) -> (u64, u32, Step) {
    (vote.height, vote.round, vote.kind.into())
}

impl Reclaimed {
    pub fn new(votes: Vec<Vote>) -> Self {
        let precommits = votes.iter().filter(|vote| vote.kind == VoteKind::Precommit);
        let lock = precommits.filter_map(|vote| Some((vote.height, vote.round, vote.block?))).max();
        Self { votes, lock }
    }

    pub fn at(&self, height: u64) -> impl Iterator<Item = Vote> {
        self.votes.iter().filter(move |vote| vote.height == height).copied()
    }

    /// Whether that process was past this step, and so may have signed something there that we do not know of.
    pub fn is_past(&self, step: (u64, u32, Step)) -> bool {
        self.votes.iter().any(|vote| vote.height == step.0 && place(vote) > step)
    }

    /// A precommit of that process that shows only now still locks us.
    pub fn meet(&mut self, vote: &Vote) {
        if vote.kind == VoteKind::Precommit && self.is_past(place(vote)) {
            self.lock = self.lock.max(vote.block.map(|block| (vote.height, vote.round, block)));
        }
    }

    /// The vote that we may cast in the step of `wanted`.
    pub fn instead_of(&self, wanted: Vote) -> Vote {
        let breaks_lock = |(height, _, locked)| {
            wanted.height == height && wanted.kind == VoteKind::Prevote && wanted.block != Some(locked)
        };
        match self.votes.iter().find(|vote| place(vote) == place(&wanted)) {
            Some(cast) => *cast,
            None if self.lock.is_some_and(breaks_lock) => Vote { block: None, ..wanted },
            None => wanted,
        }
    }

    /// A later quorum of prevotes for another block shows that the locked one was not decided.
    pub fn unlock_if_overtaken(&mut self, book: &VoteBook) {
        self.lock.take_if(|(height, since, locked)| {
            *height == book.height() && book.polkas().any(|(round, block)| round > *since && block != *locked)
        });
    }
}
