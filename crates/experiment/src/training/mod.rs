//! The training loop: when a run validates, logs, saves and stops.

mod skills;
mod validation;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use auxrl_core::Metrics;
use auxrl_nn::Weights;
use auxrl_train::{Algorithm, Iteration, Report, Score, TrainError};
use burn::module::Module;
use burn::tensor::Device;
use validation::{Validated, Validator};

use crate::envs::{EnvSet, PATIENCE, layouts};
use crate::progress::{Progress, note};
use crate::run::{
    Checkpoint, CsvLog, EventLog, FAILURE, FALSE_START, LogFile, RunDirectory, RunTotals, SUMMARY, Saver,
    is_divergence,
};
use crate::{Config, Scores, Summary};

/// A signal to a whole job can end an external environment's processes this long before it reaches this one.
const SIGNAL_LAG: Duration = Duration::from_millis(200);

/// With more heads than this, they take turns at validations too.
const MOST_DIAGNOSED: usize = 16;

/// The error of a run that was asked to stop, and has saved its state.
#[derive(Debug, thiserror::Error)]
#[error("stopped and saved at {frames} frames; continue with `--resume {}`", directory.display())]
pub struct Interrupted {
    pub frames: u64,
    pub directory: PathBuf,
}

/// A run's place in a sweep, whose threads and progress display it shares.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub arm: &'a str,
    /// Is given the frames of each iteration.
    pub on_update: &'a (dyn Fn(Range<u64>) + Sync),
}

pub struct Training<'a, A> {
    pub config: Config,
    pub directory: &'a RunDirectory,
    pub env_set: &'a EnvSet<'a>,
    pub member: Option<Member<'a>>,
    /// Where updates run, if the environments keep the rest on this thread.
    pub pool: Option<&'a rayon::ThreadPool>,
    pub trainer: A,
    pub totals: RunTotals,
    /// Since when time has not been added to `totals`.
    pub clock: Instant,
}

struct Logs {
    csv: CsvLog,
    events: EventLog,
}

impl Logs {
    fn files(&self) -> Vec<LogFile> {
        vec![self.csv.file(), self.events.file()]
    }
}

/// The metrics of an update, of a validation, or of both.
struct Entry {
    metrics: Metrics,
    has_validation: bool,
}

