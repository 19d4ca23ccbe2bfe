//! Environments that are stepped together, such as those of another language or process.

use crate::{Env, EnvSpec, Observation, Step, Value};

pub type EnvError = Box<dyn std::error::Error + Send + Sync>;

/// What an algorithm may ask of some environments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    /// Each is an [`Env`]: it is reset and stepped by itself, and its episodes can be replayed.
    Replay,
    /// Each is reset and stepped by itself, but may depend on more than its seed and its actions.
    Separate,
    /// All are reset at once and stepped at once, and each goes on to further episodes of its own choosing. With
    /// `autoreset_step`, that takes a step whose action is ignored.
    Lockstep { autoreset_step: bool },
}

/// Environments of one [`EnvSpec`], numbered from 0.
pub trait VecEnv: Send {
    fn spec(&self) -> EnvSpec;

    fn count(&self) -> usize;

    fn control(&self) -> Control;

    /// Starts an episode in each of these environments, from the seed beside it.
    fn reset(&mut self, starts: &[(usize, u64)]) -> Result<(), EnvError>;

    /// Moves on from episodes that have ended. In lockstep, the seeds are ignored.
    fn advance(&mut self, starts: &[(usize, u64)]) -> Result<(), EnvError> {
        self.reset(starts)
    }

    /// Takes an action in each of `envs`, which ascend, and adds what came of each to `steps`. In lockstep, those
    /// left out do as they like until the next reset.
    fn step(&mut self, envs: &[usize], actions: &[f32], steps: &mut Vec<Step>) -> Result<(), EnvError>;

    /// After an episode's last step, this and the labels describe its final state until it is moved on from.
    fn observe(&self, env: usize) -> Observation<'_>;

    /// `None` where the name is absent.
    fn label(&self, env: usize, name: &str) -> Option<Value>;

    /// The names that have been present, for error messages.
    fn label_names(&self) -> Vec<String>;

    /// Whether the episode that just ended with this return is a success.
    fn is_success(&self, env: usize, episode_return: f64) -> bool;
}

impl VecEnv for Vec<Box<dyn Env>> {
    fn spec(&self) -> EnvSpec {
        self[0].spec()
    }

    fn count(&self) -> usize {
        self.len()
    }

    fn control(&self) -> Control {
        Control::Replay
    }

    fn reset(&mut self, starts: &[(usize, u64)]) -> Result<(), EnvError> {
        starts.iter().for_each(|&(env, seed)| self[env].reset(seed));
        Ok(())
    }

    fn step(&mut self, envs: &[usize], actions: &[f32], steps: &mut Vec<Step>) -> Result<(), EnvError> {
        let actions = actions.chunks(actions.len() / envs.len());
        steps.extend(envs.iter().zip(actions).map(|(&env, action)| self[env].act(action)));
        Ok(())
    }

    fn observe(&self, env: usize) -> Observation<'_> {
        self[env].observe()
    }

    fn label(&self, env: usize, name: &str) -> Option<Value> {
        Some(self[env].label(name))
    }

    fn label_names(&self) -> Vec<String> {
        self.spec().labels.into_iter().map(|label| label.name).collect()
    }

    fn is_success(&self, env: usize, episode_return: f64) -> bool {
        self[env].is_success(episode_return)
    }
}
