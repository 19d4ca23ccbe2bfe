//! The training loop: when a run validates, logs, saves and stops.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::{Result, ensure};
use auxrl_agent::{Algorithm, Report, Score, TrainError, Turn};
use auxrl_core::{Metrics, seeds};
use auxrl_nn::Weights;
use burn::module::Module;
use burn::tensor::Device;

use crate::experiment::Member;
use crate::lineup::Lineup;
use crate::progress::Progress;
use crate::run::{Checkpoint, CsvLog, EventLog, RunDirectory, SUMMARY, Saver, Totals};
use crate::tasks::Tasks;
use crate::{Config, Scores, Summary};

/// The error of a run that was asked to stop, and has saved its state.
#[derive(Debug, thiserror::Error)]
#[error("stopped and saved at {frames} frames; continue with `--resume {}`", directory.display())]
pub struct Interrupted {
    pub frames: u64,
    pub directory: PathBuf,
}

pub struct Training<'a, A> {
    pub config: Config,
    pub directory: &'a RunDirectory,
    pub tasks: &'a Tasks<'a>,
    pub lineup: Lineup<'a>,
    pub member: Option<Member<'a>>,
    /// Where updates run, if the environments keep the rest on this thread.
    pub pool: Option<&'a rayon::ThreadPool>,
    pub trainer: A,
    pub totals: Totals,
    /// Since when time has not been added to `totals`.
    pub clock: Instant,
}

