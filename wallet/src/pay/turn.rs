//! One turn at the journal: choosing nonces, signing, storing, and handing transactions to the nodes.

use std::collections::BTreeSet;
use std::fs::File;
use std::time::Duration;

use neurochain_shared::{Account, AccountKeys, Action, Amount, Intent, Total, Transaction};

use super::elsewhere::Elsewhere;
use super::journal::checkpoint_of;
use super::nonces::free_nonces;
use super::order::{Checkpoint, Kind, void};
use super::terms::outbidding;
use super::{Declined, Fees, Order, Part, PartState, Payer};
use crate::client::claimed_status;
use crate::{Balance, Error, Refusal, intent};

/// How long a payment waits for proofs about earlier ones.
const SETTLE_TIME: Duration = Duration::from_secs(2);

/// Something that a payment does besides what was asked.
#[derive(Clone, Debug)]
pub enum Notice {
    /// An earlier command signed it, and it is in no block yet.
    SendsAlong(Part),
    /// The nodes would not take what was sent along, so it is sent no more.
    Refused(Part),
    /// This order's part is proven unable to pay, and gets a successor.
    SignsAgain(Part),
    /// This nonce must be used before the order's parts can be, so a void transaction takes it.
    Voids { nonce: u64, fee: Amount },
}

pub(super) struct Turn<'a> {
    payer: &'a Payer,
    balance: Balance,
    pub checkpoint: Checkpoint,
    /// The open orders but the caller's. Their locks must go before the journal's, so this field comes first.
    pub others: Vec<Order>,
    /// Held until the nodes have answered, so that nobody builds on a nonce that they refuse.
    _lock: File,
}

impl<'a> Turn<'a> {
    pub async fn begin(payer: &'a Payer, lock: File, own: &Order) -> Result<Self, Error> {
        let balance = payer.client.newest_balance(payer.journal.sender).await?;
        payer.journal.settle_below(&payer.client, balance.account.nonce, SETTLE_TIME).await?;
        let (checkpoint, others) = payer.journal.advance(checkpoint_of(&balance), Some(own))?;
        Ok(Self { payer, balance, checkpoint, others, _lock: lock })
    }

    /// Sends what the other orders have waiting up to the nonce `last`, where the node lacks it.
    pub async fn send_along(&mut self, last: u64) -> Result<(), Error> {
        let (claimed, used) = (self.balance.claimed, self.checkpoint.nonce);
        let waits_from = |first, part: &Part| part.is_waiting() && (first..=last).contains(&part.transaction.nonce);
        for other in &mut self.others {
            let is_news = |part: &Part| !other.is_running() && waits_from(claimed.account.nonce.max(used), part);
            let news: Vec<_> = (0..other.parts.len()).filter(|index| is_news(&other.parts[*index])).collect();
            news.iter().for_each(|index| self.payer.notify(Notice::SendsAlong(other.parts[*index].clone())));
            offer(self.payer, other, |part| waits_from(claimed.next_nonce, part)).await?;
            let refused = news.iter().map(|index| &other.parts[*index]).filter(|part| !part.is_waiting());
            refused.for_each(|part| self.payer.notify(Notice::Refused(part.clone())));
        }
        Ok(())
    }

    /// Signs `actions` at the first free nonces, and stores them as parts of `own`.
    pub async fn add(&mut self, own: &mut Order, actions: Vec<Action>) -> Result<(), Error> {
        let Payer { client, journal, terms, .. } = self.payer;
        let (sender, shard) = (journal.sender, client.shard_of(journal.sender));
        let fees = Fees::ask(client, shard).await?;
        let is_explained = |balance: &Balance| self.unexplained(own, balance) == 0;
        self.balance = client.await_balance(sender, self.balance.clone(), is_explained).await?;
        if checkpoint_of(&self.balance) > self.checkpoint {
            self.others.clear();
            (self.checkpoint, self.others) = journal.advance(checkpoint_of(&self.balance), Some(own))?;
        }
        if own.kind() == Kind::List {
            // Another list may have been paid while this one waited for the user's answer.
            let outputs: Vec<_> = actions.iter().flat_map(Action::outputs).cloned().collect();
            journal.check_other_lists(own, &outputs, &Vec::from_iter(0..outputs.len()))?;
        }
        let count = self.unexplained(own, &self.balance);
        if own.kind().is_remembered() {
            Elsewhere::check(&journal.dir, client, sender, &actions, terms.trusts_journal).await?;
            if count > 0 && !terms.trusts_journal {
                let cause = "a node says that they wait for a block".into();
                return Err(Declined::UnknownPast { count, cause, are_waiting: true }.into());
            }
        }

        let expiry = Some(terms.last_valid_height(self.checkpoint.height)?);
        let nonces = free_nonces(self.checkpoint.nonce, self.parts(own));
        let plan = |(action, nonce)| self.plan(own, &fees, action, nonce, expiry);
        let mut intents = actions.into_iter().zip(nonces).map(plan).collect::<Result<Vec<_>, _>>()?;
        // A sweep has its amount only now, and a higher fee lowers that.
        if own.takes_all {
            self.take_all(own, &mut intents[0]).await?;
            while self.parts(own).any(|part| *part.transaction == intents[0]) {
                intents[0].fee += Amount(1);
                self.take_all(own, &mut intents[0]).await?;
            }
        }
        if count > 0 {
            // What waits at the node may be another machine's equal payment, down to the last valid height.
            let id = intents[0].id();
            if client.endpoints(shard)?.ask(|node| claimed_status(node, id)).await?.is_some() {
                intents.iter_mut().for_each(|intent| intent.fee += Amount(1));
                if own.takes_all {
                    self.take_all(own, &mut intents[0]).await?;
                }
            }
        }
        for transaction in self.sign(own, intents)? {
            own.add(transaction, self.checkpoint)?;
        }
        Ok(())
    }

