use std::ops::Range;

use auxrl_agent::{
    Agent, Algorithm, EnvState, Pulls, Report, RewardScale, Runner, Sample, Stopwatch, Team, Teammate,
    TrainError, Turn, in_pool,
};
use auxrl_aux::{Balancer, ExtraInfoCollector, SupervisedLossUpdater};
use auxrl_core::{ActionKind, Metrics, VecEnv, seeds};
use auxrl_nn::{Adam, Critic, Network, NetworkConfig, Weights, init, trainable_count};
use burn::module::Module;
use serde::{Deserialize, Serialize};

use crate::RdpgConfig;
use crate::actor::{Rollout, collect};
use crate::replay::{Replay, Track};
use crate::update::{CRITIC, Learner, Networks, Tally, blank_memory};

/// An actor with any heads, a critic, their targets, their environments and the replay.
pub struct Rdpg<N: Network> {
    config: RdpgConfig,
    learner: Learner<N>,
    balancer: Balancer,
    reward_scale: RewardScale,
    runner: Runner,
    collector: ExtraInfoCollector,
    replay: Replay,
    updates: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RdpgState {
    updates: u64,
    weights: Weights,
    targets: Weights,
    optimizers: [Adam; 2],
    balancer: Balancer,
    reward_scale: RewardScale,
    envs: Vec<EnvState>,
    replay: Vec<Track>,
}

impl<N: Network> Rdpg<N> {
    /// The critic is built from `network`. `envs` must give each head's label at least once within `patience` frames.
    pub fn new(
        actor: Agent<N>,
        network: &NetworkConfig,
        envs: Box<dyn VecEnv>,
        config: RdpgConfig,
        patience: usize,
    ) -> Result<Self, TrainError> {
        config.check()?;
        Runner::check(&*envs, config.envs, false)?;
        let (spec, mut actor) = (envs.spec(), actor.deterministic());
        if spec.action_kind != ActionKind::Numbers {
            return Err(TrainError::Settings(
                "rdpg needs actions that are numbers, and these are choices".into(),
            ));
        }
        actor.check_repeats()?;
        let stream = &mut seeds::stream(config.seed, "critic", &[]);
        let mut critic = Critic::new(network, spec.observation, spec.actions, stream);
        for layer in [&mut actor.actor_critic, &mut critic.value] {
            let [rows, columns] = layer.weight.dims();
            layer.weight = init::parameter(init::uniform(rows, columns, config.output_range, stream)).valid();
        }
        // The new layers are on the default device.
        let device = actor.network.devices().remove(0);
        let (actor, critic) = (actor.to_device(&device), critic.to_device(&device));
        let heads = actor.aux.specs();
        Ok(Self {
            collector: ExtraInfoCollector::new(heads, config.steps, config.envs)
                .numbered_from(config.share.first)
                .with_patience(patience),
            replay: Replay::new(&spec, heads, &config),
            runner: Runner::new(envs, config.share.first, &actor, config.seed)?,
            learner: Learner::new(Networks { actor, critic }, &config),
            balancer: Balancer::default(),
            reward_scale: RewardScale::default(),
            config,
            updates: 0,
        })
    }

    /// Keeps a rollout, and moves the normalisers by it.
    fn remember(&mut self, rollout: &Rollout) {
        self.replay.add(rollout);
        let Learner { networks, targets, team, .. } = &mut self.learner;
        if self.config.normalize_rewards {
            self.reward_scale.observe(&rollout.outcomes, self.config.steps, self.config.discount, team);
        }
        team.adapt("", &mut networks.actor, |actor| {
            actor.aux.adapt(&rollout.labels);
            actor.network.adapt(&rollout.observations);
        });
        team.adapt(CRITIC, &mut networks.critic, |critic| critic.adapt(&rollout.observations));
        targets.follow(networks, 0.0);
    }

    fn pulls(&self, heads: &[usize]) -> Pulls {
        let stream = &mut seeds::stream(self.config.seed, "diagnostics", &[self.updates]);
        let (batch, Networks { actor, critic }) =
            (self.replay.sample(self.config.batch, &self.config, stream), &self.learner.networks);
        let (input, memory) = (batch.sequences(), &blank_memory(actor, &batch));
        let (history, sample) =
            (critic.history(input, &batch.actions), Sample { input, memory, labels: &batch.labels });
        Pulls::measure(actor, &self.learner.differentiators[0], sample, heads, |actor, outputs| {
            let mut tally = Tally::new(SupervisedLossUpdater::new(actor.aux.specs()));
            vec![tally.actor_loss(actor, outputs, (critic, &history), &batch)]
        })
    }

