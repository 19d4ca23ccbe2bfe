use std::ops::Range;

use auxrl_aux::Balancer;
use auxrl_core::{ActionKind, Metrics, VecEnv, seeds};
use auxrl_nn::{
    Adam, Critic, Linear, NetworkConfig, NetworkParts, Plugged, ValueHead, Weights, init, trainable_count,
};
use auxrl_train::{
    Agent, Algorithm, Batch, Communicator, Distributed, EnvState, Forward, Iteration, LossFn, Report,
    RewardScale, RolloutConfig, RolloutRequest, RolloutRunner, Runner, Stopwatch, TrainError, diagnostics,
    in_pool,
};
use burn::module::Module;
use serde::{Deserialize, Serialize};

use crate::RdpgConfig;
use crate::exploration::{Exploration, Rollout};
use crate::loss::actor_loss;
use crate::replay::{Frame, Replay, Track};
use crate::update::{CRITIC, Learner, Networks};

/// An actor, a critic, their target networks and optimisers, replay, and the environments.
pub struct Rdpg {
    config: RdpgConfig,
    learner: Learner,
    reward_scale: RewardScale,
    runner: RolloutRunner,
    replay: Replay,
    updates: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RdpgState {
    updates: u64,
    weights: Weights,
    targets: Weights,
    /// The actor's, and the critic's.
    optimizers: [Adam; 2],
    balancer: Balancer,
    reward_scale: RewardScale,
    envs: Vec<EnvState>,
    replay: Vec<Track>,
}

/// What the critic is built from.
pub struct CriticConfig {
    pub network: NetworkConfig,
    pub parts: NetworkParts,
    /// By default, a linear layer.
    pub q_head: Option<Plugged<dyn ValueHead>>,
}

impl Rdpg {
    /// The `actor` acts by the mode of its distribution. `envs` must give each head's label at least once within `patience`
    /// frames.
    pub fn new(
        mut actor: Agent,
        critic: CriticConfig,
        envs: Box<dyn VecEnv>,
        config: RdpgConfig,
        patience: usize,
    ) -> Result<Self, TrainError> {
        config.check()?;
        Runner::check(&*envs, config.envs, false)?;
        let spec = envs.spec();
        if spec.action_kind != ActionKind::Numbers {
            return Err(TrainError::Settings(
                "rdpg needs actions that are numbers, and these are choices".into(),
            ));
        }
        actor.check_repeats()?;
        let CriticConfig { network, parts, q_head } = critic;
        let stream = &mut seeds::stream(config.seed, "critic", &[]);
        let mut critic = Critic::new(&network, parts, spec.observation, spec.actions, stream);
        let mut small_weights = |[rows, columns]: [usize; 2]| {
            init::parameter(init::uniform(rows, columns, config.settings.output_range, stream))
        };
        actor.actor_critic.weight = small_weights(actor.actor_critic.weight.dims()).valid();
        let weight = small_weights([network.width, 1]);
        let linear = Linear { weight, ..Linear::new(network.width, 1, 0.0, stream) };
        critic.value = q_head.unwrap_or(Plugged(Box::new(linear))).valid();
        // The new layers are on the default device.
        let device = actor.network.devices().remove(0);
        let networks = Networks { actor: actor.to_device(&device), critic: critic.to_device(&device) };
        let rollouts = RolloutConfig {
            seed: config.seed,
            steps: config.steps,
            first_env: config.partition.first,
            patience,
        };
        Ok(Self {
            replay: Replay::new(
                &spec,
                networks.actor.aux.specs(),
                networks.actor.inputs.values(),
                networks.actor.network.hidden_size(),
                &config,
            ),
            runner: RolloutRunner::new(vec![envs], &networks.actor, rollouts)?,
            learner: Learner::new(networks, &config),
            reward_scale: RewardScale::default(),
            config,
            updates: 0,
        })
    }

    /// Adds a rollout to replay, and moves the normalisers by it.
    fn store(&mut self, rollout: &Rollout) {
        self.replay.add(rollout);
        let Learner { networks, targets, actor_optimizer: optimizer, .. } = &mut self.learner;
        if self.config.normalize_rewards {
            self.reward_scale.observe(
                &rollout.outcomes,
                self.config.steps,
                self.config.discount,
                &mut optimizer.communicator,
            );
        }
        optimizer.adapt_heads(&mut networks.actor, rollout);
        optimizer.assess(&networks.actor, rollout);
        optimizer.adapt_network(&mut networks.actor, &rollout.observations);
        optimizer
            .communicator
            .adapt(CRITIC, &mut networks.critic, |critic| critic.adapt(&rollout.observations));
        // The target networks take the normalisers, and nothing else.
        targets.polyak_update(networks, 0.0);
    }

    /// Sequences to measure the heads' gradients on, and the actor's loss on them.
    fn diagnostic_sample(&self) -> (Batch<Frame>, impl LossFn<Frame> + use<>) {
        let stream = &mut seeds::stream(self.config.seed, "diagnostics", &[self.updates]);
        let sample = self.replay.sample(self.config.settings.batch, &self.config, stream);
        let critic = self.learner.networks.critic.clone();
        let history = critic.history(sample.sequences(), &sample.actions);
        (sample, move |actor: &Agent, forward: &Forward, batch: &Batch<Frame>| {
            actor_loss(actor, forward, &critic, &history, batch)
        })
    }

