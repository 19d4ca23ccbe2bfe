//! Python's environments as a [`VecEnv`]: in this process, in others, or as the user's own vector environment.

mod local;
mod reader;
mod vector;
mod wire;
mod workers;

use std::collections::BTreeSet;

use auxrl::core::{Control, EnvError, VecEnv};
use auxrl::{EnvSpec, Observation, Step, Value};
pub use local::Local;
use pyo3::prelude::*;
pub use reader::Reader;
use serde::{Deserialize, Serialize};
pub use vector::Vector;
pub use workers::{Workers, serve};

use crate::errors::Raised;
use crate::spaces::Encoded;

/// What an environment last returned.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Seen {
    observation: Encoded,
    /// For each label wanted, and then for `is_success`.
    labels: Vec<Option<Value>>,
    step: Step,
}

/// One way to reach the environments. Each call is made without Python's lock, and updates what they have `seen`.
pub trait Link: Send {
    fn control(&self) -> Control {
        Control::Separate
    }

    fn reset(&mut self, starts: &[(usize, u64)], seen: &mut [Seen]) -> PyResult<()>;

    fn advance(&mut self, starts: &[(usize, u64)], seen: &mut [Seen]) -> PyResult<()> {
        self.reset(starts, seen)
    }

    fn step(&mut self, envs: &[usize], actions: &[f32], seen: &mut [Seen]) -> PyResult<()>;

    /// Those that `info` has had, for as long as a label was awaited.
    fn keys(&self) -> &BTreeSet<String>;
}

pub struct Bridge {
    link: Box<dyn Link>,
    spec: EnvSpec,
    labels: Vec<String>,
    seen: Vec<Seen>,
}

impl Bridge {
    pub fn new(link: Box<dyn Link>, spec: EnvSpec, labels: Vec<String>, count: usize) -> Self {
        Self { link, spec, labels, seen: vec![Seen::default(); count] }
    }
}

/// Many environments hand their seed to code that takes 31 bits. Training's still miss those that are held out.
fn small_seed(seed: u64) -> u64 {
    if seed >= auxrl::seeds::TRAINING { seed % auxrl::seeds::VALIDATION } else { seed }
}

impl VecEnv for Bridge {
    fn spec(&self) -> EnvSpec {
        self.spec.clone()
    }

    fn count(&self) -> usize {
        self.seen.len()
    }

    fn control(&self) -> Control {
        self.link.control()
    }

    fn reset(&mut self, starts: &[(usize, u64)]) -> Result<(), EnvError> {
        self.link.reset(starts, &mut self.seen).map_err(Raised::boxed)
    }

    fn advance(&mut self, starts: &[(usize, u64)]) -> Result<(), EnvError> {
        self.link.advance(starts, &mut self.seen).map_err(Raised::boxed)
    }

    fn step(&mut self, envs: &[usize], actions: &[f32], steps: &mut Vec<Step>) -> Result<(), EnvError> {
        Python::attach(|py| py.check_signals()).map_err(Raised::boxed)?;
        self.link.step(envs, actions, &mut self.seen).map_err(Raised::boxed)?;
        steps.extend(envs.iter().map(|&env| self.seen[env].step));
        Ok(())
    }

    fn observe(&self, env: usize) -> Observation<'_> {
        self.seen[env].observation.observation(&self.spec.observation)
    }

    fn label(&self, env: usize, name: &str) -> Option<Value> {
        self.seen[env].labels[self.labels.iter().position(|label| label == name)?].clone()
    }

    fn label_names(&self) -> Vec<String> {
        self.link.keys().iter().cloned().collect()
    }

    fn is_success(&self, env: usize, episode_return: f64) -> bool {
        let said = self.seen[env].labels[self.labels.len()].as_ref().and_then(Value::number);
        said.map_or(episode_return > 0.0, |said| said != 0.0)
    }
}
