//! A progress bar for a long job. It shows only on a terminal.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const LENGTH: u64 = 10_000;

/// Takes what the job is doing, and the share of that which is done. The bar goes when this is dropped.
pub fn bar() -> impl Fn(&'static str, f64) + Send + Sync + 'static {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}%, {eta} left").expect("it is well formed");
    let bar = ProgressBar::new(LENGTH).with_style(style).with_finish(ProgressFinish::AndClear);
    move |step, share| {
        if bar.message() != step {
            bar.reset();
            bar.set_message(step);
        }
        bar.set_position((share * LENGTH as f64) as u64);
    }
}
