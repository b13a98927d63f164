//! Channels, on their nodes' word: what they will take, whether their ends agree, and the votes on them.

mod agreement;
mod end;
mod limits;
mod resume;
mod terms;
#[cfg(test)]
pub(crate) mod tests;
mod votes;
mod warnings;

pub(crate) use agreement::{Agreement, Dispute, LONGEST_WATCH, POLL_INTERVAL, WatchedEnd, agreement, is_long_enough};
pub use end::ChannelVotes;
pub(crate) use end::{ChannelEnd, outstanding_hashes};
pub use limits::{ChannelLimits, LimitWarning};
pub use resume::{Objection, ResumeOptions, ResumePlan};
pub use terms::{read_terms, write_terms};
pub use votes::{ChannelStanding, ChannelVote, ChannelVoter};
pub use warnings::ChannelWarning;
