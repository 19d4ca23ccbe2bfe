//! RDPG's losses. Change an equation here, and the agent trains on the change.

use auxrl_core::Means;
use auxrl_nn::{Critic, History, Matrix};
use auxrl_train::{Agent, Batch, Forward, Loss};
use burn::tensor::Tensor;

use crate::replay::Frame;
use crate::update::Networks;

/// For each frame, its reward over `reward_scale`, plus the discounted Q-value of the actor's action on the next frame.
pub fn td_targets(targets: &Networks, batch: &Batch<Frame>, discount: f32, reward_scale: f32) -> Vec<f32> {
    let Networks { actor, critic } = targets;
    let input = batch.sequences();
    let actions = actor.distribution.mode(actor.policy_outputs(&actor.forward(input, &batch.hidden_state)));
    let q_values = Matrix::of(critic.q_instead(&critic.history(input, &batch.actions), input, actions));
    let target = |row: usize| {
        let is_bootstrapped = batch.is_learnt[row] && !batch.frames[row].is_terminal;
        batch.rewards[row] / reward_scale
            + if is_bootstrapped { discount * q_values.values()[row + 1] } else { 0.0 }
    };
    (0..batch.rows()).map(target).collect()
}

/// The mean squared TD error.
pub fn critic_loss(q_values: Tensor<2>, td_targets: &[f32], batch: &Batch<Frame>) -> Loss {
    let mut metrics = Means::default();
    let loss = batch.mean([q_values], |row, [q]| {
        let squared_error = (q - td_targets[row]).square();
        metrics.add("critic_loss", squared_error.value);
        metrics.add("q", q.value);
        squared_error
    });
    Loss::new(loss, metrics)
}

/// Minus the mean Q-value of the actor's actions, each after the replayed ones. The `critic` is a constant here.
pub fn actor_loss(
    actor: &Agent,
    forward: &Forward,
    critic: &Critic,
    history: &History,
    batch: &Batch<Frame>,
) -> Loss {
    let actions = actor.distribution.mode(actor.policy_outputs(forward));
    let numbers = Matrix::of(actions.clone());
    let mut metrics = Means::default();
    let loss = batch.mean([critic.q_instead(history, batch.sequences(), actions)], |row, [q]| {
        metrics.add("policy_q", q.value);
        numbers.row(row).iter().for_each(|number| metrics.add("action_size", number.abs()));
        -q
    });
    Loss::new(loss, metrics)
}
