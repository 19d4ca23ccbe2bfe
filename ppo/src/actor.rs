//! Collects the rollouts of one group of environments.

use auxrl_agent::{Agent, Outcome, Runner, Stopwatch, TimeSpent, TrainError};
use auxrl_aux::ExtraInfoCollector;
use auxrl_core::{Observations, VecEnv};
use auxrl_nn::{Matrix, Network};

use crate::{Frame, PpoConfig, Rollout};

pub struct Actor {
    config: PpoConfig,
    pub runner: Runner,
    collector: ExtraInfoCollector,
}

/// A rollout whose rewards are as they came, and whose advantages are not yet estimated.
pub struct Collected {
    pub rollout: Rollout,
    /// For each row.
    pub outcomes: Vec<Outcome>,
    /// The rows at which episodes were cut, with the values of their last observations.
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
    ) -> Result<Self, TrainError> {
        let collector = ExtraInfoCollector::new(agent.aux.specs(), config.steps, envs.count());
        let collector = collector.numbered_from(first).with_patience(patience);
        Ok(Self { config: *config, runner: Runner::new(envs, first, agent, config.seed)?, collector })
    }

    pub fn collect<N: Network>(
        &mut self,
        agent: &Agent<N>,
        update: u64,
        predict: bool,
    ) -> Result<Collected, TrainError> {
        let (steps, count, cap) = (self.config.steps, self.runner.envs.len(), self.config.cap_at(update));
        let (mut streams, mut all_outcomes) = (self.runner.streams(update), Vec::new());
        let (first_memory, rows, all): (_, _, Vec<usize>) =
            (self.runner.memory.clone(), count * steps, (0..count).collect());
        let mut observations = Observations::zeros(self.runner.episodes.spec.observation, rows);
        let (mut last_actions, mut frames) = (vec![None; rows], vec![Frame::default(); rows]);
        let (mut repeats, mut actions, mut episodes, mut cuts) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let (mut watch, mut time) = (Stopwatch::start(), TimeSpent::default());
        for step in 0..steps {
            let sight = self.runner.episodes.sight(&all)?;
            time.stepping += watch.lap();
            let output = agent.forward(sight.sequences(), &self.runner.memory);
            self.runner.memory = Matrix::of(output.memory);
            let outputs = Matrix::of(output.actor_critic).transposed();
            let (policy, values) = agent.read(&outputs);
            let chosen = policy.sample(&mut streams);
            for (env, log_probability) in policy.log_probabilities(&chosen).into_iter().enumerate() {
                let row = env * steps + step;
                observations.copy_from(row, &sight.observations, env..env + 1);
                last_actions[row] = sight.last_actions[env];
                frames[row] = Frame { log_probability, value: values[env], ..Frame::default() };
            }
            self.store(&sight.repeats, step, &mut repeats);
            self.store(&chosen, step, &mut actions);
            let predictions = predict.then(|| agent.aux.forward(output.features));
            watch.lap();
            match predictions {
                Some(predictions) => self.collector.record(step, &self.runner.episodes, &predictions)?,
                None => self.collector.record_labels(step, &self.runner.episodes)?,
            }
            for env in (0..count).filter(|_| self.config.imitate > 0.0) {
                frames[env * steps + step].advice = self.runner.episodes.advice(env, agent.actions())?;
            }
            time.labels += watch.lap();

            let outcomes = self.runner.step(&all, &chosen, cap)?;
            self.store(&outcomes, step, &mut all_outcomes);
            time.stepping += watch.lap();
            self.collector.record_after(step, &self.runner.episodes)?;
            time.labels += watch.lap();

            let cut: Vec<usize> = (0..count).filter(|&env| outcomes[env].is_cut).collect();
            cuts.extend(cut.iter().map(|env| env * steps + step).zip(self.values(agent, &cut)?));
            watch.lap();
            self.runner.move_on(&outcomes, &mut episodes)?;
        }
        for (frame, outcome) in frames.iter_mut().zip(&all_outcomes) {
            (frame.reward, frame.ends_episode, frame.is_idle) =
                (outcome.reward, outcome.ends_episode, outcome.is_idle);
        }
        time.stepping += watch.lap();
        self.collector.deal_as(self.config.seed, update);
        let (labels, memory) = (self.collector.finish()?, first_memory);
        let rollout =
            Rollout { steps, observations, last_actions, repeats, memory, frames, actions, labels, episodes };
        Ok(Collected { rollout, outcomes: all_outcomes, cuts, last_values: self.values(agent, &all)?, time })
    }

    /// Puts one step's values, as many for each environment, among those of the rollout's rows.
    fn store<T: Copy + Default>(&self, values: &[T], step: usize, rows: &mut Vec<T>) {
        let (width, steps) = (values.len() / self.runner.envs.len(), self.config.steps);
        rows.resize(values.len() * steps, T::default());
        for (sequence, values) in rows.chunks_mut(steps * width.max(1)).zip(values.chunks(width.max(1))) {
            sequence[step * width..].iter_mut().zip(values).for_each(|(stored, &value)| *stored = value);
        }
    }

    /// The value of the current observation of each of `envs`. Memory stays as it is.
    fn values<N: Network>(&self, agent: &Agent<N>, envs: &[usize]) -> Result<Vec<f32>, TrainError> {
        if envs.is_empty() {
            return Ok(Vec::new());
        }
        let sight = self.runner.episodes.sight(envs)?;
        let outputs =
            Matrix::of(agent.forward(sight.sequences(), &self.runner.memory.select(envs)).actor_critic);
        Ok(outputs.values().chunks(outputs.columns()).map(|row| row[row.len() - 1]).collect())
    }
}
