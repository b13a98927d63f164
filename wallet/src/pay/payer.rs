//! Sending an order's parts, and seeing them to their end.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, stream};
use neurochain_shared::{Action, Hash, SecretKey, Transaction, TransferState};

use super::journal::checkpoint_of;
use super::nonces::rival_height;
use super::order::Checkpoint;
use super::turn::{Turn, is_lasting, offer};
use super::{Cancellation, Journal, Notice, Order, Part, PartState, Terms, cancel};
use crate::{Balance, Client, Error, Outcome, Progress, Refusal, RefusalCode};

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
    pub(super) client: Client,
    pub(super) key: SecretKey,
    pub(super) journal: Journal,
    pub(super) terms: Terms,
    listener: Box<dyn Fn(Notice) + Send + Sync>,
}

enum End {
    Reached(Outcome),
    /// Proven: another transaction used its nonce in this block.
    Superseded {
        height: u64,
    },
    /// Proven.
    Expired,
}

impl Payer {
    /// The key must be enough to sign for the journal's account. For a shared one, see [`crate::Bundle`].
    pub fn new(client: Client, key: SecretKey, journal: Journal) -> Self {
        Self { client, key, journal, terms: Terms::default(), listener: Box::new(drop) }
    }

    pub fn with_terms(self, terms: Terms) -> Self {
        Self { terms, ..self }
    }

    pub fn with_listener(self, listener: impl Fn(Notice) + Send + Sync + 'static) -> Self {
        Self { listener: Box::new(listener), ..self }
    }

    /// Signs and stores `actions` as new parts, and sends every part that has not ended. Returns whether
    /// a node took them all; if not, [`Self::finish`] goes on trying.
    pub async fn send(&self, order: &mut Order, mut actions: Vec<Action>) -> Result<bool, Error> {
        if actions.is_empty() && order.parts.iter().all(|part| part.ended.is_some()) {
            return Ok(true);
        }
        order.note_run()?;
        let mut turn = Turn::begin(self, self.journal.lock().await?, order).await?;
        let has_expired = |part: &Part| part.ended.is_none() && turn.checkpoint.outlives(&part.transaction);
        actions.extend(self.take_dead(order, |part| part.is_dead() || has_expired(part))?);
        turn.take_over(order)?;
        turn.send_along(u64::MAX).await?;
        if !actions.is_empty() {
            turn.add(order, actions).await?;
        }
        let Some(refusals) = offer(self, order, |_| true).await? else { return Ok(false) };
        // An expired part gets a successor once that is proven.
        if let Some(refusal) = refusals.iter().find(|refusal| is_lasting(refusal) && !is_expiry(refusal)) {
            return Err(Error::Refused(refusal.clone()));
        }
        if refusals.is_empty() {
            let last = order.parts.iter().filter(|part| part.is_waiting()).map(|part| part.transaction.nonce).max();
            let voids = turn.plan_voids(order, last.unwrap_or_default()).await?;
            turn.send_voids(order, voids).await?;
        }
        Ok(refusals.is_empty())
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
            let mut dead = Vec::new();
            while let Some((index, end)) = ends.next().await {
                let id = order.parts[index].transaction.id();
                match end {
                    Ok(End::Reached(Outcome { status, verified: true })) => order.set_ended(index, status)?,
                    Ok(End::Reached(outcome)) => unverified.extend([(id, outcome)]),
                    Ok(End::Superseded { height }) => {
                        let _turn = self.journal.lock().await?;
                        self.journal.note_rival(&order.parts[index], height)?;
                        dead.push(id);
                    }
                    // Later parts wait for its nonce, so they cannot be waited for.
                    Ok(End::Expired) => {
                        dead.push(id);
                        break;
                    }
                    Err(error) => {
                        if let Error::Refused(_) = error {
                            order.set_state(index, PartState::Refused)?;
                        }
                        order.note_run()?;
                        return Err(error);
                    }
                }
            }
            if dead.is_empty() {
                let proven = |part: &Part| part.ended.clone().map(|status| Outcome { status, verified: true });
                let outcome = |part| proven(part).or_else(|| unverified.remove(&part.transaction.id()));
                return Ok(order.parts.iter().filter_map(outcome).collect());
            }
            let turn = self.journal.lock().await?;
            let actions = self.take_dead(order, |part| dead.contains(&part.transaction.id()))?;
            drop(turn);
            self.send(order, actions).await?;
        }
    }

    /// Uses up the nonces of the order that has this transaction, and proves for each of its parts who came first.
    pub async fn cancel(&self, id: Hash, patience: Duration) -> Result<Vec<Cancellation>, Error> {
        cancel::cancel(self, id, patience).await
    }

    pub(super) fn notify(&self, notice: Notice) {
        (self.listener)(notice);
    }

    /// Every transaction of this account that may still wait for a block.
    pub(super) async fn queue(&self, order: &Order) -> Result<Vec<Transaction>, Error> {
        let _turn = self.journal.lock().await?;
        let (_, others) = self.journal.advance(Checkpoint::default(), Some(order))?;
        let parts = others.iter().chain([order]).flat_map(|order| &order.parts);
        let mut queue: Vec<_> = parts.filter(|part| part.is_waiting()).map(|part| part.transaction.clone()).collect();
        queue.sort_by_key(|transaction| transaction.nonce);
        Ok(queue)
    }

    /// Discards parts that are proven unable to pay, and returns what is to be signed in their place.
    fn take_dead(&self, order: &mut Order, is_dead: impl Fn(&Part) -> bool) -> Result<Vec<Action>, Error> {
        let dead: Vec<_> = order.parts.iter().filter(|part| is_dead(part)).cloned().collect();
        order.discard(is_dead)?;
        dead.iter().for_each(|part| self.notify(Notice::SignsAgain(part.clone())));
        Ok(dead.iter().map(|part| part.transaction.action.clone()).collect())
    }

    async fn follow(
        &self,
        part: &Part,
        queue: &[Transaction],
        patience: Duration,
        progress: impl Fn(&Progress),
    ) -> Result<End, Error> {
        let transaction = &part.transaction;
        let (id, sender, nonce) = (transaction.id(), transaction.sender, transaction.nonce);
        for _ in 0..RIVAL_SEARCHES {
            match self.client.follow(transaction, queue, patience, &progress).await {
                Err(Error::Refused(refusal)) if is_expiry(&refusal) => {
                    let is_decided = |balance: &Balance| {
                        balance.account.nonce > nonce || checkpoint_of(balance).outlives(transaction)
                    };
                    let first = self.client.newest_balance(sender).await?;
                    let balance = self.client.await_balance(sender, first, is_decided).await?;
                    if checkpoint_of(&balance).outlives(transaction) {
                        return Ok(End::Expired);
                    } else if !is_decided(&balance) {
                        return Err(Error::Refused(refusal));
                    }
                }
                Err(Error::Refused(refusal)) if refusal.is_nonce_used() => {}
                // A node's word, given once the nonce is used.
                Ok(outcome) if outcome.status.state == TransferState::Expired => {}
                ended => return ended.map(End::Reached),
            }
            if let Some(height) = rival_height(&self.client, part).await {
                return Ok(End::Superseded { height });
            }
        }
        Err(Error::Undecided { id })
    }
}

fn is_expiry(refusal: &Refusal) -> bool {
    refusal.code == RefusalCode::Expired
}
