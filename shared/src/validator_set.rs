//! The validators that decide a height: their powers, their quorum and whose turn it is.

use std::collections::BTreeMap;
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize, io};

use crate::encoding::tagged;
use crate::limits::{MAX_SUPPLY, MAX_VALIDATORS};
use crate::{Address, DecodeError, Hash, PublicKey};

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Member {
    pub address: Address,
    /// The consensus key.
    pub key: PublicKey,
    /// Stake in uNRO.
    pub power: u64,
}

/// How a header names a set. The genesis set is number 0, and each change adds one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct SetId {
    pub number: u64,
    pub hash: Hash,
}

/// Never empty, ordered by the addresses' text, and cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ValidatorSet(Arc<Contents>);

#[derive(Debug, PartialEq, Eq)]
struct Contents {
    id: SetId,
    round_robin: bool,
    members: Vec<Member>,
    positions: BTreeMap<Address, usize>,
    total_power: u64,
    common_divisor: u64,
}

impl ValidatorSet {
    /// `round_robin` marks a set that carries on because no validator qualifies.
    pub fn new(number: u64, round_robin: bool, mut members: Vec<Member>) -> Result<Self, DecodeError> {
        if !(1..=MAX_VALIDATORS).contains(&members.len()) {
            return Err(DecodeError(format!(
                "a validator set has 1 to {MAX_VALIDATORS} members, not {}",
                members.len()
            )));
        }
        members.sort_by_cached_key(|member| member.address.to_string());
        let positions: BTreeMap<_, _> = members.iter().enumerate().map(|(at, member)| (member.address, at)).collect();
        if positions.len() < members.len() {
            return Err(DecodeError::new("a validator set names a member twice"));
        }
        let total_power = members.iter().fold(0u64, |sum, member| sum.saturating_add(member.power));
        if total_power > MAX_SUPPLY || members.iter().any(|member| member.power == 0) {
            return Err(DecodeError::new("a validator set has a member without power, or more power than any supply"));
        }
        let hash = Hash::of(&tagged("neuro-set|", &(number, round_robin, &members)));
        let common_divisor = members.iter().map(|member| member.power).fold(0, gcd);
        let id = SetId { number, hash };
        Ok(Self(Arc::new(Contents { id, round_robin, members, positions, total_power, common_divisor })))
    }

    pub fn id(&self) -> SetId {
        self.0.id
    }

    pub fn is_round_robin(&self) -> bool {
        self.0.round_robin
    }

    pub fn members(&self) -> &[Member] {
        &self.0.members
    }

    pub fn member(&self, address: &Address) -> Option<&Member> {
        self.0.positions.get(address).map(|&at| &self.0.members[at])
    }

    pub fn total_power(&self) -> u64 {
        self.0.total_power
    }

    /// The least power that is strictly more than two thirds.
    pub fn quorum_power(&self) -> u64 {
        self.total_power() * 2 / 3 + 1
    }

    /// The least power that is strictly more than one third, and so includes an honest member.
    pub fn honest_power(&self) -> u64 {
        self.total_power() / 3 + 1
    }

    /// The power of the members that `counts` picks.
    pub fn power_of(&self, counts: impl Fn(&Member) -> bool) -> u64 {
        self.members().iter().filter(|member| counts(member)).map(|member| member.power).sum()
    }

    pub fn proposer(&self, height: u64, round: u32) -> &Member {
        let members = self.members();
        if self.0.round_robin {
            return &members[((u128::from(height) + u128::from(round)) % members.len() as u128) as usize];
        }
        let seed = Hash::of_parts(&[b"neuro-proposer|", &height.to_be_bytes(), &round.to_be_bytes()]);
        let draw = u128::from_be_bytes(*seed.0.first_chunk().expect("a hash has 32 bytes"));
        let ticket = (draw % u128::from(self.total_power() / self.0.common_divisor)) as u64;
        let mut interval_end = 0;
        let holder = members.iter().find(|member| {
            interval_end += member.power / self.0.common_divisor;
            ticket < interval_end
        });
        holder.expect("the intervals cover the total weight")
    }
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl BorshSerialize for ValidatorSet {
    fn serialize<W: io::Write>(&self, writer: &mut W) -> io::Result<()> {
        (self.0.id.number, self.0.round_robin, self.members()).serialize(writer)
    }
}

impl BorshDeserialize for ValidatorSet {
    fn deserialize_reader<R: io::Read>(reader: &mut R) -> io::Result<Self> {
        let (number, round_robin, members): (u64, bool, Vec<Member>) = BorshDeserialize::deserialize_reader(reader)?;
        let set = Self::new(number, round_robin, members.clone())?;
        if set.members() != members {
            return Err(DecodeError::new("a validator set is not ordered by address").into());
        }
        Ok(set)
    }
}
