//! The part of a transaction that its id does not cover.

use borsh::{BorshDeserialize, BorshSerialize, io};

use crate::encoding::bounded_list;
use crate::limits::MAX_ACCOUNT_KEYS;
use crate::{Address, DecodeError, KeySignature, PublicKey, Signature};

/// Follows the two bytes that say whether the first key is attached.
const LISTED_TAG: u8 = 2;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Signatures {
    /// By the key whose hash is the sender's address, alone. The chain may have that key already.
    First { key: Option<PublicKey>, signature: Signature },
    /// By any other keys, in the order of their hashes.
    Listed(Vec<KeySignature>),
}

impl Signatures {
    /// The one form that these signatures have, in whatever order they come.
    pub(crate) fn of(sender: Address, mut signatures: Vec<KeySignature>) -> Self {
        signatures.sort_by_key(|signed| signed.key.hash());
        match signatures.as_slice() {
            [only] if sender.belongs_to(&only.key) => {
                Self::First { key: Some(only.key.clone()), signature: only.signature.clone() }
            }
            _ => Self::Listed(signatures),
        }
    }

    pub(crate) fn check(&self, sender: Address) -> Result<(), DecodeError> {
        let listed = match self {
            Self::First { key: Some(key), .. } if !sender.belongs_to(key) => {
                return Err(DecodeError(format!("the public key is not that of {sender}")));
            }
            Self::First { .. } => return Ok(()),
            Self::Listed(listed) => listed,
        };
        if !(1..=MAX_ACCOUNT_KEYS).contains(&listed.len()) {
            let count = listed.len();
            return Err(DecodeError(format!("a transaction has 1 to {MAX_ACCOUNT_KEYS} signatures, not {count}")));
        }
        if let Some(pair) = listed.windows(2).find(|pair| pair[0].key == pair[1].key) {
            return Err(DecodeError(format!("key {} signs twice, and counts only once", pair[0].key.address())));
        }
        if *self != Self::of(sender, listed.clone()) {
            return Err(DecodeError::new("the signatures are not in their canonical form"));
        }
        Ok(())
    }
}

impl BorshSerialize for Signatures {
    fn serialize<W: io::Write>(&self, writer: &mut W) -> io::Result<()> {
        match self {
            Self::First { key, signature } => (key, signature).serialize(writer),
            Self::Listed(listed) => (LISTED_TAG, listed).serialize(writer),
        }
    }
}

impl BorshDeserialize for Signatures {
    fn deserialize_reader<R: io::Read>(reader: &mut R) -> io::Result<Self> {
        let key = match u8::deserialize_reader(reader)? {
            0 => None,
            1 => Some(PublicKey::deserialize_reader(reader)?),
            LISTED_TAG => return bounded_list::<MAX_ACCOUNT_KEYS, _>(reader).map(Self::Listed),
            other => return Err(DecodeError(format!("signatures have no form {other}")).into()),
        };
        Ok(Self::First { key, signature: Signature::deserialize_reader(reader)? })
    }
}
