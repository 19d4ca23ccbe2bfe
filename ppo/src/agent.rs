use auxrl_aux::{HeadSpecs, Heads};
use auxrl_core::seeds;
use auxrl_nn::{Linear, Matrix, Network, Pace, Sequences, Weights};
use burn::module::Module;
use burn::tensor::{Device, Tensor};

use crate::PpoConfig;

/// A network, with the policy, the value and the auxiliary heads on its features.
#[derive(Module, Debug)]
pub struct Agent<N: Module> {
    pub network: N,
    /// A logit for each action, and then the value.
    pub actor_critic: Linear,
    pub aux: Heads,
}

pub(crate) struct Forward {
    pub features: Tensor<2>,
    pub actor_critic: Tensor<2>,
    pub memory: Tensor<2>,
}

impl<N: Network> Agent<N> {
    pub fn new(network: N, actions: usize, heads: &HeadSpecs, seed: u64) -> Self {
        let features = network.feature_size();
        let stream = &mut seeds::stream(seed, "actor critic", &[]);
        let actor_critic =
            Linear { precision: network.precision(), ..Linear::new(features, actions + 1, 0.01, stream) };
        let aux = Heads::new(heads, features, seed).with_precision(network.precision());
        Self { network, actor_critic, aux }.valid()
    }

    pub fn actions(&self) -> usize {
        self.actor_critic.outputs() - 1
    }

    /// The number of actions of the agent that these weights are from.
    pub fn actions_in(weights: &Weights) -> Option<usize> {
        weights.0.get("actor_critic.bias")?.values.len().checked_sub(1)
    }

    /// How the parameter with each name is stepped, at this learning rate.
    pub(crate) fn pace(&self, rate: f32, config: &PpoConfig) -> impl Fn(&str) -> Pace + use<N> {
        let (config, heads) = (*config, self.aux.clone());
        move |name| {
            let (scale, clipped) = match name.split_once('.') {
                Some(("network", name)) if N::is_embedding(name) => (config.embedding_lr_scale, true),
                Some(("actor_critic", _)) => (config.policy_lr_scale, true),
                Some(("aux", name)) => (config.head_lr_scale, !heads.is_detached(name)),
                _ => (1.0, true),
            };
            Pace { rate: rate * scale, clipped }
        }
    }

    pub(crate) fn device(&self) -> Device {
        self.actor_critic.weight.device()
    }

    pub(crate) fn forward(&self, input: Sequences, memory: &Matrix) -> Forward {
        let (features, memory) = self.network.forward(input, memory.clone().into_tensor(&self.device()));
        Forward { actor_critic: self.actor_critic.forward(features.clone()), features, memory }
    }
}
