//! Trains by epochs, and scores on held-out episodes after each.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use auxrl_agent::{
    Agent, Algorithm, Descent, Pulls, Report, Sample, Stopwatch, Team, Teammate, TimeSpent, TrainError, Turn,
    in_pool,
};
use auxrl_aux::{Balancer, SupervisedLossUpdater};
use auxrl_core::{Metrics, Minibatches, Position, split_evenly};
use auxrl_nn::{Adam, Differentiator, Gradients, Network, Weights, parallel};
use serde::{Deserialize, Serialize};

use crate::Demonstrations;
use crate::batch::{Batch, Layout};
use crate::loss::Tally;

/// The minibatches that the normalisers of observations and labels are set from.
const NORMALIZED_ON: usize = 64;
/// The minibatches that are laid out at a time, by all the threads.
const AHEAD: usize = 16;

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
    pub descent: Descent,
    /// The weight of the value's squared error, and the discount of the returns that it is held to.
    pub value_coef: f32,
    pub discount: f32,
    /// Whether only the heads learn.
    pub is_frozen: bool,
}

pub struct Imitation<N: Network> {
    agent: Agent<N>,
    config: ImitationConfig,
    demos: Arc<Demonstrations>,
    /// Tells these demonstrations from others.
    checksum: u32,
    stream: Minibatches<Range<usize>>,
    differentiator: Differentiator,
    adam: Adam,
    balancer: Balancer,
    team: Team,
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

impl<N: Network> Imitation<N> {
    /// `demos` must have passed their check. A state is restored only with the same `checksum`.
    pub fn new(
        agent: Agent<N>,
        (demos, checksum): (Arc<Demonstrations>, u32),
        config: ImitationConfig,
    ) -> Result<Self, TrainError> {
        agent.check_repeats()?;
        Ok(Self {
            stream: Minibatches::new(config.training.clone(), config.batch)?.shuffled(config.seed, &[]),
            differentiator: Differentiator::new(&agent, N::ALL_FUSED),
            adam: Adam::new(config.descent.adam_epsilon),
            balancer: Balancer::default(),
            agent,
            config,
            demos,
            checksum,
            team: Team::default(),
            epochs: 0,
        })
    }

    /// Sets the heads' normalisers, and the network's if asked, from a sample of the training episodes.
    pub fn adapt(&mut self, with_network: bool) -> Result<(), TrainError> {
        let (demos, count) = (self.demos.clone(), self.config.training.len().div_ceil(self.config.batch));
        for episodes in self.stream.clone().take(count.min(NORMALIZED_ON)) {
            let layout = Layout::new(&demos, &episodes, self.agent.aux.specs(), (0, 0))?;
            self.agent.aux.adapt(&layout.labels);
            if with_network {
                self.agent.network.adapt(&self.whole(&layout).observations);
            }
        }
        Ok(())
    }

    fn whole(&self, layout: &Layout) -> Batch {
        layout.shard(0..layout.sequences(), &self.agent, self.config.discount)
    }

    fn tally(&self) -> Tally {
        Tally::new(SupervisedLossUpdater::new(self.agent.aux.specs()), self.config.value_coef)
    }

    fn gradients(&self, batch: &Batch, tally: &mut Tally) -> Gradients {
        let forward = |agent: &Agent<N>| agent.forward(batch.sequences(), &batch.memory);
        let frozen = self.config.is_frozen.then(|| forward(&self.agent).features);
        self.differentiator.gradients(&self.agent, |agent| {
            let (mut losses, features) = frozen.map(|features| (Vec::new(), features)).unwrap_or_else(|| {
                let output = forward(agent);
                (tally.losses(agent, output.actor_critic, batch), output.features)
            });
            if !agent.aux.specs().is_empty() {
                losses.push(tally.heads.loss(&agent.aux.forward(features), &batch.labels));
            }
            losses
        })
    }

    fn pulls(&self, layout: &Layout, heads: &[usize]) -> Pulls {
        let batch = self.whole(layout);
        let sample = Sample { input: batch.sequences(), memory: &batch.memory, labels: &batch.labels };
        Pulls::measure(&self.agent, &self.differentiator, sample, heads, |agent, outputs| {
            self.tally().losses(agent, outputs, &batch)
        })
    }

