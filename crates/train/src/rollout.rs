//! The one rollout runner of all the algorithms. Threads take groups of environments.

use std::ops::Deref;

use auxrl_aux::{ExtraInfoCollector, SequenceBatch};
use auxrl_core::seeds::Stream;
use auxrl_core::{Observations, VecEnv};
use auxrl_nn::Matrix;
use auxrl_nn::parallel::{self, Sharing};

use crate::{
    Agent, Batch, EnvState, EpisodeResult, Episodes, Forward, Outcome, Runner, Stopwatch, TimeSpent,
    TrainError,
};

/// How an algorithm acts while it collects, and what it keeps.
pub trait BehaviorPolicy: Sync {
    /// The algorithm's data for each frame, such as a log-probability.
    type Frame: Copy + Default + Send;
    /// The data to bootstrap from, such as a value, for the last observation of a sequence or a truncated episode.
    type Bootstrap: Send;

    /// For one step: the actions of all the environments, one after another, and a frame for each.
    fn act(
        &self,
        agent: &Agent,
        forward: &Forward,
        observations: &Observations,
        episodes: &Episodes,
        streams: &mut [Stream],
    ) -> Result<(Vec<f32>, Vec<Self::Frame>), TrainError>;

    /// For the current observation of each of these `envs`, of which there is at least one.
    fn bootstrap(
        &self,
        agent: &Agent,
        runner: &Runner,
        envs: &[usize],
    ) -> Result<Vec<Self::Bootstrap>, TrainError>;
}

/// A sequence of frames from each environment.
pub struct Rollout<F, B> {
    pub batch: Batch<F>,
    /// For each row.
    pub outcomes: Vec<Outcome>,
    /// By row, in order, for the episodes that were truncated.
    pub truncations: Vec<(usize, B)>,
    /// For the observation that follows each sequence.
    pub ends: Vec<B>,
    /// The episodes that ended, each with its environment.
    pub episodes: Vec<(usize, EpisodeResult)>,
}

impl<F, B> Deref for Rollout<F, B> {
    type Target = Batch<F>;

    fn deref(&self) -> &Batch<F> {
        &self.batch
    }
}

/// What stays the same in all of a run's rollouts.
#[derive(Clone, Copy)]
pub struct RolloutConfig {
    pub seed: u64,
    pub steps: usize,
    /// The number of the first environment, among all of the run's.
    pub first_env: usize,
    /// The frames within which each label must have arrived.
    pub patience: usize,
}

/// The settings of one rollout.
#[derive(Clone, Copy)]
pub struct RolloutRequest {
    /// The number of earlier rollouts, which seeds the random streams.
    pub number: u64,
    /// Episodes are truncated after this many steps.
    pub episode_cap: usize,
    /// Whether to keep what the heads predict while acting. An update needs only their labels.
    pub with_predictions: bool,
}

pub struct RolloutRunner {
    groups: Vec<Group>,
}

struct Group {
    config: RolloutConfig,
    runner: Runner,
    collector: ExtraInfoCollector,
}

impl RolloutRunner {
    /// Each of the `groups` is stepped by one thread, and a single one by the thread that calls.
    pub fn new(
        groups: Vec<Box<dyn VecEnv>>,
        agent: &Agent,
        config: RolloutConfig,
    ) -> Result<Self, TrainError> {
        let mut first_env = config.first_env;
        let groups = groups.into_iter().map(|envs| {
            let config = RolloutConfig { first_env, ..config };
            first_env += envs.count();
            let collector = ExtraInfoCollector::new(agent.aux.specs(), config.steps, envs.count());
            let collector = collector.numbered_from(config.first_env).with_patience(config.patience);
            Ok(Group { config, runner: Runner::new(envs, config.first_env, agent, config.seed)?, collector })
        });
        Ok(Self { groups: groups.collect::<Result<_, TrainError>>()? })
    }

    /// Also gives where its time went, as a mean over the threads.
    pub fn collect<P: BehaviorPolicy>(
        &mut self,
        agent: &Agent,
        policy: &P,
        request: RolloutRequest,
    ) -> Result<Timed<P>, TrainError> {
        let mut watch = Stopwatch::start();
        let (parts, Sharing { threads, idle }) =
            parallel::map(self.groups.iter_mut().collect(), |group: &mut Group| {
                group.collect(agent, policy, request)
            });
        let mut parts = parts.into_iter();
        let (mut rollout, mut time) = parts.next().expect("a rollout has an environment")?;
        for part in parts {
            let (part, own_time) = part?;
            rollout.append(part);
            time += own_time;
        }
        let time = time.times(1.0 / threads as f64);
        let acting = watch.lap() - time.stepping - time.labels - idle;
        Ok((rollout, TimeSpent { acting, waiting: idle, ..time }))
    }

    pub fn states(&self) -> Vec<EnvState> {
        self.groups.iter().flat_map(|group| group.runner.states()).collect()
    }

    /// As [`Runner::restore`].
    pub fn restore(&mut self, mut states: &[EnvState], has_begun: bool) -> Result<(), TrainError> {
        self.groups.iter_mut().try_for_each(|group| group.runner.restore(&mut states, has_begun))
    }
}