    /// Gives the figures to log, and the seconds that a thread spent waiting for the others.
    fn update(&mut self, progress: f32, diagnosed: Range<usize>) -> Result<(Metrics, f64), TrainError> {
        let (config, specs) = (self.config, self.agent().aux.specs().clone());
        if let Some(heads) = Pulls::to_balance(&specs, self.frames(), config.frames_per_update()) {
            self.pulls(&heads).balance(&mut self.balancer, &mut self.learner.team);
        }
        let (coefficients, mut updater) =
            (self.balancer.coefficients(&specs, progress), SupervisedLossUpdater::new(&specs));
        let diagnoses =
            Pulls::attached(&specs, diagnosed).map(|heads| self.pulls(&heads).metrics("rdpg", &coefficients));
        updater.set_coefficients(coefficients);
        let (mut tallies, mut waiting) = (vec![Tally::new(updater); config.shards], 0.0);
        let (rate, scale) = (config.descent.rate(progress), self.reward_scale.scale());
        let Learner { networks, team, .. } = &mut self.learner;
        team.pull("", &mut networks.actor).and_then(|()| team.pull(CRITIC, &mut networks.critic))?;
        // The first environment's number tells trainers apart.
        let indices = [self.updates, config.share.first as u64];
        let stream = &mut seeds::stream(config.seed, "replay", &indices[..1 + usize::from(indices[1] > 0)]);
        for _ in 0..config.minibatches {
            let mut minibatch = self.replay.sample(config.batch, &config, stream);
            minibatch.totals = self.learner.team.sum(minibatch.totals);
            waiting += self.learner.step(&minibatch, &mut tallies, (rate, scale), &config)?;
        }
        let mut metrics = Tally::metrics(tallies, config.minibatches);
        metrics.extend(diagnoses.unwrap_or_default());
        metrics.insert("rdpg/learning_rate".into(), rate.into());
        metrics.extend(config.normalize_rewards.then(|| ("rdpg/reward_scale".into(), scale.into())));
        Ok((metrics, waiting))
    }
}

impl<N: Network> Algorithm for Rdpg<N> {
    type Network = N;
    type State = RdpgState;

    fn agent(&self) -> &Agent<N> {
        &self.learner.networks.actor
    }

    fn frames(&self) -> u64 {
        self.updates * self.config.frames_per_update()
    }

    fn advance(&mut self, Turn { progress, diagnosed, pool, .. }: Turn) -> Result<Report, TrainError> {
        let (mut watch, actor) = (Stopwatch::start(), &self.learner.networks.actor);
        let (rollout, mut time) =
            collect(&mut self.runner, &mut self.collector, actor, self.updates, &self.config)?;
        let collecting_seconds = watch.lap();
        self.remember(&rollout);
        let (metrics, waiting) = match self.frames() + self.config.frames_per_update() < self.config.warmup {
            true => Default::default(),
            false => in_pool(pool, || self.update(progress, diagnosed))?,
        };
        let learning_seconds = watch.lap();
        (time.learning, time.waiting, self.updates) = (learning_seconds - waiting, waiting, self.updates + 1);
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
        Ok(RdpgState {
            updates: self.updates,
            weights: self.weights(),
            targets: self.learner.targets.weights(),
            optimizers: self.learner.optimizers.clone(),
            balancer: self.balancer.clone(),
            reward_scale: self.reward_scale.gathered(&mut self.learner.team),
            envs: self.learner.team.gather(self.runner.states().collect()),
            replay: self.learner.team.gather(self.replay.tracks.clone()),
        })
    }

    fn restore(&mut self, state: RdpgState) -> Result<(), TrainError> {
        self.learner.networks.load(&state.weights)?;
        self.learner.targets.load(&state.targets)?;
        let [of_actor, of_critic] = &state.optimizers;
        of_actor.check(&state.weights).and(of_critic.check(&state.weights.part(CRITIC)))?;
        let RdpgConfig { share, envs, .. } = self.config;
        (self.updates, self.learner.optimizers, self.balancer) =
            (state.updates, state.optimizers, state.balancer);
        self.replay.restore(share.keep(state.replay, envs))?;
        self.reward_scale = state.reward_scale.kept(share, envs);
        self.runner.restore(&mut share.keep(state.envs, envs).as_slice(), state.updates > 0)
    }
}

impl<N: Network> Teammate for Rdpg<N> {
    fn team(&mut self) -> &mut Team {
        &mut self.learner.team
    }

    fn frames_per_turn(&self) -> u64 {
        self.config.frames_per_update()
    }
}
