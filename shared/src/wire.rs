//! The door between protobuf messages and domain types. Past it, a value is well formed.

use neurochain_proto as pb;
use neurochain_proto::transaction::Action as PbAction;

use crate::{
    Account, AccountKeys, Action, Address, Amount, ChannelPosition, ChannelState, ConsensusKey, DecodeError, Domain,
    FlowPosition, Intent, KeySignature, NewKeys, Output, OutputStatus, PublicKey, RefundReason, Refusal, Signatures,
    Total, Transaction, TransactionStatus, TransferState, decode, encode,
};

const STATES: [(TransferState, pb::TransferState); 7] = [
    (TransferState::Pending, pb::TransferState::Pending),
    (TransferState::Locked, pb::TransferState::Locked),
    (TransferState::Committed, pb::TransferState::Committed),
    (TransferState::Credited, pb::TransferState::Credited),
    (TransferState::Refunded, pb::TransferState::Refunded),
    (TransferState::Expired, pb::TransferState::Expired),
    (TransferState::Mixed, pb::TransferState::Mixed),
];

/// Reads an address, and names the field in the error.
pub fn address(field: &str, text: &str) -> Result<Address, DecodeError> {
    text.parse().map_err(|cause| DecodeError(format!("{field}: {cause}")))
}

/// Reads a decimal string of uNRO, and names the field in the error.
pub fn total(field: &str, text: &str) -> Result<Total, DecodeError> {
    text.parse().map(Total).map_err(|_| DecodeError(format!("{field} is not a whole number of uNRO")))
}

pub fn required<T>(field: &str, value: Option<T>) -> Result<T, DecodeError> {
    value.ok_or_else(|| DecodeError(format!("{field} is missing")))
}

pub fn account_message(address: Address, shards: u32, account: &Account) -> pb::Account {
    pb::Account {
        address: address.to_string(),
        shard: address.shard(shards),
        balance: account.balance.0,
        nonce: account.nonce,
        locked: account.locked.0,
        incoming: account.incoming.0.to_string(),
    }
}

impl TryFrom<&pb::Account> for Account {
    type Error = DecodeError;

    fn try_from(account: &pb::Account) -> Result<Self, DecodeError> {
        Ok(Self {
            balance: Amount(account.balance),
            nonce: account.nonce,
            locked: Amount(account.locked),
            incoming: total("incoming", &account.incoming)?,
        })
    }
}

impl From<&AccountKeys> for pb::AccountKeys {
    fn from(keys: &AccountKeys) -> Self {
        Self { threshold: keys.threshold() as u32, keys: keys.keys().map(|key| key.to_string()).collect() }
    }
}

impl TryFrom<&pb::AccountKeys> for AccountKeys {
    type Error = DecodeError;

    fn try_from(message: &pb::AccountKeys) -> Result<Self, DecodeError> {
        let keys = message.keys.iter().map(|key| address("key", key)).collect::<Result<Vec<_>, _>>()?;
        Self::new(message.threshold as usize, keys)
    }
}

fn signature_messages(signatures: &[KeySignature]) -> Vec<pb::KeySignature> {
    let message = |signed: &KeySignature| pb::KeySignature {
        public_key: signed.key.as_bytes().into(),
        signature: signed.signature.to_bytes().into(),
    };
    signatures.iter().map(message).collect()
}

fn key_signatures(messages: &[pb::KeySignature]) -> Result<Vec<KeySignature>, DecodeError> {
    let signed = |message: &pb::KeySignature| {
        let (key, signature) = (message.public_key.as_slice(), message.signature.as_slice());
        Ok(KeySignature { key: key.try_into()?, signature: signature.try_into()? })
    };
    messages.iter().map(signed).collect()
}

impl From<&Transaction> for pb::Transaction {
    fn from(transaction: &Transaction) -> Self {
        let (signature, signatures) = match transaction.signatures() {
            Signatures::First { signature, .. } => (signature.to_bytes().into(), Vec::new()),
            Signatures::Listed(listed) => (Vec::new(), signature_messages(listed)),
        };
        Self {
            genesis_hash: transaction.domain.genesis_hash.0.into(),
            shard: transaction.domain.shard,
            sender: transaction.sender.to_string(),
            nonce: transaction.nonce,
            fee: transaction.fee.0,
            last_valid_height: transaction.last_valid_height,
            public_key: transaction.public_key().map(|key| key.as_bytes().into()).unwrap_or_default(),
            signature,
            signatures,
            action: Some((&transaction.action).into()),
        }
    }
}

impl TryFrom<pb::Transaction> for Transaction {
    type Error = DecodeError;

