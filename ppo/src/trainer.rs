use auxrl_core::{Env, Metrics, split_evenly};
use auxrl_nn::{Adam, Network, Weights, parallel};
use serde::{Deserialize, Serialize};

use crate::actor::{Actor, EnvState};
use crate::time::{Stopwatch, TimeSpent};
use crate::update::{minibatches, update};
use crate::{Agent, PpoConfig, PpoError, Rollout};

/// An agent, its optimiser and its environments. Training is [`Ppo::collect`] and [`Ppo::update`] in turn.
pub struct Ppo<N: Network> {
    pub agent: Agent<N>,
    config: PpoConfig,
    adam: Adam,
    actors: Vec<Actor>,
    updates: u64,
    time: TimeSpent,
}

/// All that it takes to continue training exactly, between an update and the next rollout.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PpoState {
    pub updates: u64,
    pub weights: Weights,
    adam: Adam,
    envs: Vec<EnvState>,
}

impl<N: Network> Ppo<N> {
    /// `make_env` makes each environment from its number.
    pub fn new(
        agent: Agent<N>,
        make_env: impl Fn(usize) -> Box<dyn Env>,
        config: PpoConfig,
    ) -> Result<Self, PpoError> {
        config.check()?;
        let actor =
            |envs| Actor::new(&make_env, envs, agent.aux.specs(), agent.network.memory_size(), &config);
        // No result depends on these groups. Each is small enough for its activations to stay in cache.
        let groups = (config.envs / 128).next_power_of_two().max(config.shards.min(2));
        let actors = split_evenly(config.envs, groups).into_iter().map(actor).collect();
        Ok(Self {
            agent,
            config,
            adam: Adam::new(config.adam_epsilon),
            actors,
            updates: 0,
            time: TimeSpent::default(),
        })
    }

    /// The frames learnt from so far.
    pub fn frames(&self) -> u64 {
        self.updates * self.config.frames_per_update()
    }

    /// The update needs only the labels, so this does not run the heads.
    pub fn collect(&mut self) -> Result<Rollout, PpoError> {
        self.roll_out(false)
    }

    /// The same rollout, with what the heads predicted while acting.
    pub fn collect_with_predictions(&mut self) -> Result<Rollout, PpoError> {
        self.roll_out(true)
    }

    fn roll_out(&mut self, predict: bool) -> Result<Rollout, PpoError> {
        let (mut watch, threads) = (Stopwatch::start(), parallel::threads_for(self.actors.len()) as f64);
        let collect = |actor: &mut Actor| actor.collect(&self.agent, self.updates, predict);
        let (parts, waiting) = parallel::map(self.actors.iter_mut().collect(), collect);
        let (parts, times): (_, Vec<TimeSpent>) = parts.into_iter().collect::<Result<_, _>>()?;
        let rollout = Rollout::join(parts);
        let mean = |part: fn(&TimeSpent) -> f64| times.iter().map(part).sum::<f64>() / threads;
        let (stepping, labels) = (mean(|time| time.stepping), mean(|time| time.labels));
        let acting = watch.lap() - stepping - labels - waiting;
        self.time += TimeSpent { stepping, labels, acting, learning: 0.0, waiting };
        Ok(rollout)
    }

    /// Learns from the latest rollout with the schedules at `progress`, from 0 to 1.
    pub fn update(&mut self, rollout: &Rollout, progress: f32) -> Result<Metrics, PpoError> {
        let (mut watch, minibatches) = (Stopwatch::start(), minibatches(&self.config, self.updates));
        let (metrics, waiting) =
            update(&mut self.agent, &mut self.adam, rollout, minibatches, progress, &self.config)?;
        self.updates += 1;
        self.time += TimeSpent { learning: watch.lap() - waiting, waiting, ..TimeSpent::default() };
        Ok(metrics)
    }

    /// The time spent collecting and learning since the last call.
    pub fn take_time(&mut self) -> TimeSpent {
        std::mem::take(&mut self.time)
    }

    pub fn state(&self) -> PpoState {
        let envs = self.actors.iter().flat_map(Actor::states).collect();
        PpoState { updates: self.updates, weights: Weights::of(&self.agent), adam: self.adam.clone(), envs }
    }

    pub fn restore(&mut self, state: PpoState) -> Result<(), PpoError> {
        if state.envs.len() != self.config.envs {
            return Err(PpoError::State(format!(
                "it has {} environments, not {}",
                state.envs.len(),
                self.config.envs
            )));
        }
        state.weights.load_into(&mut self.agent)?;
        (self.updates, self.adam) = (state.updates, state.adam);
        self.actors.iter_mut().try_for_each(|actor| actor.restore(&state.envs, self.agent.actions()))
    }
}