impl<A: Algorithm> Training<'_, A> {
    pub fn run(mut self, stop: &AtomicBool) -> Result<Summary> {
        self.directory.tidy()?;
        if self.is_finished() {
            // A kill can fall between the last checkpoint and its weights.
            self.directory.write_weights(&self.trainer.weights())?;
        } else {
            let directory = self.directory;
            std::thread::scope(|scope| self.train(stop, &mut Saver::new(scope, directory)))?;
        }
        let summary = self.summary();
        self.directory.write(SUMMARY, format!("{}\n", serde_json::to_string_pretty(&summary)?).as_bytes())?;
        Ok(summary)
    }

    fn train(&mut self, stop: &AtomicBool, saver: &mut Saver) -> Result<()> {
        saver.save(self.checkpoint()?, Vec::new())?;
        saver.wait()?;
        let (mut saved, per_update) = (self.trainer.frames(), self.config.frames_per_update());
        let (mut csv, mut events) = (
            CsvLog::open(self.directory, saved)?,
            EventLog::open(self.directory, saved, &self.config, self.member.map_or("", |member| member.arm))?,
        );
        let mut progress = self.member.is_none().then(|| Progress::new(saved, self.config.budget()));
        while !self.is_finished() {
            let before = self.trainer.frames();
            let (mut metrics, validated) = match self.advance(before..before + per_update, stop) {
                Ok(advanced) => advanced,
                Err(error) => {
                    let cause = error.downcast_ref();
                    // Hosted episodes are not saved, so a failure in one leaves the rest as good as it was.
                    let is_sound = !matches!(cause, Some(TrainError::NotFinite(_) | TrainError::Stopped));
                    if self.tasks.hosted.is_some() && is_sound && !self.is_finished() {
                        saver.save(self.checkpoint()?, vec![csv.file(), events.file()])?;
                        saved = self.trainer.frames();
                    }
                    saver.wait()?;
                    ensure!(!matches!(cause, Some(TrainError::Stopped)), self.interrupted(saved));
                    return Err(error.context(self.last_words(saved)));
                }
            };
            let frames = self.trainer.frames();
            let logged = validated || self.config.is_due(self.config.log_every, &(before..frames));
            if logged {
                self.add_totals(&mut metrics);
                csv.append(self.directory, frames, &metrics)?;
                events.append(frames, &metrics)?;
            }
            if let Some(member) = self.member {
                (member.on_update)(before..frames);
            }
            if let Some(progress) = &mut progress {
                let (score, measure) = (self.totals.validation.overall(), self.config.score);
                let value = if score.episodes > 0 { measure.text(measure.of(score)) } else { "-".into() };
                progress.show(frames, &format!("{} {value}", measure.name()), validated);
            }
            let stopping = stop.load(Ordering::Relaxed);
            if stopping
                || self.is_finished()
                || self.config.is_due(self.config.checkpoint_every, &(before..frames))
            {
                saver.save(self.checkpoint()?, vec![csv.file(), events.file()])?;
                saved = frames;
            }
            if stopping || self.is_finished() {
                saver.wait()?
            } else {
                saver.check()?
            }
            ensure!(!stopping || self.is_finished(), self.interrupted(frames));
        }
        events.end(self.trainer.frames())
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
    fn heads_to_diagnose(&self, turn: &Range<u64>) -> Range<usize> {
        let heads = self.trainer.agent().aux.specs().len();
        if self.config.validates_after(turn) {
            return 0..heads;
        }
        if !self.config.is_due(self.config.log_every, turn) || heads == 0 {
            return 0..0;
        }
        let head = (turn.end / self.config.log_every.max(turn.end - turn.start)) as usize % heads;
        head..head + 1
    }

    /// Takes a turn over these frames. Gives the figures to log, and whether a validation's are among them.
    fn advance(&mut self, turn: Range<u64>, stop: &AtomicBool) -> Result<(Metrics, bool)> {
        let (progress, diagnosed) =
            ((turn.start as f64 / self.config.budget() as f64) as f32, self.heads_to_diagnose(&turn));
        let Report { mut metrics, episodes, collecting_seconds, learning_seconds, time } =
            self.trainer.advance(Turn { progress, diagnosed, pool: self.pool, stop })?;
        self.totals.collecting_seconds += collecting_seconds;
        self.totals.learning_seconds += learning_seconds;
        self.totals.spent += time;
        self.totals.episodes += episodes.len() as u64;
        let mut scores = vec![Score::default(); self.tasks.count()];
        for &(env, result) in &episodes {
            let Some(place) = self.lineup.place_of(env) else { continue };
            scores[place].merge(Score::of(&[result]));
            self.totals.latest.push(result.success);
        }
        for (task, score) in scores.into_iter().enumerate().filter(|(_, score)| score.episodes > 0) {
            self.totals.unlogged.0.entry(self.tasks.name(task)).or_default().merge(score);
        }
        let validates = self.config.validates_after(&(turn.start..self.trainer.frames()));
        if validates {
            self.validate(&mut metrics)?;
        }
        Ok((metrics, validates))
    }

    /// Adds a validation's figures.
    fn validate(&mut self, metrics: &mut Metrics) -> Result<()> {
        // Whichever device trains, the default one is the quickest at many small steps.
        let agent = self.trainer.agent().clone().to_device(&Device::flex());
        let (started, play) =
            (Instant::now(), |seeds| self.tasks.score(&agent, seeds, &self.config, &AtomicBool::new(false)));
        let Config { target_success, target_return, eval_episodes: episodes, .. } = self.config;
        let reaches_target = |scores: &Scores| {
            let reaches = |score: &Score| {
                Some(score.success) >= target_success && Some(score.total_reward) >= target_return
            };
            target_success.or(target_return).is_some() && scores.0.values().all(reaches)
        };
        let first = seeds::VALIDATION;
        self.totals.validation = play(first..first + episodes)?;
        self.add_scores(metrics, "eval", &self.totals.validation);
        // The first validation to reach a target is usually a lucky one.
        if reaches_target(&self.totals.validation) {
            let further = play(first + episodes..first + 11 * episodes)?;
            metrics.insert("eval/confirmation_success_rate".into(), further.overall().success);
            metrics.insert("eval/confirmation_return".into(), further.overall().total_reward);
            self.totals.confirmation = Some(further).filter(reaches_target);
        }
        self.totals.validating_seconds += started.elapsed().as_secs_f64();
        Ok(())
    }

    /// Over all levels and, where there are several, for each.
    fn add_scores(&self, metrics: &mut Metrics, group: &str, scores: &Scores) {
        let each = scores
            .0
            .iter()
            .filter(|_| self.tasks.count() > 1)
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
        let Totals { episodes, seconds, collecting_seconds, learning_seconds, .. } = self.totals;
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
        let (state, weights) = (self.trainer.state()?, self.trainer.weights());
        ensure!(weights.are_finite(), "the weights are no longer finite; the last good checkpoint is kept");
        Ok((Checkpoint { config: self.config.to_toml(), totals: self.totals.clone(), state }, weights))
    }

    fn count_time(&mut self) {
        self.totals.seconds += std::mem::replace(&mut self.clock, Instant::now()).elapsed().as_secs_f64();
    }

    fn is_finished(&self) -> bool {
        self.totals.confirmation.is_some() || self.trainer.frames() >= self.config.budget()
    }

    fn fps(&self) -> f64 {
        self.trainer.frames() as f64 / (self.totals.collecting_seconds + self.totals.learning_seconds)
    }

    fn summary(&self) -> Summary {
        Summary {
            format: Summary::FORMAT,
            frames: self.trainer.frames(),
            episodes: self.totals.episodes,
            success: self.totals.validation.overall().success,
            levels: self
                .totals
                .validation
                .0
                .iter()
                .map(|(name, score)| (name.clone(), score.success))
                .collect(),
            mean_return: self.totals.validation.overall().total_reward,
            confirmed_success: self.totals.confirmation.as_ref().map(|scores| scores.overall().success),
            confirmed_return: self.totals.confirmation.as_ref().map(|scores| scores.overall().total_reward),
            parameters: self.trainer.parameters(),
            seconds: self.totals.seconds,
            fps: self.fps(),
            time: self.totals.time_by_part().map(|(part, seconds)| (part.into(), seconds)).collect(),
            directory: self.directory.path().into(),
        }
    }
}
