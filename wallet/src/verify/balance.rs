//! An account as a certified header proves it.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use neurochain_proto as pb;
use neurochain_shared::{Account, AccountKeys, Address, CertifiedHeader, Header, ShardId, decode};
use tokio::time::{Instant, sleep};

use super::ProofError;
use crate::endpoints::{Node, answer};
use crate::error::Fault;
use crate::{AccountReport, Client, Error};

/// A newest block older than this means that the nodes are behind, or that the shard has stopped.
pub(super) const STALE_AFTER: Duration = Duration::from_secs(60);
/// A change is certified by the block after its own, which on an idle shard is an empty one.
const CERTIFICATE_WAIT: Duration = Duration::from_secs(6);
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Balance {
    pub shard: ShardId,
    /// Proven, also when it is empty.
    pub account: Account,
    /// Proven. `None` if the account has sent a transaction, and the node proves no keys, as under release 0.1.0.
    pub keys: Option<AccountKeys>,
    /// The block after which the account stood so.
    pub height: u64,
    /// The account one block later, on a node's word.
    pub claimed: AccountReport,
    pub claimed_keys: Option<AccountKeys>,
    /// `None` if the proof is the genesis itself.
    header: Option<Header>,
    is_stepped: bool,
}

impl Balance {
    /// The age of the certifying block by this machine's clock. `None` before the shard's first block.
    pub fn age(&self) -> Option<Duration> {
        self.header.as_ref().map(age_of)
    }

    /// Whether it may have changed since: a proof shows what was true, never that nothing came after.
    pub fn is_stale(&self) -> bool {
        if self.is_stepped {
            return self.claimed.account != self.account;
        }
        self.age().is_none_or(|age| age > STALE_AFTER)
    }
}

pub(super) fn age_of(header: &Header) -> Duration {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    now.saturating_sub(Duration::from_millis(header.time_ms))
}

impl Client {
    /// The newest proven account that any endpoint has. If it has just changed, this waits a block for the proof.
    pub async fn balance(&self, address: Address) -> Result<Balance, Error> {
        let first = self.newest_balance(address).await?;
        let changed_at = first.claimed.height;
        let is_current = |balance: &Balance| balance.account == balance.claimed.account || balance.height >= changed_at;
        self.await_balance(address, first, |balance| balance.header.is_some() && is_current(balance)).await
    }

    /// Reads again until `suffices` or for a few seconds, and returns the newest either way.
    pub(crate) async fn await_balance(
        &self,
        address: Address,
        mut balance: Balance,
        suffices: impl Fn(&Balance) -> bool,
    ) -> Result<Balance, Error> {
        let deadline = self.certificate_deadline();
        while !suffices(&balance) && Instant::now() < deadline {
            sleep(POLL_INTERVAL).await;
            let next = self.newest_balance(address).await?;
            if next.height >= balance.height {
                balance = next;
            }
        }
        Ok(balance)
    }

    pub(super) fn certificate_deadline(&self) -> Instant {
        Instant::now() + if self.is_stepped() { Duration::ZERO } else { CERTIFICATE_WAIT }
    }

    pub(crate) async fn newest_balance(&self, address: Address) -> Result<Balance, Error> {
        let shard = self.shard_of(address);
        let question = |node| self.proven_balance(node, address);
        let answers = self.endpoints(shard)?.ask_all(question, |balance| !balance.is_stale()).await?;
        // A later answer may have shown that an earlier one's signers have retired.
        let sets = self.trust(shard).sets();
        let checked = answers.into_iter().map(|balance| {
            balance.header.iter().try_for_each(|header| sets.check_office(header)).map_err(ProofError::from)?;
            Ok(balance)
        });
        let rank =
            |balance: &Balance| (balance.header.as_ref().map_or(0, |header| header.height), balance.keys.is_some());
        checked.max_by_key(|answer| answer.as_ref().ok().map(rank)).expect("there is an answer")
    }

    async fn proven_balance(&self, node: Node, address: Address) -> Result<Balance, Fault> {
        let shard = self.shard_of(address);
        let request = pb::GetAccountRequest { address: address.to_string(), prove: true };
        let response = answer(node.grpc().get_account(request)).await?;
        let claimed = AccountReport::try_from(&response)?;
        let claimed_keys = response.keys.as_ref().map(AccountKeys::try_from).transpose()?;
        let (first_key, is_stepped) = (Some(AccountKeys::first(address)), self.is_stepped());
        let Some(proof) = response.proof else {
            let funded = self.genesis().spec().accounts.iter().find(|account| account.address == address);
            let account =
                Account { balance: funded.map(|funded| funded.balance).unwrap_or_default(), ..Account::default() };
            let at_genesis =
                Balance { shard, account, keys: first_key, height: 0, claimed, claimed_keys, header: None, is_stepped };
            return (claimed.height == 0).then_some(at_genesis).ok_or(Fault::Unproven);
        };
        let certified: CertifiedHeader = decode(&proof.certified_header)?;
        let account = proof.account.as_ref().map(Account::try_from).transpose()?.unwrap_or_default();
        self.trust(shard).catch_up(&node).await?;
        self.trust(shard).sets().verify(&certified).map_err(ProofError::from)?;
        let header = certified.header;
        if !account.is_proven(&address, &decode(&proof.state_proof)?, &header.prev_state_root) {
            return Err(ProofError::Account.into());
        }
        let keys = proof.keys.as_ref().map(AccountKeys::try_from).transpose()?;
        if let Some(keys) = &keys
            && !keys.is_proven(&address, &decode(&proof.keys_proof)?, &header.prev_state_root)
        {
            return Err(ProofError::Account.into());
        }
        // Only a transaction changes them.
        let keys = keys.or(first_key.filter(|_| account.nonce == 0));
        Ok(Balance {
            shard,
            account,
            keys,
            height: header.height.saturating_sub(1),
            claimed,
            claimed_keys,
            header: Some(header),
            is_stepped,
        })
    }
}
