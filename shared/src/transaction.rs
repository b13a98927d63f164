//! Transactions. The id covers what was signed; the leaf hash covers every byte.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use borsh::{BorshDeserialize, BorshSerialize, io};

use crate::encoding::tagged;
use crate::limits::{MAX_MEMO_BYTES, MAX_OUTPUTS};
use crate::merkle::{Leaf, LeafKind, leaf_hash};
use crate::{
    Address, Amount, DecodeError, DelegationAction, Domain, Evidence, Governed, Hash, KeySignature, NewKeys,
    ProtocolVersion, PublicKey, RestartProof, Resumption, Scheme, SecretKey, ShardId, Signature, Signatures, Total,
    encode, encoded_len,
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

/// All but `Pay`, `Report`, `SetKeys` and a delegator's actions must come from a validator's `.node` account.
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
    SetKeys(NewKeys),
    Delegation(DelegationAction),
}

impl Action {
    pub fn outputs(&self) -> &[Output] {
        match self {
            Self::Pay(outputs) => outputs,
            _ => &[],
        }
    }

    /// The proofs of possession of the keys that it gives its sender.
    pub fn key_proofs(&self) -> &[KeySignature] {
        match self {
            Self::SetKeys(new) => &new.proofs,
            _ => &[],
        }
    }

    /// The first version whose blocks may hold it.
    pub fn since(&self) -> ProtocolVersion {
        match self {
            Self::Vote { parameter, .. } => parameter.since(),
            Self::AcceptRestart(_) | Self::Pause(_) | Self::Resume(_) | Self::SetKeys(_) | Self::Delegation(_) => {
                ProtocolVersion::V2
            }
            _ => ProtocolVersion::V1,
        }
    }

    /// What it takes from the sender's balance, apart from the fee.
    pub fn spends(&self) -> Total {
        match self {
            Self::Register { stake, .. } | Self::Stake(stake) => (*stake).into(),
            Self::Delegation(DelegationAction::Delegate { amount, .. }) => (*amount).into(),
            _ => self.outputs().iter().map(|output| output.amount).sum(),
        }
    }

    /// Whether it is well formed.
    pub fn check(&self) -> Result<(), DecodeError> {
        match self {
            Self::Pay(outputs) if !(1..=MAX_OUTPUTS).contains(&outputs.len()) => {
                Err(DecodeError(format!("a payment has 1 to {MAX_OUTPUTS} outputs, not {}", outputs.len())))
            }
            Self::Stake(Amount::ZERO) | Self::Unbond(Amount::ZERO) => {
                Err(DecodeError::new("an amount must be above zero"))
            }
            Self::SetKeys(new) => new.keys().map(drop),
            Self::Delegation(action) => action.check(),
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
        let signature = KeySignature::new(key, &self.signing_bytes(), scheme);
        Transaction::signed(self, vec![signature])
    }
}

/// Well formed, hashed once and cheap to clone. Its signature is not yet checked.
#[derive(Clone, Debug)]
pub struct Transaction(Arc<Contents>);

#[derive(Debug)]
struct Contents {
    /// Most of the cost of reading a transaction, which one that is refused at a glance is spared.
    leaf_hash: OnceLock<Hash>,
    id: Hash,
    size: usize,
    intent: Intent,
    signatures: Signatures,
}

impl Transaction {
    /// Signed by the key whose hash is the sender's address.
    pub fn new(intent: Intent, public_key: Option<PublicKey>, signature: Signature) -> Result<Self, DecodeError> {
        Self::checked(intent, Signatures::First { key: public_key, signature })
    }

    /// Signed by any keys, in any order.
    pub fn signed(intent: Intent, signatures: Vec<KeySignature>) -> Result<Self, DecodeError> {
        let signatures = Signatures::of(intent.sender, signatures);
        Self::checked(intent, signatures)
    }

    fn checked(intent: Intent, signatures: Signatures) -> Result<Self, DecodeError> {
        intent.action.check()?;
        signatures.check(intent.sender)?;
        let (id, size) = (intent.id(), encoded_len(&(&intent, &signatures)));
        Ok(Self(Arc::new(Contents { leaf_hash: OnceLock::new(), id, size, intent, signatures })))
    }

    /// The smaller form for a sender whose first key is on chain. Other keys are always attached.
    pub fn without_key(&self) -> Self {
        let Signatures::First { signature, .. } = self.signatures() else { return self.clone() };
        Self::new(self.0.intent.clone(), None, signature.clone()).expect("it was well formed with the key")
    }

    pub fn id(&self) -> Hash {
        self.0.id
    }

    pub fn size(&self) -> usize {
        self.0.size
    }

    pub fn signatures(&self) -> &Signatures {
        &self.0.signatures
    }

    /// The keys that it claims to be signed by.
    pub fn signers(&self) -> Vec<Address> {
        match self.signatures() {
            Signatures::First { .. } => vec![self.sender.owner()],
            Signatures::Listed(listed) => listed.iter().map(|signed| signed.key.address()).collect(),
        }
    }

    pub fn signature_count(&self) -> usize {
        match self.signatures() {
            Signatures::First { .. } => 1,
            Signatures::Listed(listed) => listed.len(),
        }
    }

    /// The sender's first key, if it signs alone and is attached.
    pub fn public_key(&self) -> Option<&PublicKey> {
        match self.signatures() {
            Signatures::First { key, .. } => key.as_ref(),
            Signatures::Listed(_) => None,
        }
    }

    /// The first, if it has several.
    pub fn signature(&self) -> &Signature {
        match self.signatures() {
            Signatures::First { signature, .. } => signature,
            Signatures::Listed(listed) => &listed[0].signature,
        }
    }

    /// Whether the sender's first key is `key`, and has signed it alone.
    pub fn is_signed_by(&self, key: &PublicKey, scheme: &dyn Scheme) -> bool {
        let Signatures::First { signature, .. } = self.signatures() else { return false };
        self.sender.belongs_to(key) && scheme.verify(key, &self.signing_bytes(), signature)
    }
}

impl PartialEq for Transaction {
    fn eq(&self, other: &Self) -> bool {
        self.leaf_hash() == other.leaf_hash()
    }
}

impl Eq for Transaction {}

impl Deref for Transaction {
    type Target = Intent;

    fn deref(&self) -> &Intent {
        &self.0.intent
    }
}

impl Leaf for Transaction {
    const KIND: LeafKind = LeafKind::Transaction;

    fn leaf_hash(&self) -> Hash {
        *self.0.leaf_hash.get_or_init(|| leaf_hash(Self::KIND, &encode(self)))
    }
}

impl BorshSerialize for Transaction {
    fn serialize<W: io::Write>(&self, writer: &mut W) -> io::Result<()> {
        (&self.0.intent, &self.0.signatures).serialize(writer)
    }
}

impl BorshDeserialize for Transaction {
    fn deserialize_reader<R: io::Read>(reader: &mut R) -> io::Result<Self> {
        let (intent, signatures) = BorshDeserialize::deserialize_reader(reader)?;
        // Whoever decodes a block hashes it too, and so spares the consensus thread that.
        Ok(Self::checked(intent, signatures).inspect(|transaction| _ = transaction.leaf_hash())?)
    }
}
