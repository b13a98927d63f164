//! Signing, storing and sending an order's parts, and seeing them to their end.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, stream};
use neurochain_shared::{Account, Action, Amount, DecodeError, Hash, SecretKey, Total, Transaction};

use super::journal::free_nonces;
use super::order::Checkpoint;
use super::{Journal, Order, Part};
use crate::{Balance, Client, Error, Outcome, Progress, Refusal, intent};

const PARTS_FOLLOWED_AT_ONCE: usize = 8;
/// A node can call a nonce used a moment before it can prove by what.
const RIVAL_SEARCHES: usize = 3;

/// Pays from one account. Any number may share a journal, in one process or many.
///
/// ```no_run
/// # use neurochain_shared::{Action, Output, SecretKey};
/// # use neurochain_wallet::{Client, Error, Journal, Payer};
/// # async fn pay(client: Client, key: SecretKey, output: Output) -> Result<(), Error> {
/// let journal = Journal::open("journal".as_ref(), client.genesis(), key.address())?;
/// let payer = Payer::new(client, key, journal.clone());
/// let action = Action::Pay(vec![output]);
/// let mut order = journal.order(&action, Some("withdrawal 1742")).await?;
/// let unsigned = if order.parts().is_empty() { vec![action] } else { vec![] };
/// payer.send(&mut order, unsigned).await?;
/// let outcomes = payer.finish(&mut order, std::time::Duration::from_secs(120), |_| {}).await?;
/// println!("{}, verified: {}", outcomes[0].status.state, outcomes[0].verified);
/// order.close()?;
/// # Ok(()) }
/// ```
pub struct Payer {
    client: Client,
    key: SecretKey,
    journal: Journal,
}

impl Payer {
    /// The journal's account must be one of the key's two.
    pub fn new(client: Client, key: SecretKey, journal: Journal) -> Self {
        Self { client, key, journal }
    }

    /// Signs and stores `actions` as new parts, and sends every part that has not ended. Returns whether
    /// a node took them all; if not, [`Self::finish`] goes on trying.
    pub async fn send(&self, order: &mut Order, actions: Vec<Action>) -> Result<bool, Error> {
        if actions.is_empty() && order.parts.iter().all(|part| part.ended.is_some()) {
            return Ok(true);
        }
        // Held until the nodes have answered, so that nobody builds on a nonce that they refuse.
        let _turn = self.journal.lock().await?;
        let sender = self.journal.sender;
        let mut balance = self.client.newest_balance(sender).await?;
        let (mut checkpoint, mut others) = self.journal.advance(checkpoint_of(&balance), order)?;
        for other in &mut others {
            let is_missing = |part: &Part| !part.refused && part.transaction.nonce >= balance.claimed.next_nonce;
            self.offer(other, is_missing).await?;
        }
        if !actions.is_empty() {
            let parts = || others.iter().chain([&*order]).flat_map(|order| &order.parts);
            // A node that counts further than the journal has seen this key used elsewhere, or lies.
            let is_explained = |balance: &Balance| {
                let first = checkpoint.nonce.max(balance.account.nonce);
                free_nonces(first, parts()).next() >= Some(balance.claimed.next_nonce)
            };
            balance = self.client.await_balance(sender, balance, is_explained).await?;
            checkpoint = checkpoint.max(checkpoint_of(&balance));
            let stored: Vec<_> = parts().collect();
            let sign = |(action, nonce)| self.sign(action, nonce, &stored);
            let signed = actions.into_iter().zip(free_nonces(checkpoint.nonce, parts())).map(sign);
            let signed = signed.collect::<Result<Vec<_>, _>>()?;
            self.check_funds(&balance, &stored, &signed)?;
            signed.into_iter().try_for_each(|transaction| order.add(transaction, checkpoint))?;
        }
        let Some(refusals) = self.offer(order, |_| true).await? else { return Ok(false) };
        match refusals.iter().find(|refusal| is_lasting(refusal)) {
            Some(refusal) => Err(Error::Refused(refusal.clone())),
            None => Ok(refusals.is_empty()),
        }
    }

