//! The client: it routes each question to the right shard. The methods in this file take a node's word.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::future::try_join_all;
use neurochain_files::NetworkFile;
use neurochain_proto as pb;
use neurochain_shared::limits::TRANSACTION_ROOM_BYTES;
use neurochain_shared::{
    Action, Address, DecodeError, Genesis, Hash, Intent, SecretKey, ShardId, Transaction, TransactionStatus,
};

use crate::endpoints::{Endpoints, Node, answer};
use crate::error::Fault;
use crate::verify::Trust;
use crate::{AccountReport, Error, Refusal, ShardReport, ValidatorsReport};

const MAX_TRANSACTIONS_PER_CALL: usize = 1_024;
const MAX_BYTES_PER_CALL: usize = TRANSACTION_ROOM_BYTES / 4;

/// A connection to every shard of one network. Clones share it.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    genesis: Genesis,
    stepped_journals: Option<PathBuf>,
    shards: Vec<Endpoints>,
    trust: Vec<Trust>,
}

/// A transaction from `sender`, one of the key's two accounts, with the genesis's least fee and no last valid height.
pub fn intent(genesis: &Genesis, sender: Address, nonce: u64, action: Action) -> Intent {
    let domain = genesis.network().domain(sender.shard(genesis.spec().shards));
    let fee = genesis.spec().parameters.min_fee(&action);
    Intent { domain, sender, nonce, fee, last_valid_height: None, action }
}

impl Client {
    /// Connects on first use. Call this inside a tokio runtime.
    pub fn new(file: &NetworkFile) -> Result<Self, Error> {
        let network = file.genesis.network();
        let shards = file.shards.iter().map(|shard| Endpoints::new(&network, shard.id, &shard.grpc));
        let trust = (0..network.shards).filter_map(|shard| Trust::new(&file.genesis, shard)).collect();
        let (genesis, shards) = (file.genesis.clone(), shards.collect::<Result<_, _>>()?);
        Ok(Self(Arc::new(Shared {
            genesis,
            stepped_journals: file.stepped.then(|| file.stepped_journals()),
            shards,
            trust,
        })))
    }

    pub fn genesis(&self) -> &Genesis {
        &self.0.genesis
    }

    /// Whether the network file is a stepped devnet's. No block then comes by waiting, and none is old for its age.
    pub fn is_stepped(&self) -> bool {
        self.0.stepped_journals.is_some()
    }

    /// On a stepped devnet, the root of the journals that go back with the chain when it is reverted.
    pub fn stepped_journals(&self) -> Option<&Path> {
        self.0.stepped_journals.as_deref()
    }

    pub fn shards(&self) -> u32 {
        self.genesis().spec().shards
    }

    pub fn shard_of(&self, address: Address) -> ShardId {
        address.shard(self.shards())
    }

    pub(crate) fn endpoints(&self, shard: ShardId) -> Result<&Endpoints, Error> {
        self.0.shards.get(shard as usize).ok_or(Error::NoSuchShard { shard, shards: self.shards() })
    }

    /// `shard` must be one for which [`Self::endpoints`] succeeds.
    pub(crate) fn trust(&self, shard: ShardId) -> &Trust {
        &self.0.trust[shard as usize]
    }

    pub async fn shard_report(&self, shard: ShardId) -> Result<ShardReport, Error> {
        self.endpoints(shard)?.ask(|node| async move { Ok(node.status().await?.try_into()?) }).await
    }

    /// The account after the newest block, on one node's word.
    pub async fn account(&self, address: Address) -> Result<AccountReport, Error> {
        let question = |node: Node| async move {
            let request = pb::GetAccountRequest { address: address.to_string(), prove: false };
            Ok((&answer(node.grpc().get_account(request)).await?).try_into()?)
        };
        self.endpoints(self.shard_of(address))?.ask(question).await
    }

    /// The shard's validators, on one node's word.
    pub async fn validators(&self, shard: ShardId) -> Result<ValidatorsReport, Error> {
        let question = |node: Node| async move {
            let response = answer(node.grpc().get_validators(pb::GetValidatorsRequest::default())).await?;
            let validators = response.validators.into_iter().map(TryInto::try_into).collect::<Result<_, _>>()?;
            let parameters = response.parameters.into_iter().collect();
            Ok(ValidatorsReport { shard, height: response.height, validators, parameters })
        };
        self.endpoints(shard)?.ask(question).await
    }

    /// Signs with the genesis's least fee; [`crate::Fees`] has the one in force. `sender` is either address of the key.
    pub fn sign(&self, key: &SecretKey, sender: Address, nonce: u64, action: Action) -> Result<Transaction, Error> {
        Ok(intent(self.genesis(), sender, nonce, action).sign(key, self.genesis().network().scheme)?)
    }

    /// Hands each transaction to one node of its shard. One result each, in order.
    pub async fn submit(&self, transactions: &[Transaction]) -> Result<Vec<Result<(), Refusal>>, Error> {
        let mut by_shard = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
        for (position, transaction) in transactions.iter().enumerate() {
            let (positions, batch) = by_shard.entry(self.shard_of(transaction.sender)).or_default();
            positions.push(position);
            batch.push(transaction.clone());
        }
        let calls = by_shard.into_iter().map(|(shard, (positions, batch))| async move {
            let results = self.endpoints(shard)?.ask(|node| submit_to(node, &batch)).await?;
            Ok::<_, Error>(positions.into_iter().zip(results))
        });
        let results: BTreeMap<_, _> = try_join_all(calls).await?.into_iter().flatten().collect();
        Ok(results.into_values().collect())
    }
}

pub(crate) async fn claimed_status(node: Node, id: Hash) -> Result<Option<TransactionStatus>, Fault> {
    let request = pb::GetTransactionRequest { id: id.0.into(), prove: false };
    Ok(answer(node.grpc().get_transaction(request)).await?.status.map(TryInto::try_into).transpose()?)
}

pub(crate) async fn submit_to(node: Node, mut rest: &[Transaction]) -> Result<Vec<Result<(), Refusal>>, Fault> {
    let mut results = Vec::new();
    while !rest.is_empty() {
        let mut bytes = 0;
        let fitting = rest.iter().take(MAX_TRANSACTIONS_PER_CALL).take_while(|transaction| {
            bytes += transaction.size();
            bytes <= MAX_BYTES_PER_CALL
        });
        let transactions: Vec<_> = fitting.map(pb::Transaction::from).collect();
        let count = transactions.len();
        let response = answer(node.grpc().submit_transactions(pb::SubmitTransactionsRequest { transactions })).await?;
        if response.results.len() != count {
            return Err(DecodeError::new("it does not have one result for each transaction").into());
        }
        results.extend(response.results.into_iter().map(|result| result.refusal.map_or(Ok(()), |no| Err(no.into()))));
        rest = &rest[count..];
    }
    Ok(results)
}