type Timed<P> = (Rollout<<P as BehaviorPolicy>::Frame, <P as BehaviorPolicy>::Bootstrap>, TimeSpent);

impl Group {
    /// The time is that of stepping and of labels.
    fn collect<P: BehaviorPolicy>(
        &mut self,
        agent: &Agent,
        policy: &P,
        request: RolloutRequest,
    ) -> Result<Timed<P>, TrainError> {
        let steps = self.config.steps;
        let all = Vec::from_iter(0..self.runner.envs.len());
        let mut streams = self.runner.streams(request.number);
        let hidden_state = self.runner.hidden_state.clone();
        let mut observations = self.runner.episodes.blank_observations(all.len() * steps);
        let mut last_actions = Vec::new();
        let mut repeats = Vec::new();
        let mut actions = Vec::new();
        let mut frames = Vec::new();
        let mut outcomes: Vec<Outcome> = Vec::new();
        let mut truncations = Vec::new();
        let mut episodes = Vec::new();
        let mut watch = Stopwatch::start();
        let mut time = TimeSpent::default();
        for step in 0..steps {
            let input = self.runner.episodes.observe(&all)?;
            time.stepping += watch.lap();
            let forward = agent.forward(input.sequences(), &self.runner.hidden_state);
            let (chosen, own_frames) =
                policy.act(agent, &forward, &input.observations, &self.runner.episodes, &mut streams)?;
            self.runner.hidden_state = Matrix::of(forward.hidden_state);
            all.iter().for_each(|&env| {
                observations.copy_from(env * steps + step, &input.observations, env..env + 1)
            });
            self.store(&input.last_actions, step, &mut last_actions);
            self.store(&input.repeats, step, &mut repeats);
            self.store(&chosen, step, &mut actions);
            self.store(&own_frames, step, &mut frames);
            let predictions = request.with_predictions.then(|| agent.aux.forward(forward.features));
            watch.lap();
            match predictions {
                Some(predictions) => self.collector.record(step, &self.runner.episodes, &predictions)?,
                None => self.collector.record_labels(step, &self.runner.episodes)?,
            }
            time.labels += watch.lap();

            let stepped = self.runner.step(&all, &chosen, request.episode_cap)?;
            self.store(&stepped, step, &mut outcomes);
            time.stepping += watch.lap();
            self.collector.record_after(step, &self.runner.episodes)?;
            time.labels += watch.lap();

            let truncated: Vec<usize> =
                all.iter().copied().filter(|&env| stepped[env].is_truncated).collect();
            if !truncated.is_empty() {
                let rows = truncated.iter().map(|env| env * steps + step);
                truncations.extend(rows.zip(policy.bootstrap(agent, &self.runner, &truncated)?));
            }
            watch.lap();
            self.runner.move_on(&stepped, &mut episodes)?;
        }
        time.stepping += watch.lap();
        self.config.patience = self.config.patience.saturating_sub(all.len() * steps);
        if self.config.patience == 0 {
            self.runner.episodes.check_inputs()?;
        }
        truncations.sort_by_key(|(row, _)| *row);
        self.collector.deal_as(self.config.seed, request.number);
        let is_learnt: Vec<bool> = outcomes.iter().map(|outcome| !outcome.is_autoreset).collect();
        let sequences = SequenceBatch {
            steps,
            observations,
            last_actions,
            repeats,
            hidden_state,
            actions,
            rewards: outcomes.iter().map(|outcome| outcome.reward).collect(),
            learnt_in_minibatch: is_learnt.iter().filter(|&&is_learnt| is_learnt).count(),
            is_learnt,
            labels: self.collector.finish()?,
        };
        let ends = policy.bootstrap(agent, &self.runner, &all)?;
        Ok((Rollout { batch: Batch { sequences, frames }, outcomes, truncations, ends, episodes }, time))
    }

    /// Puts one step's values, as many for each environment, among those of the rollout's rows.
    fn store<T: Copy + Default>(&self, values: &[T], step: usize, rows: &mut Vec<T>) {
        let width = values.len() / self.runner.envs.len();
        let steps = self.config.steps;
        rows.resize(values.len() * steps, T::default());
        for (sequence, values) in rows.chunks_mut(steps * width.max(1)).zip(values.chunks(width.max(1))) {
            sequence[step * width..].iter_mut().zip(values).for_each(|(stored, &value)| *stored = value);
        }
    }
}

impl<F, B> Rollout<F, B> {
    /// Adds the rollout of the next group of environments.
    fn append(&mut self, other: Self) {
        let rows = self.rows();
        self.truncations
            .extend(other.truncations.into_iter().map(|(row, bootstrap)| (rows + row, bootstrap)));
        self.batch.sequences.append(other.batch.sequences);
        self.batch.frames.extend(other.batch.frames);
        self.outcomes.extend(other.outcomes);
        self.ends.extend(other.ends);
        self.episodes.extend(other.episodes);
    }
}
