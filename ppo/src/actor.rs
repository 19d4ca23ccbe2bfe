//! Collects the rollouts of one group of environments.

use std::ops::Range;

use auxrl_aux::{ExtraInfoCollector, LabelSource};
use auxrl_core::{Control, Observations, Value, VecEnv, seeds};
use auxrl_nn::{Matrix, Network};
use serde::{Deserialize, Serialize};

use crate::episodes::Episodes;
use crate::time::{Stopwatch, TimeSpent};
use crate::{Agent, Frame, PpoConfig, PpoError, Rollout};

pub struct Actor {
    config: PpoConfig,
    /// The numbers of its environments among all of the run's.
    envs: Range<usize>,
    episodes: Episodes,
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

/// A rollout whose rewards are as they came, and whose advantages are not yet estimated.
pub struct Collected {
    pub rollout: Rollout,
    /// The rows, in the whole run's rollout, at which episodes were cut, with the values of their last observations.
    pub cuts: Vec<(usize, f32)>,
    /// Those of the observations that follow the sequences.
    pub last_values: Vec<f32>,
    /// On stepping and on labels.
    pub time: TimeSpent,
}

impl Actor {
    /// `envs` are numbered from `first` on. Each label must have arrived within `patience` frames.
    pub fn new<N: Network>(
        envs: Box<dyn VecEnv>,
        first: usize,
        agent: &Agent<N>,
        config: &PpoConfig,
        patience: usize,
    ) -> Result<Self, PpoError> {
        let count = envs.count();
        let collector = ExtraInfoCollector::new(agent.aux.specs(), config.steps, count);
        let mut actor = Self {
            config: *config,
            envs: first..first + count,
            episodes: Episodes::new(envs, agent.repeats()),
            finished: vec![0; count],
            memory: Matrix::zeros(count, agent.network.memory_size()),
            collector: collector.numbered_from(first).with_patience(patience),
        };
        actor.episodes.reset(&actor.starts(0..count))?;
        Ok(actor)
    }

    /// The seed of the episode that each of these environments has come to.
    fn starts(&self, envs: impl IntoIterator<Item = usize>) -> Vec<(usize, u64)> {
        let seed =
            |env: usize| seeds::training_episode(self.config.seed, self.envs.start + env, self.finished[env]);
        envs.into_iter().map(|env| (env, seed(env))).collect()
    }

    pub fn collect<N: Network>(
        &mut self,
        agent: &Agent<N>,
        update: u64,
        predict: bool,
    ) -> Result<Collected, PpoError> {
        let (steps, count, cap) = (self.config.steps, self.envs.len(), self.config.cap_at(update));
        let stream = |env: usize| seeds::stream(self.config.seed, "actions", &[env as u64, update]);
        let mut streams: Vec<_> = self.envs.clone().map(stream).collect();
        let (first_memory, rows, all): (_, _, Vec<usize>) =
            (self.memory.clone(), count * steps, (0..count).collect());
        let mut observations = Observations::zeros(self.episodes.spec.observation, rows);
        let (mut last_actions, mut frames) = (vec![None; rows], vec![Frame::default(); rows]);
        let (mut repeats, mut actions, mut episodes, mut cuts) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let (mut watch, mut time) = (Stopwatch::start(), TimeSpent::default());
        for step in 0..steps {
            let sight = self.episodes.sight(&all)?;
            time.stepping += watch.lap();
            let output = agent.forward(sight.sequences(), &self.memory);
            self.memory = Matrix::of(output.memory);
            let outputs = Matrix::of(output.actor_critic).transposed();
            let (policy, values) = agent.read(&outputs);
            let chosen = policy.sample(&mut streams);
            for (env, log_probability) in policy.log_probabilities(&chosen).into_iter().enumerate() {
                let (row, is_idle) = (env * steps + step, self.episodes.each[env].is_idle);
                observations.copy_from(row, &sight.observations, env..env + 1);
                last_actions[row] = sight.last_actions[env];
                frames[row] = Frame { log_probability, value: values[env], is_idle, ..Frame::default() };
            }
            self.store(&sight.repeats, step, &mut repeats);
            self.store(&chosen, step, &mut actions);
            let predictions = predict.then(|| agent.aux.forward(output.features));
            watch.lap();
            match predictions {
                Some(predictions) => self.collector.record(step, &self.episodes, &predictions)?,
                None => self.collector.record_labels(step, &self.episodes)?,
            }
            for env in (0..count).filter(|_| self.config.imitate > 0.0) {
                frames[env * steps + step].advice = self.episodes.advice(env, agent.actions())?;
            }
            time.labels += watch.lap();

            let (mut ended, mut cut) = (Vec::new(), Vec::new());
            for (env, result) in self.episodes.step(&all, &chosen)?.to_vec().into_iter().enumerate() {
                let frame = &mut frames[env * steps + step];
                let capped = !result.ends_episode() && self.episodes.each[env].length >= cap;
                let timed_out = result.truncated && !result.terminated && !self.episodes.spec.limit_ends_task;
                (frame.reward, frame.ends_episode) = (result.reward, result.ends_episode() || capped);
                ended.extend(frame.ends_episode.then_some(env));
                cut.extend((capped || timed_out).then_some(env));
            }
            time.stepping += watch.lap();
            self.collector.record_after(step, &self.episodes)?;
            time.labels += watch.lap();

            cuts.extend(
                cut.iter().map(|env| (self.envs.start + env) * steps + step).zip(self.values(agent, &cut)?),
            );
            watch.lap();
            for &env in ended.iter().filter(|&&env| !self.episodes.each[env].is_idle) {
                episodes.push((self.envs.start + env, self.episodes.result(env)));
                self.finished[env] += 1;
            }
            self.episodes.advance(&self.starts(ended))?;
        }
        time.stepping += watch.lap();
        self.collector.deal_as(self.config.seed, update);
        let (labels, memory) = (self.collector.finish()?, first_memory);
        let rollout =
            Rollout { steps, observations, last_actions, repeats, memory, frames, actions, labels, episodes };
        Ok(Collected { rollout, cuts, last_values: self.values(agent, &all)?, time })
    }

