//! Collects the rollouts of one group of environments.

use std::ops::Range;

use auxrl_aux::{ExtraInfoCollector, LabelSource};
use auxrl_core::{Env, EnvSpec, Observations, Value, seeds};
use auxrl_nn::{Matrix, Network, Softmax};
use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::episode::{Episode, Sight};
use crate::time::{Stopwatch, TimeSpent};
use crate::{Agent, EXPERT_LABEL, Frame, PpoConfig, PpoError, Rollout};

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
    pub fn new<N: Network>(
        make_env: impl Fn(usize) -> Box<dyn Env>,
        envs: Range<usize>,
        agent: &Agent<N>,
        config: &PpoConfig,
    ) -> Self {
        let (heads, expert) = (agent.aux.specs(), (config.imitate > 0.0).then_some(EXPERT_LABEL));
        let labels: Vec<&str> = heads.iter().map(|head| head.name.as_str()).chain(expert).collect();
        let start = |number: usize| {
            let mut env = make_env(number);
            env.want_labels(&labels);
            Episode::new(env, seeds::training_episode(config.seed, number, 0), agent.repeats())
        };
        let episodes: Vec<Episode> = envs.clone().map(start).collect();
        Self {
            spec: episodes[0].env.spec(),
            config: *config,
            finished: vec![0; envs.len()],
            memory: Matrix::zeros(envs.len(), agent.network.memory_size()),
            collector: ExtraInfoCollector::new(heads, config.steps, envs.len()).numbered_from(envs.start),
            envs,
            episodes,
        }
    }

    /// Also gives the seconds spent on stepping and on labels.
    pub fn collect<N: Network>(
        &mut self,
        agent: &Agent<N>,
        update: u64,
        predict: bool,
    ) -> Result<(Rollout, TimeSpent), PpoError> {
        let (steps, actions, count) = (self.config.steps, agent.actions(), self.envs.len());
        let stream = |env: usize| seeds::stream(self.config.seed, "actions", &[env as u64, update]);
        let mut streams: Vec<_> = self.envs.clone().map(stream).collect();
        let (first_memory, rows) = (self.memory.clone(), count * steps);
        let mut observations = Observations::zeros(self.spec.observation, rows);
        let (mut last_actions, mut frames, mut episodes) =
            (vec![None; rows], vec![Frame::default(); rows], Vec::new());
        let cap = self.config.cap_at(update);
        let counted = if agent.repeat_penalty.is_some() { actions } else { 0 };
        let mut repeats = vec![0; rows * counted];
        let (mut watch, mut time) = (Stopwatch::start(), TimeSpent::default());
        for step in 0..steps {
            let sight = Sight::of(self.episodes.iter(), self.spec.observation)?;
            time.stepping += watch.lap();
            let output = agent.forward(sight.sequences(), &self.memory);
            self.memory = Matrix::of(output.memory);
            let outputs = Matrix::of(output.actor_critic).transposed();
            let (logits, values) = outputs.values().split_at(actions * count);
            let policy = Softmax::of(logits, count);
            let chosen = sample(policy.probabilities(), streams.iter_mut().map(RngExt::random).collect());
            for (env, &action) in chosen.iter().enumerate() {
                let (row, action) = (env * steps + step, action as usize);
                observations.copy_from(row, &sight.observations, env..env + 1);
                last_actions[row] = sight.last_actions[env];
                repeats[row * counted..][..counted]
                    .copy_from_slice(&sight.repeats[env * counted..][..counted]);
                let log_probability = logits[action * count + env] - policy.log_normalizers()[env];
                frames[row] = Frame { action, log_probability, value: values[env], ..Frame::default() };
            }
            let predictions = predict.then(|| agent.aux.forward(output.features));
            watch.lap();
            match predictions {
                Some(predictions) => self.collector.record(step, &Labels(&self.episodes), &predictions)?,
                None => self.collector.record_labels(step, &Labels(&self.episodes))?,
            }
            for (env, episode) in self.episodes.iter().enumerate().filter(|_| self.config.imitate > 0.0) {
                frames[env * steps + step].advice = episode.advice(actions)?;
            }
            time.labels += watch.lap();

            let (mut ended, mut cut) = (Vec::new(), Vec::new());
            for (env, episode) in self.episodes.iter_mut().enumerate() {
                let frame = &mut frames[env * steps + step];
                let result = episode.step(frame.action)?;
                let capped = !result.ends_episode() && episode.actions.len() >= cap;
                let timed_out = result.truncated && !result.terminated && !self.spec.limit_ends_task;
                (frame.reward, frame.ends_episode) = (result.reward, result.ends_episode() || capped);
                ended.extend(frame.ends_episode.then_some(env));
                cut.extend((capped || timed_out).then_some(env));
            }
            time.stepping += watch.lap();
            self.collector.record_after(step, &Labels(&self.episodes))?;
            time.labels += watch.lap();

            for (&env, value) in cut.iter().zip(self.values(agent, &cut)?) {
                frames[env * steps + step].reward += self.config.discount * value;
            }
            watch.lap();
            for env in ended {
                episodes.push((self.envs.start + env, self.episodes[env].result()));
                self.restart(env, self.finished[env] + 1);
            }
        }
        time.stepping += watch.lap();
        self.collector.deal_as(self.config.seed, update);
        let labels = self.collector.finish()?;
        let mut rollout = Rollout {
            steps,
            observations,
            last_actions,
            repeats,
            memory: first_memory,
            frames,
            labels,
            episodes,
        };
        let all: Vec<usize> = (0..count).collect();
        rollout.estimate_advantages(self.values(agent, &all)?.into_iter(), &self.config);
        Ok((rollout, time))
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

/// For each environment, the action in whose share of the unit interval its draw falls. `probabilities` has a
/// row for each action.
fn sample(probabilities: &[f32], mut draws: Vec<f32>) -> Vec<u32> {
    let mut actions = vec![0; draws.len()];
    for probabilities in probabilities[..probabilities.len() - draws.len()].chunks(draws.len()) {
        for ((action, draw), probability) in actions.iter_mut().zip(&mut draws).zip(probabilities) {
            *draw -= probability;
            *action += u32::from(*draw >= 0.0);
        }
    }
    actions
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
