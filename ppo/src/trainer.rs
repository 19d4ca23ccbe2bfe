use std::ops::Range;

use auxrl_aux::Balancer;
use auxrl_core::{ActionKind, Control, Env, Metrics, VecEnv, split_evenly};
use auxrl_nn::parallel::{self, Sharing};
use auxrl_nn::{Adam, Differentiator, Network, Weights};
use serde::{Deserialize, Serialize};

use crate::actor::{Actor, EnvState};
use crate::diagnose::{Pulls, pulls};
use crate::reward_scale::RewardScale;
use crate::time::{Stopwatch, TimeSpent};
use crate::update::{minibatches, update};
use crate::{Agent, EXPERT_LABEL, PpoConfig, PpoError, Rollout};

/// The frames between two measurements for `auto` weights.
const BALANCE_EVERY: u64 = 16_384;

/// An agent, its optimiser and its environments. Training is [`Ppo::collect`] and [`Ppo::update`] in turn.
pub struct Ppo<N: Network> {
    pub agent: Agent<N>,
    config: PpoConfig,
    differentiator: Differentiator,
    adam: Adam,
    balancer: Balancer,
    reward_scale: RewardScale,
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
    ) -> Result<Self, PpoError> {
        config.check()?;
        let labels = Self::labels(&agent, &config);
        let make_env = |number: usize| {
            let mut env = make_env(number);
            env.want_labels(&labels);
            env
        };
        let actor = |envs: Range<usize>| {
            let (first, envs): (_, Vec<_>) = (envs.start, envs.map(make_env).collect());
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
    ) -> Result<Self, PpoError> {
        config.check()?;
        let refuse = |problem: String| Err(PpoError::Sizes(problem));
        if envs.count() != config.envs {
            return refuse(format!(
                "envs is {}, and the vector environment has {}",
                config.envs,
                envs.count()
            ));
        }
        if config.episode_cap.is_some() && matches!(envs.control(), Control::Lockstep { .. }) {
            return refuse("episode_cap cannot cut the episodes of a vector environment".into());
        }
        let actors = vec![Actor::new(envs, 0, &agent, &config, patience)?];
        Self::with_actors(agent, actors, config)
    }

    /// Those that training reads.
    pub fn labels<'a>(agent: &'a Agent<N>, config: &PpoConfig) -> Vec<&'a str> {
        let heads = agent.aux.specs().iter().map(|head| head.name.as_str());
        heads.chain((config.imitate > 0.0).then_some(EXPERT_LABEL)).collect()
    }

    fn with_actors(agent: Agent<N>, actors: Vec<Actor>, config: PpoConfig) -> Result<Self, PpoError> {
        if agent.action_kind != ActionKind::Choice && (config.imitate > 0.0 || agent.repeat_penalty.is_some())
        {
            return Err(PpoError::Sizes(
                "imitate and repeat_penalty need actions that are one choice".into(),
            ));
        }
        Ok(Self {
            differentiator: Differentiator::new(&agent, N::ALL_FUSED),
            agent,
            config,
            adam: Adam::new(config.adam_epsilon),
            balancer: Balancer::default(),
            reward_scale: RewardScale::default(),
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
        let mut watch = Stopwatch::start();
        let collect = |actor: &mut Actor| actor.collect(&self.agent, self.updates, predict);
        let (parts, Sharing { threads, idle: waiting }) =
            parallel::map(self.actors.iter_mut().collect(), collect);
        let (mut rollouts, mut cuts, mut last_values, mut times) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for part in parts {
            let part = part?;
            rollouts.push(part.rollout);
            cuts.extend(part.cuts);
            last_values.extend(part.last_values);
            times.push(part.time);
        }
        let mut rollout = Rollout::join(rollouts);
        if self.config.normalize_rewards {
            self.reward_scale.apply(&mut rollout.frames, self.config.steps, self.config.discount);
        }
        cuts.into_iter().for_each(|(row, value)| rollout.frames[row].reward += self.config.discount * value);
        rollout.estimate_advantages(last_values.into_iter(), &self.config);
        let mean = |part: fn(&TimeSpent) -> f64| times.iter().map(part).sum::<f64>() / threads as f64;
        let (stepping, labels) = (mean(|time| time.stepping), mean(|time| time.labels));
        let acting = watch.lap() - stepping - labels - waiting;
        self.time += TimeSpent { stepping, labels, acting, learning: 0.0, waiting };
        Ok(rollout)
    }

    /// Learns from the latest rollout with the schedules at `progress`, from 0 to 1.
    pub fn update(&mut self, rollout: &Rollout, progress: f32) -> Result<Metrics, PpoError> {
        let mut watch = Stopwatch::start();
        self.balance(rollout, progress);
        let minibatches = minibatches(&self.config, self.updates);
        let schedules = (progress, self.balancer.coefficients(self.agent.aux.specs(), progress));
        let (mut metrics, waiting) = update(
            &mut self.agent,
            (&self.differentiator, &mut self.adam),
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
        pulls(&self.agent, &self.differentiator, rollout, heads, (self.updates, progress), &self.config)
    }

    /// Every so many frames, measures the gradients of the heads whose weight is `auto`.
    fn balance(&mut self, rollout: &Rollout, progress: f32) {
        let specs = self.agent.aux.specs();
        let heads: Vec<usize> = (0..specs.len()).filter(|&head| specs[head].weight.auto).collect();
        if !heads.is_empty() && self.frames() % BALANCE_EVERY < self.config.frames_per_update() {
            let pulls = self.pulls(rollout, &heads, progress);
            for (&head, (length, _)) in heads.iter().zip(pulls.heads) {
                self.balancer.observe(&specs.key(&specs[head]), pulls.ppo as f32, length as f32);
            }
        }
    }

    /// The size of these heads' gradients on the network, and their cosines with PPO's, on a sample of a rollout
    /// that has not yet been learnt from. It changes nothing. A detached head has no such gradient.
    pub fn diagnose(&self, rollout: &Rollout, progress: f32, heads: Range<usize>) -> Metrics {
        let specs = self.agent.aux.specs();
        let heads: Vec<usize> = heads.filter(|&head| !specs[head].detached).collect();
        if heads.is_empty() {
            return Metrics::new();
        }
        let pulls = self.pulls(rollout, &heads, progress);
        let coefficients = self.balancer.coefficients(specs, progress);
        let mut metrics = Metrics::from([("ppo/shared_grad_norm".into(), pulls.ppo)]);
        for (&head, (length, product)) in
            heads.iter().zip(pulls.heads).filter(|(_, (length, _))| *length > 0.0)
        {
            let norm = f64::from(coefficients[head]) * length;
            let figures = [
                ("grad_norm", norm),
                ("grad_share", norm / pulls.ppo),
                ("grad_cosine", product / (length * pulls.ppo)),
            ];
            metrics.extend(
                figures.map(|(name, value)| (format!("aux/{}/{name}", specs.key(&specs[head])), value)),
            );
        }
        metrics.retain(|_, value| value.is_finite());
        metrics
    }

    /// The time spent collecting and learning since the last call.
    pub fn take_time(&mut self) -> TimeSpent {
        std::mem::take(&mut self.time)
    }

    pub fn state(&self) -> PpoState {
        let envs = self.actors.iter().flat_map(Actor::states).collect();
        PpoState {
            updates: self.updates,
            weights: Weights::of(&self.agent),
            adam: self.adam.clone(),
            balancer: self.balancer.clone(),
            reward_scale: self.reward_scale.clone(),
            envs,
        }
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
        (self.updates, self.adam, self.balancer) = (state.updates, state.adam, state.balancer);
        self.reward_scale = state.reward_scale;
        let (actions, has_begun) = (self.agent.actions(), self.updates > 0);
        self.actors.iter_mut().try_for_each(|actor| actor.restore(&state.envs, actions, has_begun))
    }
}
