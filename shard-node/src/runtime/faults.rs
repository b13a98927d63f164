//! For tests only: holds back or drops what peers send, as `faults.json` in the home says.
//!
//! ```json
//! {"rules": [{"action": "hold", "kind": "precommit", "height": 5, "round": 0, "from": "nro1….node"}],
//!  "corrupt_state": false}
//! ```
//! All but `action` may be left out of a rule. A held message goes on once no rule holds it. The node
//! logs `faults in force` with the file's text when a change has taken effect.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use neurochain_shared::{Address, Hash, ProtocolVersion, VoteKind, decode};
use serde::Deserialize;
use tokio::task::JoinSet;

use super::peers::PeerHandler;
use crate::handle::{Inbox, NodeHandle, Priority};
use crate::message::Message;
use crate::p2p::{Chunks, Handler, SnapshotPosition};
use crate::peer::{Lane, PeerId, Tie};
use crate::replica::Input;

const POLL: Duration = Duration::from_millis(25);

/// A file `trial-version` in the home makes the node stand in for the next release.
pub(super) fn newest_version(home: &Path) -> ProtocolVersion {
    if home.join("trial-version").exists() { ProtocolVersion::NEWEST.next() } else { ProtocolVersion::NEWEST }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Faults {
    rules: Vec<Rule>,
    /// Makes the state differ from the shard's, once.
    corrupt_state: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    action: Action,
    kind: Option<Kind>,
    height: Option<u64>,
    round: Option<u32>,
    /// The validator that sent it.
    from: Option<Address>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Hold,
    Drop,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Proposal,
    Prevote,
    Precommit,
    /// Votes passed on together, which show that others have reached a round or locked a block.
    Proof,
    /// A decided block.
    Block,
    Status,
    Transactions,
    Delivery,
    /// The greeting of another process with our key.
    SameKey,
    Other,
}

pub(super) struct Filter {
    inner: Arc<PeerHandler>,
    node: NodeHandle,
    inbox: Arc<Inbox>,
    books: Mutex<Books>,
}

#[derive(Default)]
struct Books {
    rules: Vec<Rule>,
    keys: BTreeMap<PeerId, Hash>,
    held: Vec<(PeerId, Lane, Bytes)>,
}

impl Filter {
    pub fn wrap(
        inner: Arc<PeerHandler>,
        node: NodeHandle,
        inbox: Arc<Inbox>,
        home: &Path,
        tasks: &mut JoinSet<()>,
    ) -> Arc<Self> {
        let path = home.join("faults.json");
        let rules = read(&path).map(|(_, faults)| faults.rules).unwrap_or_default();
        let filter = Arc::new(Self { inner, node, inbox, books: Mutex::new(Books { rules, ..Books::default() }) });
        tasks.spawn(filter.clone().follow(path));
        filter
    }

    fn books(&self) -> std::sync::MutexGuard<'_, Books> {
        self.books.lock().expect("no holder panics")
    }

    async fn follow(self: Arc<Self>, path: PathBuf) {
        let mut in_force = String::new();
        loop {
            if let Some((text, faults)) = read(&path).filter(|(text, _)| *text != in_force) {
                if faults.corrupt_state {
                    self.inbox.ticket(Priority::Urgent, 0).await.submit(Input::CorruptState).await;
                }
                self.books().rules = faults.rules;
                let held = std::mem::take(&mut self.books().held);
                for (peer, lane, bytes) in held {
                    let _ = self.frame(peer, lane, bytes).await;
                }
                tracing::warn!("faults in force: {text}");
                in_force = text;
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// True if a rule took the frame.
    fn intercept(&self, peer: PeerId, lane: Lane, bytes: &Bytes) -> bool {
        let mut books = self.books();
        let Some(message) = Some(bytes).filter(|_| !books.rules.is_empty()).and_then(|bytes| decode(bytes).ok()) else {
            return false;
        };
        let (kind, height, round) = describe(&message);
        let from = books.keys.get(&peer).and_then(|key| self.node.view().state.key_owner(key));
        let rule = books.rules.iter().find(|rule| {
            rule.kind.is_none_or(|wanted| wanted == kind)
                && (rule.height.is_none() || rule.height == height)
                && (rule.round.is_none() || rule.round == round)
                && (rule.from.is_none() || rule.from == from)
        });
        let action = rule.map(|rule| rule.action);
        if let Some(Action::Hold) = action {
            books.held.push((peer, lane, bytes.clone()));
        }
        action.is_some()
    }
}

/// `None` also while the file is half written.
fn read(path: &Path) -> Option<(String, Faults)> {
    let text = std::fs::read_to_string(path).ok()?;
    match serde_json::from_str(&text) {
        Ok(faults) => Some((text, faults)),
        Err(cause) if cause.is_eof() => None,
        Err(cause) => panic!("{}: {cause}", path.display()),
    }
}

fn describe(message: &Message) -> (Kind, Option<u64>, Option<u32>) {
    let (kind, round) = match message {
        Message::Proposal(message) => (Kind::Proposal, Some(message.signed.proposal.round)),
        Message::Vote(signed) if signed.vote.kind == VoteKind::Prevote => (Kind::Prevote, Some(signed.vote.round)),
        Message::Vote(signed) => (Kind::Precommit, Some(signed.vote.round)),
        Message::Proof(proof) => (Kind::Proof, Some(proof.round)),
        Message::Block(certified) => return (Kind::Block, Some(certified.block.header.height), None),
        Message::Status(_) => (Kind::Status, None),
        Message::Transactions { .. } => (Kind::Transactions, None),
        Message::Delivery { .. } => (Kind::Delivery, None),
        Message::SameKey { .. } => (Kind::SameKey, None),
        _ => (Kind::Other, None),
    };
    (kind, message.height(), round)
}

impl Handler for Filter {
    async fn connected(&self, peer: PeerId, key_hash: Hash) {
        self.books().keys.insert(peer, key_hash);
        self.inner.connected(peer, key_hash).await;
    }

    async fn tied(&self, peer: PeerId, tie: Tie) {
        self.inner.tied(peer, tie).await;
    }

    async fn disconnected(&self, peer: PeerId) {
        self.inner.disconnected(peer).await;
    }

    async fn frame(&self, peer: PeerId, lane: Lane, bytes: Bytes) -> Result<(), String> {
        if self.intercept(peer, lane, &bytes) { Ok(()) } else { self.inner.frame(peer, lane, bytes).await }
    }

    fn snapshot(&self, after: Option<SnapshotPosition>) -> Option<Chunks> {
        self.inner.snapshot(after)
    }
}