    /// Puts one step's values, as many for each environment, among those of the rollout's rows.
    fn store<T: Copy + Default>(&self, values: &[T], step: usize, rows: &mut Vec<T>) {
        let (width, steps) = (values.len() / self.envs.len(), self.config.steps);
        rows.resize(values.len() * steps, T::default());
        for (sequence, values) in rows.chunks_mut(steps * width.max(1)).zip(values.chunks(width.max(1))) {
            sequence[step * width..].iter_mut().zip(values).for_each(|(stored, &value)| *stored = value);
        }
    }

    /// The value of the current observation of each of `envs`. Memory stays as it is.
    fn values<N: Network>(&self, agent: &Agent<N>, envs: &[usize]) -> Result<Vec<f32>, PpoError> {
        if envs.is_empty() {
            return Ok(Vec::new());
        }
        let sight = self.episodes.sight(envs)?;
        let outputs = Matrix::of(agent.forward(sight.sequences(), &self.memory.select(envs)).actor_critic);
        Ok(outputs.values().chunks(outputs.columns()).map(|row| row[row.len() - 1]).collect())
    }

    pub fn states(&self) -> impl Iterator<Item = EnvState> {
        self.episodes.each.iter().enumerate().map(|(env, episode)| EnvState {
            finished: self.finished[env],
            actions: episode.actions.clone(),
            memory: self.memory.row(env).into(),
        })
    }

    /// Replays each environment's current episode or, where that cannot be done, goes on to its next. `states` are
    /// those of the whole run.
    pub fn restore(&mut self, states: &[EnvState], actions: usize, has_begun: bool) -> Result<(), PpoError> {
        let (states, size) = (&states[self.envs.clone()], self.memory.columns());
        let skipped = u64::from(has_begun && self.episodes.control != Control::Replay);
        for (env, state) in states.iter().enumerate() {
            if state.memory.len() != size || state.actions.iter().any(|&action| action as usize >= actions) {
                return Err(PpoError::State("it is of another network or environment".into()));
            }
            self.memory.values_mut()[env * size..][..size].copy_from_slice(&state.memory);
            self.finished[env] = state.finished + skipped;
        }
        self.episodes.reset(&self.starts(0..states.len()))?;
        for (env, state) in states.iter().enumerate() {
            for &action in &state.actions {
                if self.episodes.choose(env, action)? {
                    let problem = "the same actions now end it early, so it cannot be resumed";
                    return Err(self.episodes.error(env, problem.into()));
                }
            }
        }
        Ok(())
    }
}

/// Asks the environments for a label only when a head wants it.
impl LabelSource for Episodes {
    fn environments(&self, _: &str) -> Option<usize> {
        Some(self.each.len())
    }

    fn get(&self, name: &str, env: usize) -> Option<Value> {
        self.label(env, name)
    }

    fn names(&self) -> Vec<String> {
        self.envs.label_names()
    }
}
