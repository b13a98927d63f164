//! What all parties of a NeuroChain network agree on: names, bytes, signatures and proofs.
//!
//! Nothing here does I/O, and only [`SecretKey::generate`] draws randomness.

mod account;
mod address;
mod amount;
mod block;
mod certificate;
mod crypto;
mod delivery;
mod encoding;
mod event;
mod evidence;
mod genesis;
mod hash;
mod header;
mod light_client;
pub mod limits;
pub mod merkle;
mod network;
mod packet;
mod parameters;
pub mod state_tree;
mod status;
mod transaction;
mod validator_set;
mod vote;
pub mod wire;

pub use account::Account;
pub use address::{Address, AddressError, ShardId, shard_of};
pub use amount::{Amount, AmountError, Total};
pub use block::{Block, Body, CertifiedBlock, CompactBody};
pub use certificate::{Certificate, CertificateError, CommitSig};
pub use crypto::{MlDsa65, PUBLIC_KEY_BYTES, PublicKey, SIGNATURE_BYTES, Scheme, SecretKey, Signature};
pub use delivery::{ChannelPosition, Delivery, DeliveryError, OutboxProof};
pub use encoding::{DecodeError, decode, encode, encoded_len, tagged};
pub use event::{BalanceChange, ChangeKind, Event, RefundReason, RewardKind, Slash};
pub use evidence::{Evidence, EvidenceError};
pub use genesis::{Genesis, GenesisAccount, GenesisError, GenesisSpec, GenesisValidator};
pub use hash::Hash;
pub use header::{CertifiedHeader, Header};
pub use light_client::{LightClient, SetChange, TrustError};
pub use network::{Domain, DomainError, Network};
pub use packet::{Cursor, Packet, Transfer, Verdict};
pub use parameters::{Governed, ParameterError, Parameters};
pub use status::{OutputStatus, TransactionStatus, TransferState};
pub use transaction::{Action, ConsensusKey, Intent, Output, Transaction};
pub use validator_set::{Member, SetId, ValidatorSet};
pub use vote::{Proposal, SignedProposal, SignedVote, Vote, VoteError, VoteKind};