    /// Signs again what another key has signed for `own`, since that key may have been replaced. The ids stay, so
    /// only one of the two can pay.
    pub fn take_over(&self, own: &mut Order) -> Result<(), Error> {
        let Payer { client, key, .. } = self.payer;
        for index in 0..own.parts.len() {
            let part = &own.parts[index];
            if !part.is_included() && part.transaction.signers() != [key.address()] && self.check_key().is_ok() {
                let again = Intent::clone(&part.transaction).sign(key, client.genesis().network().scheme)?;
                own.replace_signature(index, again)?;
            }
        }
        Ok(())
    }

    /// Fails if it is proven that the key cannot act for the account alone, and the node knows of no later change.
    fn check_key(&self) -> Result<(), Error> {
        let check = |keys: &AccountKeys| keys.check(self.payer.journal.sender, &[self.payer.key.address()]);
        if self.balance.claimed_keys.as_ref().is_some_and(|keys| check(keys).is_ok()) {
            return Ok(());
        }
        Ok(self.balance.keys.as_ref().map_or(Ok(()), check)?)
    }

    /// The void transactions that would use up the free nonces below `end`.
    pub async fn plan_voids(&self, own: &Order, end: u64) -> Result<Vec<Intent>, Error> {
        let (client, sender) = (&self.payer.client, self.payer.journal.sender);
        let free = free_nonces(self.checkpoint.nonce, self.parts(own));
        let nonces: Vec<_> = free.take_while(|nonce| *nonce < end).collect();
        if nonces.is_empty() {
            return Ok(Vec::new());
        }
        let fees = Fees::ask(client, client.shard_of(sender)).await?;
        // A void does no harm however late it comes, so it never expires.
        nonces.into_iter().map(|nonce| self.plan(own, &fees, void(sender), nonce, None)).collect()
    }

    pub async fn send_voids(&mut self, own: &Order, intents: Vec<Intent>) -> Result<(), Error> {
        if intents.is_empty() {
            return Ok(());
        }
        let signed = self.sign(own, intents)?;
        let mut voids = self.payer.journal.create(Kind::Void.prefix())?;
        for transaction in signed {
            self.payer.notify(Notice::Voids { nonce: transaction.nonce, fee: transaction.fee });
            voids.add(transaction, self.checkpoint)?;
        }
        offer(self.payer, &mut voids, |_| true).await?;
        self.others.push(voids);
        Ok(())
    }

    fn parts<'b>(&'b self, own: &'b Order) -> impl Iterator<Item = &'b Part> {
        self.others.iter().chain([own]).flat_map(|order| &order.parts)
    }

    /// How many nonces a node counts beyond the journal's. It has seen this key used elsewhere, or lies.
    fn unexplained(&self, own: &Order, balance: &Balance) -> u64 {
        let claimed = balance.claimed;
        let counted = self.checkpoint.nonce.max(balance.account.nonce)..claimed.next_nonce;
        let may_wait =
            |part: &Part| part.state == PartState::Forgotten && part.transaction.nonce >= claimed.account.nonce;
        let known = self.parts(own).filter(|part| part.holds_nonce() || may_wait(part));
        let known: BTreeSet<_> =
            known.map(|part| part.transaction.nonce).filter(|nonce| counted.contains(nonce)).collect();
        counted.end.saturating_sub(counted.start) - known.len() as u64
    }

