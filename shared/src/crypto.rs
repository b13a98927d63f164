//! ML-DSA-65, pure and with an empty context. fips204 makes keys and signs; aws-lc-rs verifies,
//! because it is four times as fast and verifying is a node's main cost.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use aws_lc_rs::signature::{ML_DSA_65, UnparsedPublicKey};
use borsh::{BorshDeserialize, BorshSerialize, io};
use fips204::ml_dsa_65;
use fips204::traits::{KeyGen, SerDes, Signer};
use zeroize::Zeroizing;

use crate::{Address, DecodeError, Hash};

pub const PUBLIC_KEY_BYTES: usize = ml_dsa_65::PK_LEN;
pub const SIGNATURE_BYTES: usize = ml_dsa_65::SIG_LEN;

/// How messages are signed. Nodes, wallets and relayers always use [`MlDsa65`]; the trait lets a
/// simulation run many more seeds with a cheaper stand-in.
pub trait Scheme: fmt::Debug + Send + Sync {
    fn sign(&self, key: &SecretKey, message: &[u8]) -> Signature;
    fn verify(&self, key: &PublicKey, message: &[u8], signature: &Signature) -> bool;
}

#[derive(Debug)]
pub struct MlDsa65;

impl Scheme for MlDsa65 {
    /// Deterministic: the same key and message give the same signature.
    fn sign(&self, key: &SecretKey, message: &[u8]) -> Signature {
        key.sign_hedged(message, &[0; 32])
    }

    fn verify(&self, key: &PublicKey, message: &[u8], signature: &Signature) -> bool {
        UnparsedPublicKey::new(&ML_DSA_65, key.as_bytes()).verify(message, &signature.0).is_ok()
    }
}

/// A private key, which its 32-byte seed determines. Wiped from memory when the last clone drops.
#[derive(Clone)]
pub struct SecretKey(Arc<ExpandedKey>);

struct ExpandedKey {
    seed: Zeroizing<[u8; 32]>,
    private: ml_dsa_65::PrivateKey,
    public: PublicKey,
}

impl SecretKey {
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        let (public, private) = ml_dsa_65::KG::keygen_from_seed(seed);
        let public = PublicKey::new(public.into_bytes());
        Self(Arc::new(ExpandedKey { seed: Zeroizing::new(*seed), private, public }))
    }

    /// A new key from the operating system's randomness.
    pub fn generate() -> Self {
        let mut seed = Zeroizing::new([0; 32]);
        getrandom::fill(&mut *seed).expect("the operating system supplies randomness");
        Self::from_seed(&seed)
    }

    /// Tries new keys until the address suits, for example until it falls on a chosen shard.
    pub fn generate_where(suits: impl Fn(Address) -> bool) -> Self {
        loop {
            let key = Self::generate();
            if suits(key.address()) {
                return key;
            }
        }
    }

    pub fn seed(&self) -> &[u8; 32] {
        &self.0.seed
    }

    pub fn public_key(&self) -> &PublicKey {
        &self.0.public
    }

    pub fn address(&self) -> Address {
        self.0.public.address()
    }

    /// Signs with FIPS 204's `rnd` input. Each value of it gives another valid signature.
    pub fn sign_hedged(&self, message: &[u8], randomness: &[u8; 32]) -> Signature {
        let signature = self.0.private.try_sign_with_seed(randomness, message, &[]);
        Signature(signature.expect("an empty context is always accepted").into())
    }
}

impl fmt::Debug for SecretKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SecretKey({})", self.address())
    }
}

/// Exactly 1,952 raw bytes: aws-lc-rs would also take DER, which would be a second encoding.
#[derive(Clone, PartialEq, Eq)]
pub struct PublicKey(Arc<(Hash, [u8; PUBLIC_KEY_BYTES])>);

impl PublicKey {
    fn new(bytes: [u8; PUBLIC_KEY_BYTES]) -> Self {
        Self(Arc::new((Hash::of(&bytes), bytes)))
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0.1
    }

    pub fn hash(&self) -> Hash {
        self.0.0
    }

    pub fn address(&self) -> Address {
        Address::from_key_hash(self.hash())
    }
}

impl TryFrom<&[u8]> for PublicKey {
    type Error = DecodeError;

    fn try_from(bytes: &[u8]) -> Result<Self, DecodeError> {
        let wrong_length = |_| DecodeError(format!("a public key has {PUBLIC_KEY_BYTES} bytes, not {}", bytes.len()));
        bytes.try_into().map(Self::new).map_err(wrong_length)
    }
}

impl BorshSerialize for PublicKey {
    fn serialize<W: io::Write>(&self, writer: &mut W) -> io::Result<()> {
        writer.write_all(self.as_bytes())
    }
}

impl BorshDeserialize for PublicKey {
    fn deserialize_reader<R: io::Read>(reader: &mut R) -> io::Result<Self> {
        BorshDeserialize::deserialize_reader(reader).map(Self::new)
    }
}

impl FromStr for PublicKey {
    type Err = DecodeError;

    fn from_str(text: &str) -> Result<Self, DecodeError> {
        let bytes = hex::decode(text).map_err(|cause| DecodeError(format!("a public key is hex: {cause}")))?;
        Self::try_from(bytes.as_slice())
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.as_bytes()))
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PublicKey({:?})", self.hash())
    }
}

crate::serde_as_text!(PublicKey);

/// At most 3,309 bytes. Only one of exactly that length verifies under [`MlDsa65`].
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, BorshSerialize)]
pub struct Signature(Arc<[u8]>);

impl Signature {
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

impl TryFrom<&[u8]> for Signature {
    type Error = DecodeError;

    fn try_from(bytes: &[u8]) -> Result<Self, DecodeError> {
        if bytes.len() > SIGNATURE_BYTES {
            return Err(DecodeError(format!("a signature has {SIGNATURE_BYTES} bytes, not {}", bytes.len())));
        }
        Ok(Self(bytes.into()))
    }
}

impl BorshDeserialize for Signature {
    fn deserialize_reader<R: io::Read>(reader: &mut R) -> io::Result<Self> {
        Ok(Self::try_from(Vec::<u8>::deserialize_reader(reader)?.as_slice())?)
    }
}

impl fmt::Debug for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Signature({:.12})", hex::encode(&self.0))
    }
}
