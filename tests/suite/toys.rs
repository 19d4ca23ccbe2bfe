//! Environments small enough to work out by hand.

use auxrl::{Env, EnvSpec, Kind, Observation, ObservationSpace, Step, Value};

/// Counts its steps. Episodes alternate between 3 and 5 steps, and each step earns `reward`.
#[derive(Clone, Default)]
pub struct Counter {
    pub reward: f32,
    /// Whether an episode ends by a time limit.
    pub truncates: bool,
    pub limit_ends_task: bool,
    /// Gives a label out of range at this step.
    pub bad_label_at: Option<usize>,
    pub step: usize,
    pub length: usize,
}

impl Env for Counter {
    fn spec(&self) -> EnvSpec {
        let spec = EnvSpec::new(ObservationSpace::Vector(1), 2).with_label("step", Kind::Multiclass(6));
        EnvSpec {
            limit_ends_task: self.limit_ends_task,
            ..spec.with_outcome_label("taken", Kind::Continuous(1))
        }
    }

    fn reset(&mut self, _: u64) {
        self.length = if self.length == 3 { 5 } else { 3 };
        self.step = 0;
    }

    fn step(&mut self, _: usize) -> Step {
        self.step += 1;
        let ends = self.step == self.length;
        Step { reward: self.reward, terminated: ends && !self.truncates, truncated: ends && self.truncates }
    }

    fn observe(&self) -> Observation<'_> {
        Observation::Vector(vec![self.step as f32])
    }

    fn label(&self, name: &str) -> Value {
        match name {
            "step" if self.bad_label_at == Some(self.step) => 6.into(),
            "step" => self.step.into(),
            _ => (100 + self.step).into(),
        }
    }
}

/// Shows a cue at step 0 only. The label at later steps is the cue, and the last action must repeat it.
#[derive(Default)]
pub struct Cue {
    cue: bool,
    step: usize,
}

impl Env for Cue {
    fn spec(&self) -> EnvSpec {
        EnvSpec::new(ObservationSpace::Vector(2), 2).with_label("cue", Kind::Binary)
    }

    fn reset(&mut self, seed: u64) {
        *self = Self { cue: seed % 2 == 1, step: 0 };
    }

    fn step(&mut self, action: usize) -> Step {
        self.step += 1;
        let terminated = self.step == 4;
        Step {
            reward: f32::from(terminated && action == usize::from(self.cue)),
            terminated,
            truncated: false,
        }
    }

    fn observe(&self) -> Observation<'_> {
        Observation::Vector([self.cue, !self.cue].map(|lit| f32::from(lit && self.step == 0)).into())
    }

    fn label(&self, _: &str) -> Value {
        (self.step > 0).then_some(self.cue).into()
    }
}

/// Shows a short pattern over and over, and now and then something else. Its return records every action.
#[derive(Clone, Default)]
pub struct Treadmill {
    seed: u64,
    step: u64,
}

impl Env for Treadmill {
    fn spec(&self) -> EnvSpec {
        EnvSpec::new(ObservationSpace::Vector(2), 5)
    }

    fn reset(&mut self, seed: u64) {
        *self = Self { seed, step: 0 };
    }

    fn step(&mut self, action: usize) -> Step {
        self.step += 1;
        Step { reward: (action as u64 * self.step) as f32, terminated: false, truncated: self.step == 900 }
    }

    fn observe(&self) -> Observation<'_> {
        let surprise = (self.step + self.seed).is_multiple_of(211);
        Observation::Vector(vec![(self.step % (1 + self.seed % 5)) as f32 - 2.0, 3.0 * f32::from(surprise)])
    }
}
