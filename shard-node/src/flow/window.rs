//! How much work gets done in time, learnt from how long earlier work took.

pub(super) struct Window {
    size: usize,
    least: usize,
    most: usize,
}

impl Window {
    pub fn new(least: usize, first: usize, most: usize) -> Self {
        Self { size: first, least, most }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn start_over(&mut self) {
        self.size = self.least;
    }

    /// Moves toward what would have taken `target`. It at most halves or doubles, so one odd height changes little.
    pub fn observe(&mut self, work: usize, took: u64, target: u64) {
        let fits = work.saturating_mul(target as usize) / took.max(1) as usize;
        if took <= target {
            self.size = fits.clamp(self.size, (self.size * 2).min(self.most));
        } else if work > self.least {
            // Less work than that was not late for its size.
            self.size = fits.clamp((self.size / 2).max(self.least), self.size);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_settles_on_what_takes_the_target_time_from_either_side() {
        for first in [10, 10_000] {
            let mut window = Window::new(10, first, 10_000);
            (0..8).for_each(|_| window.observe(window.size(), window.size() as u64 * 2, 1_000));
            assert_eq!(window.size(), 500);
        }
    }

    #[test]
    fn little_work_moves_it_neither_way_and_one_stall_only_halves_it() {
        let mut window = Window::new(10, 1_000, 10_000);
        window.observe(10, 60_000, 1_000);
        window.observe(10, 100, 1_000);
        assert_eq!(window.size(), 1_000);
        window.observe(11, 60_000, 1_000);
        assert_eq!(window.size(), 500);
    }
}
