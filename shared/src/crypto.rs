//! ML-DSA-65, pure and with an empty context. fips204 makes keys and signs, and can do so repeatably. aws-lc-rs
//! verifies and signs votes, a node's main costs, because it is four to six times as fast.

use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};

use aws_lc_rs::signature::{KeyPair, ML_DSA_65, ML_DSA_65_SIGNING, PqdsaKeyPair, UnparsedPublicKey};
use borsh::{BorshDeserialize, BorshSerialize, io};
use fips204::ml_dsa_65;
use fips204::traits::{KeyGen, SerDes, Signer};
use zeroize::Zeroizing;

use crate::stand_in::StandIn;
use crate::{Address, DecodeError, Hash};

pub const PUBLIC_KEY_BYTES: usize = ml_dsa_65::PK_LEN;
pub const SIGNATURE_BYTES: usize = ml_dsa_65::SIG_LEN;

/// How a network's messages are signed: with [`MlDsa65`], unless its genesis is
/// [simulated](crate::Genesis::simulated). A program cannot add another:
///
/// ```compile_fail,E0277
/// use neurochain_shared::{PublicKey, Scheme, SecretKey, Signature};
///
/// #[derive(Debug)]
/// struct Lax;
///
/// impl Scheme for Lax {
///     fn sign(&self, _: &SecretKey, _: &[u8]) -> Signature { unreachable!() }
///     fn verify(&self, _: &PublicKey, _: &[u8], _: &Signature) -> bool { true }
/// }
/// ```
pub trait Scheme: Sealed + fmt::Debug + Send + Sync {
    fn sign(&self, key: &SecretKey, message: &[u8]) -> Signature;
    fn verify(&self, key: &PublicKey, message: &[u8], signature: &Signature) -> bool;

    /// As valid as [`Self::sign`], but it may give other bytes each time.
    fn sign_quickly(&self, key: &SecretKey, message: &[u8]) -> Signature {
        self.sign(key, message)
    }
}

/// Not exported.
pub trait Sealed {}

#[derive(Debug)]
pub struct MlDsa65;

impl Sealed for MlDsa65 {}

impl Scheme for MlDsa65 {
    /// Deterministic: the same key and message give the same signature.
    fn sign(&self, key: &SecretKey, message: &[u8]) -> Signature {
        key.sign_hedged(message, &[0; 32])
    }

    fn verify(&self, key: &PublicKey, message: &[u8], signature: &Signature) -> bool {
        UnparsedPublicKey::new(&ML_DSA_65, key.as_bytes()).verify(message, &signature.0).is_ok()
    }

    fn sign_quickly(&self, key: &SecretKey, message: &[u8]) -> Signature {
        let expand = || PqdsaKeyPair::from_seed(&ML_DSA_65_SIGNING, key.seed()).expect("any 32 bytes are a seed");
        let mut signature = [0; SIGNATURE_BYTES];
        key.0.quick.get_or_init(expand).sign(message, &mut signature).expect("the buffer fits a signature");
        Signature(signature.into())
    }
}

/// A private key, which its 32-byte seed determines. Wiped from memory when the last clone drops.
#[derive(Clone)]
pub struct SecretKey(Arc<ExpandedKey>);

struct ExpandedKey {
    seed: Zeroizing<[u8; 32]>,
    private: ml_dsa_65::PrivateKey,
    public: PublicKey,
    /// The same key, as aws-lc-rs holds it.
    quick: OnceLock<PqdsaKeyPair>,
}

impl SecretKey {
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        let (public, private) = ml_dsa_65::KG::keygen_from_seed(seed);
        let public = PublicKey::new(public.into_bytes());
        Self(Arc::new(ExpandedKey { seed: Zeroizing::new(*seed), private, public, quick: OnceLock::new() }))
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

    /// That of [`SecretKey::from_seed`], but by the faster library, for a search among many seeds.
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        let pair = PqdsaKeyPair::from_seed(&ML_DSA_65_SIGNING, seed).expect("any 32 bytes are a seed");
        Self::try_from(pair.public_key().as_ref()).expect("it is a raw ML-DSA-65 key")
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

/// Exactly 3,309 bytes.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Signature(Arc<[u8]>);

impl Signature {
    /// Stands for these bytes and then zeros, and never verifies under [`MlDsa65`].
    pub(crate) fn short(bytes: &[u8]) -> Self {
        Self(bytes.into())
    }

    pub fn to_bytes(&self) -> [u8; SIGNATURE_BYTES] {
        let mut bytes = [0; SIGNATURE_BYTES];
        bytes[..self.0.len()].copy_from_slice(&self.0);
        bytes
    }

    /// Only a certificate keeps a short signature short. A delivery's certificate goes unchecked if its header
    /// is already trusted, so a decided block may hold such junk, and must keep its hash. It also spares a
    /// simulation the hashing of zeros.
    pub(crate) fn write_in_certificate(&self, writer: &mut impl io::Write) -> io::Result<()> {
        self.0.serialize(writer)
    }

    pub(crate) fn read_in_certificate(reader: &mut impl io::Read) -> io::Result<Self> {
        let bytes = Vec::<u8>::deserialize_reader(reader)?;
        if bytes.len() > SIGNATURE_BYTES {
            return Err(wrong_signature_length(bytes.len()).into());
        }
        Ok(Self(bytes.into()))
    }
}

fn wrong_signature_length(length: usize) -> DecodeError {
    DecodeError(format!("a signature has {SIGNATURE_BYTES} bytes, not {length}"))
}

impl TryFrom<&[u8]> for Signature {
    type Error = DecodeError;

    fn try_from(bytes: &[u8]) -> Result<Self, DecodeError> {
        let whole = bytes.try_into().map_err(|_| wrong_signature_length(bytes.len()))?;
        Ok(Self(StandIn::unpadded(whole).unwrap_or(bytes).into()))
    }
}

impl BorshSerialize for Signature {
    fn serialize<W: io::Write>(&self, writer: &mut W) -> io::Result<()> {
        (SIGNATURE_BYTES as u32).serialize(writer)?;
        writer.write_all(&self.0)?;
        writer.write_all(&[0; SIGNATURE_BYTES][self.0.len()..])
    }
}

impl BorshDeserialize for Signature {
    fn deserialize_reader<R: io::Read>(reader: &mut R) -> io::Result<Self> {
        let (length, mut bytes) = (u32::deserialize_reader(reader)? as usize, [0; SIGNATURE_BYTES]);
        if length != SIGNATURE_BYTES {
            return Err(wrong_signature_length(length).into());
        }
        reader.read_exact(&mut bytes)?;
        Ok(Self::try_from(bytes.as_slice())?)
    }
}

impl fmt::Debug for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Signature({:.12})", hex::encode(&self.0))
    }
}
