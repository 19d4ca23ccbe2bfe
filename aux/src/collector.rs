use std::collections::BTreeSet;

use auxrl_core::{Value, seeds};
use serde::{Deserialize, Serialize};

use crate::batch::HeadRows;
use crate::{HeadSpecs, LabelBatch, LabelSource, Predictions, Timing};

#[derive(Debug, thiserror::Error)]
pub enum CollectError {
    #[error("the label of the head `{head}` in environment {env} at step {step} {problem}")]
    Label { head: String, env: usize, step: usize, problem: String },
    #[error("the labels of the head `{head}` at step {step} are for {found} environments, not {expected}")]
    Environments { head: String, step: usize, found: usize, expected: usize },
    #[error("the predictions at step {step} have the shape {found:?}, not {expected:?}")]
    Predictions { step: usize, found: [usize; 2], expected: [usize; 2] },
    #[error("step {step} is outside a rollout of {steps} steps")]
    Step { step: usize, steps: usize },
    #[error("`{call}` was not called for step {step}")]
    Unrecorded { call: &'static str, step: usize },
    #[error("the key `{head}` never arrived; the keys seen are [{}]. If it is only rare, mark its head `@rare`", seen.join(", "))]
    NeverArrived { head: String, seen: Vec<String> },
    #[error(
        "the key `{0}` has come only with observations that its head does not read; `@next` reads an episode's last \
         and not its first"
    )]
    OtherTiming(String),
}

/// Gathers labels and predictions step by step, for all environments at once, and hands them back
/// environment by environment.
#[derive(Serialize, Deserialize)]
pub struct ExtraInfoCollector {
    batch: LabelBatch,
    steps: usize,
    envs: usize,
    first_env: usize,
    /// The seed and the number of the rollout, which decide how `@shuffled` labels are dealt.
    deal: (u64, u64),
    /// For each step, whether `record` and `record_after` have been called.
    recorded: Vec<[bool; 2]>,
    /// For each head, whether its key has ever been there, or need not be.
    arrived: Vec<bool>,
    names_seen: BTreeSet<String>,
    /// The frames that may yet pass before every key must have been there.
    patience: usize,
}

impl ExtraInfoCollector {
    pub fn new(specs: &HeadSpecs, steps: usize, envs: usize) -> Self {
        Self {
            batch: LabelBatch::missing(specs, steps * envs),
            steps,
            envs,
            first_env: 0,
            deal: (0, 0),
            recorded: vec![[false; 2]; steps],
            arrived: specs.iter().map(|head| head.rare).collect(),
            names_seen: BTreeSet::new(),
            patience: 0,
        }
    }

    /// Gives it its heads again, after it has been deserialised, or once a label that it has yet to record has shown its shape.
    pub fn set_specs(&mut self, specs: &HeadSpecs) {
        let rows = self.batch.rows;
        for (spec, head) in specs
            .iter()
            .zip(&mut self.batch.heads)
            .filter(|(spec, head)| head.labels.len() != rows * spec.values())
        {
            *head = HeadRows::missing(spec, rows);
        }
        self.batch.specs = specs.clone();
    }

    /// Numbers environments from `first_env` in errors, for a collector that serves only some of them.
    pub fn numbered_from(self, first_env: usize) -> Self {
        Self { first_env, ..self }
    }

    /// Gives a key this many frames to arrive in, and not just the first rollout.
    pub fn with_patience(self, frames: usize) -> Self {
        Self { patience: frames, ..self }
    }

    /// Makes the dealing of `@shuffled` labels that of this seed and rollout. Later rollouts count on from it.
    pub fn deal_as(&mut self, seed: u64, rollout: u64) {
        self.deal = (seed, rollout);
    }

    /// Records the labels that came with the observations being acted on, and the predictions from those.
    pub fn record(
        &mut self,
        step: usize,
        labels: &(impl LabelSource + ?Sized),
        predictions: &Predictions,
    ) -> Result<(), CollectError> {
        let found = predictions.outputs.dims();
        let expected = [self.envs, self.batch.specs.outputs()];
        if found != expected {
            return Err(CollectError::Predictions { step, found, expected });
        }
        self.record_labels(step, labels)?;
        let outputs = predictions.in_label_units(&self.batch.specs);
        for ((_, columns), head) in self.batch.specs.with_columns().zip(&mut self.batch.heads) {
            head.predictions.resize(self.envs * self.steps * columns.len(), 0.0);
            for (env, outputs) in outputs.values().chunks(found[1]).enumerate() {
                let stored =
                    &mut head.predictions[(env * self.steps + step) * columns.len()..][..columns.len()];
                stored.copy_from_slice(&outputs[columns.clone()]);
            }
        }
        Ok(())
    }

