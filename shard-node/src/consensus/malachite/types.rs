//! Our types as Malachite's traits want them.

use std::fmt;

use malachite_types::{self as bft, NilOrVal, Round, SignedExtension, VoteType};
use neurochain_shared::{Address, DecodeError, Hash, Signature, ValidatorSet};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Context;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Height(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name(pub Address);

/// A header's hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Value(pub Hash);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Validator {
    name: Name,
    power: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Validators {
    set: ValidatorSet,
    validators: Vec<Validator>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Vote {
    pub kind: VoteType,
    pub height: Height,
    pub round: Round,
    pub value: NilOrVal<Hash>,
    pub signer: Name,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Proposal {
    pub height: Height,
    pub round: Round,
    pub value: Value,
    pub pol_round: Round,
    pub proposer: Name,
}

/// Bodies travel outside Malachite, so there are no parts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NoPart {}

impl bft::Context for Context {
    type Address = Name;
    type Height = Height;
    type ProposalPart = NoPart;
    type Proposal = Proposal;
    type Validator = Validator;
    type ValidatorSet = Validators;
    type Timeouts = bft::LinearTimeouts;
    type Value = Value;
    type Vote = Vote;
    type Extension = ();
    type SigningScheme = Self;

    fn select_proposer<'a>(&self, validators: &'a Validators, height: Height, round: Round) -> &'a Validator {
        // Malachite also asks for the nil round.
        let proposer = validators.set.proposer(height.0, round.as_u32().unwrap_or(0));
        bft::ValidatorSet::get_by_address(validators, &Name(proposer.address)).expect("the proposer is a member")
    }

    fn new_proposal(&self, height: Height, round: Round, value: Value, pol_round: Round, proposer: Name) -> Proposal {
        Proposal { height, round, value, pol_round, proposer }
    }

    fn new_prevote(&self, height: Height, round: Round, value: NilOrVal<Hash>, signer: Name) -> Vote {
        Vote { kind: VoteType::Prevote, height, round, value, signer }
    }

    fn new_precommit(&self, height: Height, round: Round, value: NilOrVal<Hash>, signer: Name) -> Vote {
        Vote { kind: VoteType::Precommit, height, round, value, signer }
    }
}

/// Malachite needs no keys: whatever reaches it has been verified, and signing is an effect.
impl bft::SigningScheme for Context {
    type DecodingError = DecodeError;
    type Signature = Signature;
    type PublicKey = ();
    type PrivateKey = ();

    fn decode_signature(bytes: &[u8]) -> Result<Signature, DecodeError> {
        bytes.try_into()
    }

    fn encode_signature(signature: &Signature) -> Vec<u8> {
        signature.to_bytes().into()
    }

    fn decode_public_key(_: &[u8]) -> Result<(), DecodeError> {
        Ok(())
    }

    fn encode_public_key((): &()) -> Vec<u8> {
        Vec::new()
    }
}

impl bft::Height for Height {
    const ZERO: Self = Self(0);
    const INITIAL: Self = Self(1);

    fn increment_by(&self, n: u64) -> Self {
        Self(self.0.saturating_add(n))
    }

    fn decrement_by(&self, n: u64) -> Option<Self> {
        self.0.checked_sub(n).map(Self)
    }

    fn as_u64(&self) -> u64 {
        self.0
    }
}

impl fmt::Display for Height {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl bft::Address for Name {}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl bft::Value for Value {
    type Id = Hash;

    fn id(&self) -> Hash {
        self.0
    }
}

impl bft::Validator<Context> for Validator {
    fn address(&self) -> &Name {
        &self.name
    }

    fn public_key(&self) -> &() {
        &()
    }

    fn voting_power(&self) -> u64 {
        self.power
    }
}

impl From<&ValidatorSet> for Validators {
    fn from(set: &ValidatorSet) -> Self {
        let members = set.members().iter();
        let mut validators: Vec<_> =
            members.map(|member| Validator { name: Name(member.address), power: member.power }).collect();
        validators.sort_by_key(|validator| validator.name);
        Self { set: set.clone(), validators }
    }
}

impl bft::ValidatorSet<Context> for Validators {
    fn count(&self) -> usize {
        self.validators.len()
    }

    fn total_voting_power(&self) -> u64 {
        self.set.total_power()
    }

    fn get_by_address(&self, name: &Name) -> Option<&Validator> {
        self.get_by_index(self.validators.binary_search_by_key(name, |validator| validator.name).ok()?)
    }

    fn get_by_index(&self, index: usize) -> Option<&Validator> {
        self.validators.get(index)
    }
}

impl bft::Vote<Context> for Vote {
    fn height(&self) -> Height {
        self.height
    }

    fn round(&self) -> Round {
        self.round
    }

    fn value(&self) -> &NilOrVal<Hash> {
        &self.value
    }

    fn take_value(self) -> NilOrVal<Hash> {
        self.value
    }

    fn vote_type(&self) -> VoteType {
        self.kind
    }

    fn validator_address(&self) -> &Name {
        &self.signer
    }

    fn extension(&self) -> Option<&SignedExtension<Context>> {
        None
    }

    fn take_extension(&mut self) -> Option<SignedExtension<Context>> {
        None
    }

    fn extend(self, _: SignedExtension<Context>) -> Self {
        self
    }
}

impl bft::Proposal<Context> for Proposal {
    fn height(&self) -> Height {
        self.height
    }

    fn round(&self) -> Round {
        self.round
    }

    fn value(&self) -> &Value {
        &self.value
    }

    fn take_value(self) -> Value {
        self.value
    }

    fn pol_round(&self) -> Round {
        self.pol_round
    }

    fn validator_address(&self) -> &Name {
        &self.proposer
    }
}

impl bft::ProposalPart<Context> for NoPart {
    fn is_first(&self) -> bool {
        match *self {}
    }

    fn is_last(&self) -> bool {
        match *self {}
    }
}
