//! Progress on standard error, for work that turns out to be long.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

/// How long work must last before a terminal shows a bar for it.
const BAR_DELAY: Duration = Duration::from_millis(500);
/// Time between lines when standard error is a log rather than a terminal.
const LOG_INTERVAL: Duration = Duration::from_secs(10);

/// Shows a bar in a terminal, or an occasional line in a log. Dropping it clears the bar.
pub struct Progress {
    what: &'static str,
    done: u64,
    total: Option<u64>,
    is_terminal: bool,
    due: Instant,
    bar: Option<ProgressBar>,
}

impl Progress {
    /// `what` is followed by the count, as in `Scheduling pods: 40 of 100`.
    pub fn new(what: &'static str, total: Option<usize>) -> Self {
        let is_terminal = io::stderr().is_terminal();
        let due = Instant::now() + if is_terminal { BAR_DELAY } else { LOG_INTERVAL };
        Self { what, done: 0, total: total.map(|total| total as u64), is_terminal, due, bar: None }
    }

    /// Counts one more item as done.
    pub fn advance(&mut self) {
        self.advance_by(1);
    }

    /// Counts `count` more items as done. The total grows if it would be exceeded.
    pub fn advance_by(&mut self, count: usize) {
        self.done += count as u64;
        self.total = self.total.map(|total| total.max(self.done));
        if let Some(bar) = &self.bar {
            self.total.into_iter().for_each(|total| bar.set_length(total));
            return bar.set_position(self.done);
        }
        if Instant::now() < self.due {
            return;
        }
        if self.is_terminal {
            let (bar, template) = match self.total {
                Some(total) => (ProgressBar::new(total), "{msg} {bar:30} {human_pos} of {human_len}, {eta} left"),
                None => (ProgressBar::no_length(), "{msg}: {human_pos}"),
            };
            let style = ProgressStyle::with_template(template).expect("the template is well formed");
            self.bar = Some(bar.with_style(style).with_message(self.what).with_position(self.done));
        } else {
            let of = self.total.map(|total| format!(" of {total}")).unwrap_or_default();
            super::note(format_args!("{}: {}{of}", self.what, self.done));
            self.due = Instant::now() + LOG_INTERVAL;
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some(bar) = &self.bar {
            bar.finish_and_clear();
        }
    }
}
