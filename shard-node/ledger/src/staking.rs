//! A validator's record, and the transactions by which its owner changes it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_shared::{Action, Address, Amount, ConsensusKey, Event, Governed, Hash, Member, PublicKey};

use crate::draft::Draft;
use crate::entry::ordered_map;
use crate::{Key, State, TransactionError, Value};

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Validator {
    /// The newest registered consensus key.
    pub key: PublicKey,
    pub stake: Amount,
    /// The key and the stake that count for the set. They catch up at each epoch's end.
    pub epoch_key: PublicKey,
    pub epoch_stake: Amount,
    /// Unbonded, but still voting until the epoch's end.
    pub leaving: Amount,
    /// Stake that has stopped voting, each part with the height of its release, oldest first.
    pub releases: VecDeque<(u64, Amount)>,
    /// The last height at which it has no power.
    pub jailed_until: Option<u64>,
    /// The block of its last slash, which covered every offence up to it.
    pub slashed_at: u64,
    /// When it was in the set and with which key, as far back as evidence counts.
    pub(crate) terms: Vec<Term>,
    /// The values that it votes for.
    #[borsh(deserialize_with = "ordered_map")]
    pub votes: BTreeMap<Governed, u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Term {
    pub key_hash: Hash,
    pub first_height: u64,
    /// `None` while it lasts.
    pub last_height: Option<u64>,
}

impl Validator {
    fn new(key: PublicKey, stake: Amount) -> Self {
        Self {
            epoch_key: key.clone(),
            key,
            stake,
            epoch_stake: Amount::ZERO,
            leaving: Amount::ZERO,
            releases: VecDeque::new(),
            jailed_until: None,
            slashed_at: 0,
            terms: Vec::new(),
            votes: BTreeMap::new(),
        }
    }

    pub(crate) fn founding(member: &Member) -> Self {
        let stake = Amount(member.power);
        let terms = vec![Term { key_hash: member.key.hash(), first_height: 1, last_height: None }];
        Self { epoch_stake: stake, terms, ..Self::new(member.key.clone(), stake) }
    }

    /// Unbonded, still slashable and not yet spendable.
    pub fn unbonding(&self) -> Amount {
        self.leaving + self.releases.iter().map(|release| release.1).sum()
    }
}

impl State {
    pub(crate) fn check_staking(&self, sender: Address, action: &Action) -> Result<(), TransactionError> {
        let min_stake = self.parameters().min_stake;
        match (action, self.validator(&sender)) {
            (Action::Register { .. }, Some(_)) => Err(TransactionError::AlreadyRegistered(sender)),
            (Action::Register { .. }, None) if !sender.is_validator() => Err(TransactionError::NotAValidatorAddress),
            (&Action::Register { stake, .. }, None) if stake < min_stake => {
                Err(TransactionError::StakeTooLow { stake, min_stake })
            }
            (Action::Register { key, .. }, None) | (Action::ReplaceKey(key), Some(_)) => self.check_key(sender, key),
            (_, None) => Err(TransactionError::NotRegistered(sender)),
            (&Action::Unbond(amount), Some(&Validator { stake, .. })) if amount > stake => {
                Err(TransactionError::InsufficientStake { amount, stake })
            }
            (Action::Vote { parameter, value }, Some(_)) => Ok(self.check_vote(*parameter, *value)?),
            (Action::AcceptRestart(proof), Some(_)) => Ok(self.check_restart(proof)?),
            (&Action::Pause(counterparty), Some(_)) => Ok(self.check_channel_vote(sender, counterparty, None)?),
            (Action::Resume(vote), Some(_)) => {
                Ok(self.check_channel_vote(sender, vote.counterparty, vote.generation)?)
            }
            _ => Ok(()),
        }
    }

    fn check_key(&self, validator: Address, key: &ConsensusKey) -> Result<(), TransactionError> {
        if let Some(owner) = self.key_owner(&key.public_key.hash()).filter(|owner| *owner != validator) {
            return Err(TransactionError::KeyTaken(owner));
        }
        let proven = key.is_proven(self.domain(), validator, self.network().scheme);
        proven.then_some(()).ok_or(TransactionError::BadPossessionProof)
    }
}

impl Draft {
    pub(crate) fn apply_staking(&mut self, sender: Address, action: &Action) {
        match action {
            Action::Register { key, stake } => {
                let validator = Validator::new(key.public_key.clone(), Amount::ZERO);
                self.put(Key::Validator(sender), Value::Validator(Arc::new(validator)));
                self.use_key(sender, key);
                self.bond(sender, *stake);
            }
            Action::Stake(amount) => self.bond(sender, *amount),
            &Action::Unbond(amount) => self.update_validator(sender, |validator| {
                validator.stake -= amount;
                validator.leaving += amount;
            }),
            Action::ReplaceKey(key) => self.use_key(sender, key),
            &Action::Vote { parameter, value } => {
                self.update_validator(sender, |validator| validator.votes.insert(parameter, value));
            }
            Action::AcceptRestart(proof) => self.vote_for_restart(sender, proof),
            &Action::Pause(counterparty) => self.vote_to_pause(sender, counterparty),
            Action::Resume(resumption) => self.vote_to_resume(sender, resumption),
            Action::Pay(_) | Action::Report(_) | Action::SetKeys(_) | Action::Delegation(_) => {
                unreachable!("not a staking action")
            }
        }
    }

    fn bond(&mut self, validator: Address, amount: Amount) {
        self.update_account(validator, |account| account.balance -= amount);
        self.update_validator(validator, |record| record.stake += amount);
        self.events.push(Event::Staked { validator, amount });
    }

    fn use_key(&mut self, validator: Address, key: &ConsensusKey) {
        self.put(Key::KeyOwner(key.public_key.hash()), Value::KeyOwner(validator));
        self.update_validator(validator, |record| record.key = key.public_key.clone());
    }

    /// Ends the jail terms and releases the unbonded stake that are due in this block.
    pub(crate) fn settle_due(&mut self) {
        let height = self.height;
        for validator in self.state.due_at(height) {
            self.remove(Key::Due(height, validator));
            let (freed, release) = self.update_validator(validator, |record| {
                let freed = record.jailed_until.take_if(|until| *until <= height).is_some();
                (freed, record.releases.pop_front_if(|release| release.0 <= height))
            });
            self.set_is_stale |= freed;
            if let Some((_, amount)) = release.filter(|release| release.1 > Amount::ZERO) {
                self.pay(validator, amount);
                self.events.push(Event::Unbonded { validator, amount });
            }
        }
    }
}
