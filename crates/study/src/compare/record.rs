//! What a run has logged.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use auxrl_experiment::run::{CONFIG, FAILURE, SUMMARY, is_divergence, read_log};
use auxrl_experiment::{Config, Measure, Summary};
use auxrl_train::Score;

use super::Curve;
use super::environments::Environment;

pub struct Record {
    pub path: PathBuf,
    pub config: Config,
    pub arm: Option<StudyArm>,
    pub environment: Environment,
    pub state: State,
    /// Whether the last line of its log is torn.
    pub is_torn: bool,
    /// Success, and then the return.
    validations: [Curve; 2],
    /// By tag.
    pub heads: BTreeMap<String, Curve>,
}

/// The arm of a study that a run is in.
#[derive(Clone)]
pub struct StudyArm {
    pub place: usize,
    pub name: String,
    pub config: Config,
}

pub enum State {
    Finished(Box<Summary>),
    /// With its error, if it has one. An error other than a divergence says nothing about the arm.
    Unfinished(Option<String>),
    Diverged(String),
}

pub fn tag_of(measure: Measure) -> &'static str {
    if measure == Measure::Success { "eval/success_rate" } else { "eval/return" }
}

impl Record {
    pub fn read(path: &Path, arm: Option<StudyArm>) -> Result<Self> {
        let text = |name: &str| {
            Some(path.join(name)).filter(|file| file.exists()).map(std::fs::read_to_string).transpose()
        };
        let summary: Option<Summary> =
            text(SUMMARY)?.map(|text| serde_json::from_str(&text)).transpose().context(SUMMARY)?;
        let end = summary.as_ref().map(|summary| summary.frames);
        let (mut curves, is_torn) =
            read_log(path, end, |tag| tag.starts_with("eval/") || tag.starts_with("aux/"))?;
        let measures = [Measure::Success, Measure::Return];
        let mut validations =
            measures.map(|measure| Curve(curves.remove(tag_of(measure)).unwrap_or_default()));
        if let Some(summary) = summary.as_ref().filter(|_| is_torn) {
            // The summary has the validation of the last line too.
            let last = summary.validation.unwrap_or(score_of(summary));
            for (Curve(points), measure) in validations.iter_mut().zip(measures) {
                let is_unlogged = points.last().is_some_and(|point| point.0 < summary.frames as f64);
                points.extend(is_unlogged.then_some((summary.frames as f64, as_logged(measure.of(last)))));
            }
        }
        let state = match (summary, text(FAILURE)?.map(|error| error.trim().to_owned())) {
            (Some(summary), _) => State::Finished(summary.into()),
            (None, Some(error)) if is_divergence(&error) => State::Diverged(error),
            (None, error) => State::Unfinished(error),
        };
        // A head's figures can overflow, which says nothing about the run's score.
        curves.values_mut().for_each(|points| points.retain(|point| point.1.is_finite()));
        let heads = curves.into_iter().filter(|(tag, points)| tag.starts_with("aux/") && !points.is_empty());
        let heads = heads.map(|(tag, points)| (tag, Curve(points))).collect();
        let config = Config::of_run(path)?;
        ensure!(config.frames.is_some() && !config.env.is_empty(), "{CONFIG} lacks `env` or `frames`");
        let environment = Environment::of_run(path, &config)?;
        Ok(Self { path: path.into(), config, arm, environment, state, is_torn, validations, heads })
    }

    /// What is wrong with its validations of this measure. `others` are the frames of other runs' validations.
    pub fn check(&self, measure: Measure, others: &[f64]) -> Result<()> {
        let tag = tag_of(measure);
        let points = &self.validations(measure).0;
        ensure!(!points.is_empty(), "log.csv has no values of {tag}");
        let range = if measure == Measure::Success { 0.0..=1.0 } else { f64::MIN..=f64::MAX };
        for (frames, value) in points {
            ensure!(range.contains(value), "log.csv has {value} for {tag}, at {frames} frames");
        }
        let last = self.last_frames();
        if let State::Finished(summary) = &self.state {
            ensure!(
                last == summary.frames as f64,
                "log.csv ends at {last} frames, and the run at {}",
                summary.frames
            );
        }
        let update = self.config.frames_per_update();
        let was_due = |frames: u64| {
            frames >= update
                && frames.is_multiple_of(update)
                && self.config.validates_after(&(frames - update..frames))
        };
        // Learners validate when they can, not to a schedule.
        for &frames in others.iter().filter(|&&frames| frames < last && self.config.learners == 1) {
            let is_logged = || points.binary_search_by(|point| point.0.total_cmp(&frames)).is_ok();
            ensure!(
                !was_due(frames as u64) || is_logged(),
                "log.csv lacks the validation at {frames} frames"
            );
        }
        Ok(())
    }

    pub fn is_unfinished(&self) -> bool {
        matches!(self.state, State::Unfinished(_))
    }

    pub fn has_stopped_at_target(&self) -> bool {
        matches!(&self.state, State::Finished(summary) if summary.frames < self.config.budget())
    }

    /// The frames that it can stand for. A run that has ended early stands for its whole budget.
    pub fn reach(&self) -> f64 {
        if self.is_unfinished() { self.last_frames() } else { self.config.budget() as f64 }
    }

    pub fn last_frames(&self) -> f64 {
        self.validations.iter().filter_map(|curve| curve.0.last()).map(|point| point.0).fold(0.0, f64::max)
    }

    pub fn validations(&self, measure: Measure) -> &Curve {
        &self.validations[measure as usize]
    }

    /// `None` unless it has ended with one.
    pub fn final_evaluation(&self, measure: Measure) -> Option<f64> {
        let State::Finished(summary) = &self.state else { return None };
        (summary.final_episodes > 0).then(|| measure.of(score_of(summary)))
    }
}

fn score_of(summary: &Summary) -> Score {
    Score { success: summary.success, total_reward: summary.mean_return, ..Score::default() }
}

/// To the digits that the log has, so that equal runs stay equal.
fn as_logged(value: f64) -> f64 {
    (value as f32).to_string().parse().unwrap_or(value)
}
