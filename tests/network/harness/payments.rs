//! Paying, following a payment, and checking the books.

use neurochain_shared::{
    Account, Action, Address, Amount, Output, ShardId, Total, Transaction, TransactionStatus, TransferState,
};
use neurochain_testkit::fixture::{self, Signer};

use super::{Network, wait_for, wait_until};

impl Network {
    /// An empty account of `shard` that the label determines.
    pub fn stranger(&self, label: &str, shard: ShardId) -> Address {
        fixture::address(label, shard, self.client.shards())
    }

    pub async fn account(&self, address: Address) -> Account {
        self.client.account(address).await.unwrap().account
    }

    /// Signs a payment with the least fee, and does not send it.
    pub fn payment(&self, from: &Signer, nonce: u64, to: Address, amount: Amount) -> Transaction {
        self.client.sign(&from.key, from.address, nonce, Action::Pay(vec![Output::new(to, amount)])).unwrap()
    }

    /// Each must be accepted.
    pub async fn submit(&self, transactions: &[Transaction]) {
        self.client.submit(transactions).await.unwrap().into_iter().for_each(Result::unwrap);
    }

    /// Signs any action with the sender's next nonce, and submits it.
    pub async fn act(&self, from: &Signer, action: Action) -> Transaction {
        let nonce = self.client.account(from.address).await.unwrap().next_nonce;
        let transaction = self.client.sign(&from.key, from.address, nonce, action).unwrap();
        self.submit(std::slice::from_ref(&transaction)).await;
        transaction
    }

    pub async fn send(&self, from: &Signer, to: Address, amount: Amount) -> Transaction {
        self.act(from, Action::Pay(vec![Output::new(to, amount)])).await
    }

    /// Waits until a transaction is in a block.
    pub async fn included(&self, transaction: &Transaction) -> TransactionStatus {
        self.reached(transaction, TransferState::Locked).await
    }

    /// Waits until a transaction is credited, refunded or expired.
    pub async fn ended(&self, transaction: &Transaction) -> TransactionStatus {
        self.reached(transaction, TransferState::Credited).await
    }

    async fn reached(&self, transaction: &Transaction, least: TransferState) -> TransactionStatus {
        let (id, shard) = (transaction.id(), transaction.domain.shard);
        let told = async || {
            for node in self.running(shard).into_iter().filter(|node| self.devnet.is_up(&node.name)) {
                match self.try_get(&node.name, &format!("/api/v1/transactions/{id}")).await {
                    Some(reply) if reply.status == 200 => {
                        let status: TransactionStatus = serde_json::from_value(reply.json).unwrap();
                        return (status.state >= least).then_some(status);
                    }
                    _ => {}
                }
            }
            None
        };
        wait_for(&format!("transaction {id} to be {least} or further"), told).await
    }

    /// Waits until every channel is quiet and each shard's running nodes agree, and requires an exact audit.
    pub async fn assert_settled(&self) {
        let shards = 0..self.client.shards();
        // First, so that no node is asked that has yet to see a packet.
        for shard in shards.clone() {
            self.assert_agreement(shard).await;
        }
        for shard in shards.clone() {
            let is_quiet = async || {
                let report = self.client.shard_report(shard).await;
                report.is_ok_and(|report| report.channels.iter().all(|channel| channel.outstanding_packets == 0))
            };
            wait_until(&format!("the channels of shard {shard} to fall quiet"), is_quiet).await;
        }
        for shard in shards {
            self.assert_agreement(shard).await;
        }
        let audit = self.client.audit().await.unwrap();
        assert!(audit.ok, "{audit:?}");
        assert_eq!((audit.accounted, audit.in_flight), (audit.genesis_supply.into(), Total(0)));
    }
}
