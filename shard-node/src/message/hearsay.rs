//! What validators say to each other through sentries, beyond the messages that carry their own proof.

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_shared::limits::MAX_VALIDATORS;
use neurochain_shared::{Address, Domain, Hash, PublicKey, Scheme, SecretKey, ShardId, Signature, SignedVote, tagged};

/// More than a checker remembers of one source.
const MAX_VOUCHED_HEADERS: usize = 128;
/// A validator's newest vote, two rounds and a lock.
const MAX_VOTES_TESTIFIED: usize = 6;

/// The first two only decide how long a node waits and what it proposes, which a sentry can spoil by silence anyway.
/// What decides whether a node may sign is signed.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Word {
    /// As [`Message::Clock`](super::Message::Clock).
    Clock {
        unix_ms: u64,
    },
    /// As [`Message::Checked`](super::Message::Checked).
    Checked {
        source: ShardId,
        headers: Vec<Hash>,
    },
    Inquiry(Inquiry),
    Testimony(Box<SignedTestimony>),
}

/// A validator that has started asks the others what its key has signed.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Inquiry {
    /// Nobody can foresee it, so an answer is no older than its question.
    pub nonce: Hash,
    /// These need not answer again.
    pub answered: Vec<Address>,
    /// It also wants all the votes that it needs to go on at the height being decided.
    pub sits_out: bool,
}

/// The answer to an [`Inquiry`]. A sentry could drop votes from an unsigned one, and so get the asker to sign twice.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Testimony {
    pub domain: Domain,
    pub asker: Address,
    pub nonce: Hash,
    /// The last that the witness has committed.
    pub height: u64,
    /// The asker's newest vote and, if the witness `waits`, those that it needs at the next height.
    pub votes: Vec<SignedVote>,
    /// The witness would vote at the next height, so a twin of the asker that is alive would have had its quorum.
    pub waits: bool,
    /// `None` if it has stopped signing.
    pub process: Option<Process>,
}

/// Of two with one key, the greater stops signing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, BorshSerialize, BorshDeserialize)]
pub struct Process {
    pub started_unix_ms: u64,
    pub id: Hash,
}

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct SignedTestimony {
    pub testimony: Testimony,
    pub signature: Signature,
}

impl Word {
    /// Whether it is no larger than an honest validator's.
    pub fn is_modest(&self) -> bool {
        match self {
            Self::Clock { .. } => true,
            Self::Checked { headers, .. } => headers.len() <= MAX_VOUCHED_HEADERS,
            Self::Inquiry(inquiry) => inquiry.answered.len() <= MAX_VALIDATORS,
            Self::Testimony(signed) => signed.testimony.votes.len() <= MAX_VOTES_TESTIFIED,
        }
    }
}

impl Testimony {
    fn signing_bytes(&self) -> Vec<u8> {
        tagged("neuro-testimony|", self)
    }

    pub fn sign(self, key: &SecretKey, scheme: &dyn Scheme) -> SignedTestimony {
        SignedTestimony { signature: scheme.sign_quickly(key, &self.signing_bytes()), testimony: self }
    }
}

impl SignedTestimony {
    pub fn is_signed_by(&self, key: &PublicKey, scheme: &dyn Scheme) -> bool {
        scheme.verify(key, &self.testimony.signing_bytes(), &self.signature)
    }
}
