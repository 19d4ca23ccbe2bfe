//! Trains by epochs, and scores on held-out episodes after each.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use auxrl_aux::Balancer;
use auxrl_core::{Metrics, Minibatches, Position};
use auxrl_nn::{Adam, Weights, parallel};
use auxrl_train::{
    Agent, AgentOptimizer, Algorithm, Batch, Communicator, Distributed, Forward, Iteration, Loss, LossFn,
    LossMetrics, Minibatch, OptimizerConfig, Report, Stopwatch, TimeSpent, TrainError, diagnostics, in_pool,
};
use burn::module::Module;
use serde::{Deserialize, Serialize};

use crate::Demonstrations;
use crate::batch::{Frame, Packer};
use crate::loss::cloning_loss;

/// The minibatches that the normalisers of observations and labels are set from.
const NORMALIZED_ON: usize = 64;
/// The minibatches that are laid out at a time, by all the threads.
const AHEAD: usize = 16;
/// The steps between two measurements of the heads' skill.
const ASSESSED_EVERY: u64 = 16;

#[derive(Clone, Debug, PartialEq)]
pub struct ImitationConfig {
    pub seed: u64,
    /// The episodes that are learnt from, and those that are only scored on.
    pub training: Range<usize>,
    pub held_out: Range<usize>,
    pub epochs: usize,
    pub batches_per_epoch: usize,
    /// What an epoch counts for.
    pub frames_per_epoch: u64,
    /// The episodes in a minibatch.
    pub batch: usize,
    /// The pieces of a minibatch that threads take. It decides the order of sums.
    pub shards: usize,
    pub optimizer: OptimizerConfig,
    /// The weight of the value's squared error, and the discount of the returns that it is held to.
    pub value_coef: f32,
    pub discount: f32,
    /// Whether only the heads learn.
    pub is_frozen: bool,
}

pub struct Imitation {
    agent: Agent,
    config: ImitationConfig,
    packer: Arc<Packer>,
    /// Tells these demonstrations from others.
    checksum: u32,
    stream: Minibatches<Range<usize>>,
    optimizer: AgentOptimizer,
    epochs: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ImitationState {
    epochs: u64,
    checksum: u32,
    position: Position,
    weights: Weights,
    adam: Adam,
    balancer: Balancer,
}

impl Imitation {
    /// `demos` must have passed their check. A state is restored only with the same `checksum`.
    pub fn new(
        mut agent: Agent,
        demos: Arc<Demonstrations>,
        checksum: u32,
        config: ImitationConfig,
    ) -> Result<Self, TrainError> {
        agent.check_repeats()?;
        if config.is_frozen {
            agent.network = agent.network.no_grad();
            agent.actor_critic = agent.actor_critic.no_grad();
            agent.tasks.clear();
        }
        Ok(Self {
            stream: Minibatches::new(config.training.clone(), config.batch)?.shuffled(config.seed, &[]),
            optimizer: AgentOptimizer::new(&agent, config.optimizer, config.shards),
            packer: Packer::new(demos, &agent, config.discount).into(),
            agent,
            config,
            checksum,
            epochs: 0,
        })
    }

    /// Sets the heads' normalisers, and the network's if asked, from a sample of the training episodes.
    pub fn adapt(&mut self, with_network: bool) -> Result<(), TrainError> {
        let count = self.config.training.len().div_ceil(self.config.batch);
        for episodes in self.stream.clone().take(count.min(NORMALIZED_ON)) {
            let batch = self.packer.pack(&episodes, 0, 0)?.whole();
            self.agent.aux.adapt_all(&batch);
            if with_network {
                self.agent.network.adapt(&batch.observations);
            }
        }
        Ok(())
    }

    /// Measures the heads' skill on the `number`th minibatch of the held-out episodes or, without any, of the training ones.
    fn assess(&mut self, number: u64) -> Result<(), TrainError> {
        let ImitationConfig { seed, batch, training, held_out, .. } = &self.config;
        let source = if held_out.is_empty() { training } else { held_out };
        let places = (number as usize * batch..).take(source.len().min(*batch));
        let episodes: Vec<usize> = places.map(|place| source.start + place % source.len()).collect();
        self.optimizer.assess(&self.agent, &self.packer.pack(&episodes, *seed, number)?.whole());
        Ok(())
    }

    fn objective(&self) -> impl LossFn<Frame> + use<> {
        let ImitationConfig { value_coef, is_frozen, .. } = self.config;
        move |agent: &Agent, forward: &Forward, batch: &Batch<Frame>| {
            if is_frozen { Loss::default() } else { cloning_loss(agent, forward, batch, value_coef) }
        }
    }

