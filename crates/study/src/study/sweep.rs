//! Trains the runs of a study, one on each core.

use std::ops::Range;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Context, Result, bail, ensure};
use auxrl_distributed::Ranks;
use auxrl_experiment::envs::source::StopRequest;
use auxrl_experiment::progress::{Progress, note};
use auxrl_experiment::run::{CONFIG, FAILURE, InUse, SUMMARY, is_false_start};
use auxrl_experiment::{Config, Experiment, Interrupted, Member, pool, write_atomically};

use super::dispatch::{self, End, Queue};
use super::{Manifest, Study};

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
    /// The finished runs, those of earlier launches included.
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
        self.sweep_across(None, shard, stop).map(|outcome| outcome.expect("it is rank 0"))
    }

    /// [`Study::sweep`] with any other ranks, to which rank 0 hands runs. Only it gets an outcome.
    pub fn sweep_across(
        &self,
        ranks: Option<&dyn Ranks>,
        shard: Shard,
        stop: Arc<AtomicBool>,
    ) -> Result<Option<Outcome>> {
        let plan = self.plan()?;
        let pool = pool(plan.threads.or(ranks.map(|_| 1)))?;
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
        let jobs: Vec<Job> = jobs.collect();
        if let Some(ranks) = ranks.filter(|ranks| ranks.rank() > 0) {
            dispatch::work(ranks, &stop, |run| pool.install(|| jobs[run].run(&|_| {}, stop.clone())));
            return Ok(None);
        }
        Manifest::extend(&plan.out, plan.cells.iter().map(|(cell, _)| cell.clone()))?;
        plan.readings.iter().for_each(|reading| note(reading));
        let left: Vec<u64> =
            jobs.iter().map(|job| if job.is_finished() { 0 } else { job.config.budget() }).collect();
        let unfinished: Vec<usize> = (0..jobs.len()).filter(|&run| left[run] > 0).collect();
        let outcome = Outcome {
            directory: plan.out.clone(),
            runs: jobs.len(),
            finished: jobs.len() - unfinished.len(),
            failed: Vec::new(),
        };
        let board =
            Mutex::new(Board { outcome, progress: Progress::new(0, left.iter().sum()), frames: 0, left });
        let queue = Queue::new(unfinished, &stop);
        let report = |run: usize, end| Board::lock(&board).end(run, &jobs[run], end);
        std::thread::scope(|scope| {
            if let Some(ranks) = ranks {
                scope.spawn(|| queue.serve(ranks, report));
            }
            // A thread that finds no run left returns to the pool, where it takes shards of the others' runs.
            pool.broadcast(|thread| {
                while thread.index() < plan.runs_that_fit
                    && let Some(run) = queue.take()
                {
                    let on_update = |turn: Range<u64>| {
                        let left = jobs[run].config.budget().saturating_sub(turn.end);
                        Board::lock(&board).advance(run, left, turn.end - turn.start);
                    };
                    report(run, jobs[run].run(&on_update, stop.clone()));
                }
            });
        });
        Ok(Some(std::mem::take(&mut Board::lock(&board).outcome)))
    }
}

/// What all the runs report to.
struct Board {
    outcome: Outcome,
    progress: Progress,
    /// The frames trained by this launch.
    frames: u64,
    /// For each run, the frames that it may yet take.
    left: Vec<u64>,
}

impl Board {
    fn lock(board: &Mutex<Self>) -> MutexGuard<'_, Self> {
        board.lock().expect("reporting cannot panic")
    }

    /// Frames that a run turns out not to need here, having resumed, stopped early or run elsewhere, come off the total.
    fn advance(&mut self, run: usize, left: u64, trained: u64) {
        let gone = std::mem::replace(&mut self.left[run], left).saturating_sub(left);
        self.progress.shorten(gone.saturating_sub(trained));
        self.frames += trained;
        self.show(false);
    }

    fn end(&mut self, run: usize, job: &Job, end: End) {
        match end {
            End::Stopped => return,
            End::Finished => self.outcome.finished += 1,
            End::Failed(message) => {
                self.progress.note(&format!("{} failed: {message}", job.directory.display()));
                self.outcome.failed.push((job.directory.clone(), message));
            }
        }
        self.advance(run, 0, 0);
        self.show(true);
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

    /// Gives the settings to go on with. The manifest has made sure that inputs which have moved are the same.
    fn check_settings(&self) -> Result<Config> {
        let stored = Config::of_run(&self.directory)?;
        let mut config = self.config.with_inputs_of(&stored);
        if let Some(key) = config.first_difference(&stored) {
            bail!("the run there has another `{key}` than its arm");
        }
        config.imitation.demos.clone_from(&self.config.imitation.demos);
        Ok(config)
    }

    fn run(&self, on_update: &(dyn Fn(Range<u64>) + Sync), stop: Arc<AtomicBool>) -> End {
        let error = match self.train(Member { arm: self.arm, on_update }, stop) {
            Ok(()) => return End::Finished,
            Err(error) if error.is::<Interrupted>() || StopRequest::caused(&error) => return End::Stopped,
            Err(error) => error,
        };
        let message = format!("{error:#}");
        if !error.is::<InUse>() {
            // The failure may be that nothing can be written there.
            write_atomically(&self.directory.join(FAILURE), format!("{message}\n").as_bytes()).ok();
        }
        End::Failed(message)
    }

    fn train(&self, member: Member, stop: Arc<AtomicBool>) -> Result<()> {
        let experiment = Experiment::level(&self.config.env)?.stop_on(stop).in_sweep(member);
        if !self.directory.join(CONFIG).exists() || is_false_start(&self.directory) {
            return experiment.train(&self.config).map(drop);
        }
        experiment.resume_with(&self.directory, self.check_settings()?).map(drop)
    }
}