    /// [`ExtraInfoCollector::record`] without predictions, for rollouts that need not run the heads.
    pub fn record_labels(
        &mut self,
        step: usize,
        labels: &(impl LabelSource + ?Sized),
    ) -> Result<(), CollectError> {
        self.read(step, labels, false)
    }

    /// Records what the step's actions brought, before any environment is reset. Only `@next` and outcome
    /// heads read it, and without those it can be left out.
    pub fn record_after(
        &mut self,
        step: usize,
        labels: &(impl LabelSource + ?Sized),
    ) -> Result<(), CollectError> {
        self.read(step, labels, true)
    }

    /// Hands over the rollout's batch, and is then ready for the next.
    ///
    /// A key that has never been there is taken for a misspelling. If a label can be absent for a whole rollout,
    /// mark its head `@rare`, or give it as [`Value::Missing`].
    pub fn finish(&mut self) -> Result<LabelBatch, CollectError> {
        let specs = self.batch.specs.clone();
        let needs_after = specs.iter().any(|head| head.timing != Timing::Now);
        for (step, &[before, after]) in self.recorded.iter().enumerate() {
            if !before || (needs_after && !after) {
                return Err(CollectError::Unrecorded {
                    call: if before { "record_after" } else { "record" },
                    step,
                });
            }
        }
        self.patience = self.patience.saturating_sub(self.steps * self.envs);
        if let Some(index) = self.arrived.iter().position(|arrived| !arrived).filter(|_| self.patience == 0) {
            let head = specs[index].name.clone();
            return Err(match self.names_seen.contains(&head) {
                true => CollectError::OtherTiming(head),
                false => CollectError::NeverArrived { head, seen: self.names_seen.iter().cloned().collect() },
            });
        }
        self.recorded.fill([false; 2]);
        let mut batch =
            std::mem::replace(&mut self.batch, LabelBatch::missing(&specs, self.steps * self.envs));
        let (seed, rollout) = self.deal;
        let first_env = self.first_env as u64;
        self.deal.1 += 1;
        for (spec, head) in specs.iter().zip(&mut batch.heads) {
            if spec.shuffled {
                let stream = &mut seeds::stream(seed, &spec.full_name(), &[first_env, rollout]);
                head.shuffle(spec.values(), stream);
            }
            head.recount();
        }
        Ok(batch)
    }

    fn read(
        &mut self,
        step: usize,
        labels: &(impl LabelSource + ?Sized),
        after: bool,
    ) -> Result<(), CollectError> {
        let recorded = self.recorded.get_mut(step).ok_or(CollectError::Step { step, steps: self.steps })?;
        recorded[usize::from(after)] = false;
        let heads = self.batch.specs.iter().zip(&mut self.batch.heads).zip(&mut self.arrived);
        for ((spec, head), arrived) in heads.filter(|((spec, _), _)| (spec.timing != Timing::Now) == after) {
            if let Some(found) = labels.environments(&spec.name).filter(|&found| found != self.envs) {
                return Err(CollectError::Environments {
                    head: spec.full_name(),
                    step,
                    found,
                    expected: self.envs,
                });
            }
            let width = spec.values();
            let takes_numbers = width == 1 && !spec.layout.classes.are_numbers();
            for env in 0..self.envs {
                let row = env * self.steps + step;
                let value = labels.get(&spec.name, env);
                *arrived |= value.is_some();
                // By far the commonest case.
                if let Some(Value::Number(number)) = value
                    && takes_numbers
                    && spec.kind.admits(number)
                {
                    head.labels[row] = number;
                    head.present[row] = true;
                    continue;
                }
                let stored = value.unwrap_or(Value::Missing).store(
                    spec.kind,
                    &spec.layout,
                    &mut head.labels[row * width..][..width],
                );
                head.present[row] = stored.map_err(|problem| CollectError::Label {
                    head: spec.full_name(),
                    env: self.first_env + env,
                    step,
                    problem,
                })?;
            }
        }
        if self.arrived.contains(&false) {
            self.names_seen.extend(labels.names());
        }
        recorded[usize::from(after)] = true;
        Ok(())
    }
}
