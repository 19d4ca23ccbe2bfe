use std::ops::Range;

use auxrl_agent::{
    Agent, Algorithm, EXPERT_LABEL, EnvState, Pulls, Report, RewardScale, Runner, Sample, Stopwatch, Team,
    Teammate, TimeSpent, TrainError, Turn, in_pool,
};
use auxrl_aux::Balancer;
use auxrl_core::{ActionKind, Env, Metrics, VecEnv, seeds, split_evenly};
use auxrl_nn::parallel::{self, Sharing};
use auxrl_nn::{Adam, Differentiator, Network, Weights};
use serde::{Deserialize, Serialize};

use crate::actor::Actor;
use crate::advantage::Normalizer;
use crate::objective::Objective;
use crate::update::{minibatches, update};
use crate::{PpoConfig, Rollout};

/// About how many frames the heads' gradients are measured on.
const SAMPLE: usize = 256;

/// An agent, its optimiser and its environments. Training is [`Ppo::collect`] and [`Ppo::update`] in turn.
pub struct Ppo<N: Network> {
    pub agent: Agent<N>,
    config: PpoConfig,
    differentiator: Differentiator,
    adam: Adam,
    balancer: Balancer,
    reward_scale: RewardScale,
    actors: Vec<Actor>,
    team: Team,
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

impl<N: Network> Ppo<N> {
    /// `make_env` makes each environment from its number.
    pub fn new(
        agent: Agent<N>,
        make_env: impl Fn(usize) -> Box<dyn Env>,
        config: PpoConfig,
    ) -> Result<Self, TrainError> {
        config.check()?;
        let labels = Self::labels(&agent, &config);
        let make_env = |number: usize| {
            let mut env = make_env(number);
            env.want_labels(&labels);
            env
        };
        let actor = |envs: Range<usize>| {
            let first = config.share.first + envs.start;
            let envs: Vec<_> = (first..first + envs.len()).map(make_env).collect();
            Actor::new(Box::new(envs), first, &agent, &config, 0)
        };
        // Each group is small enough for its activations to stay in cache.
        let groups = (config.envs / 128).next_power_of_two().max(config.shards.min(2));
        let actors = split_evenly(config.envs, groups).into_iter().map(actor).collect::<Result<_, _>>()?;
        Self::with_actors(agent, actors, config)
    }

    /// On environments that are stepped together, by the thread that calls [`Ppo::collect`]. They must give the
    /// [`Ppo::labels`], each at least once within `patience` frames.
    pub fn on(
        agent: Agent<N>,
        envs: Box<dyn VecEnv>,
        config: PpoConfig,
        patience: usize,
    ) -> Result<Self, TrainError> {
        config.check()?;
        Runner::check(&*envs, config.envs, config.episode_cap.is_some())?;
        let actors = vec![Actor::new(envs, config.share.first, &agent, &config, patience)?];
        Self::with_actors(agent, actors, config)
    }