    /// Gives the figures to log, and the seconds that a thread spent waiting for the others.
    fn epoch(&mut self, turn: &Turn) -> Result<(Metrics, f64), TrainError> {
        let (config, demos, specs) =
            (self.config.clone(), self.demos.clone(), self.agent.aux.specs().clone());
        let (count, descent) = (config.batches_per_epoch as u64, config.descent);
        let (mut tallies, mut metrics, mut norms, mut waiting) =
            (vec![self.tally(); config.shards], Metrics::new(), 0.0, 0.0);
        let (steps, mut ahead) = (self.epochs * count..(self.epochs + 1) * count, Vec::new().into_iter());
        for step in steps.clone() {
            if turn.stop.load(Relaxed) {
                return Err(TrainError::Stopped);
            }
            if ahead.len() == 0 {
                let next = (step..steps.end).take(AHEAD).zip(&mut self.stream).collect();
                let lay_out = |(step, episodes): (u64, Vec<usize>)| {
                    Layout::new(&demos, &episodes, &specs, (config.seed, step))
                };
                ahead = parallel::map(next, lay_out).0.into_iter();
            }
            let layout = ahead.next().expect("the stream is endless")?;
            let span = config.frames_per_epoch.div_ceil(count);
            if let Some(heads) = Pulls::to_balance(&specs, step * span, span) {
                self.pulls(&layout, &heads).balance(&mut self.balancer, &mut self.team);
            }
            let progress = (step as f64 / (config.epochs as u64 * count) as f64) as f32;
            let (rate, coefficients) = (descent.rate(progress), self.balancer.coefficients(&specs, progress));
            if (step + 1) % count == 0 {
                let heads = Pulls::attached(&specs, turn.diagnosed.clone());
                metrics.extend(
                    heads
                        .iter()
                        .flat_map(|heads| self.pulls(&layout, heads).metrics("imitation", &coefficients)),
                );
                metrics.insert("imitation/learning_rate".into(), rate.into());
            }
            tallies.iter_mut().for_each(|tally| tally.heads.set_coefficients(coefficients.clone()));
            // Peers lay out the same minibatch, and take its shards in turn.
            let (rank, ranks) = self.team.place();
            let own =
                split_evenly(layout.sequences(), config.shards * ranks).into_iter().skip(rank).step_by(ranks);
            let parts = tallies.iter_mut().zip(own).collect();
            let (gradients, sharing) = parallel::map(parts, |(tally, part)| {
                self.gradients(&layout.shard(part, &self.agent, config.discount), tally)
            });
            let pace = descent.pace(&self.agent, rate);
            norms += f64::from(self.team.step(
                ("", &mut self.agent, &mut self.adam),
                gradients,
                pace,
                descent.max_grad_norm,
            )?);
            waiting += sharing.idle;
        }
        self.epochs += 1;
        let tally = tallies.into_iter().reduce(Tally::merge).expect("there is a shard");
        metrics.extend(tally.metrics("train", &self.agent.action_kind));
        metrics.extend([
            ("imitation/grad_norm".into(), norms / count as f64),
            ("imitation/epoch".into(), self.epochs as f64),
        ]);
        Ok((metrics, waiting))
    }

    /// The figures of the policy and the heads on the held-out episodes, each under `held_out/`.
    pub fn held_out(&self) -> Result<Metrics, TrainError> {
        let (episodes, specs) = (Vec::from_iter(self.config.held_out.clone()), self.agent.aux.specs());
        let score = |episodes: &[usize]| {
            let layout = Layout::new(&self.demos, episodes, specs, (self.config.seed, episodes[0] as u64))?;
            let (batch, mut tally) = (self.whole(&layout), self.tally());
            let output = self.agent.forward(batch.sequences(), &batch.memory);
            if !self.config.is_frozen {
                tally.losses(&self.agent, output.actor_critic, &batch);
            }
            tally.heads.loss_and_gradient(&self.agent.aux.forward(output.features), &batch.labels);
            Ok::<_, TrainError>(tally)
        };
        let mut tallies = parallel::map(episodes.chunks(self.config.batch).collect(), score).0.into_iter();
        let metrics = tallies
            .try_fold(self.tally(), |all, own| own.map(|own| all.merge(own)))?
            .metrics("held_out", &self.agent.action_kind);
        let metrics = metrics
            .into_iter()
            .filter(|(tag, _)| !tag.ends_with("/coefficient") && tag != "aux/supervised_loss");
        Ok(metrics
            .map(|(tag, value)| {
                (if tag.starts_with("aux/") { format!("held_out/{tag}") } else { tag }, value)
            })
            .collect())
    }
}

impl<N: Network> Algorithm for Imitation<N> {
    type Network = N;
    type State = ImitationState;

    fn agent(&self) -> &Agent<N> {
        &self.agent
    }

    fn frames(&self) -> u64 {
        self.epochs * self.config.frames_per_epoch
    }

    fn advance(&mut self, turn: Turn) -> Result<Report, TrainError> {
        in_pool(turn.pool, || {
            let mut watch = Stopwatch::start();
            if self.epochs == 0 && !self.config.is_frozen {
                self.adapt(true)?;
            }
            let ((mut metrics, waiting), learning_seconds) = (self.epoch(&turn)?, watch.lap());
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
            adam: self.adam.clone(),
            balancer: self.balancer.clone(),
        })
    }

    fn restore(&mut self, state: ImitationState) -> Result<(), TrainError> {
        if state.checksum != self.checksum {
            return Err(TrainError::State("the demonstrations have changed since it was saved".into()));
        }
        self.load(&state.weights)?;
        state.adam.check(&state.weights)?;
        self.stream.seek(state.position);
        (self.epochs, self.adam, self.balancer) = (state.epochs, state.adam, state.balancer);
        Ok(())
    }
}

impl<N: Network> Teammate for Imitation<N> {
    fn team(&mut self) -> &mut Team {
        &mut self.team
    }

    fn frames_per_turn(&self) -> u64 {
        self.config.frames_per_epoch
    }
}
