//! The policy's cross-entropy with the recorded actions, and the value's squared error.

use auxrl_agent::Agent;
use auxrl_agent::policy::Gains;
use auxrl_aux::SupervisedLossUpdater;
use auxrl_core::{ActionKind, Metrics};
use auxrl_nn::{Matrix, Network};
use burn::tensor::Tensor;

use crate::batch::Batch;

/// Gives the losses, and keeps their figures.
#[derive(Clone)]
pub struct Tally {
    pub heads: SupervisedLossUpdater,
    value_coef: f32,
    /// The frames, their cross-entropy, the value's squared error, and those whose action is the most likely one.
    sums: [f64; 4],
}

impl Tally {
    pub fn new(heads: SupervisedLossUpdater, value_coef: f32) -> Self {
        Self { heads, value_coef, sums: [0.0; 4] }
    }

    /// The parts of this batch's share of its minibatch's mean loss.
    pub fn losses<N: Network>(
        &mut self,
        agent: &Agent<N>,
        actor_critic: Tensor<2>,
        batch: &Batch,
    ) -> Vec<Tensor<1>> {
        let (outputs, share) = (Matrix::of(actor_critic.clone()).transposed(), 1.0 / batch.total as f32);
        let ((policy, values), mut gradient) = (agent.read(&outputs), outputs.zeros_like());
        let (of_policy, of_values) = gradient.values_mut().split_at_mut(agent.actions() * values.len());
        let (log_probabilities, likeliest) = (policy.log_probabilities(&batch.actions), policy.likeliest());
        let (width, mut taken, mut loss) = (likeliest.len() / values.len(), vec![0.0; values.len()], 0.0);
        for row in (0..values.len()).filter(|&row| !batch.is_padding[row]) {
            let (error, own) = (values[row] - batch.returns[row], row * width..(row + 1) * width);
            loss += self.value_coef * error * error - log_probabilities[row];
            (taken[row], of_values[row]) = (1.0, share * 2.0 * self.value_coef * error);
            let agrees = likeliest[own.clone()] == batch.actions[own];
            self.add([1.0, -log_probabilities[row], error * error, agrees.into()].map(f64::from));
        }
        let gains =
            Gains { taken: &taken, entropy: 0.0, advice: (0.0, &[]), is_idle: &batch.is_padding, share };
        let of_spreads = policy.gradient(&batch.actions, gains, of_policy);
        agent.losses(actor_critic, share * loss, &gradient, of_spreads)
    }

    fn add(&mut self, figures: [f64; 4]) {
        self.sums.iter_mut().zip(figures).for_each(|(sum, figure)| *sum += figure);
    }

    pub fn merge(mut self, other: Self) -> Self {
        self.heads.merge(&other.heads);
        self.add(other.sums);
        self
    }

    /// The policy's figures go under `group`.
    pub fn metrics(mut self, group: &str, kind: &ActionKind) -> Metrics {
        let [frames, surprise, squares, agreed] = self.sums;
        let figures = [
            ("cross_entropy", surprise, true),
            ("value_loss", squares, self.value_coef > 0.0),
            ("accuracy", agreed, *kind != ActionKind::Numbers),
        ];
        let figures = figures.into_iter().filter(|&(.., applies)| applies && frames > 0.0);
        figures
            .map(|(name, sum, _)| (format!("{group}/{name}"), sum / frames))
            .chain(self.heads.take_metrics())
            .collect()
    }
}
