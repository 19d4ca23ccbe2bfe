use std::ops::Range;
use std::sync::Arc;

use auxrl_aux::Balancer;
use auxrl_core::{ActionKind, Env, Metrics, VecEnv, seeds, split_evenly};
use auxrl_nn::{Adam, Weights};
use auxrl_train::{
    Agent, AgentOptimizer, Algorithm, Batch, Communicator, Distributed, EXPERT_LABEL, EnvState, Iteration,
    LossFn, Minibatch, Report, RewardScale, RolloutConfig, RolloutRequest, RolloutRunner, Runner, Stopwatch,
    TimeSpent, TrainError, diagnostics, in_pool,
};
use serde::{Deserialize, Serialize};

use crate::rollout::OnPolicy;
use crate::update::{objective, update};
use crate::{Frame, PpoConfig, PpoLoss, Rollout, advantage, ppo_loss};

/// About how many frames the heads' gradients are measured on.
const SAMPLE_FRAMES: usize = 256;

/// An agent, its optimiser and its environments. Training is [`Ppo::collect`] and [`Ppo::update`] in turn.
pub struct Ppo {
    pub agent: Agent,
    config: PpoConfig,
    loss: PpoLoss,
    optimizer: AgentOptimizer,
    runner: RolloutRunner,
    reward_scale: RewardScale,
    /// The standard deviation of the latest rollout's advantages, before normalisation.
    advantage_std: f32,
    updates: u64,
    time: TimeSpent,
}

/// All that it takes to continue training exactly, between an update and the next rollout.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PpoState {
    updates: u64,
    weights: Weights,
    adam: Adam,
    #[serde(default)]
    balancer: Balancer,
    #[serde(default)]
    reward_scale: RewardScale,
    envs: Vec<EnvState>,
}

impl Ppo {
    /// `make_env` makes each environment from its number.
    pub fn new(
        agent: Agent,
        make_env: impl Fn(usize) -> Box<dyn Env>,
        config: PpoConfig,
    ) -> Result<Self, TrainError> {
        config.check()?;
        let labels = Self::labels(&agent, &config);
        let make_env = |number: usize| {
            let mut env = make_env(config.partition.first + number);
            env.want_labels(&labels);
            env
        };
        let group = |envs: Range<usize>| Box::new(envs.map(make_env).collect::<Vec<_>>()) as Box<dyn VecEnv>;
        // Each group is small enough for its activations to stay in cache.
        let count = (config.envs / 128).next_power_of_two().max(config.shards.min(2));
        let groups = split_evenly(config.envs, count).into_iter().map(group).collect();
        Self::on_groups(agent, groups, config, 0)
    }

    /// On environments that are stepped together, by the thread that calls [`Ppo::collect`]. They must give the
    /// [`Ppo::labels`], each at least once within `patience` frames.
    pub fn on(
        agent: Agent,
        envs: Box<dyn VecEnv>,
        config: PpoConfig,
        patience: usize,
    ) -> Result<Self, TrainError> {
        config.check()?;
        Runner::check(&*envs, config.envs, config.settings.episode_cap > 0)?;
        Self::on_groups(agent, vec![envs], config, patience)
    }

    /// Trains on this loss in place of [`ppo_loss`].
    pub fn with_loss(self, loss: PpoLoss) -> Self {
        Self { loss, ..self }
    }