impl<A: Algorithm> Training<'_, A> {
    pub fn run(mut self, stop: &AtomicBool) -> Result<Summary> {
        self.directory.tidy()?;
        if self.is_finished() {
            // A kill can fall between the last checkpoint and its weights.
            self.directory.write_weights(&self.trainer.weights())?;
        } else {
            let directory = self.directory;
            let trained = std::thread::scope(|scope| self.train(stop, &mut Saver::new(scope, directory)));
            // Else `compare` would take it for unfinished, and an arm would gain by diverging.
            if let Some(error) = trained
                .as_ref()
                .err()
                .map(|error| format!("{error:#}\n"))
                .filter(|error| is_divergence(error))
            {
                directory.write(FAILURE, error.as_bytes())?;
            }
            trained?;
        }
        let summary = self.summary();
        self.directory.write(SUMMARY, format!("{}\n", serde_json::to_string_pretty(&summary)?).as_bytes())?;
        Ok(summary)
    }

    fn train(&mut self, stop: &AtomicBool, saver: &mut Saver) -> Result<()> {
        let first = self.trainer.frames();
        if first == 0 && self.totals.last_logged.is_none() {
            // The untrained policy's validation is the first point of the curve.
            self.totals.unvalidated = Some(Metrics::new());
        }
        saver.save(self.checkpoint()?, Vec::new())?;
        saver.wait()?;
        let mut saved = first;
        let mut logs = self.open_logs()?;
        let mut progress = self.member.is_none().then(|| Progress::new(first, self.config.budget()));
        while !self.is_finished() {
            let before = self.trainer.frames();
            let Entry { mut metrics, has_validation } = match self.advance(stop) {
                Ok(entry) => entry,
                Err(error) => {
                    if self.is_sound_after(&error) {
                        saver.save(self.checkpoint()?, logs.files())?;
                        saved = self.trainer.frames();
                    }
                    saver.wait()?;
                    ensure!(!self.was_asked_to_stop(&error, stop), self.interrupted(saved));
                    if first == 0 && self.is_false_start(&error) {
                        self.directory.write(FALSE_START, format!("{error:#}\n").as_bytes())?;
                    }
                    return Err(error.context(self.last_words(saved)));
                }
            };
            let frames = self.trainer.frames();
            if has_validation || self.config.is_due(self.config.log_every, &(before..frames)) {
                self.log(&mut logs, &mut metrics)?;
            }
            if let Some(member) = self.member {
                (member.on_update)(before..frames);
            }
            if let Some(progress) = &mut progress {
                let score = self.totals.validation.overall();
                let measure = self.config.score;
                let value = if score.episodes > 0 { measure.text(measure.of(score)) } else { "-".into() };
                progress.show(frames, &format!("{} {value}", measure.name()), has_validation);
            }
            let stopping = stop.load(Ordering::Relaxed);
            if stopping
                || self.is_finished()
                || self.config.is_due(self.config.checkpoint_every, &(before..frames))
            {
                saver.save(self.checkpoint()?, logs.files())?;
                saved = frames;
            }
            if stopping || self.is_finished() {
                saver.wait()?
            } else {
                saver.check()?
            }
            ensure!(!stopping || self.is_finished(), self.interrupted(frames));
        }
        drop(progress);
        if self.member.is_none() {
            skills::remarks(self.trainer.agent().aux.specs(), &self.totals.skills)
                .iter()
                .for_each(|line| note(line));
        }
        logs.events.end(self.trainer.frames())
    }

    fn open_logs(&self) -> Result<Logs> {
        let frames = self.trainer.frames();
        let was_blank = CsvLog::is_blank(self.directory.path());
        // The entry of an update whose validation was cut has yet to be written.
        let next = frames + u64::from(self.totals.unvalidated.is_none());
        let csv = CsvLog::open(self.directory, next)?;
        if csv.reach < self.totals.last_logged || was_blank && frames > 0 {
            let since = csv.reach.map_or(String::new(), |reach| format!(" after {reach} and"));
            note(&format!(
                "The rows of log.csv{since} up to {frames} frames are missing in {}. The run goes on without them, and \
                 `compare` leaves out a run that lacks validations",
                self.directory.path().display()
            ));
        }
        let arm = self.member.map_or("", |member| member.arm);
        Ok(Logs { csv, events: EventLog::open(self.directory, next, &self.config, arm)? })
    }

    fn log(&mut self, logs: &mut Logs, metrics: &mut Metrics) -> Result<()> {
        let frames = self.trainer.frames();
        if frames > 0 {
            self.add_totals(metrics);
        }
        logs.csv.append(self.directory, frames, metrics)?;
        logs.events.append(frames, metrics)?;
        self.totals.last_logged = Some(frames);
        Ok(())
    }

    /// Whether the trainer is still worth saving. A validation does not touch it, and external episodes are not saved.
    fn is_sound_after(&self, error: &anyhow::Error) -> bool {
        let is_mid_update =
            matches!(error.downcast_ref(), Some(TrainError::NotFinite(_) | TrainError::Stopped));
        self.totals.unvalidated.is_some() || self.env_set.source().is_some() && !is_mid_update
    }

    fn was_asked_to_stop(&self, error: &anyhow::Error, stop: &AtomicBool) -> bool {
        let is_external_failure =
            self.env_set.source().is_some() && matches!(error.downcast_ref(), Some(TrainError::Failed(_)));
        if is_external_failure && !stop.load(Ordering::Relaxed) {
            std::thread::sleep(SIGNAL_LAG);
        }
        is_external_failure && stop.load(Ordering::Relaxed)
            || matches!(error.downcast_ref(), Some(TrainError::Stopped))
    }

    /// Whether the error is a mistake in the call, which shows before there is anything worth keeping.
    fn is_false_start(&self, error: &anyhow::Error) -> bool {
        let is_of_label = matches!(error.downcast_ref(), Some(TrainError::Label(_)));
        let is_early = self.trainer.frames() <= if is_of_label { PATIENCE } else { 0 };
        is_early && !is_divergence(&format!("{error:#}"))
    }

    fn interrupted(&self, frames: u64) -> Interrupted {
        Interrupted { frames, directory: self.directory.path().into() }
    }

    fn last_words(&self, saved: u64) -> String {
        // A sweep names its runs itself.
        let place = self.member.map_or(format!(" in {}", self.directory.path().display()), |_| String::new());
        format!(
            "the run{place} ends after {} frames; its last good checkpoint is at {saved}",
            self.trainer.frames()
        )
    }

    /// Each head costs a pass of its own, so between validations they take turns.
    fn heads_to_diagnose(&self, iteration: &Range<u64>) -> Range<usize> {
        let heads = self.trainer.agent().aux.specs().all().len();
        if self.config.validates_after(iteration) && heads <= MOST_DIAGNOSED {
            return 0..heads;
        }
        if !self.config.is_due(self.config.log_every, iteration) || heads == 0 {
            return 0..0;
        }
        let head =
            (iteration.end / self.config.log_every.max(iteration.end - iteration.start)) as usize % heads;
        head..head + 1
    }

    /// Takes an iteration, unless the last one's validation is still owed, and then any validation that is due.
    fn advance(&mut self, stop: &AtomicBool) -> Result<Entry> {
        if self.totals.unvalidated.is_none() {
            let before = self.trainer.frames();
            let metrics = self.learn(before..before + self.config.frames_per_update(), stop)?;
            if !self.config.validates_after(&(before..self.trainer.frames())) {
                return Ok(Entry { metrics, has_validation: false });
            }
            self.totals.unvalidated = Some(metrics);
        }
        let mut metrics = self.validate(stop)?;
        metrics.extend(self.totals.unvalidated.take().unwrap_or_default());
        Ok(Entry { metrics, has_validation: true })
    }

    /// Takes an iteration over these frames, and gives its metrics.
    fn learn(&mut self, iteration: Range<u64>, stop: &AtomicBool) -> Result<Metrics> {
        let progress = (iteration.start as f64 / self.config.budget() as f64) as f32;
        let diagnosed = self.heads_to_diagnose(&iteration);
        let Report { metrics, episodes, collecting_seconds, learning_seconds, time } =
            self.trainer.advance(Iteration { progress, diagnosed, pool: self.pool, stop })?;
        skills::observe(self.trainer.agent().aux.specs(), &metrics, &mut self.totals.skills);
        self.totals.collecting_seconds += collecting_seconds;
        self.totals.learning_seconds += learning_seconds;
        self.totals.spent += time;
        self.totals.episodes += episodes.len() as u64;
        let names = self.env_set.names();
        let mut scores = vec![Score::default(); names.len()];
        for &(env, result) in &episodes {
            let Some(place) = self.env_set.level_of(env) else { continue };
            scores[place].merge(Score::of(&[result]));
            self.totals.latest.push(result.success);
        }
        for (name, score) in names.into_iter().zip(scores).filter(|(_, score)| score.episodes > 0) {
            self.totals.unlogged.0.entry(name).or_default().merge(score);
        }
        Ok(metrics)
    }

    /// Gives a validation's metrics.
    fn validate(&mut self, stop: &AtomicBool) -> Result<Metrics> {
        let started = Instant::now();
        // Whichever device trains, the default one is the quickest at many small steps.
        let agent = self.trainer.agent().clone().to_device(&Device::flex());
        let validator = Validator { agent, env_set: self.env_set, config: &self.config, stop };
        let Validated { validation, further, is_confirmed, evaluation } =
            validator.validate(self.trainer.frames())?;
        let shares_envs = self.env_set.source().is_some_and(|source| source.scores_in_training_envs());
        if shares_envs && evaluation.is_none() {
            // As after a resume, training goes on with new episodes.
            let state = self.trainer.state()?;
            self.trainer.restore(state)?;
        }
        let mut metrics = Metrics::new();
        self.add_scores(&mut metrics, "eval", &validation);
        if let Some(further) = &further {
            metrics.insert("eval/confirmation_success_rate".into(), further.overall().success);
            metrics.insert("eval/confirmation_return".into(), further.overall().total_reward);
        }
        evaluation.iter().for_each(|evaluation| self.add_scores(&mut metrics, "final", evaluation));
        self.totals.validation = validation;
        self.totals.confirmation = further.filter(|_| is_confirmed);
        self.totals.evaluation = evaluation;
        self.totals.validating_seconds += started.elapsed().as_secs_f64();
        Ok(metrics)
    }

    /// Over all levels and, where there are several, for each.
    fn add_scores(&self, metrics: &mut Metrics, group: &str, scores: &Scores) {
        let each = scores
            .0
            .iter()
            .filter(|_| self.env_set.names().len() > 1)
            .map(|(name, &score)| (format!("{group}/{name}"), score));
        for (group, score) in
            each.chain([(group.into(), scores.overall())]).filter(|(_, score)| score.episodes > 0)
        {
            let figures = [
                ("success_rate", score.success),
                ("return", score.total_reward),
                ("episode_length", score.length),
            ];
            metrics.extend(figures.map(|(name, value)| (format!("{group}/{name}"), value)));
        }
    }

    fn add_totals(&mut self, metrics: &mut Metrics) {
        let unlogged = std::mem::take(&mut self.totals.unlogged);
        self.add_scores(metrics, "train", &unlogged);
        metrics
            .extend(self.totals.latest.success().map(|share| ("train/rolling_success_rate".into(), share)));
        self.count_time();
        let RunTotals { episodes, seconds, collecting_seconds, learning_seconds, .. } = self.totals;
        let figures = [
            ("train/episodes", episodes as f64),
            ("time/fps", self.fps()),
            ("time/seconds", seconds),
            ("time/collecting_seconds", collecting_seconds),
            ("time/learning_seconds", learning_seconds),
        ];
        metrics.extend(figures.map(|(tag, value)| (tag.into(), value)));
        metrics.extend(
            self.totals.time_by_part().map(|(part, seconds)| (format!("time/spent/{part}"), seconds)),
        );
    }

    fn checkpoint(&mut self) -> Result<(Checkpoint<A::State>, Weights)> {
        self.count_time();
        // Class names only ever grow, so they may be newer than the checkpoint that is on disk.
        if let Some(json) = self.env_set.layouts().to_json() {
            self.directory.write(layouts::NAME, json.as_bytes())?;
        }
        let state = self.trainer.state()?;
        let weights = self.trainer.weights();
        ensure!(weights.are_finite(), "the weights are no longer finite; the last good checkpoint is kept");
        Ok((Checkpoint { config: self.config.to_toml(), totals: self.totals.clone(), state }, weights))
    }

    fn count_time(&mut self) {
        self.totals.seconds += std::mem::replace(&mut self.clock, Instant::now()).elapsed().as_secs_f64();
    }

    fn is_finished(&self) -> bool {
        let has_trained = self.totals.confirmation.is_some() || self.trainer.frames() >= self.config.budget();
        has_trained && self.totals.unvalidated.is_none()
    }

    fn fps(&self) -> f64 {
        self.trainer.frames() as f64 / (self.totals.collecting_seconds + self.totals.learning_seconds)
    }

    fn summary(&self) -> Summary {
        let last = self.totals.evaluation.as_ref().unwrap_or(&self.totals.validation);
        Summary {
            format: Summary::FORMAT,
            frames: self.trainer.frames(),
            episodes: self.totals.episodes,
            success: last.overall().success,
            mean_return: last.overall().total_reward,
            levels: last.0.iter().map(|(name, score)| (name.clone(), score.success)).collect(),
            final_episodes: self.totals.evaluation.as_ref().map_or(0, |scores| scores.overall().episodes),
            validation: Some(self.totals.validation.overall()),
            confirmed_success: self.totals.confirmation.as_ref().map(|scores| scores.overall().success),
            confirmed_return: self.totals.confirmation.as_ref().map(|scores| scores.overall().total_reward),
            parameters: self.trainer.parameters(),
            seconds: self.totals.seconds,
            fps: self.fps(),
            time: self.totals.time_by_part().map(|(part, seconds)| (part.into(), seconds)).collect(),
            skills: self.totals.skills.clone(),
            oracle: self.config.is_oracle(),
            directory: self.directory.path().into(),
        }
    }
}
