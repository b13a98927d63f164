//! How our wall clock stands to the validators'. Nothing that is signed depends on it.

use std::collections::BTreeMap;
use std::time::Duration;

use neurochain_shared::{Address, ValidatorSet};

use crate::clock::Now;

/// Well past what a message takes, and past what makes a proposal miss its round.
pub(super) const MAX_SKEW_MS: u64 = 10_000;
/// A validator reports each second.
const REPORT_LIFE: Duration = Duration::from_secs(5);

/// What each validator's clock last read, and when.
#[derive(Default)]
pub(super) struct Clocks(BTreeMap<Address, (u64, Duration)>);

impl Clocks {
    pub fn report(&mut self, validator: Address, unix_ms: u64, now: Duration) {
        self.0.retain(|_, (_, heard)| now < *heard + REPORT_LIFE);
        self.0.insert(validator, (unix_ms, now));
    }

    /// By how many milliseconds our clock is ahead of, or if negative behind, those of half the stake. `None` if by little.
    pub fn skew(&self, set: &ValidatorSet, now: Now) -> Option<i128> {
        let lead = |address: &Address| self.lead(address, now).filter(|lead| lead.unsigned_abs() > MAX_SKEW_MS.into());
        [1, -1].into_iter().find_map(|sign| {
            let lead = |address: &Address| lead(address).filter(|lead| lead.signum() == sign);
            let least = set.members().iter().filter_map(|member| lead(&member.address)).min_by_key(|lead| lead.abs());
            least.filter(|_| set.power_of(|member| lead(&member.address).is_some()) * 2 >= set.total_power())
        })
    }

    /// Our lead over the median, by stake, of the clocks that we hear. It includes the time that a report travels.
    pub fn offset(&self, set: &ValidatorSet, now: Now) -> Option<i128> {
        let heard = set.members().iter().filter_map(|member| Some((self.lead(&member.address, now)?, member.power)));
        let mut leads: Vec<_> = heard.collect();
        leads.sort_unstable();
        let (total, mut below) = (leads.iter().map(|(_, power)| power).sum::<u64>(), 0);
        let medians = leads.into_iter().filter(|(_, power)| {
            below += power;
            (below - power) * 2 <= total && total <= below * 2
        });
        // Of two, the nearer: one wrong clock among three must not make the others look wrong.
        medians.map(|(lead, _)| lead).min_by_key(|lead| lead.abs())
    }

    fn lead(&self, validator: &Address, now: Now) -> Option<i128> {
        let (unix_ms, heard) = self.0.get(validator).filter(|(_, heard)| now.elapsed < *heard + REPORT_LIFE)?;
        Some(i128::from(now.unix_ms) - i128::from(*unix_ms) - (now.elapsed - *heard).as_millis() as i128)
    }
}
