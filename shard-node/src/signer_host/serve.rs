//! The running signer. One thread answers all nodes in turn, and syncs the record before each answer.

use std::collections::{BTreeMap, VecDeque};
use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use neurochain_files::FileError;
use neurochain_shared::{Address, Domain, SecretKey, decode, encode};
use tokio::sync::{mpsc, oneshot};
use tokio::task::{AbortHandle, JoinSet};

use super::home::OpenHome;
use crate::p2p::{End, Line, LineListener};
use crate::signer::{Hello, MAX_FRAME_BYTES, Request, Signatory, VERSION, Welcome};

/// A node, and the lingering connections of its restarts. The oldest gives way.
const MAX_LINES_PER_NODE: usize = 3;

#[derive(Debug, thiserror::Error)]
pub enum SignerError {
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, io::Error),
    #[error("the signer stopped before it answered, since it cannot write {0}")]
    Disk(#[from] FileError),
    #[error("the signer stopped on a fault of its own: {0}")]
    Panicked(#[from] tokio::task::JoinError),
}

enum Job {
    Welcome(Address),
    Answer(Box<Request>),
}

/// Each line has at most one job here. The reply is the frame to send.
type Jobs = mpsc::UnboundedSender<(Job, oneshot::Sender<Vec<u8>>)>;

/// Runs until `shutdown` resolves or the disk fails.
pub async fn serve(
    home: OpenHome,
    keys: Vec<SecretKey>,
    shutdown: impl Future<Output = ()>,
) -> Result<(), SignerError> {
    let unbound = |cause| SignerError::Listen(home.listen, cause);
    let mut listener = LineListener::bind(&home.identity, home.listen).map_err(unbound)?;
    let listen = listener.local_addr().map_err(unbound)?;
    let held: Vec<_> = keys.iter().map(|key| key.address().to_string()).collect();
    let (signatory, allowed) = (home.signatory(keys), Arc::<[Address]>::from(home.nodes.clone()));
    let domain = signatory.domain();
    tracing::info!(
        %listen,
        key = %home.identity.address(),
        last_signed_height = signatory.record().height(),
        "signing for shard {} with {}",
        domain.shard,
        held.join(", "),
    );

    let (jobs, queue) = mpsc::unbounded_channel();
    let mut worker = tokio::task::spawn_blocking(move || work(&home, signatory, queue));
    let (mut greetings, mut talks) = (JoinSet::new(), JoinSet::new());
    let mut lines = BTreeMap::<Address, VecDeque<AbortHandle>>::new();
    let mut shutdown = std::pin::pin!(shutdown);
    let failure = loop {
        tokio::select! {
            () = &mut shutdown => break None,
            ended = &mut worker => break Some(ended),
            Some(greeting) = listener.accept(allowed.clone()) => drop(greetings.spawn(greeting)),
            Some(greeted) = greetings.join_next() => match greeted? {
                Ok(line) => {
                    let of_node = lines.entry(line.key()).or_default();
                    of_node.retain(|talk| !talk.is_finished());
                    of_node.push_front(talks.spawn(talk(line, domain, jobs.clone())));
                    of_node.drain(MAX_LINES_PER_NODE.min(of_node.len())..).for_each(|oldest| oldest.abort());
                }
                // A stranger could fill the log.
                Err(end) => tracing::debug!("a caller was not admitted: {end}"),
            },
            Some(_) = talks.join_next() => {}
        }
    };
    listener.close().await;
    talks.shutdown().await;
    drop(jobs);
    match failure {
        Some(ended) => ended??,
        None => worker.await??,
    }
    tracing::info!("stopped");
    Ok(())
}

/// After a failed write the memory is ahead of the disk, so nothing more may be answered.
fn work(
    home: &OpenHome,
    mut signatory: Signatory,
    mut queue: mpsc::UnboundedReceiver<(Job, oneshot::Sender<Vec<u8>>)>,
) -> Result<(), FileError> {
    while let Some((job, reply)) = queue.blocking_recv() {
        let frame = match job {
            Job::Welcome(node) => {
                encode(&Welcome { position: signatory.position(), endorsements: signatory.endorse(node.key_hash()) })
            }
            Job::Answer(request) => {
                let (answer, keep) = signatory.answer(*request);
                home.keep(keep, &signatory)?;
                encode(&answer)
            }
        };
        // A node that has left asks again.
        let _ = reply.send(frame);
    }
    Ok(())
}

async fn talk(mut line: Line, domain: Domain, jobs: Jobs) {
    let (node, remote) = (line.key(), line.remote_address());
    let Err(end) = converse(&mut line, domain, &jobs).await;
    line.close(&end);
    tracing::warn!("lost the node {node} at {remote}: {end}");
}

async fn converse(line: &mut Line, domain: Domain, jobs: &Jobs) -> Result<Infallible, End> {
    check_hello(&line.receive(MAX_FRAME_BYTES).await?, domain).map_err(End::Refusing)?;
    tracing::info!("the node {} has connected from {}", line.key(), line.remote_address());
    let mut job = Job::Welcome(line.key());
    loop {
        let (reply, frame) = oneshot::channel();
        // If this fails, so does the next line.
        let _ = jobs.send((job, reply));
        line.send(frame.await.map_err(|_| End::Lost("the signer is stopping".into()))?).await?;
        let request = decode(&line.receive(MAX_FRAME_BYTES).await?);
        job = Job::Answer(request.map_err(|cause| End::Refusing(format!("a request is malformed: {cause}")))?);
    }
}

fn check_hello(bytes: &[u8], ours: Domain) -> Result<(), String> {
    let version = bytes.first_chunk().map(|version| u32::from_le_bytes(*version));
    if let Some(version) = version.filter(|version| *version != VERSION) {
        return Err(format!("the signer speaks version {VERSION}, and the node {version}: upgrade the older one"));
    }
    let Hello { domain, .. } = decode(bytes).map_err(|cause| format!("the hello is malformed: {cause}"))?;
    let name = |domain: Domain| format!("shard {} of genesis {:.12}", domain.shard, domain.genesis_hash);
    if domain == ours { Ok(()) } else { Err(format!("the signer has {}, and the node {}", name(ours), name(domain))) }
}