    /// Those that training reads.
    pub fn labels<'a>(agent: &'a Agent<N>, config: &PpoConfig) -> Vec<&'a str> {
        agent.labels().chain((config.imitate > 0.0).then_some(EXPERT_LABEL)).collect()
    }

    fn with_actors(agent: Agent<N>, actors: Vec<Actor>, config: PpoConfig) -> Result<Self, TrainError> {
        agent.check_repeats()?;
        if agent.action_kind != ActionKind::Choice && config.imitate > 0.0 {
            return Err(TrainError::Settings("imitate needs actions that are one choice".into()));
        }
        Ok(Self {
            differentiator: Differentiator::new(&agent, N::ALL_FUSED),
            agent,
            config,
            adam: Adam::new(config.descent.adam_epsilon),
            balancer: Balancer::default(),
            reward_scale: RewardScale::default(),
            actors,
            team: Team::default(),
            updates: 0,
            time: TimeSpent::default(),
        })
    }

    /// The update needs only the labels, so this does not run the heads.
    pub fn collect(&mut self) -> Result<Rollout, TrainError> {
        self.roll_out(false)
    }

    /// The same rollout, with what the heads predicted while acting.
    pub fn collect_with_predictions(&mut self) -> Result<Rollout, TrainError> {
        self.roll_out(true)
    }

    fn roll_out(&mut self, predict: bool) -> Result<Rollout, TrainError> {
        let mut watch = Stopwatch::start();
        let collect = |actor: &mut Actor| actor.collect(&self.agent, self.updates, predict);
        let (parts, Sharing { threads, idle: waiting }) =
            parallel::map(self.actors.iter_mut().collect(), collect);
        let (mut rollouts, mut outcomes, mut cuts, mut last_values, mut times) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for part in parts {
            let part = part?;
            rollouts.push(part.rollout);
            cuts.extend(part.cuts.into_iter().map(|(row, value)| (outcomes.len() + row, value)));
            outcomes.extend(part.outcomes);
            last_values.extend(part.last_values);
            times.push(part.time);
        }
        let mut rollout = Rollout::join(rollouts);
        if self.config.normalize_rewards {
            self.reward_scale.observe(&outcomes, self.config.steps, self.config.discount, &mut self.team);
            let scale = self.reward_scale.scale();
            rollout.frames.iter_mut().for_each(|frame| frame.reward /= scale);
        }
        cuts.into_iter().for_each(|(row, value)| rollout.frames[row].reward += self.config.discount * value);
        rollout.estimate_advantages(last_values.into_iter(), &self.config);
        let mean = |part: fn(&TimeSpent) -> f64| times.iter().map(part).sum::<f64>() / threads as f64;
        let (stepping, labels) = (mean(|time| time.stepping), mean(|time| time.labels));
        let waiting = waiting + self.team.take_waiting();
        let acting = watch.lap() - stepping - labels - waiting;
        self.time += TimeSpent { stepping, labels, acting, learning: 0.0, waiting };
        Ok(rollout)
    }

    /// Learns from the latest rollout with the schedules at `progress`, from 0 to 1.
    pub fn update(&mut self, rollout: &Rollout, progress: f32) -> Result<Metrics, TrainError> {
        let mut watch = Stopwatch::start();
        if let Some(heads) =
            Pulls::to_balance(self.agent.aux.specs(), self.frames(), self.config.frames_per_update())
        {
            self.pulls(rollout, &heads, progress).balance(&mut self.balancer, &mut self.team);
        }
        let minibatches = minibatches(&self.config, self.updates)?;
        let schedules = (progress, self.balancer.coefficients(self.agent.aux.specs(), progress));
        let (mut metrics, waiting) = update(
            &mut self.agent,
            (&self.differentiator, &mut self.adam, &mut self.team),
            rollout,
            minibatches,
            schedules,
            &self.config,
        )?;
        if self.config.normalize_rewards {
            metrics.insert("ppo/reward_scale".into(), self.reward_scale.scale().into());
        }
        self.updates += 1;
        self.time += TimeSpent { learning: watch.lap() - waiting, waiting, ..TimeSpent::default() };
        Ok(metrics)
    }

    fn pulls(&self, rollout: &Rollout, heads: &[usize], progress: f32) -> Pulls {
        let (mut agent, config) = (self.agent.clone(), &self.config);
        agent.aux.adapt(&rollout.labels);
        let count = (SAMPLE / config.steps).clamp(1, config.envs.div_ceil(config.minibatches));
        let stream = &mut seeds::stream(config.seed, "diagnostics", &[self.updates]);
        let envs = rand::seq::index::sample(stream, config.envs, count).into_vec();
        let (totals, advantages) = (rollout.totals(&envs), Normalizer::moments(&rollout.frames));
        let batch = rollout.select(&envs, &totals);
        let sample = Sample { input: batch.sequences(), memory: &batch.memory, labels: &batch.labels };
        Pulls::measure(&agent, &self.differentiator, sample, heads, |agent, outputs| {
            Objective::new(config, progress, advantages).losses(agent, outputs, &batch, totals[0])
        })
    }

    /// The size of these heads' gradients on the network, and their cosines with PPO's, on a sample of a rollout
    /// that has not yet been learnt from. It changes nothing. A detached head has no such gradient.
    pub fn diagnose(&self, rollout: &Rollout, progress: f32, heads: Range<usize>) -> Metrics {
        let specs = self.agent.aux.specs();
        let Some(heads) = Pulls::attached(specs, heads) else { return Metrics::new() };
        self.pulls(rollout, &heads, progress).metrics("ppo", &self.balancer.coefficients(specs, progress))
    }
}

impl<N: Network> Algorithm for Ppo<N> {
    type Network = N;
    type State = PpoState;

    fn agent(&self) -> &Agent<N> {
        &self.agent
    }

    fn frames(&self) -> u64 {
        self.updates * self.config.frames_per_update()
    }

    fn advance(&mut self, Turn { progress, diagnosed, pool, .. }: Turn) -> Result<Report, TrainError> {
        let mut watch = Stopwatch::start();
        let (rollout, collecting_seconds) = (self.collect()?, watch.lap());
        let (metrics, learning_seconds) = in_pool(pool, || {
            let mut metrics = self.diagnose(&rollout, progress, diagnosed);
            watch.lap();
            metrics.extend(self.update(&rollout, progress)?);
            Ok::<_, TrainError>((metrics, watch.lap()))
        })?;
        let (episodes, time) = (rollout.episodes, std::mem::take(&mut self.time));
        Ok(Report { metrics, episodes, collecting_seconds, learning_seconds, time })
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
            adam: self.adam.clone(),
            balancer: self.balancer.clone(),
            reward_scale: self.reward_scale.gathered(&mut self.team),
            envs: self.team.gather(self.actors.iter().flat_map(|actor| actor.runner.states()).collect()),
        })
    }

    fn restore(&mut self, state: PpoState) -> Result<(), TrainError> {
        let PpoConfig { share, envs, .. } = self.config;
        self.load(&state.weights)?;
        state.adam.check(&state.weights)?;
        (self.updates, self.adam, self.balancer) = (state.updates, state.adam, state.balancer);
        self.reward_scale = state.reward_scale.kept(share, envs);
        let states = share.keep(state.envs, envs);
        let states = &mut states.as_slice();
        self.actors.iter_mut().try_for_each(|actor| actor.runner.restore(states, state.updates > 0))
    }
}

impl<N: Network> Teammate for Ppo<N> {
    fn team(&mut self) -> &mut Team {
        &mut self.team
    }

    fn frames_per_turn(&self) -> u64 {
        self.config.frames_per_update()
    }
}
