//! Collects the rollouts of one group of environments.

use std::ops::Range;

use auxrl_aux::{ExtraInfoCollector, HeadSpecs, LabelSource};
use auxrl_core::{Env, EnvSpec, Observations, Value, seeds};
use auxrl_nn::math::Softmax;
use auxrl_nn::{Matrix, Network};
use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::episode::{Episode, Sight};
use crate::{Agent, Frame, PpoConfig, PpoError, Rollout};

pub struct Actor {
    spec: EnvSpec,
    config: PpoConfig,
    /// The numbers of its environments among all of the run's.
    envs: Range<usize>,
    episodes: Vec<Episode>,
    /// How many episodes each environment has finished.
    finished: Vec<u64>,
    memory: Matrix,
    collector: ExtraInfoCollector,
}

/// All that it takes to continue one environment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EnvState {
    finished: u64,
    actions: Vec<u32>,
    memory: Vec<f32>,
}

impl Actor {
    pub fn new(
        make_env: impl Fn(usize) -> Box<dyn Env>,
        envs: Range<usize>,
        heads: &HeadSpecs,
        memory_size: usize,
        config: &PpoConfig,
    ) -> Self {
        let labels: Vec<&str> = heads.iter().map(|head| head.name.as_str()).collect();
        let start = |number: usize| {
            let mut env = make_env(number);
            env.want_labels(&labels);
            Episode::new(env, seeds::training_episode(config.seed, number, 0))
        };
        let episodes: Vec<Episode> = envs.clone().map(start).collect();
        Self {
            spec: episodes[0].env.spec(),
            config: *config,
            finished: vec![0; envs.len()],
            memory: Matrix::zeros(envs.len(), memory_size),
            collector: ExtraInfoCollector::new(heads, config.steps, envs.len()).numbered_from(envs.start),
            envs,
            episodes,
        }
    }

    pub fn collect<N: Network>(&mut self, agent: &Agent<N>, update: u64) -> Result<Rollout, PpoError> {
        let (steps, actions, rows) =
            (self.config.steps, agent.actions(), self.envs.len() * self.config.steps);
        let stream = |env: usize| seeds::stream(self.config.seed, "actions", &[env as u64, update]);
        let mut streams: Vec<_> = self.envs.clone().map(stream).collect();
        let (first_memory, heads) = (self.memory.clone(), agent.aux.joined());
        let mut observations = Observations::zeros(self.spec.observation, rows);
        let (mut last_actions, mut frames, mut episodes) =
            (vec![None; rows], vec![Frame::default(); rows], Vec::new());
        for step in 0..steps {
            let sight = Sight::of(self.episodes.iter(), self.spec.observation)?;
            let output = agent.forward(sight.sequences(), &self.memory);
            self.memory = Matrix::of(output.memory);
            self.collector.record(step, &Labels(&self.episodes), &heads(output.features))?;

            let outputs = Matrix::of(output.actor_critic);
            let policy = Softmax::of(&outputs, 0..actions);
            let (mut ended, mut cut) = (Vec::new(), Vec::new());
            for (env, episode) in self.episodes.iter_mut().enumerate() {
                let (row, outputs) = (env * steps + step, outputs.row(env));
                let action = sample(policy.row(env), streams[env].random());
                let result = episode.step(action)?;
                observations.copy_from(row, &sight.observations, env..env + 1);
                last_actions[row] = sight.last_actions[env];
                frames[row] = Frame {
                    action,
                    log_probability: outputs[action] - policy.log_normalizer(env),
                    value: outputs[actions],
                    reward: result.reward,
                    ends_episode: result.ends_episode(),
                    advantage: 0.0,
                };
                ended.extend(result.ends_episode().then_some(env));
                cut.extend(
                    (result.truncated && !result.terminated && !self.spec.limit_ends_task).then_some(env),
                );
            }
            self.collector.record_after(step, &Labels(&self.episodes))?;

            for (&env, value) in cut.iter().zip(self.values(agent, &cut)?) {
                frames[env * steps + step].reward += self.config.discount * value;
            }
            for env in ended {
                episodes.push((self.envs.start + env, self.episodes[env].result()));
                self.restart(env, self.finished[env] + 1);
            }
        }
        let labels = self.collector.finish()?;
        let mut rollout =
            Rollout { steps, observations, last_actions, memory: first_memory, frames, labels, episodes };
        let all: Vec<usize> = (0..self.envs.len()).collect();
        rollout.estimate_advantages(self.values(agent, &all)?.into_iter(), &self.config);
        Ok(rollout)
    }

    /// The value of the current observation of each of `envs`. Memory stays as it is.
    fn values<N: Network>(&self, agent: &Agent<N>, envs: &[usize]) -> Result<Vec<f32>, PpoError> {
        if envs.is_empty() {
            return Ok(Vec::new());
        }
        let sight = Sight::of(envs.iter().map(|&env| &self.episodes[env]), self.spec.observation)?;
        let outputs = Matrix::of(agent.forward(sight.sequences(), &self.memory.select(envs)).actor_critic);
        Ok(outputs.values().chunks(outputs.columns()).map(|row| row[row.len() - 1]).collect())
    }

    fn restart(&mut self, env: usize, finished: u64) {
        self.finished[env] = finished;
        self.episodes[env].restart(seeds::training_episode(
            self.config.seed,
            self.envs.start + env,
            finished,
        ));
    }

    pub fn states(&self) -> impl Iterator<Item = EnvState> {
        self.episodes.iter().enumerate().map(|(env, episode)| EnvState {
            finished: self.finished[env],
            actions: episode.actions.clone(),
            memory: self.memory.row(env).into(),
        })
    }

    /// Replays each environment's current episode. `states` are those of the whole run.
    pub fn restore(&mut self, states: &[EnvState], actions: usize) -> Result<(), PpoError> {
        let (states, size) = (&states[self.envs.clone()], self.memory.columns());
        for (env, state) in states.iter().enumerate() {
            if state.memory.len() != size || state.actions.iter().any(|&action| action as usize >= actions) {
                return Err(PpoError::State("it is of another network or environment".into()));
            }
            self.memory.values_mut()[env * size..][..size].copy_from_slice(&state.memory);
            self.restart(env, state.finished);
            for &action in &state.actions {
                if self.episodes[env].step(action as usize)?.ends_episode() {
                    return Err(self.episodes[env]
                        .error("the same actions now end it early, so it cannot be resumed".into()));
                }
            }
        }
        Ok(())
    }
}

/// The action in whose share of the unit interval `draw` falls.
fn sample(probabilities: &[f32], draw: f32) -> usize {
    let ends = probabilities[..probabilities.len() - 1].iter().scan(0.0, |end, probability| {
        *end += probability;
        Some(*end)
    });
    ends.filter(|&end| end <= draw).count()
}

/// Asks the environments for a label only when a head wants it.
struct Labels<'a>(&'a [Episode]);

impl LabelSource for Labels<'_> {
    fn environments(&self, _: &str) -> Option<usize> {
        Some(self.0.len())
    }

    fn get(&self, name: &str, env: usize) -> Option<Value> {
        Some(self.0[env].env.label(name))
    }

    fn names(&self) -> Vec<String> {
        self.0[0].env.spec().labels.into_iter().map(|label| label.name).collect()
    }
}