    /// The labels that the heads and the imitation loss read.
    pub fn labels<'a>(agent: &'a Agent, config: &PpoConfig) -> Vec<&'a str> {
        agent.labels().chain((config.settings.imitate > 0.0).then_some(EXPERT_LABEL)).collect()
    }

    fn on_groups(
        agent: Agent,
        groups: Vec<Box<dyn VecEnv>>,
        config: PpoConfig,
        patience: usize,
    ) -> Result<Self, TrainError> {
        let rollouts = RolloutConfig {
            seed: config.seed,
            steps: config.steps,
            first_env: config.partition.first,
            patience,
        };
        let runner = RolloutRunner::new(groups, &agent, rollouts)?;
        agent.check_repeats()?;
        if agent.action_kind != ActionKind::Choice && config.settings.imitate > 0.0 {
            return Err(TrainError::Settings("imitate needs actions that are one choice".into()));
        }
        Ok(Self {
            optimizer: AgentOptimizer::new(&agent, config.optimizer, config.shards),
            agent,
            config,
            loss: Arc::new(ppo_loss),
            runner,
            reward_scale: RewardScale::default(),
            advantage_std: 0.0,
            updates: 0,
            time: TimeSpent::default(),
        })
    }

    /// A rollout with its advantages. The update needs only the labels, so this does not run the heads.
    pub fn collect(&mut self) -> Result<Rollout, TrainError> {
        self.roll_out(false)
    }

    /// [`Ppo::collect`], with what the heads predicted while acting.
    pub fn collect_with_predictions(&mut self) -> Result<Rollout, TrainError> {
        self.roll_out(true)
    }

    fn roll_out(&mut self, with_predictions: bool) -> Result<Rollout, TrainError> {
        let config = &self.config;
        let request = RolloutRequest {
            number: self.updates,
            episode_cap: config.cap_at(self.updates),
            with_predictions,
        };
        let (mut rollout, time) = self.runner.collect(
            &self.agent,
            &OnPolicy { asks_expert: config.settings.imitate > 0.0 },
            request,
        )?;
        self.time += time;
        let mut watch = Stopwatch::start();
        if config.normalize_rewards {
            self.reward_scale.observe(
                &rollout.outcomes,
                config.steps,
                config.discount,
                &mut self.optimizer.communicator,
            );
        }
        advantage::estimate(
            &mut rollout,
            if config.normalize_rewards { self.reward_scale.scale() } else { 1.0 },
            config,
        );
        let moments = self.optimizer.pooled(advantage::moments(&rollout));
        advantage::normalize(&mut rollout, moments, config.settings.advantage_floor);
        self.advantage_std = moments.deviation() as f32;
        let waiting = self.optimizer.communicator.take_waiting();
        self.time += TimeSpent { acting: watch.lap() - waiting, waiting, ..TimeSpent::default() };
        Ok(rollout)
    }

    /// Learns from the latest rollout with the schedules at `progress`, from 0 to 1.
    pub fn update(&mut self, rollout: &Rollout, progress: f32) -> Result<Metrics, TrainError> {
        let mut watch = Stopwatch::start();
        let config = self.config;
        let loss = self.objective(progress);
        let learning_rate = self.optimizer.schedule(&mut self.agent, progress)?;
        let minibatches = config.partition.minibatches(
            config.envs,
            config.settings.epochs,
            config.settings.minibatches,
            config.seed,
            self.updates,
        )?;
        update(
            &mut self.agent,
            &mut self.optimizer,
            rollout,
            minibatches.chunks(config.settings.minibatches),
            &loss,
        )?;
        self.updates += 1;

        let optimized = self.optimizer.take_metrics(&self.agent);
        let mut metrics = optimized.losses.finish("ppo");
        metrics.extend(optimized.heads);
        metrics.extend(optimized.grad_norms.metrics("ppo"));
        metrics.insert("ppo/learning_rate".into(), learning_rate.into());
        metrics.extend(
            config.normalize_rewards.then(|| ("ppo/reward_scale".into(), self.reward_scale.scale().into())),
        );
        let waiting = optimized.waiting;
        self.time += TimeSpent { learning: watch.lap() - waiting, waiting, ..TimeSpent::default() };
        Ok(metrics)
    }

    fn objective(&self, progress: f32) -> impl LossFn<Frame> + use<> {
        objective(
            self.loss.clone(),
            self.config.coefficients(progress, self.advantage_std),
            self.config.settings.imitate > 0.0,
        )
    }

    /// Some of a rollout's sequences, and the agent as it will be once its heads have adapted to the rollout.
    fn sample(&self, rollout: &Rollout) -> (Agent, Batch<Frame>) {
        let PpoConfig { seed, envs, steps, settings, .. } = self.config;
        let mut agent = self.agent.clone();
        agent.aux.adapt_all(rollout);
        let count = (SAMPLE_FRAMES / steps).clamp(1, envs.div_ceil(settings.minibatches));
        let stream = &mut seeds::stream(seed, "diagnostics", &[self.updates]);
        (agent, rollout.selection(rand::seq::index::sample(stream, envs, count).into_vec()).whole())
    }

    /// The size of these heads' gradients on the network, and their cosines with PPO's, on a sample of a rollout
    /// that has not yet been learnt from. It changes nothing. A detached head has no such gradient.
    pub fn diagnose(&self, rollout: &Rollout, progress: f32, heads: Range<usize>) -> Metrics {
        let Some(heads) = diagnostics::attached(self.agent.aux.specs(), heads) else { return Metrics::new() };
        let (agent, sample) = self.sample(rollout);
        self.optimizer.diagnose(&agent, &sample, &heads, &self.objective(progress), "ppo", progress)
    }
}

impl Algorithm for Ppo {
    type State = PpoState;

    fn agent(&self) -> &Agent {
        &self.agent
    }

    fn frames(&self) -> u64 {
        self.updates * self.config.frames_per_update()
    }

    fn advance(
        &mut self,
        Iteration { progress, diagnosed, pool, .. }: Iteration,
    ) -> Result<Report, TrainError> {
        let mut watch = Stopwatch::start();
        let rollout = self.collect()?;
        let collecting_seconds = watch.lap();
        let metrics = in_pool(pool, || {
            let mut metrics = self.diagnose(&rollout, progress, diagnosed);
            watch.lap();
            metrics.extend(self.update(&rollout, progress)?);
            Ok::<_, TrainError>(metrics)
        })?;
        let learning_seconds = watch.lap();
        let time = std::mem::take(&mut self.time);
        Ok(Report { metrics, episodes: rollout.episodes, collecting_seconds, learning_seconds, time })
    }

    fn weights(&self) -> Weights {
        let mut weights = Weights::of(&self.agent);
        if self.config.normalize_rewards {
            self.reward_scale.add_to(&mut weights);
        }
        weights
    }

    fn load(&mut self, weights: &Weights) -> Result<(), TrainError> {
        self.reward_scale.load(weights);
        Ok(weights.load_into(&mut self.agent)?)
    }

    fn state(&mut self) -> Result<PpoState, TrainError> {
        Ok(PpoState {
            updates: self.updates,
            weights: self.weights(),
            adam: self.optimizer.module.adam().clone(),
            balancer: self.optimizer.balancer.clone(),
            reward_scale: self.reward_scale.gathered(&mut self.optimizer.communicator),
            envs: self.optimizer.communicator.gather(self.runner.states()),
        })
    }

    fn restore(&mut self, state: PpoState) -> Result<(), TrainError> {
        let PpoConfig { partition, envs, .. } = self.config;
        self.load(&state.weights)?;
        self.optimizer.module.restore(state.adam, &state.weights)?;
        self.optimizer.balancer = state.balancer;
        self.updates = state.updates;
        self.reward_scale = state.reward_scale.kept(partition, envs);
        self.runner.restore(&partition.keep(state.envs, envs), state.updates > 0)
    }
}

impl Distributed for Ppo {
    fn communicator(&mut self) -> &mut Communicator {
        &mut self.optimizer.communicator
    }

    fn frames_per_iteration(&self) -> u64 {
        self.config.frames_per_update()
    }
}
