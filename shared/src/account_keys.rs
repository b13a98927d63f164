//! Which keys sign for an account. Until it says otherwise, that is the one whose hash is its address.

use borsh::{BorshDeserialize, BorshSerialize, io};

use crate::encoding::{bounded_list, tagged};
use crate::limits::MAX_ACCOUNT_KEYS;
use crate::state_tree::StateProof;
use crate::{Address, DecodeError, Domain, Hash, PublicKey, RefusalCode, Scheme, SecretKey, Signature, encode};

/// The first bytes of the key and of the value of the state's entry.
const STATE_KEY_TAG: u8 = 22;
const STATE_VALUE_TAG: u8 = 19;

/// A signature with the key that made it, so that checking it needs no state.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct KeySignature {
    pub key: PublicKey,
    pub signature: Signature,
}

impl KeySignature {
    pub fn new(key: &SecretKey, message: &[u8], scheme: &dyn Scheme) -> Self {
        Self { key: key.public_key().clone(), signature: scheme.sign(key, message) }
    }

    pub fn signs(&self, message: &[u8], scheme: &dyn Scheme) -> bool {
        scheme.verify(&self.key, message, &self.signature)
    }

    /// Shows that someone holds the key and agrees to sign for this account. It needs nothing from the chain.
    pub fn possession(key: &SecretKey, domain: Domain, account: Address, scheme: &dyn Scheme) -> Self {
        Self::new(key, &possession_bytes(domain, account), scheme)
    }

    pub fn proves_possession(&self, domain: Domain, account: Address, scheme: &dyn Scheme) -> bool {
        self.signs(&possession_bytes(domain, account), scheme)
    }
}

fn possession_bytes(domain: Domain, account: Address) -> Vec<u8> {
    tagged("neuro-signer|", &(domain, account))
}

/// What an account asks to be signed for by, with each key's proof of possession.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct NewKeys {
    pub threshold: u8,
    #[borsh(deserialize_with = "bounded_list::<MAX_ACCOUNT_KEYS, _>")]
    pub proofs: Vec<KeySignature>,
}

impl NewKeys {
    pub fn keys(&self) -> Result<AccountKeys, DecodeError> {
        AccountKeys::new(self.threshold.into(), self.proofs.iter().map(|proof| proof.key.address()))
    }
}

/// An account's keys, and how many of them must sign. People know a key by its plain address.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize)]
pub struct AccountKeys {
    threshold: u8,
    /// In order.
    hashes: Vec<Hash>,
}

/// Why some keys cannot act for an account.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SignerError {
    #[error("key {signer} does not sign for {account}: it was replaced, or never did. The account takes {keys}")]
    Foreign { account: Address, signer: Address, keys: AccountKeys },
    #[error("{account} takes {threshold} signatures, and this has {signed}: it lacks {} of {}", threshold - signed, listed(unsigned))]
    TooFew { account: Address, threshold: usize, signed: usize, unsigned: Vec<Address> },
}

impl SignerError {
    pub fn code(&self) -> RefusalCode {
        match self {
            Self::Foreign { .. } => RefusalCode::WrongSigner,
            Self::TooFew { .. } => RefusalCode::TooFewSignatures,
        }
    }
}

impl AccountKeys {
    pub fn new(threshold: usize, keys: impl IntoIterator<Item = Address>) -> Result<Self, DecodeError> {
        let mut hashes: Vec<_> = keys.into_iter().map(|key| key.key_hash()).collect();
        let count = hashes.len();
        if !(1..=MAX_ACCOUNT_KEYS).contains(&count) {
            return Err(DecodeError(format!("an account has 1 to {MAX_ACCOUNT_KEYS} keys, not {count}")));
        }
        hashes.sort();
        if let Some(pair) = hashes.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(DecodeError(format!("key {} is listed twice", Address::from_key_hash(pair[0]))));
        }
        if !(1..=count).contains(&threshold) {
            return Err(DecodeError(format!(
                "the threshold must be from 1 to the number of keys, which is {count}, not {threshold}"
            )));
        }
        Ok(Self { threshold: threshold as u8, hashes })
    }

    /// Those of an account that has set none.
    pub fn first(account: Address) -> Self {
        Self { threshold: 1, hashes: vec![account.key_hash()] }
    }

    pub fn threshold(&self) -> usize {
        self.threshold.into()
    }

    pub fn keys(&self) -> impl ExactSizeIterator<Item = Address> {
        self.hashes.iter().copied().map(Address::from_key_hash)
    }

    pub fn has(&self, key: Address) -> bool {
        self.hashes.contains(&key.key_hash())
    }

    /// Whether these keys, which must all differ, may act for the account together.
    pub fn check(&self, account: Address, signers: &[Address]) -> Result<(), Box<SignerError>> {
        if let Some(&signer) = signers.iter().find(|signer| !self.has(**signer)) {
            return Err(SignerError::Foreign { account, signer, keys: self.clone() }.into());
        }
        if signers.len() < self.threshold() {
            let unsigned = self.keys().filter(|key| !signers.contains(key)).collect();
            return Err(
                SignerError::TooFew { account, threshold: self.threshold(), signed: signers.len(), unsigned }.into()
            );
        }
        Ok(())
    }

    pub fn state_path(account: &Address) -> Hash {
        Hash::of(&encode(&(STATE_KEY_TAG, account)))
    }

    /// Whether `proof` shows these to be the account's keys. The first key alone is shown by a proof of absence.
    pub fn is_proven(&self, account: &Address, proof: &StateProof, state_root: &Hash) -> bool {
        let value = (*self != Self::first(*account)).then(|| Hash::of(&encode(&(STATE_VALUE_TAG, self))));
        proof.proves(state_root, &Self::state_path(account), value)
    }
}

impl std::fmt::Display for AccountKeys {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.keys().collect::<Vec<_>>().as_slice() {
            [key] => write!(f, "the signature of {key}"),
            keys => write!(f, "the signatures of {} of {}", self.threshold, listed(keys)),
        }
    }
}

impl BorshDeserialize for AccountKeys {
    fn deserialize_reader<R: io::Read>(reader: &mut R) -> io::Result<Self> {
        let threshold = u8::deserialize_reader(reader)?;
        let hashes = bounded_list::<MAX_ACCOUNT_KEYS, Hash>(reader)?;
        if !hashes.is_sorted() {
            return Err(DecodeError::new("an account's keys are not in order").into());
        }
        Ok(Self::new(threshold.into(), hashes.into_iter().map(Address::from_key_hash))?)
    }
}

fn listed(keys: &[Address]) -> String {
    keys.iter().map(Address::to_string).collect::<Vec<_>>().join(", ")
}