    fn try_from(message: pb::Transaction) -> Result<Self, DecodeError> {
        let genesis_hash = message.genesis_hash.as_slice().try_into();
        let genesis_hash = genesis_hash.map_err(|cause| DecodeError(format!("genesis_hash: {cause}")))?;
        let intent = Intent {
            domain: Domain { genesis_hash, shard: message.shard },
            sender: address("sender", &message.sender)?,
            nonce: message.nonce,
            fee: Amount(message.fee),
            last_valid_height: message.last_valid_height,
            action: required("action", message.action)?.try_into()?,
        };
        if !message.signatures.is_empty() {
            if !(message.public_key.is_empty() && message.signature.is_empty()) {
                return Err(DecodeError::new("with `signatures`, leave `public_key` and `signature` empty"));
            }
            return Self::signed(intent, key_signatures(&message.signatures)?);
        }
        let public_key = Some(message.public_key.as_slice()).filter(|bytes| !bytes.is_empty());
        Self::new(intent, public_key.map(PublicKey::try_from).transpose()?, message.signature.as_slice().try_into()?)
    }
}

impl From<&Action> for PbAction {
    fn from(action: &Action) -> Self {
        let output = |output: &Output| pb::Output {
            to: output.to.to_string(),
            amount: output.amount.0,
            memo: output.memo.clone(),
        };
        let consensus_key = |key: &ConsensusKey| pb::ConsensusKey {
            public_key: key.public_key.as_bytes().into(),
            proof: key.proof.to_bytes().into(),
        };
        match action {
            Action::Pay(outputs) => Self::Pay(pb::Payment { outputs: outputs.iter().map(output).collect() }),
            Action::Register { key, stake } => {
                Self::Register(pb::Register { key: Some(consensus_key(key)), stake: stake.0 })
            }
            Action::Stake(amount) => Self::Stake(amount.0),
            Action::Unbond(amount) => Self::Unbond(amount.0),
            Action::ReplaceKey(key) => Self::ReplaceKey(consensus_key(key)),
            Action::AcceptRestart(proof) => Self::AcceptRestart(encode(proof)),
            Action::Pause(counterparty) => Self::Pause(*counterparty),
            Action::Resume(resumption) => Self::Resume(encode(resumption)),
            Action::SetKeys(new) => {
                Self::SetKeys(pb::NewKeys { threshold: new.threshold.into(), proofs: signature_messages(&new.proofs) })
            }
            Action::Delegation(action) => Self::Delegation(action.into()),
            Action::Report(evidence) => Self::Report(encode(evidence)),
            Action::Vote { parameter, value } => {
                Self::Vote(pb::ParameterVote { parameter: parameter.to_string(), value: *value })
            }
        }
    }
}

impl TryFrom<PbAction> for Action {
    type Error = DecodeError;

    fn try_from(action: PbAction) -> Result<Self, DecodeError> {
        let output = |output: pb::Output| -> Result<_, DecodeError> {
            Ok(Output { to: address("recipient", &output.to)?, amount: Amount(output.amount), memo: output.memo })
        };
        let consensus_key = |key: pb::ConsensusKey| -> Result<_, DecodeError> {
            Ok(ConsensusKey {
                public_key: key.public_key.as_slice().try_into()?,
                proof: key.proof.as_slice().try_into()?,
            })
        };
        Ok(match action {
            PbAction::Pause(counterparty) => Self::Pause(counterparty),
            PbAction::Resume(bytes) => Self::Resume(decode(&bytes)?),
            PbAction::Pay(payment) => Self::Pay(payment.outputs.into_iter().map(output).collect::<Result<_, _>>()?),
            PbAction::Register(register) => {
                Self::Register { key: consensus_key(required("key", register.key)?)?, stake: Amount(register.stake) }
            }
            PbAction::AcceptRestart(bytes) => Self::AcceptRestart(decode(&bytes)?),
            PbAction::Stake(amount) => Self::Stake(Amount(amount)),
            PbAction::Unbond(amount) => Self::Unbond(Amount(amount)),
            PbAction::ReplaceKey(key) => Self::ReplaceKey(consensus_key(key)?),
            PbAction::SetKeys(new) => {
                let too_high = |_| DecodeError(format!("a threshold of {} is above any number of keys", new.threshold));
                let threshold = new.threshold.try_into().map_err(too_high)?;
                Self::SetKeys(NewKeys { threshold, proofs: key_signatures(&new.proofs)? })
            }
            PbAction::Delegation(action) => Self::Delegation(action.try_into()?),
            PbAction::Report(evidence) => Self::Report(decode(&evidence)?),
            PbAction::Vote(vote) => Self::Vote { parameter: vote.parameter.parse()?, value: vote.value },
        })
    }
}