    fn plan(&self, own: &Order, fees: &Fees, action: Action, nonce: u64, expiry: Option<u64>) -> Result<Intent, Error> {
        let Payer { client, journal, terms, .. } = self.payer;
        let rivals = || self.parts(own).filter(|part| part.transaction.nonce == nonce);
        // A node may still hold a forgotten part, and lets it go only for a higher fee.
        let forgotten = rivals().filter(|part| part.state == PartState::Forgotten);
        let bid = forgotten.map(|part| outbidding(part.transaction.fee)).max();
        let bid = bid.filter(|bid| terms.fee.is_none() && !fees.is_absurd(*bid, &action, terms));
        let fee = fees.of(&action, terms)?.max(bid.unwrap_or_default());
        let mut intent =
            Intent { fee, last_valid_height: expiry, ..intent(client.genesis(), journal.sender, nonce, action) };
        // A refused part of another order may be this very transaction, and one payment must not settle both.
        while rivals().any(|part| *part.transaction == intent) {
            intent.fee += Amount(1);
        }
        Ok(intent)
    }

    /// The balance, less what the parts that it does not yet show will take.
    fn spendable(&self, own: &Order, account: Account) -> Amount {
        let waiting = self.parts(own).filter(|part| part.holds_nonce() && part.transaction.nonce >= account.nonce);
        less(account.balance, waiting.map(|part| part.transaction.cost()).sum())
    }

    /// Sets a payment's amount to all that is proven to be spendable after its fee. No fee depends on the amount.
    async fn take_all(&self, own: &Order, sweep: &mut Intent) -> Result<(), Error> {
        // Payments that wait behind other free nonces must still be able to use those up.
        let last = self.parts(own).filter(|part| part.is_waiting()).map(|part| part.transaction.nonce).max();
        let voids = self.plan_voids(own, last.unwrap_or_default()).await?;
        let reserved = voids.iter().filter(|void| void.nonce != sweep.nonce).map(Intent::cost).sum();
        let available = less(self.spendable(own, self.balance.account), reserved);
        if available <= sweep.fee {
            let needed = (sweep.fee + Amount(1)).into();
            return Err(Error::InsufficientBalance { address: sweep.sender, needed, available });
        }
        if let Action::Pay(outputs) = &mut sweep.action {
            outputs[0].amount = available.saturating_sub(sweep.fee);
        }
        Ok(())
    }

    /// Checks the funds for all of them first, so that a list is not paid by half.
    fn sign(&self, own: &Order, intents: Vec<Intent>) -> Result<Vec<Transaction>, Error> {
        self.check_key()?;
        let available =
            self.spendable(own, self.balance.account).max(self.spendable(own, self.balance.claimed.account));
        let needed: Total = intents.iter().map(Intent::cost).sum();
        if needed > available.into() {
            return Err(Error::InsufficientBalance { address: self.payer.journal.sender, needed, available });
        }
        let scheme = self.payer.client.genesis().network().scheme;
        intents.into_iter().map(|intent| Ok(intent.sign(&self.payer.key, scheme)?)).collect()
    }
}

fn less(amount: Amount, taken: Total) -> Amount {
    amount.saturating_sub(Amount(taken.0.try_into().unwrap_or(u64::MAX)))
}

/// Sends the chosen parts that have not ended, and returns the refusals. `None` if no node answered.
pub(super) async fn offer(
    payer: &Payer,
    order: &mut Order,
    chosen: impl Fn(&Part) -> bool,
) -> Result<Option<Vec<Refusal>>, Error> {
    let parts = order.parts.iter().enumerate().filter(|(_, part)| part.ended.is_none() && chosen(part));
    let (indexes, batch): (Vec<_>, Vec<_>) = parts.map(|(index, part)| (index, part.transaction.clone())).unzip();
    let Ok(results) = payer.client.offer_all(&batch).await else { return Ok(None) };
    for (index, result) in indexes.into_iter().zip(&results) {
        match result {
            Err(refusal) if is_lasting(refusal) => order.set_state(index, PartState::Refused)?,
            // Another transaction has its nonce, so it holds none that it did not hold before.
            Err(refusal) if !refusal.retryable => {}
            _ => order.set_state(index, PartState::Signed)?,
        }
    }
    Ok(Some(results.into_iter().filter_map(Result::err).collect()))
}

/// A used nonce is no reason to give up: the part may be what used it, or may deserve a new one.
pub(super) fn is_lasting(refusal: &Refusal) -> bool {
    !refusal.is_passing() && !refusal.is_nonce_used()
}
