//! The node's side of its remote signer: carries the replica's requests there, and the answers back.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use borsh::{BorshDeserialize, BorshSerialize};
use neurochain_shared::{CertifiedHeader, Domain, SetChange, decode, encode, printable};
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use crate::api::Metrics;
use crate::config::RemoteSigner;
use crate::handle::{Inbox, Priority};
use crate::health::SignerHealth;
use crate::p2p::{End, Endorsement, Line};
use crate::replica::{Decided, Input, SignerNews};
use crate::signer::{Answer, Errand, Hello, MAX_FRAME_BYTES, Position, Request, RequestQueue, VERSION, Welcome};
use crate::store::{History, View};

/// A vote that takes this long has missed its round.
const SLOW: Duration = Duration::from_secs(1);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(100);
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(2);
const MAX_REASON_CHARS: usize = 400;

/// Filled by the writer, so a request leaves only once the journal and the bodies behind it are synced.
#[derive(Default)]
pub(super) struct Outbox {
    queue: Mutex<RequestQueue>,
    filled: Notify,
}

impl Outbox {
    pub fn add(&self, decided: &[Arc<Decided>], requests: Vec<Request>) {
        self.queue().add(decided.iter().map(|decided| decided.certified_header()), requests);
        self.filled.notify_one();
    }

    pub fn starting_at(tip: Option<CertifiedHeader>) -> Self {
        let outbox = Self::default();
        outbox.queue().add(tip, Vec::new());
        outbox
    }

    fn queue(&self) -> MutexGuard<'_, RequestQueue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn next(&self) -> Errand {
        loop {
            if let Some(errand) = self.queue().take() {
                return errand;
            }
            self.filled.notified().await;
        }
    }
}

pub(super) struct SignerClient {
    pub signer: RemoteSigner,
    pub domain: Domain,
    pub outbox: Arc<Outbox>,
    pub inbox: Arc<Inbox>,
    pub views: watch::Receiver<Arc<View>>,
    pub history: History,
    pub metrics: Arc<Metrics>,
    pub endorsements: watch::Sender<Vec<Endorsement>>,
    pub health: SignerHealth,
    /// Whether its last answer was.
    pub is_slow: bool,
}

impl SignerClient {
    pub async fn run(mut self) {
        loop {
            let Err(end) = self.connect().await;
            self.report(false, Some(format!("is not connected: {end}"))).await;
            sleep(if matches!(end, End::Lost(_)) { PAUSE } else { PAUSE_AFTER_REFUSAL }).await;
        }
    }

    async fn connect(&mut self) -> Result<Infallible, End> {
        let mut line = Line::dial(&self.signer.node_key, &self.signer.address, self.signer.key.owner()).await?;
        let hello = Hello { version: VERSION, domain: self.domain };
        let Welcome { mut position, endorsements } = exchange(&mut line, &hello).await?;
        if !endorsements.iter().all(|endorsement| endorsement.is_for(self.signer.node_key.public_key().hash())) {
            return Err(End::refusing("it names a key that it does not hold"));
        }
        self.tell(SignerNews::Keys(endorsements.iter().map(|endorsement| endorsement.key.clone()).collect())).await;
        self.endorsements.send_replace(endorsements);
        self.report(true, None).await;
        self.outbox.queue().start_over();
        loop {
            let Errand { tip, request } = tokio::select! {
                errand = self.outbox.next() => errand,
                end = line.closed() => return Err(end),
            };
            if let Some(tip) = tip
                && !self.bring_up_to(&mut line, &mut position, tip).await?
            {
                continue;
            }
            if let Some(request) = request {
                self.ask(&mut line, &request).await?;
            }
        }
    }

    /// False if the signer does not follow.
    async fn bring_up_to(
        &mut self,
        line: &mut Line,
        position: &mut Position,
        tip: CertifiedHeader,
    ) -> Result<bool, End> {
        while position.height < tip.header.height {
            let request = match position.set < tip.header.next_set.number {
                true => Request::Follow(Box::new(self.set_change(position.set).await?)),
                false => Request::Decided(Box::new(tip.clone())),
            };
            match self.ask(line, &request).await? {
                Some(reached) if (reached.set, reached.height) > (position.set, position.height) => *position = reached,
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    async fn set_change(&mut self, retiring: u64) -> Result<SetChange, End> {
        let unread =
            |cause: &dyn ToString| End::Refusing(format!("this node cannot read a set: {}", cause.to_string()));
        let archived = self.views.wait_for(|view| view.state.set().id().number > retiring).await.map(drop);
        archived.map_err(|cause| unread(&cause))?;
        let change = tokio::task::block_in_place(|| self.history.set_changes(retiring, retiring + 1).next());
        change.expect("the range holds one").map_err(|cause| unread(&cause))
    }

    /// Passes on what is signed or refused. Any other answer is the signer's position.
    async fn ask(&mut self, line: &mut Line, request: &Request) -> Result<Option<Position>, End> {
        let (began, mut answering) = (Instant::now(), std::pin::pin!(exchange(line, request)));
        let answer = match timeout(SLOW, &mut answering).await {
            Ok(answer) => answer?,
            Err(_) => {
                self.report(true, Some(format!("takes over {} s to answer", SLOW.as_secs()))).await;
                answering.await?
            }
        };
        let took = began.elapsed();
        let was_slow = std::mem::replace(&mut self.is_slow, took >= SLOW);
        match answer {
            Answer::At(position) => {
                if was_slow && !self.is_slow {
                    self.report(true, None).await;
                }
                return Ok(Some(position));
            }
            Answer::Refused(reason) => {
                let reason = printable(&reason.chars().take(MAX_REASON_CHARS).collect::<String>());
                self.report(true, Some(format!("refuses: {reason}"))).await;
            }
            Answer::Signed(signed) => {
                self.metrics.time_signer(took);
                self.tell(SignerNews::Signed(*signed)).await;
                // It testifies also while it refuses to vote.
                if !self.is_slow && !matches!(request, Request::Testimony(_)) {
                    self.report(true, None).await;
                }
            }
        }
        Ok(None)
    }

    async fn report(&mut self, connected: bool, trouble: Option<String>) {
        let address = &self.signer.address;
        let health = SignerHealth { connected, reason: trouble.map(|it| format!("the signer at {address} {it}")) };
        if health != self.health {
            match &health.reason {
                Some(reason) => tracing::warn!("{reason}"),
                None => tracing::info!("the signer at {address} answers"),
            }
            self.health = health.clone();
            self.tell(SignerNews::Health(health)).await;
        }
    }

    async fn tell(&self, news: SignerNews) {
        self.inbox.ticket(Priority::Urgent, 0).await.send(Input::Signer(news));
    }
}

async fn exchange<T: BorshDeserialize>(line: &mut Line, message: &impl BorshSerialize) -> Result<T, End> {
    let exchanged = timeout(ANSWER_TIMEOUT, async {
        line.send(encode(message)).await?;
        line.receive(MAX_FRAME_BYTES).await
    });
    let silent = |_| End::Lost(format!("it gave no answer for {} s", ANSWER_TIMEOUT.as_secs()));
    let frame = exchanged.await.map_err(silent)??;
    decode(&frame).map_err(|cause| End::Refusing(format!("its answer cannot be read: {cause}")))
}
