//! How gradients become steps.

use auxrl_nn::{Network, Pace, Precision};

use crate::Agent;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Optimizer {
    Adam,
    /// Adam, with the step of each of the network's matrices evened out over its directions.
    Muon,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Descent {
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

/// A number that falls linearly to a share of itself, as `progress` runs from 0 to 1.
pub fn fade(first: f32, final_share: f32, progress: f32) -> f32 {
    first * (1.0 - progress * (1.0 - final_share))
}

impl Descent {
    pub fn rate(&self, progress: f32) -> f32 {
        fade(self.lr, self.lr_final, progress)
    }

    /// That of a hidden layer whose products have this precision.
    pub fn hidden_pace(&self, rate: f32, precision: Precision) -> Pace {
        let even = (self.optimizer == Optimizer::Muon).then_some(precision);
        Pace { decay: rate * self.weight_decay, even, ..Pace::plain(rate) }
    }

    /// How the agent's parameter with each name is stepped, at this learning rate.
    pub fn pace<N: Network>(self, agent: &Agent<N>, rate: f32) -> impl Fn(&str) -> Pace + use<N> {
        let (heads, hidden) = (agent.aux.clone(), self.hidden_pace(rate, agent.network.precision()));
        move |name| match name.split_once('.') {
            Some(("network", name)) if N::is_embedding(name) => Pace::plain(rate * self.embedding_lr_scale),
            Some(("actor_critic", _)) => Pace::plain(rate * self.policy_lr_scale),
            Some(("aux", name)) => {
                Pace { clipped: !heads.is_detached(name), ..Pace::plain(rate * self.head_lr_scale) }
            }
            _ => hidden,
        }
    }
}