    /// Gives the metrics to log, and the seconds that a thread spent waiting for the others.
    fn update(&mut self, progress: f32, diagnosed: Range<usize>) -> Result<(Metrics, f64), TrainError> {
        let config = self.config;
        let specs = self.agent().aux.specs().clone();
        let diagnoses = diagnostics::attached(&specs, diagnosed).map(|heads| {
            let (sample, loss) = self.diagnostic_sample();
            self.learner.actor_optimizer.diagnose(self.agent(), &sample, &heads, &loss, "rdpg", progress)
        });
        let Learner { networks, actor_optimizer, .. } = &mut self.learner;
        actor_optimizer.schedule(&mut networks.actor, progress)?;
        actor_optimizer.communicator.pull(CRITIC, &mut networks.critic)?;
        let learning_rate = config.optimizer.rate(progress);
        let reward_scale = self.reward_scale.scale();
        // The first environment's number tells trainers apart.
        let indices = [self.updates, config.partition.first as u64];
        let stream = &mut seeds::stream(config.seed, "replay", &indices[..1 + usize::from(indices[1] > 0)]);
        for _ in 0..config.settings.minibatches {
            self.learner.step(
                &self.replay.sample(config.settings.batch, &config, stream),
                learning_rate,
                reward_scale,
                &config,
            )?;
        }
        let (mut metrics, waiting) = self.learner.take_metrics();
        metrics.extend(diagnoses.unwrap_or_default());
        metrics.insert("rdpg/learning_rate".into(), learning_rate.into());
        metrics.extend(config.normalize_rewards.then(|| ("rdpg/reward_scale".into(), reward_scale.into())));
        Ok((metrics, waiting))
    }
}

impl Algorithm for Rdpg {
    type State = RdpgState;

    fn agent(&self) -> &Agent {
        &self.learner.networks.actor
    }

    fn frames(&self) -> u64 {
        self.updates * self.config.frames_per_update()
    }

    fn advance(
        &mut self,
        Iteration { progress, diagnosed, pool, .. }: Iteration,
    ) -> Result<Report, TrainError> {
        let mut watch = Stopwatch::start();
        let exploration = if self.frames() < self.config.settings.warmup {
            Exploration::Random
        } else {
            Exploration::Noisy(self.config.settings.noise)
        };
        let request =
            RolloutRequest { number: self.updates, episode_cap: usize::MAX, with_predictions: false };
        let (rollout, mut time) = self.runner.collect(&self.learner.networks.actor, &exploration, request)?;
        let collecting_seconds = watch.lap();
        self.store(&rollout);
        let (metrics, waiting) =
            match self.frames() + self.config.frames_per_update() < self.config.settings.warmup {
                true => Default::default(),
                false => in_pool(pool, || self.update(progress, diagnosed))?,
            };
        let learning_seconds = watch.lap();
        time.learning = learning_seconds - waiting;
        time.waiting += waiting;
        self.updates += 1;
        Ok(Report { metrics, episodes: rollout.episodes, collecting_seconds, learning_seconds, time })
    }

    fn weights(&self) -> Weights {
        let mut weights = self.learner.networks.weights();
        if self.config.normalize_rewards {
            self.reward_scale.add_to(&mut weights);
        }
        weights
    }

    fn parameters(&self) -> usize {
        trainable_count(self.agent()) + trainable_count(&self.learner.networks.critic)
    }

    fn load(&mut self, weights: &Weights) -> Result<(), TrainError> {
        self.reward_scale.load(weights);
        self.learner.networks.load(weights)?;
        self.learner.targets.load(weights)
    }

    fn state(&mut self) -> Result<RdpgState, TrainError> {
        let weights = self.weights();
        let Learner { targets, actor_optimizer, critic_optimizer, .. } = &mut self.learner;
        Ok(RdpgState {
            updates: self.updates,
            weights,
            targets: targets.weights(),
            optimizers: [&actor_optimizer.module, critic_optimizer].map(|optimizer| optimizer.adam().clone()),
            balancer: actor_optimizer.balancer.clone(),
            reward_scale: self.reward_scale.gathered(&mut actor_optimizer.communicator),
            envs: actor_optimizer.communicator.gather(self.runner.states()),
            replay: actor_optimizer.communicator.gather(self.replay.tracks.clone()),
        })
    }

    fn restore(&mut self, state: RdpgState) -> Result<(), TrainError> {
        let RdpgConfig { partition, envs, .. } = self.config;
        let learner = &mut self.learner;
        learner.networks.load(&state.weights)?;
        learner.targets.load(&state.targets)?;
        let [of_actor, of_critic] = state.optimizers;
        learner.actor_optimizer.module.restore(of_actor, &state.weights)?;
        learner.critic_optimizer.restore(of_critic, &state.weights)?;
        learner.actor_optimizer.balancer = state.balancer;
        self.updates = state.updates;
        self.replay.restore(partition.keep(state.replay, envs))?;
        self.reward_scale = state.reward_scale.kept(partition, envs);
        self.runner.restore(&partition.keep(state.envs, envs), state.updates > 0)
    }
}

impl Distributed for Rdpg {
    fn communicator(&mut self) -> &mut Communicator {
        &mut self.learner.actor_optimizer.communicator
    }

    fn frames_per_iteration(&self) -> u64 {
        self.config.frames_per_update()
    }
}
