//! Training's environments, each going from one episode to the next.

use std::ops::Range;

use auxrl_core::seeds::{self, Stream};
use auxrl_core::{Control, VecEnv};
use auxrl_nn::Matrix;
use serde::{Deserialize, Serialize};

use crate::{Agent, EpisodeResult, Episodes, TrainError};

pub struct Runner {
    seed: u64,
    /// The policy's, which may serve other environments with more actions too.
    outputs: usize,
    /// The numbers of its environments among all of the run's.
    pub envs: Range<usize>,
    pub episodes: Episodes,
    /// The agent's, with a row for each environment.
    pub hidden_state: Matrix,
    /// How many episodes each environment has finished.
    finished: Vec<u64>,
}

/// All that it takes to continue one environment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EnvState {
    finished: u64,
    actions: Vec<u32>,
    memory: Vec<f32>,
}

/// What came of one environment's step.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outcome {
    pub reward: f32,
    pub ends_episode: bool,
    /// The episode ends while its task goes on, so its last observation has a value.
    pub is_truncated: bool,
    /// The environment only moved on to its next episode, so nothing is learnt from this frame.
    pub is_autoreset: bool,
}

impl Runner {
    /// `envs` are numbered from `first` on.
    pub fn new(envs: Box<dyn VecEnv>, first: usize, agent: &Agent, seed: u64) -> Result<Self, TrainError> {
        let count = envs.count();
        if count == 1 && agent.inputs.iter().any(|label| label.shuffled) {
            return Err(TrainError::Settings(
                "a `@shuffled` input comes from another environment, so raise envs".into(),
            ));
        }
        let mut runner = Self {
            seed,
            outputs: agent.actions(),
            envs: first..first + count,
            episodes: Episodes::new(envs, agent.repeats()).with_inputs(agent.inputs.clone()),
            hidden_state: Matrix::zeros(count, agent.network.hidden_size()),
            finished: vec![0; count],
        };
        runner.episodes.reset(&runner.starts(0..count))?;
        Ok(runner)
    }

    /// Refuses environments that are not the `count` asked for, or whose episodes cannot be truncated as asked.
    pub fn check(envs: &dyn VecEnv, count: usize, is_capped: bool) -> Result<(), TrainError> {
        let refuse = |problem: String| Err(TrainError::Settings(problem));
        if envs.count() != count {
            return refuse(format!("envs is {count}, and the vector environment has {}", envs.count()));
        }
        if is_capped && matches!(envs.control(), Control::Lockstep { .. }) {
            return refuse("episode_cap cannot cut the episodes of a vector environment".into());
        }
        Ok(())
    }

    /// The seed of the episode that each of these environments has come to.
    fn starts(&self, envs: impl IntoIterator<Item = usize>) -> Vec<(usize, u64)> {
        let seed = |env: usize| seeds::training_episode(self.seed, self.envs.start + env, self.finished[env]);
        envs.into_iter().map(|env| (env, seed(env))).collect()
    }

    /// For each environment, what its actions are drawn from in the `update`th rollout.
    pub fn streams(&self, update: u64) -> Vec<Stream> {
        self.envs.clone().map(|env| seeds::stream(self.seed, "actions", &[env as u64, update])).collect()
    }

    /// Steps `all` the environments, and cuts episodes at `cap` steps. Those that end stay as they are until
    /// [`Runner::move_on`].
    pub fn step(&mut self, all: &[usize], actions: &[f32], cap: usize) -> Result<Vec<Outcome>, TrainError> {
        let steps = self.episodes.step(all, actions)?.to_vec();
        let outcomes = steps.into_iter().zip(&self.episodes.each).map(|(step, episode)| {
            let capped = !step.ends_episode() && episode.length >= cap;
            let timed_out = step.truncated && !step.terminated && !self.episodes.spec.limit_ends_task;
            Outcome {
                reward: step.reward,
                ends_episode: step.ends_episode() || capped,
                is_truncated: capped || timed_out,
                is_autoreset: episode.is_autoreset,
            }
        });
        Ok(outcomes.collect())
    }

    /// Starts the next episodes, and adds those that ended to `results`.
    pub fn move_on(
        &mut self,
        outcomes: &[Outcome],
        results: &mut Vec<(usize, EpisodeResult)>,
    ) -> Result<(), TrainError> {
        let ended = (0..outcomes.len()).filter(|&env| outcomes[env].ends_episode);
        for env in ended.clone().filter(|&env| !outcomes[env].is_autoreset) {
            results.push((self.envs.start + env, self.episodes.result(env)));
            self.finished[env] += 1;
        }
        self.episodes.advance(&self.starts(ended))
    }

    pub fn states(&self) -> impl Iterator<Item = EnvState> {
        self.episodes.each.iter().enumerate().map(|(env, episode)| EnvState {
            finished: self.finished[env],
            actions: episode.actions.clone(),
            memory: self.hidden_state.row(env).into(),
        })
    }

    /// Replays each environment's current episode or, where that cannot be done, goes on to its next. It takes its
    /// own from the front of `states`.
    pub fn restore(&mut self, states: &mut &[EnvState], has_begun: bool) -> Result<(), TrainError> {
        let size = self.hidden_state.columns();
        let skipped = has_begun && self.episodes.control != Control::Replay;
        let fits = |states: &&[EnvState]| states.iter().all(|state| state.memory.len() == size);
        let states = states.split_off(..self.envs.len()).filter(fits);
        let states =
            states.ok_or_else(|| TrainError::State("it is of another network or environment".into()))?;
        for (env, state) in states.iter().enumerate() {
            self.hidden_state.values_mut()[env * size..][..size].copy_from_slice(&state.memory);
            self.finished[env] = state.finished + u64::from(skipped);
        }
        self.episodes.reset(&self.starts(0..states.len()))?;
        states
            .iter()
            .enumerate()
            .try_for_each(|(env, state)| self.episodes.replay(env, &state.actions, self.outputs))
    }
}
