//! Python's environments as a [`VecEnv`]: in this process, in others, or as the user's own vector environment.

mod local;
mod reader;
mod vector;
mod wire;
mod worker;
mod workers;

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, Once};

use auxrl::core::{Control, EnvError, VecEnv};
use auxrl::source::StopRequest;
use auxrl::{EnvSpec, Observation, Step, Value};
pub use local::Local;
use pyo3::prelude::*;
use reader::Findings;
pub use reader::Reader;
use serde::{Deserialize, Serialize};
pub use vector::Vector;
pub use worker::serve;
pub use workers::Workers;

use crate::errors::{Raised, refuse};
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

    fn findings(&self) -> &Findings;
}

/// Open environments. Training's and validation's bridges take turns at one where no others can be open.
pub struct Connection {
    pub link: Mutex<Box<dyn Link>>,
    pub count: usize,
    /// The place of each label among those that are `Seen`.
    pub labels: HashMap<String, usize>,
}

impl Connection {
    fn link(&self) -> MutexGuard<'_, Box<dyn Link>> {
        self.link.lock().expect("a panic ends the run")
    }
}

pub struct Bridge {
    connection: Arc<Connection>,
    spec: EnvSpec,
    seen: Vec<Seen>,
    stop: Arc<AtomicBool>,
    stray_note: Arc<Once>,
}

impl Bridge {
    pub fn new(
        connection: Arc<Connection>,
        spec: EnvSpec,
        stop: Arc<AtomicBool>,
        stray_note: Arc<Once>,
    ) -> Self {
        Self { seen: vec![Seen::default(); connection.count], connection, spec, stop, stray_note }
    }

    /// `Ok(None)` where `info` does not say.
    fn said_success(&self, env: usize) -> Result<Option<bool>, &Value> {
        match &self.seen[env].labels[self.connection.labels.len()] {
            None | Some(Value::Missing) => Ok(None),
            Some(Value::Number(said @ (0.0 | 1.0))) => Ok(Some(*said == 1.0)),
            Some(other) => Err(other),
        }
    }

    fn check_success(&self, env: usize) -> PyResult<()> {
        let what = match self.said_success(env) {
            Ok(_) => return Ok(()),
            Err(Value::Number(number)) => number.to_string(),
            Err(Value::Text(text)) => format!("the text {text:?}"),
            Err(_) => "not one number".into(),
        };
        Err(refuse(format!(
            "`is_success` is {what} at the end of an episode; it must be True or False, 1 or 0, or None"
        )))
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
        self.connection.link().control()
    }

    fn reset(&mut self, starts: &[(usize, u64)]) -> Result<(), EnvError> {
        self.connection.link().reset(starts, &mut self.seen).map_err(Raised::boxed)
    }

    fn advance(&mut self, starts: &[(usize, u64)]) -> Result<(), EnvError> {
        self.connection.link().advance(starts, &mut self.seen).map_err(Raised::boxed)
    }

    fn step(&mut self, envs: &[usize], actions: &[f32], steps: &mut Vec<Step>) -> Result<(), EnvError> {
        Python::attach(|py| py.check_signals()).map_err(Raised::boxed)?;
        if self.stop.load(Relaxed) {
            return Err(StopRequest.into());
        }
        let mut link = self.connection.link();
        link.step(envs, actions, &mut self.seen).map_err(Raised::boxed)?;
        if let Some(stray) = &link.findings().stray {
            self.stray_note.call_once(|| auxrl::note(stray));
        }
        let mut ended = envs.iter().filter(|&&env| self.seen[env].step.ends_episode());
        ended.try_for_each(|&env| self.check_success(env)).map_err(Raised::boxed)?;
        steps.extend(envs.iter().map(|&env| self.seen[env].step));
        Ok(())
    }

    fn observe(&self, env: usize) -> Observation<'_> {
        self.seen[env].observation.observation(&self.spec.observation)
    }

    fn label(&self, env: usize, name: &str) -> Option<Value> {
        self.seen[env].labels[*self.connection.labels.get(name)?].clone()
    }

    fn label_names(&self) -> Vec<String> {
        self.connection.link().findings().keys.iter().cloned().collect()
    }

    fn is_success(&self, env: usize, episode_return: f64) -> bool {
        // Only an episode that was cut before its end can have a value that is neither.
        self.said_success(env).is_ok_and(|said| said.unwrap_or(episode_return > 0.0))
    }
}
