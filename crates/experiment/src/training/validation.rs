//! Scores a policy during its run: a validation, the confirmation of a target, and the final evaluation.

use std::ops::Range;
use std::sync::atomic::AtomicBool;

use anyhow::Result;
use auxrl_core::seeds;
use auxrl_train::{Agent, Score};

use crate::envs::EnvSet;
use crate::{Config, Scores};

/// The most episodes that a final evaluation grows to, in Rust and in Python.
const MOST_FINAL_EPISODES: u64 = 10_000;
const MOST_EXTERNAL_FINAL_EPISODES: u64 = 1000;
/// A final evaluation takes a tenth of the run's frames or, in a short run, up to a quarter to reach this many.
const LEAST_FINAL_STEPS: u64 = 3000;

pub struct Validator<'a> {
    pub agent: Agent,
    pub env_set: &'a EnvSet<'a>,
    pub config: &'a Config,
    pub stop: &'a AtomicBool,
}

pub struct Validated {
    pub validation: Scores,
    /// The further episodes that were played because the validation reached the target.
    pub further: Option<Scores>,
    pub is_confirmed: bool,
    /// The final evaluation, if the run ends here.
    pub evaluation: Option<Scores>,
}

impl Validator<'_> {
    /// For a policy that has been trained on this many frames.
    pub fn validate(&self, frames: u64) -> Result<Validated> {
        let episodes = self.config.eval_episodes;
        let first = seeds::VALIDATION;
        let validation = self.play(first..first + episodes)?;
        // The first validation to reach a target is usually a lucky one.
        let needs_confirmation = frames > 0 && self.reaches_target(&validation);
        let further =
            needs_confirmation.then(|| self.play(first + episodes..first + 11 * episodes)).transpose()?;
        let is_confirmed = further.as_ref().is_some_and(|further| self.reaches_target(further));
        let is_last = is_confirmed || frames >= self.config.budget();
        let evaluation = is_last.then(|| self.play(self.final_seeds(frames, &validation))).transpose()?;
        Ok(Validated { validation, further, is_confirmed, evaluation })
    }

    fn play(&self, seeds: Range<u64>) -> Result<Scores> {
        self.env_set.score(&self.agent, seeds, self.config, self.stop)
    }

    fn reaches_target(&self, scores: &Scores) -> bool {
        let Config { target_success, target_return, .. } = *self.config;
        let reaches = |score: &Score| {
            Some(score.success) >= target_success && Some(score.total_reward) >= target_return
        };
        target_success.or(target_return).is_some() && scores.0.values().all(reaches)
    }

    /// As many episodes as a share of the run's frames pays for, at the lengths that the `validation` saw.
    fn final_seeds(&self, frames: u64, validation: &Scores) -> Range<u64> {
        let steps = (frames / 10).max(LEAST_FINAL_STEPS.min(frames / 4));
        let steps_per_seed: f64 = validation.0.values().map(|score| score.length).sum();
        let most =
            if self.env_set.source().is_some() { MOST_EXTERNAL_FINAL_EPISODES } else { MOST_FINAL_EPISODES };
        let episodes = most.min((steps as f64 / steps_per_seed) as u64).max(self.config.eval_episodes);
        // Each of a study's seeds gets episodes of its own, so that their luck averages out over the seeds.
        let blocks = (seeds::EVALUATION - seeds::FINAL) / MOST_FINAL_EPISODES;
        let first = seeds::FINAL + self.config.seed % blocks * MOST_FINAL_EPISODES;
        first..first + episodes
    }
}
