//! The canonical encoding, Borsh, in which each value has exactly one accepted form.

use borsh::{BorshDeserialize, BorshSerialize, io};

/// Bytes or a message that do not form a valid value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct DecodeError(pub String);

impl DecodeError {
    pub fn new(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }
}

impl From<DecodeError> for borsh::io::Error {
    fn from(error: DecodeError) -> Self {
        Self::new(borsh::io::ErrorKind::InvalidData, error)
    }
}

pub fn encode<T: BorshSerialize + ?Sized>(value: &T) -> Vec<u8> {
    tagged("", value)
}

pub fn encoded_len<T: BorshSerialize + ?Sized>(value: &T) -> usize {
    borsh::object_length(value).expect("counting cannot fail")
}

/// Refuses trailing bytes.
pub fn decode<T: BorshDeserialize>(bytes: &[u8]) -> Result<T, DecodeError> {
    borsh::from_slice(bytes).map_err(DecodeError::new)
}

/// Reads a list, and refuses one of more than `LIMIT` items before it reads any.
pub fn bounded_list<const LIMIT: usize, T: BorshDeserialize>(reader: &mut impl io::Read) -> io::Result<Vec<T>> {
    let length = u32::deserialize_reader(reader)? as usize;
    if length > LIMIT {
        return Err(DecodeError(format!("a list has {length} items, and its limit is {LIMIT}")).into());
    }
    (0..length).map(|_| T::deserialize_reader(reader)).collect()
}

/// The bytes to sign or hash for one purpose: its tag, then the value.
pub fn tagged(tag: &str, value: &(impl BorshSerialize + ?Sized)) -> Vec<u8> {
    // Counting first is far cheaper than growing, which copies the signatures again and again.
    let mut bytes = Vec::with_capacity(tag.len() + encoded_len(value));
    bytes.extend(tag.as_bytes());
    value.serialize(&mut bytes).expect("writing to memory cannot fail");
    bytes
}

/// Makes a type's JSON and TOML form the string that `Display` and `FromStr` use.
#[macro_export]
macro_rules! serde_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let text = <String as serde::Deserialize>::deserialize(deserializer)?;
                text.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