    /// Gives the metrics to log, and the seconds that a thread spent waiting for the others.
    fn epoch(&mut self, iteration: &Iteration) -> Result<(Metrics, f64), TrainError> {
        let ImitationConfig { seed, epochs, .. } = self.config;
        let count = self.config.batches_per_epoch as u64;
        let packer = self.packer.clone();
        let specs = self.agent.aux.specs().clone();
        let loss = self.objective();
        let steps = self.epochs * count..(self.epochs + 1) * count;
        let mut ahead = Vec::new().into_iter();
        let mut metrics = Metrics::new();
        for step in steps.clone() {
            if iteration.stop.load(Relaxed) {
                return Err(TrainError::Stopped);
            }
            if ahead.len() == 0 {
                let next = (step..steps.end).take(AHEAD).zip(&mut self.stream).collect();
                let pack = |(step, episodes): (u64, Vec<usize>)| packer.pack(&episodes, seed, step);
                ahead = parallel::map(next, pack).0.into_iter();
            }
            let minibatch = ahead.next().expect("the stream is endless")?;
            if step.is_multiple_of(ASSESSED_EVERY) && !specs.all().is_empty() && !self.config.is_frozen {
                self.assess(step / ASSESSED_EVERY)?;
            }
            let progress = (step as f64 / (epochs as u64 * count) as f64) as f32;
            let learning_rate = self.optimizer.schedule(&mut self.agent, progress)?;
            if step + 1 == steps.end {
                if let Some(heads) = diagnostics::attached(&specs, iteration.diagnosed.clone()) {
                    metrics = self.optimizer.diagnose(
                        &self.agent,
                        &minibatch.whole(),
                        &heads,
                        &loss,
                        "imitation",
                        progress,
                    );
                }
                metrics.insert("imitation/learning_rate".into(), learning_rate.into());
            }
            self.optimizer.step(&mut self.agent, &minibatch, &loss)?;
        }
        self.epochs += 1;
        let optimized = self.optimizer.take_metrics(&self.agent);
        metrics.extend(optimized.losses.finish("train"));
        metrics.extend(optimized.heads);
        metrics.extend(optimized.grad_norms.metrics("imitation"));
        metrics.insert("imitation/epoch".into(), self.epochs as f64);
        Ok((metrics, optimized.waiting))
    }

    /// The metrics of the policy and the auxiliary tasks on the held-out episodes, each under `held_out/`.
    pub fn held_out(&self) -> Result<Metrics, TrainError> {
        let episodes = Vec::from_iter(self.config.held_out.clone());
        let loss = self.objective();
        let score = |episodes: &[usize]| {
            let batch = self.packer.pack(episodes, self.config.seed, episodes[0] as u64)?.whole();
            Ok::<_, TrainError>(self.agent.losses(&batch, &loss).1)
        };
        let mut all = LossMetrics::default();
        for own in parallel::map(episodes.chunks(self.config.batch).collect(), score).0 {
            all.merge(own?);
        }
        let metrics = all.finish("held_out").into_iter().filter(|(tag, _)| tag != "aux/supervised_loss");
        Ok(metrics
            .map(|(tag, value)| {
                (if tag.starts_with("aux/") { format!("held_out/{tag}") } else { tag }, value)
            })
            .collect())
    }
}

impl Algorithm for Imitation {
    type State = ImitationState;

    fn agent(&self) -> &Agent {
        &self.agent
    }

    fn frames(&self) -> u64 {
        self.epochs * self.config.frames_per_epoch
    }

    fn advance(&mut self, iteration: Iteration) -> Result<Report, TrainError> {
        in_pool(iteration.pool, || {
            let mut watch = Stopwatch::start();
            if self.epochs == 0 && !self.config.is_frozen {
                self.adapt(true)?;
            }
            let (mut metrics, waiting) = self.epoch(&iteration)?;
            let learning_seconds = watch.lap();
            metrics.extend(self.held_out()?);
            let time = TimeSpent { learning: learning_seconds - waiting, waiting, ..TimeSpent::default() };
            Ok(Report { metrics, learning_seconds, time, ..Report::default() })
        })
    }

    fn load(&mut self, weights: &Weights) -> Result<(), TrainError> {
        Ok(weights.load_into(&mut self.agent)?)
    }

    fn state(&mut self) -> Result<ImitationState, TrainError> {
        Ok(ImitationState {
            epochs: self.epochs,
            checksum: self.checksum,
            position: self.stream.place(),
            weights: self.weights(),
            adam: self.optimizer.module.adam().clone(),
            balancer: self.optimizer.balancer.clone(),
        })
    }

    fn restore(&mut self, state: ImitationState) -> Result<(), TrainError> {
        if state.checksum != self.checksum {
            return Err(TrainError::State("the demonstrations have changed since it was saved".into()));
        }
        self.load(&state.weights)?;
        self.optimizer.module.restore(state.adam, &state.weights)?;
        self.stream.seek(state.position);
        self.optimizer.balancer = state.balancer;
        self.epochs = state.epochs;
        Ok(())
    }
}

impl Distributed for Imitation {
    fn communicator(&mut self) -> &mut Communicator {
        &mut self.optimizer.communicator
    }

    fn frames_per_iteration(&self) -> u64 {
        self.config.frames_per_epoch
    }
}
