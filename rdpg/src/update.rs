//! One step of the critic and the actor, both from the same minibatch and the same weights.

use auxrl_agent::{Agent, Team, TrainError};
use auxrl_aux::SupervisedLossUpdater;
use auxrl_core::{Metrics, split_evenly};
use auxrl_nn::{
    Adam, Critic, Differentiator, History, Matrix, Network, Pace, Weights, follow, fused, parallel,
};
use burn::tensor::Tensor;

use crate::RdpgConfig;
use crate::replay::Batch;

/// What the names of the critic's weights start with.
pub const CRITIC: &str = "critic.";
const TAGS: [&str; 6] = [
    "rdpg/critic_loss",
    "rdpg/q",
    "rdpg/policy_q",
    "rdpg/action_size",
    "rdpg/critic_grad_norm",
    "rdpg/actor_grad_norm",
];

#[derive(Clone)]
pub struct Networks<N: Network> {
    pub actor: Agent<N>,
    pub critic: Critic,
}

pub struct Learner<N: Network> {
    pub networks: Networks<N>,
    pub targets: Networks<N>,
    /// The actor's, and the critic's.
    pub differentiators: [Differentiator; 2],
    pub optimizers: [Adam; 2],
    pub team: Team,
}

/// What one shard has seen over an update's minibatches.
#[derive(Clone)]
pub struct Tally {
    pub heads: SupervisedLossUpdater,
    /// In the order of [`TAGS`], each summed over the minibatches.
    sums: [f64; 6],
}

impl<N: Network> Learner<N> {
    /// The targets start as copies.
    pub fn new(networks: Networks<N>, config: &RdpgConfig) -> Self {
        Self {
            differentiators: [
                Differentiator::new(&networks.actor, N::ALL_FUSED),
                Differentiator::new(&networks.critic, true),
            ],
            optimizers: [(); 2].map(|()| Adam::new(config.descent.adam_epsilon)),
            team: Team::default(),
            targets: networks.clone(),
            networks,
        }
    }

    /// Rewards are divided by `scale`. Gives the seconds that a thread spent waiting for the others.
    pub fn step(
        &mut self,
        minibatch: &Batch,
        tallies: &mut [Tally],
        (rate, scale): (f32, f32),
        config: &RdpgConfig,
    ) -> Result<f64, TrainError> {
        let Networks { actor, critic } = &mut self.networks;
        let parts = tallies.iter_mut().zip(split_evenly(minibatch.count(), config.shards)).collect();
        let (gradients, sharing) = parallel::map(parts, |(tally, part)| {
            let (batch, mut history) = (minibatch.shard(part), None);
            let targets = self.targets.targets(&batch, config.discount, scale);
            let of_critic = self.differentiators[1].gradients(critic, |critic| {
                let (values, past) = critic.forward(batch.sequences(), &batch.actions);
                history = Some(past);
                vec![tally.critic_loss(values, &targets, &batch)]
            });
            let history = history.expect("the critic has run");
            let of_actor = self.differentiators[0].gradients(actor, |actor| {
                let output = actor.forward(batch.sequences(), &blank_memory(actor, &batch));
                let mut losses =
                    vec![tally.actor_loss(actor, output.actor_critic, (critic, &history), &batch)];
                if !actor.aux.specs().is_empty() {
                    losses.push(tally.heads.loss(&actor.aux.forward(output.features), &batch.labels));
                }
                losses
            });
            (of_actor, of_critic)
        });
        let ((of_actor, of_critic), descent) = (gradients.into_iter().unzip(), config.descent);
        let hidden = descent.hidden_pace(rate, actor.network.precision());
        let pace = |name: &str| Pace {
            l2: config.l2,
            ..if name.starts_with("value.") { Pace::plain(rate) } else { hidden }
        };
        tallies[0].sums[4] += f64::from(self.team.step(
            (CRITIC, critic, &mut self.optimizers[1]),
            of_critic,
            pace,
            descent.max_grad_norm,
        )?);
        let pace = descent.pace(actor, rate * config.actor_lr_scale);
        tallies[0].sums[5] += f64::from(self.team.step(
            ("", actor, &mut self.optimizers[0]),
            of_actor,
            pace,
            descent.max_grad_norm,
        )?);
        self.targets.follow(&self.networks, config.tau);
        Ok(sharing.idle)
    }
}