    /// One outcome for each of the order's parts. `patience` is for each part.
    pub async fn finish(
        &self,
        order: &mut Order,
        patience: Duration,
        progress: impl Fn(&Progress),
    ) -> Result<Vec<Outcome>, Error> {
        let mut unverified = BTreeMap::<Hash, Outcome>::new();
        loop {
            let queue = self.queue(order).await?;
            let is_open = |part: &Part| part.ended.is_none() && !unverified.contains_key(&part.transaction.id());
            let open: Vec<_> = order.parts.iter().cloned().enumerate().filter(|(_, part)| is_open(part)).collect();
            let (queue, progress) = (&queue, &progress);
            let follow = |(index, part): (usize, Part)| async move {
                (index, self.follow(&part, queue, patience, progress).await)
            };
            let mut ends = stream::iter(open).map(follow).buffered(PARTS_FOLLOWED_AT_ONCE);
            let mut superseded = Vec::new();
            while let Some((index, end)) = ends.next().await {
                match end {
                    Ok(Some(Outcome { status, verified: true })) => order.set_ended(index, status)?,
                    Ok(Some(outcome)) => unverified.extend([(outcome.status.id, outcome)]),
                    Ok(None) => superseded.push(order.parts[index].transaction.clone()),
                    Err(error) => {
                        if let Error::Refused(_) = error {
                            order.set_refused(index, true)?;
                        }
                        return Err(error);
                    }
                }
            }
            if superseded.is_empty() {
                let proven = |part: &Part| part.ended.clone().map(|status| Outcome { status, verified: true });
                let outcome = |part| proven(part).or_else(|| unverified.remove(&part.transaction.id()));
                return Ok(order.parts.iter().filter_map(outcome).collect());
            }
            let turn = self.journal.lock().await?;
            order.discard(|part| superseded.contains(&part.transaction))?;
            drop(turn);
            self.send(order, superseded.iter().map(|transaction| transaction.action.clone()).collect()).await?;
        }
    }

    fn sign(&self, action: Action, nonce: u64, stored: &[&Part]) -> Result<Transaction, DecodeError> {
        let genesis = self.client.genesis();
        let mut intent = intent(genesis, self.journal.sender, nonce, action);
        // A refused part of another order may be this very transaction, and one payment must not settle both.
        while stored.iter().any(|part| *part.transaction == intent) {
            intent.fee += Amount(1);
        }
        intent.sign(&self.key, genesis.network().scheme)
    }

    /// `None` on proof that the part can never pay.
    async fn follow(
        &self,
        part: &Part,
        queue: &[Transaction],
        patience: Duration,
        progress: impl Fn(&Progress),
    ) -> Result<Option<Outcome>, Error> {
        for _ in 0..RIVAL_SEARCHES {
            match self.client.follow(&part.transaction, queue, patience, &progress).await {
                Err(Error::Refused(refusal)) if refusal.is_nonce_used() => {}
                ended => return ended.map(Some),
            }
            if self.client.is_superseded(part).await {
                return Ok(None);
            }
        }
        Err(Error::Undecided { id: part.transaction.id() })
    }

    /// Every transaction of this account that may still wait for a block.
    async fn queue(&self, order: &Order) -> Result<Vec<Transaction>, Error> {
        let _turn = self.journal.lock().await?;
        let (_, others) = self.journal.advance(Checkpoint::default(), order)?;
        let parts = others.iter().chain([order]).flat_map(|order| &order.parts);
        let mut queue: Vec<_> =
            parts.filter(|part| !part.refused && part.ended.is_none()).map(|part| part.transaction.clone()).collect();
        queue.sort_by_key(|transaction| transaction.nonce);
        Ok(queue)
    }

    /// Sends the chosen parts that have not ended, and returns the refusals. `None` if no node answered.
    async fn offer(&self, order: &mut Order, chosen: impl Fn(&Part) -> bool) -> Result<Option<Vec<Refusal>>, Error> {
        let parts = order.parts.iter().enumerate().filter(|(_, part)| part.ended.is_none() && chosen(part));
        let (indexes, batch): (Vec<_>, Vec<_>) = parts.map(|(index, part)| (index, part.transaction.clone())).unzip();
        let Ok(results) = self.client.offer_all(&batch).await else { return Ok(None) };
        for (index, result) in indexes.into_iter().zip(&results) {
            order.set_refused(index, result.as_ref().is_err_and(is_lasting))?;
        }
        Ok(Some(results.into_iter().filter_map(Result::err).collect()))
    }

    /// Before anything is stored, so that a list is not paid by half.
    fn check_funds(&self, balance: &Balance, stored: &[&Part], new: &[Transaction]) -> Result<(), Error> {
        let spendable = |account: Account| {
            let waiting = stored.iter().filter(|part| !part.refused && part.transaction.nonce >= account.nonce);
            let promised: Total = waiting.map(|part| part.transaction.cost()).sum();
            account.balance.saturating_sub(Amount(promised.0.try_into().unwrap_or(u64::MAX)))
        };
        let available = spendable(balance.account).max(spendable(balance.claimed.account));
        let needed: Total = new.iter().map(|transaction| transaction.cost()).sum();
        let short = Error::InsufficientBalance { address: self.journal.sender, needed, available };
        (needed <= available.into()).then_some(()).ok_or(short)
    }
}

fn checkpoint_of(balance: &Balance) -> Checkpoint {
    Checkpoint { height: balance.height, nonce: balance.account.nonce }
}

/// A used nonce is no reason to give up: the part may be what used it, or may deserve a new one.
fn is_lasting(refusal: &Refusal) -> bool {
    !refusal.is_passing() && !refusal.is_nonce_used()
}
