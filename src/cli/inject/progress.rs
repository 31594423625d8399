//! A bar on a terminal, and a line now and then in a log.

use crate::cli::terminal::{say, shown};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::time::{Duration, Instant};

const LOG_EVERY: Duration = Duration::from_secs(15);

/// The bar goes when this is dropped.
pub struct Progress {
    bar: ProgressBar,
    /// `None` if no lines are wanted.
    last_line: Option<Instant>,
}

impl Progress {
    pub fn of_normal_run(quiet: bool) -> Progress {
        Progress::new(0, "{spinner} {elapsed} the normal run", quiet)
    }

    pub fn of_runs(runs: usize, normal: Duration, quiet: bool) -> Progress {
        if !quiet {
            let stacks = if runs == 1 { "1 call stack".to_owned() } else { format!("each of {runs} call stacks") };
            say(format_args!("the normal run took {:.1} s; now one run for {stacks}", normal.as_secs_f32()));
        }
        Progress::new(runs, "[{bar:24}] {pos}/{len} runs, {eta} left  {wide_msg}", quiet)
    }

    fn new(runs: usize, template: &str, quiet: bool) -> Progress {
        let bar = if quiet { ProgressBar::hidden() } else { ProgressBar::new(runs as u64) };
        let style = ProgressStyle::with_template(template).expect("the template is valid").progress_chars("=> ");
        let bar = bar.with_style(style).with_finish(ProgressFinish::AndClear);
        bar.enable_steady_tick(Duration::from_millis(200));
        Progress { last_line: (!quiet && bar.is_hidden()).then(Instant::now), bar }
    }

    pub fn advance(&mut self, call: &str) {
        self.bar.set_message(shown(call));
        self.bar.inc(1);
        if let Some(last_line) = self.last_line.as_mut().filter(|last_line| last_line.elapsed() > LOG_EVERY) {
            *last_line = Instant::now();
            say(format_args!("{} of {} runs", self.bar.position(), self.bar.length().unwrap_or(0)));
        }
    }
}