fn state_message(state: TransferState) -> i32 {
    STATES.iter().find(|pair| pair.0 == state).map_or(0, |pair| pair.1.into())
}

fn state(message: pb::TransferState) -> Result<TransferState, DecodeError> {
    required("state", STATES.iter().find(|pair| pair.1 == message).map(|pair| pair.0))
}

impl From<TransactionStatus> for pb::TransactionStatus {
    fn from(status: TransactionStatus) -> Self {
        let output = |output: OutputStatus| pb::OutputStatus {
            to: output.to.to_string(),
            amount: output.amount.0,
            memo: output.memo,
            state: state_message(output.state),
            deadline_height: output.deadline_height,
            settled_height: output.settled_height,
            reason: i32::from(match output.reason {
                None => pb::RefundReason::Unspecified,
                Some(RefundReason::Timeout) => pb::RefundReason::Timeout,
                Some(RefundReason::Backlog) => pb::RefundReason::Backlog,
                Some(RefundReason::Limit) => pb::RefundReason::Limit,
            }),
        };
        Self {
            id: status.id.0.into(),
            state: state_message(status.state),
            height: status.height,
            fee: status.fee.0,
            outputs: status.outputs.into_iter().map(output).collect(),
        }
    }
}

impl TryFrom<pb::TransactionStatus> for TransactionStatus {
    type Error = DecodeError;

    fn try_from(status: pb::TransactionStatus) -> Result<Self, DecodeError> {
        let output = |output: pb::OutputStatus| -> Result<_, DecodeError> {
            Ok(OutputStatus {
                to: address("recipient", &output.to)?,
                amount: Amount(output.amount),
                state: state(output.state())?,
                deadline_height: output.deadline_height,
                settled_height: output.settled_height,
                reason: match output.reason() {
                    pb::RefundReason::Unspecified => None,
                    pb::RefundReason::Timeout => Some(RefundReason::Timeout),
                    pb::RefundReason::Backlog => Some(RefundReason::Backlog),
                    pb::RefundReason::Limit => Some(RefundReason::Limit),
                },
                memo: output.memo,
            })
        };
        Ok(Self {
            id: status.id.as_slice().try_into()?,
            state: state(status.state())?,
            height: status.height,
            fee: Amount(status.fee),
            outputs: status.outputs.into_iter().map(output).collect::<Result<_, _>>()?,
        })
    }
}

impl From<ChannelState> for pb::ChannelState {
    fn from(state: ChannelState) -> Self {
        match state {
            ChannelState::Open => Self::Open,
            ChannelState::Paused => Self::Paused,
            ChannelState::Frozen => Self::Frozen,
        }
    }
}

impl From<pb::ChannelState> for ChannelState {
    fn from(state: pb::ChannelState) -> Self {
        match state {
            pb::ChannelState::Open => Self::Open,
            pb::ChannelState::Paused => Self::Paused,
            pb::ChannelState::Frozen => Self::Frozen,
        }
    }
}

impl From<ChannelPosition> for pb::ChannelPosition {
    fn from(position: ChannelPosition) -> Self {
        let flow = position.flow.map(|FlowPosition { generation, awaits_restatement, granted, withheld }| {
            pb::FlowPosition { generation, awaits_restatement, granted: granted.0.to_string(), withheld }
        });
        Self {
            received: position.cursor(),
            acknowledged: position.acknowledged,
            trusted_set: position.trusted_set,
            state: pb::ChannelState::from(position.state).into(),
            flow,
        }
    }
}

impl TryFrom<pb::ChannelPosition> for ChannelPosition {
    type Error = DecodeError;

    fn try_from(position: pb::ChannelPosition) -> Result<Self, DecodeError> {
        let flow = position.flow.as_ref().map(|flow| -> Result<_, DecodeError> {
            let pb::FlowPosition { generation, awaits_restatement, withheld, .. } = *flow;
            Ok(FlowPosition { generation, awaits_restatement, granted: total("granted", &flow.granted)?, withheld })
        });
        let flow = flow.transpose()?;
        Ok(Self {
            received: position.received.saturating_add(flow.map_or(0, |flow| flow.withheld)),
            acknowledged: position.acknowledged,
            trusted_set: position.trusted_set,
            state: position.state().into(),
            flow,
        })
    }
}

impl From<Refusal> for pb::Refusal {
    fn from(Refusal { code, message, retryable }: Refusal) -> Self {
        Self { code: code.to_string(), message, retryable }
    }
}

impl From<pb::Refusal> for Refusal {
    fn from(pb::Refusal { code, message, retryable }: pb::Refusal) -> Self {
        Self { code: code.as_str().into(), message, retryable }
    }
}
