//! Shows how training is going, on standard error: a bar on a terminal, and plain lines elsewhere.

use std::io::{Write, stderr};
use std::time::{Duration, Instant};

use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};

/// The longest silence between plain lines.
const QUIET: Duration = Duration::from_secs(10);

pub struct Progress {
    bar: ProgressBar,
    budget: u64,
    first_frames: u64,
    started: Instant,
    last_line: Instant,
}

impl Progress {
    pub fn new(frames: u64, budget: u64) -> Self {
        let style = ProgressStyle::with_template("{wide_bar} {msg}").expect("the template is valid");
        let bar = ProgressBar::new(budget)
            .with_style(style)
            .with_position(frames)
            .with_finish(ProgressFinish::Abandon);
        Self { bar, budget, first_frames: frames, started: Instant::now(), last_line: Instant::now() }
    }

    pub fn shorten(&mut self, frames: u64) {
        self.budget -= frames;
        self.bar.set_length(self.budget);
    }

    /// Off a terminal, a line is printed if the `status` is news.
    pub fn show(&mut self, frames: u64, status: &str, is_news: bool) {
        let rate = (frames - self.first_frames) as f64 / self.started.elapsed().as_secs_f64();
        let left = (self.budget.saturating_sub(frames) as f64 / rate.max(1.0)).ceil() as u64;
        let count = format!("{}/{} frames", HumanCount(frames), HumanCount(self.budget));
        let line = match frames > self.first_frames {
            true => format!(
                "{count}  {} frames/s  {status}  {}:{:02} left",
                HumanCount(rate as u64),
                left / 60,
                left % 60
            ),
            false => format!("{count}  {status}"),
        };
        if !self.bar.is_hidden() {
            self.bar.set_position(frames);
            self.bar.set_message(line);
        } else if is_news || self.last_line.elapsed() > QUIET {
            self.last_line = Instant::now();
            note(&line);
        }
    }

    /// Prints a line above the bar.
    pub fn note(&self, line: &str) {
        self.bar.suspend(|| note(line));
    }
}

/// Prints a line on standard error. A closed pipe is no reason to stop training.
pub fn note(line: &str) {
    writeln!(stderr(), "{line}").ok();
}
