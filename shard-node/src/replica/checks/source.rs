//! What our checking node of one source has said, and when to ask it again.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use neurochain_shared::{Hash, NodeStatus, ShardId};

use super::REMEMBERED_HEADERS;
use crate::check::{Answer, CheckHealth, CheckState, Fault, Finding, HeaderId, Question};

const MAX_HEADERS_PER_QUESTION: usize = 32;
/// The wait before asking again about a header. It doubles up to the longest, which is also the wait with no header.
const FIRST_WAIT: Duration = Duration::from_millis(10);
const LONGEST_WAIT: Duration = Duration::from_secs(1);
const LOST_AFTER: Duration = Duration::from_secs(5);
/// A node that keeps up has executed a certified header within this time.
const BEHIND_AFTER: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Source {
    /// The headers without a finding, and since when they are needed.
    sought: BTreeMap<HeaderId, Duration>,
    /// Oldest first, and whether each was executed.
    found: VecDeque<(HeaderId, bool)>,
    asked_at: Option<Duration>,
    /// A header is sought that the last question did not have.
    has_unasked: bool,
    due: Duration,
    wait: Duration,
    height: Option<u64>,
    trouble: Option<(NodeStatus, String)>,
    fault: Option<Fault>,
    /// The height of the last finding, if that was another header.
    disputed: Option<u64>,
    disagreements: u64,
}

impl Source {
    pub fn has_executed(&self, id: HeaderId) -> bool {
        self.found.contains(&(id, true))
    }

    /// Whether the header could still turn out executed, and soon.
    pub fn may_execute(&self, id: HeaderId) -> bool {
        self.has_executed(id) || (self.fault.is_none() && !self.found.contains(&(id, false)))
    }

    pub fn executed(&self) -> Vec<Hash> {
        self.found.iter().filter(|(_, is_executed)| *is_executed).map(|(id, _)| id.hash).collect()
    }

    /// Forgets what it sought before, apart from these.
    pub fn seek(&mut self, needed: BTreeSet<HeaderId>, now: Duration) {
        self.sought.retain(|id, _| needed.contains(id));
        for id in needed {
            if !self.sought.contains_key(&id) && self.found.iter().all(|(found, _)| *found != id) {
                self.sought.insert(id, now);
                if self.fault.is_none() {
                    (self.has_unasked, self.due, self.wait) = (true, now, Duration::ZERO);
                }
            }
        }
    }

    pub fn deadline(&self) -> Duration {
        self.asked_at.map_or(self.due, |asked_at| asked_at + LOST_AFTER)
    }

    /// One at a time, and the lowest heights first, since those are executed first.
    pub fn question(&mut self, source: ShardId, now: Duration) -> Option<Question> {
        if now < self.deadline() {
            return None;
        }
        self.has_unasked = false;
        if self.asked_at.replace(now).is_some() {
            self.fault = Some(Fault::Unreachable(format!("no word for {} s", LOST_AFTER.as_secs())));
        }
        Some(Question { source, headers: self.sought.keys().copied().take(MAX_HEADERS_PER_QUESTION).collect() })
    }

    /// Returns the findings that are news.
    pub fn on_answer(&mut self, answer: Result<Answer, Fault>, now: Duration) -> Vec<(HeaderId, Finding)> {
        self.asked_at = None;
        self.fault = answer.as_ref().err().cloned();
        let mut news = Vec::new();
        if let Ok(Answer { height, trouble, findings }) = answer {
            (self.height, self.trouble) = (Some(height), trouble);
            news.extend(findings.into_iter().filter(|(id, _)| self.sought.remove(id).is_some()));
        }
        for (id, finding) in &news {
            let is_executed = *finding == Finding::Executed;
            self.found.push_back((*id, is_executed));
            self.disputed = (!is_executed).then_some(id.height);
            self.disagreements += u64::from(!is_executed);
        }
        self.found.drain(..self.found.len().saturating_sub(REMEMBERED_HEADERS));

        self.wait = if self.sought.is_empty() { LONGEST_WAIT } else { (self.wait * 2).clamp(FIRST_WAIT, LONGEST_WAIT) };
        self.due = if self.has_unasked { now } else { now + self.wait };
        news
    }

    pub fn health(&self, source: ShardId, now: Duration) -> CheckHealth {
        let (state, reason) = self.complaint(now).unzip();
        let (height, disagreements) = (self.height.unwrap_or(0), self.disagreements);
        CheckHealth { source, state: state.unwrap_or(CheckState::Ok), reason, height, disagreements }
    }

    fn complaint(&self, now: Duration) -> Option<(CheckState, String)> {
        if let Some(fault) = &self.fault {
            let state = match fault {
                Fault::Unreachable(_) => CheckState::Unreachable,
                Fault::WrongShard(_) => CheckState::WrongShard,
                Fault::WrongNetwork(_) => CheckState::WrongNetwork,
                Fault::TrustVote(_) => CheckState::TrustVote,
            };
            return Some((state, fault.to_string()));
        }
        let Some(height) = self.height else {
            return Some((CheckState::Starting, "its checking node has not answered yet".into()));
        };
        if let Some(disputed) = self.disputed {
            let reason = format!(
                "its validators have certified a header at height {disputed}, and its checking node has executed \
                 another: the shard is captured or has forked"
            );
            return Some((CheckState::Disagrees, reason));
        }
        if let Some((status, reason)) = &self.trouble {
            // That is how a certified block which breaks the rules looks to a node that runs it.
            let state = if *status == NodeStatus::Diverged { CheckState::Disagrees } else { CheckState::Behind };
            return Some((state, format!("its checking node is {status}: {reason}")));
        }
        let (late, _) = self.sought.iter().find(|(_, since)| now > **since + BEHIND_AFTER)?;
        let cause = if late.height > height { "is behind" } else { "began from a later snapshot" };
        let reason = format!(
            "a delivery has a header of height {}, which its checking node at height {height} has not executed: \
             that node {cause}, or the header is forged",
            late.height
        );
        Some((CheckState::Behind, reason))
    }
}
