//! Trains the runs of a study, one on each core.

use std::path::PathBuf;
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Context, Result, bail, ensure};

use super::{Manifest, Study};
use crate::experiment::Member;
use crate::pool::pool;
use crate::progress::Progress;
use crate::run::{CONFIG, FAILURE, InUse, SUMMARY};
use crate::{Config, Experiment, Interrupted, write_atomically};

/// One of so many equal parts of a study, written `I/N`. Parts count from 0 or from 1: `0/N` is `N/N`.
#[derive(Clone, Copy, Debug)]
pub struct Shard {
    part: usize,
    parts: usize,
}

impl Default for Shard {
    fn default() -> Self {
        Self { part: 0, parts: 1 }
    }
}

impl FromStr for Shard {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbers = text
            .split_once('/')
            .and_then(|(part, parts)| part.trim().parse().ok().zip(parts.trim().parse().ok()));
        let (part, parts): (usize, usize) = numbers.context("write a shard as I/N, such as 3/8")?;
        ensure!(parts > 0 && part <= parts, "in I/N, N must be at least 1, and I at most N");
        Ok(Self { part: part % parts, parts })
    }
}

/// How a sweep went, for the runs of its shard.
#[derive(Debug, Default)]
pub struct Outcome {
    pub directory: PathBuf,
    pub runs: usize,
    /// Those that were finished before included.
    pub finished: usize,
    /// Each with its error.
    pub failed: Vec<(PathBuf, String)>,
}

struct Job<'a> {
    arm: &'a str,
    config: Config,
    directory: PathBuf,
}

impl Study {
    /// Trains whichever runs of the shard are not finished. A failed run is reported and the rest go on. Once `stop`
    /// is set, the runs save and this returns.
    pub fn sweep(&self, shard: Shard, stop: Arc<AtomicBool>) -> Result<Outcome> {
        let plan = self.plan()?;
        let pool = pool(plan.threads)?;
        // Seed by seed, so that a study that is stopped early has about as many runs of each arm.
        let runs =
            plan.cells[0].0.seeds.iter().flat_map(|&seed| plan.cells.iter().map(move |cell| (cell, seed)));
        let own = runs.enumerate().filter(|(index, _)| (index + 1) % shard.parts == shard.part);
        let jobs = own.map(|(_, ((cell, config), seed))| {
            let directory = cell.run(&plan.out, seed);
            // Runs in one process would take turns at Python's lock.
            let workers = config.workers.or(Some(usize::from(pool.current_num_threads() > 1)));
            Job {
                arm: &cell.arm,
                config: Config { seed, workers, out: Some(directory.clone()), ..config.clone() },
                directory,
            }
        });
        Manifest::extend(&plan.out, plan.cells.iter().map(|(cell, _)| cell.clone()))?;
        let (finished, jobs): (Vec<Job>, Vec<Job>) = jobs.partition(Job::is_finished);
        let outcome = Outcome {
            directory: plan.out.clone(),
            runs: finished.len() + jobs.len(),
            finished: finished.len(),
            failed: Vec::new(),
        };
        if jobs.is_empty() {
            return Ok(outcome);
        }
        let progress = Progress::new(0, jobs.iter().map(|job| job.config.budget()).sum());
        let (board, next) = (Mutex::new(Board { outcome, progress, frames: 0 }), AtomicUsize::new(0));
        // A thread that finds no run left returns to the pool, where it takes shards of the others' runs.
        pool.broadcast(|thread| {
            while thread.index() < plan.runs_that_fit
                && !stop.load(Relaxed)
                && let Some(job) = jobs.get(next.fetch_add(1, Relaxed))
            {
                job.run(&board, stop.clone());
            }
        });
        Ok(std::mem::take(&mut Board::lock(&board).outcome))
    }
}

/// What all the runs report to.
struct Board {
    outcome: Outcome,
    progress: Progress,
    /// Those trained by this launch.
    frames: u64,
}

impl Board {
    fn lock(board: &Mutex<Self>) -> MutexGuard<'_, Self> {
        board.lock().expect("reporting cannot panic")
    }

    fn show(&mut self, is_news: bool) {
        let Outcome { runs, finished, failed, .. } = &self.outcome;
        let failed = if failed.is_empty() { String::new() } else { format!(", {} failed", failed.len()) };
        self.progress.show(self.frames, &format!("{finished}/{runs} runs{failed}"), is_news);
    }
}

impl Job<'_> {
    fn is_finished(&self) -> bool {
        self.directory.join(SUMMARY).exists() && self.check_settings().is_ok()
    }

    fn check_settings(&self) -> Result<()> {
        match self.config.first_difference(&Config::of_run(&self.directory)?) {
            Some(key) => bail!("the run there has another `{key}` than its arm"),
            None => Ok(()),
        }
    }

    fn run(&self, board: &Mutex<Board>, stop: Arc<AtomicBool>) {
        let (left, per_update) = (Mutex::new(self.config.budget()), self.config.frames_per_update());
        // Frames that the run turns out not to need, having resumed or stopped early, come off the total.
        let report = |frames: u64, trained: u64| {
            let now = self.config.budget().saturating_sub(frames);
            let before = std::mem::replace(&mut *left.lock().expect("reporting cannot panic"), now);
            let mut board = Board::lock(board);
            board.progress.shorten(before.saturating_sub(now + trained));
            board.frames += trained;
            board.show(false);
        };
        let on_update = |frames| report(frames, per_update);
        let result = self.train(Member { arm: self.arm, on_update: &on_update }, stop);
        if result.as_ref().is_err_and(anyhow::Error::is::<Interrupted>) {
            return;
        }
        report(self.config.budget(), 0);
        let mut board = Board::lock(board);
        match result {
            Ok(()) => board.outcome.finished += 1,
            Err(error) => {
                let message = format!("{error:#}");
                if !error.is::<InUse>() {
                    // The failure may be that nothing can be written there.
                    write_atomically(&self.directory.join(FAILURE), format!("{message}\n").as_bytes()).ok();
                }
                board.progress.note(&format!("{} failed: {message}", self.directory.display()));
                board.outcome.failed.push((self.directory.clone(), message));
            }
        }
        board.show(true);
    }

    fn train(&self, member: Member, stop: Arc<AtomicBool>) -> Result<()> {
        let experiment = Experiment::level(&self.config.env)?.stop_on(stop).in_sweep(member);
        if !self.directory.join(CONFIG).exists() {
            return experiment.train(&self.config).map(drop);
        }
        self.check_settings()?;
        experiment.resume_with(&self.directory, self.config.clone()).map(drop)
    }
}
