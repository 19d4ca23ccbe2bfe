//! The optimiser's hyperparameters, and its parameter groups.

use auxrl_aux::HeadSpec;
use auxrl_nn::{Pace, Precision};

use crate::Agent;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Optimizer {
    Adam,
    /// Adam, with the step of each of the network's matrices orthogonalised. Published Muon orthogonalises the momentum.
    Muon,
}

auxrl_core::choice!(Optimizer: Adam "adam", Muon "muon");

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OptimizerConfig {
    /// The first learning rate, which falls linearly to `lr_final` times that.
    pub lr: f32,
    pub lr_final: f32,
    pub optimizer: Optimizer,
    pub adam_epsilon: f32,
    /// Times the learning rate, the share of the network's matrices that each step takes away. Embeddings keep theirs.
    pub weight_decay: f32,
    pub max_grad_norm: f32,
    /// Multiples of the learning rate, for the network's embeddings, the policy and value layer, and the heads.
    pub embedding_lr_scale: f32,
    pub policy_lr_scale: f32,
    pub head_lr_scale: f32,
}

/// Linear annealing: a number that falls to a fraction of itself, as `progress` runs from 0 to 1.
pub fn anneal(first: f32, final_fraction: f32, progress: f32) -> f32 {
    first * (1.0 - progress * (1.0 - final_fraction))
}

impl OptimizerConfig {
    pub fn rate(&self, progress: f32) -> f32 {
        anneal(self.lr, self.lr_final, progress)
    }

    /// The parameter group of a hidden layer whose matrix multiplications have this precision.
    pub fn hidden_group(&self, rate: f32, precision: Precision) -> Pace {
        let orthogonalized = (self.optimizer == Optimizer::Muon).then_some(precision);
        Pace { decay: rate * self.weight_decay, orthogonalized, ..Pace::plain(rate) }
    }

    /// The parameter group of the agent's parameter with this `name`, at this learning rate.
    pub fn group(&self, agent: &Agent, name: &str, rate: f32) -> Pace {
        match name.split_once('.') {
            Some(("network", name)) if agent.network.is_embedding(name) => {
                Pace::plain(rate * self.embedding_lr_scale)
            }
            // It learns apart from the network, as a detached head does.
            Some(("privileged_critic", _)) => Pace { clipped: false, ..Pace::plain(rate) },
            Some(("actor_critic" | "value_head", _)) => Pace::plain(rate * self.policy_lr_scale),
            Some(("aux", name)) => {
                // A loss is a mean over the label's elements, so each one's gradient shrinks as they grow in number.
                let elements =
                    agent.aux.owner(name).filter(|head| head.weight.auto).map_or(1, HeadSpec::values);
                Pace {
                    clipped: !agent.aux.is_detached(name),
                    epsilon_scale: (elements as f32).recip(),
                    ..Pace::plain(rate * self.head_lr_scale)
                }
            }
            Some(("tasks", _)) => Pace::plain(rate * self.head_lr_scale),
            _ => self.hidden_group(rate, agent.network.precision()),
        }
    }
}
