//! The check: a validator votes for a delivery only once its operator's own node of the source has executed the
//! delivery's headers. These are the questions to that checking node, and its answers.

use neurochain_shared::{CertifiedHeader, Delivery, Hash, Header, NodeStatus, ShardId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HeaderId {
    pub height: u64,
    pub hash: Hash,
    /// The number of the set that signed it.
    pub set: u64,
}

impl HeaderId {
    pub fn of(header: &Header) -> Self {
        Self { height: header.height, hash: header.hash(), set: header.set.number }
    }
}

/// The headers that decide what a delivery does: its outbox's, and its last change of set. A true change names the
/// true next set, whatever changes led up to it.
pub(crate) fn decisive_headers(delivery: &Delivery) -> impl Iterator<Item = HeaderId> {
    let last_change = delivery.set_changes.last().map(|change| &change.certified);
    let outbox = delivery.outbox.as_ref().map(|outbox| &outbox.certified);
    last_change.into_iter().chain(outbox).map(|certified| HeaderId::of(&certified.header))
}

/// Has the checking node of `source` executed these? With no headers, it only asks how the node is doing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Question {
    pub source: ShardId,
    pub headers: Vec<HeaderId>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    /// The last block that the checking node has executed.
    pub height: u64,
    /// What it says is wrong with itself.
    pub trouble: Option<(NodeStatus, String)>,
    /// It leaves out the heights of which it has no header.
    pub findings: Vec<(HeaderId, Finding)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    Executed,
    /// It has executed another header at that height. Here it is, unless its certificate is pruned.
    Other(Option<Box<CertifiedHeader>>),
}

impl Finding {
    /// `ours` is what the checking node has at that height.
    pub fn of(id: HeaderId, ours: CertifiedHeader) -> Self {
        if ours.header.hash() == id.hash { Self::Executed } else { Self::Other(Some(Box::new(ours))) }
    }
}

/// Why no header can pass.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("its checking node does not answer: {0}")]
    Unreachable(String),
    #[error("its checking node serves shard {0}")]
    WrongShard(ShardId),
    #[error("its checking node belongs to another network, with the genesis {0}")]
    WrongNetwork(Hash),
    /// Its blocks can be valid from there on, and yet hold coins that its own validators have invented.
    #[error(
        "at height {0} its validators voted to trust other validators of another shard, which could bring it invented \
         coins; if the operators confirm that vote, and `neurochain status` and `neurochain audit` find nothing wrong, \
         set trust_votes_until = {0} in its [[check]] and restart this node"
    )]
    TrustVote(u64),
}

impl Question {
    /// The answer of a healthy node at `height`, which has `executed` these headers.
    pub fn answer(&self, height: u64, executed: impl Fn(u64) -> Option<CertifiedHeader>) -> Answer {
        let find = |id: &HeaderId| Some((*id, Finding::of(*id, executed(id.height)?)));
        Answer { height, trouble: None, findings: self.headers.iter().filter_map(find).collect() }
    }
}

/// How the check of one source is doing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CheckHealth {
    pub source: ShardId,
    pub state: CheckState,
    /// `None` when the state is `Ok`.
    pub reason: Option<String>,
    /// The checking node's, when it last answered.
    pub height: u64,
    /// The certified headers since the start in whose place the checking node has executed another.
    pub disagreements: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckState {
    Ok,
    /// No answer is due yet.
    Starting,
    Unreachable,
    WrongShard,
    WrongNetwork,
    TrustVote,
    Behind,
    Disagrees,
}

impl CheckState {
    pub const ALL: [Self; 8] = [
        Self::Ok,
        Self::Starting,
        Self::Unreachable,
        Self::WrongShard,
        Self::WrongNetwork,
        Self::TrustVote,
        Self::Behind,
        Self::Disagrees,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Starting => "starting",
            Self::Unreachable => "unreachable",
            Self::WrongShard => "wrong_shard",
            Self::WrongNetwork => "wrong_network",
            Self::TrustVote => "trust_vote",
            Self::Behind => "behind",
            Self::Disagrees => "disagrees",
        }
    }
}