pub fn blank_memory<N: Network>(actor: &Agent<N>, batch: &Batch) -> Matrix {
    Matrix::zeros(batch.count(), actor.network.memory_size())
}

fn actions<N: Network>(actor: &Agent<N>, outputs: Tensor<2>) -> Matrix {
    let rows = outputs.dims()[0];
    Matrix::new(actor.likeliest(outputs), rows, actor.actions())
}

impl<N: Network> Networks<N> {
    /// For each frame that is learnt from, its reward plus the value of the actor's action on the next frame.
    fn targets(&self, batch: &Batch, discount: f32, scale: f32) -> Vec<Option<f32>> {
        let (input, Self { actor, critic }) = (batch.sequences(), self);
        let actions = actions(actor, actor.forward(input, &blank_memory(actor, batch)).actor_critic);
        let values = critic.instead(&critic.history(input, &batch.actions), input, &actions);
        let targets = batch.lessons.iter().enumerate().map(|(row, lesson)| {
            lesson.map(|lesson| {
                lesson.reward / scale
                    + if lesson.ends_task { 0.0 } else { discount * values.values()[row + 1] }
            })
        });
        targets.collect()
    }

    pub fn follow(&mut self, source: &Self, share: f32) {
        follow(&mut self.actor, &source.actor, share);
        follow(&mut self.critic, &source.critic, share);
    }

    pub fn weights(&self) -> Weights {
        Weights::of(&self.actor).with(CRITIC, &self.critic)
    }

    pub fn load(&mut self, weights: &Weights) -> Result<(), TrainError> {
        weights.load_into(&mut self.actor)?;
        Ok(weights.part(CRITIC).load_into(&mut self.critic)?)
    }
}

impl Tally {
    pub fn new(heads: SupervisedLossUpdater) -> Self {
        Self { heads, sums: [0.0; 6] }
    }

    /// The mean squared error.
    fn critic_loss(&mut self, output: Tensor<2>, targets: &[Option<f32>], batch: &Batch) -> Tensor<1> {
        let (values, share, mut loss) = (Matrix::of(output.clone()), batch.share(), 0.0);
        let mut gradient = values.zeros_like();
        for ((of_value, &value), target) in gradient.values_mut().iter_mut().zip(values.values()).zip(targets)
        {
            let Some(target) = target else { continue };
            *of_value = share * 2.0 * (value - target);
            loss += share * (value - target).powi(2);
            self.sums[1] += f64::from(share * value);
        }
        self.sums[0] += f64::from(loss);
        fused::loss(output, loss, gradient)
    }

    /// Minus the mean value of the actor's actions, each after the replayed ones.
    pub fn actor_loss<N: Network>(
        &mut self,
        actor: &Agent<N>,
        outputs: Tensor<2>,
        (critic, history): (&Critic, &History),
        batch: &Batch,
    ) -> Tensor<1> {
        let (actions, share, mut value) = (actions(actor, outputs.clone()), batch.share(), 0.0);
        let (values, slopes) = critic.action_gradients(history, batch.sequences(), &actions);
        let [rows, columns] = outputs.dims();
        let mut gradient = Matrix::zeros(rows, columns);
        let of_rows = gradient.values_mut().chunks_mut(columns).enumerate();
        for (row, of_outputs) in of_rows.filter(|(row, _)| batch.lessons[*row].is_some()) {
            for ((of_output, action), slope) in
                of_outputs.iter_mut().zip(actions.row(row)).zip(slopes.row(row))
            {
                *of_output = -share * slope * (1.0 - action * action);
                self.sums[3] += f64::from(share * action.abs()) / actions.columns() as f64;
            }
            value += share * values.values()[row];
        }
        self.sums[2] += f64::from(value);
        fused::loss(outputs, -value, gradient)
    }

    /// The means over this many minibatches, of all the shards together.
    pub fn metrics(tallies: Vec<Self>, minibatches: usize) -> Metrics {
        let merge = |mut all: Self, own: Self| {
            all.heads.merge(&own.heads);
            all.sums.iter_mut().zip(own.sums).for_each(|(all, own)| *all += own);
            all
        };
        let mut all = tallies.into_iter().reduce(merge).expect("there is a shard");
        let means = TAGS.into_iter().zip(all.sums).map(|(tag, sum)| (tag.into(), sum / minibatches as f64));
        means.chain(all.heads.take_metrics()).collect()
    }
}
