//! Transactions. The id covers what was signed; the leaf hash covers every byte.

use std::ops::Deref;
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize, io};

use crate::encoding::tagged;
use crate::limits::{MAX_MEMO_BYTES, MAX_OUTPUTS};
use crate::merkle::{Leaf, LeafKind, leaf_hash};
use crate::{
    Address, Amount, DecodeError, Domain, Evidence, Governed, Hash, ProtocolVersion, PublicKey, RestartProof,
    Resumption, Scheme, SecretKey, ShardId, Signature, Total, encode,
};

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Output {
    pub to: Address,
    pub amount: Amount,
    /// Empty for none.
    pub memo: String,
}

impl Output {
    pub fn new(to: Address, amount: Amount) -> Self {
        Self { to, amount, memo: String::new() }
    }

    pub fn check(&self) -> Result<(), DecodeError> {
        if self.amount == Amount::ZERO {
            return Err(DecodeError::new("an amount must be above zero"));
        }
        if self.memo.len() > MAX_MEMO_BYTES {
            return Err(DecodeError(format!("a memo has at most {MAX_MEMO_BYTES} bytes, not {}", self.memo.len())));
        }
        Ok(())
    }
}

/// A consensus key with proof that whoever holds it agrees to vote for one validator.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct ConsensusKey {
    pub public_key: PublicKey,
    pub proof: Signature,
}

impl ConsensusKey {
    pub fn prove(key: &SecretKey, domain: Domain, validator: Address, scheme: &dyn Scheme) -> Self {
        Self { public_key: key.public_key().clone(), proof: scheme.sign(key, &Self::signing_bytes(domain, validator)) }
    }

    pub fn is_proven(&self, domain: Domain, validator: Address, scheme: &dyn Scheme) -> bool {
        scheme.verify(&self.public_key, &Self::signing_bytes(domain, validator), &self.proof)
    }

    fn signing_bytes(domain: Domain, validator: Address) -> Vec<u8> {
        tagged("neuro-possession|", &(domain, validator))
    }
}

/// All but `Pay` and `Report` must come from a validator's `.node` account.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Action {
    Pay(Vec<Output>),
    Register { key: ConsensusKey, stake: Amount },
    Stake(Amount),
    Unbond(Amount),
    ReplaceKey(ConsensusKey),
    Report(Box<Evidence>),
    Vote { parameter: Governed, value: u64 },
    AcceptRestart(Box<RestartProof>),
    Pause(ShardId),
    Resume(Box<Resumption>),
}

impl Action {
    pub fn outputs(&self) -> &[Output] {
        match self {
            Self::Pay(outputs) => outputs,
            _ => &[],
        }
    }

    /// The first version whose blocks may hold it.
    pub fn since(&self) -> ProtocolVersion {
        match self {
            Self::Vote { parameter, .. } => parameter.since(),
            Self::AcceptRestart(_) | Self::Pause(_) | Self::Resume(_) => ProtocolVersion::V2,
            _ => ProtocolVersion::V1,
        }
    }

    /// What it takes from the sender's balance, apart from the fee.
    pub fn spends(&self) -> Total {
        match self {
            Self::Register { stake, .. } | Self::Stake(stake) => (*stake).into(),
            _ => self.outputs().iter().map(|output| output.amount).sum(),
        }
    }

    fn check(&self) -> Result<(), DecodeError> {
        match self {
            Self::Pay(outputs) if !(1..=MAX_OUTPUTS).contains(&outputs.len()) => {
                Err(DecodeError(format!("a payment has 1 to {MAX_OUTPUTS} outputs, not {}", outputs.len())))
            }
            Self::Stake(Amount::ZERO) | Self::Unbond(Amount::ZERO) => {
                Err(DecodeError::new("an amount must be above zero"))
            }
            // This also bounds its size.
            Self::AcceptRestart(proof) => proof.verify().map(drop).map_err(DecodeError::new),
            _ => self.outputs().iter().try_for_each(Output::check),
        }
    }
}

/// The part of a transaction that is signed.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Intent {
    pub domain: Domain,
    pub sender: Address,
    pub nonce: u64,
    pub fee: Amount,
    pub last_valid_height: Option<u64>,
    pub action: Action,
}

impl Intent {
    pub fn signing_bytes(&self) -> Vec<u8> {
        tagged("neuro-transaction|", self)
    }

    pub fn id(&self) -> Hash {
        Hash::of(&self.signing_bytes())
    }

    /// All that it takes from the sender's balance.
    pub fn cost(&self) -> Total {
        self.action.spends() + self.fee.into()
    }

    /// Signs it and attaches the public key.
    pub fn sign(self, key: &SecretKey, scheme: &dyn Scheme) -> Result<Transaction, DecodeError> {
        let signature = scheme.sign(key, &self.signing_bytes());
        Transaction::new(self, Some(key.public_key().clone()), signature)
    }
}

/// Well formed, hashed once and cheap to clone. Its signature is not yet checked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transaction(Arc<Contents>);

#[derive(Debug, PartialEq, Eq)]
struct Contents {
    leaf_hash: Hash,
    id: Hash,
    size: usize,
    intent: Intent,
    public_key: Option<PublicKey>,
    signature: Signature,
}

impl Transaction {
    pub fn new(intent: Intent, public_key: Option<PublicKey>, signature: Signature) -> Result<Self, DecodeError> {
        intent.action.check()?;
        if public_key.as_ref().is_some_and(|key| !intent.sender.belongs_to(key)) {
            return Err(DecodeError(format!("the public key is not that of {}", intent.sender)));
        }
        let bytes = encode(&(&intent, &public_key, &signature));
        let (leaf_hash, id, size) = (leaf_hash(Self::KIND, &bytes), intent.id(), bytes.len());
        Ok(Self(Arc::new(Contents { leaf_hash, id, size, intent, public_key, signature })))
    }

    /// The smaller form for a sender whose key is on chain.
    pub fn without_key(&self) -> Self {
        Self::new(self.0.intent.clone(), None, self.0.signature.clone()).expect("it was well formed with the key")
    }

    pub fn id(&self) -> Hash {
        self.0.id
    }

    pub fn size(&self) -> usize {
        self.0.size
    }

    pub fn public_key(&self) -> Option<&PublicKey> {
        self.0.public_key.as_ref()
    }

    pub fn signature(&self) -> &Signature {
        &self.0.signature
    }

    pub fn is_signed_by(&self, key: &PublicKey, scheme: &dyn Scheme) -> bool {
        self.sender.belongs_to(key) && scheme.verify(key, &self.signing_bytes(), &self.0.signature)
    }
}

impl Deref for Transaction {
    type Target = Intent;

    fn deref(&self) -> &Intent {
        &self.0.intent
    }
}

impl Leaf for Transaction {
    const KIND: LeafKind = LeafKind::Transaction;

    fn leaf_hash(&self) -> Hash {
        self.0.leaf_hash
    }
}

impl BorshSerialize for Transaction {
    fn serialize<W: io::Write>(&self, writer: &mut W) -> io::Result<()> {
        (&self.0.intent, &self.0.public_key, &self.0.signature).serialize(writer)
    }
}

impl BorshDeserialize for Transaction {
    fn deserialize_reader<R: io::Read>(reader: &mut R) -> io::Result<Self> {
        let (intent, public_key, signature) = BorshDeserialize::deserialize_reader(reader)?;
        Ok(Self::new(intent, public_key, signature)?)
    }
}
