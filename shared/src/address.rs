//! Addresses, and the shard that each belongs to.

use std::fmt;
use std::hash::Hasher;
use std::str::FromStr;

use bech32::Bech32m;
use bech32::primitives::decode::{CheckedHrpstring, CheckedHrpstringError};
use borsh::{BorshDeserialize, BorshSerialize};
use fnv::FnvHasher;

use crate::address_text::{PLAIN_LENGTH, plain_text};
use crate::{Hash, PublicKey};

pub type ShardId = u32;

const VALIDATOR_SUFFIX: &str = ".node";

/// The name of an account: the hash of its key, and whether it is that key's validator account.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, BorshSerialize, BorshDeserialize)]
pub struct Address {
    key_hash: Hash,
    validator: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AddressError {
    #[error("an address starts with \"nro1\"")]
    Prefix,
    #[error("an address has {PLAIN_LENGTH} characters before any \".node\", and this one has {0}")]
    Length(usize),
    #[error("the address is mistyped: it has a character that no address has")]
    Character,
    #[error("the address is mistyped: its checksum does not match")]
    Checksum,
}

/// FNV-1a-64 of the text's bytes, modulo the number of shards.
pub fn shard_of(text: &str, shards: u32) -> ShardId {
    let mut hasher = FnvHasher::default();
    hasher.write(text.as_bytes());
    (hasher.finish() % u64::from(shards)) as ShardId
}

impl Address {
    pub fn from_key_hash(key_hash: Hash) -> Self {
        Self { key_hash, validator: false }
    }

    /// The `.node` account of the same key.
    pub fn validator(self) -> Self {
        Self { validator: true, ..self }
    }

    /// The plain account of the same key.
    pub fn owner(self) -> Self {
        Self { validator: false, ..self }
    }

    pub fn is_validator(&self) -> bool {
        self.validator
    }

    pub fn key_hash(&self) -> Hash {
        self.key_hash
    }

    pub fn belongs_to(&self, key: &PublicKey) -> bool {
        self.key_hash == key.hash()
    }

    pub fn shard(&self, shards: u32) -> ShardId {
        if shards == 1 { 0 } else { self.with_text(|text| shard_of(text, shards)) }
    }

    fn with_text<T>(&self, read: impl FnOnce(&str) -> T) -> T {
        let mut text = [0; PLAIN_LENGTH + VALIDATOR_SUFFIX.len()];
        text[..PLAIN_LENGTH].copy_from_slice(&plain_text(&self.key_hash));
        text[PLAIN_LENGTH..].copy_from_slice(VALIDATOR_SUFFIX.as_bytes());
        let length = if self.validator { text.len() } else { PLAIN_LENGTH };
        read(str::from_utf8(&text[..length]).expect("it is ASCII"))
    }
}

impl FromStr for Address {
    type Err = AddressError;

    /// Accepts upper case and surrounding spaces.
    fn from_str(text: &str) -> Result<Self, AddressError> {
        let text = text.trim().to_ascii_lowercase();
        let plain = text.strip_suffix(VALIDATOR_SUFFIX).unwrap_or(&text);
        if !plain.starts_with("nro1") {
            return Err(AddressError::Prefix);
        }
        let length = plain.chars().count();
        if length != PLAIN_LENGTH {
            return Err(AddressError::Length(length));
        }
        let checked = CheckedHrpstring::new::<Bech32m>(plain).map_err(|error| match error {
            CheckedHrpstringError::Parse(_) => AddressError::Character,
            _ => AddressError::Checksum,
        })?;
        let bytes: Vec<u8> = checked.byte_iter().collect();
        let key_hash = Hash::try_from(bytes.as_slice()).map_err(|_| AddressError::Character)?;
        // Spare bits that are set would give one account a second name, on another shard.
        checked.validate_segwit_padding().map_err(|_| AddressError::Checksum)?;
        Ok(Self { key_hash, validator: plain.len() < text.len() })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.with_text(|text| f.pad(text))
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

crate::serde_as_text!(Address);
