use auxrl_aux::{HeadSpecs, Heads};
use auxrl_core::{ActionKind, seeds};
use auxrl_nn::{Linear, Matrix, Network, Pace, RepeatPenalty, Repeats, Sequences, Weights, init};
use burn::module::{Module, Param};
use burn::tensor::{Device, Tensor};

use crate::policy::{Choices, Distribution, Gaussian};
use crate::{Optimizer, PpoConfig};

/// The first deviation of an action's numbers.
const FIRST_DEVIATION: f32 = 0.6;

/// A network, with the policy, the value and the auxiliary heads on its features.
#[derive(Module, Debug)]
pub struct Agent<N: Module> {
    pub network: N,
    /// The logits or the means of the actions, and then the value.
    pub actor_critic: Linear,
    pub aux: Heads,
    pub repeat_penalty: Option<RepeatPenalty>,
    /// Where actions are numbers, the logarithms of their deviations.
    pub spreads: Option<Param<Tensor<2>>>,
    #[module(skip)]
    pub action_kind: ActionKind,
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
        let repeat_penalty = network.repeat_penalty().map(|size| RepeatPenalty::new(actions, size));
        Self { network, actor_critic, aux, repeat_penalty, spreads: None, action_kind: ActionKind::Choice }
            .valid()
    }

    /// With its outputs read as actions of this kind.
    pub fn with_actions(self, action_kind: ActionKind) -> Self {
        let spreads = || init::parameter(init::constant(1, self.actions(), FIRST_DEVIATION.ln()));
        Self { spreads: (action_kind == ActionKind::Numbers).then(spreads), action_kind, ..self }.valid()
    }

    /// Takes the transpose of `actor_critic`'s outputs. Gives the policy, and the values.
    pub(crate) fn read<'a>(&self, outputs: &'a Matrix) -> (Box<dyn Distribution + 'a>, &'a [f32]) {
        let (policy, values) = outputs.values().split_at(self.actions() * outputs.columns());
        let policy: Box<dyn Distribution> = match (&self.spreads, &self.action_kind) {
            (Some(spreads), _) => Box::new(Gaussian::new(policy, Matrix::of(spreads.val()).values().into())),
            (_, ActionKind::Choices(sizes)) => Box::new(Choices::new(policy, sizes)),
            _ => Box::new(Choices::new(policy, &[self.actions()])),
        };
        (policy, values)
    }

    /// The most likely action for each frame of `actor_critic`'s outputs.
    pub(crate) fn likeliest(&self, outputs: Tensor<2>) -> Vec<f32> {
        self.read(&Matrix::of(outputs).transposed()).0.likeliest()
    }

    /// The policy's outputs.
    pub fn actions(&self) -> usize {
        self.actor_critic.outputs() - 1
    }

    /// For one environment.
    pub(crate) fn repeats(&self) -> Repeats {
        Repeats::new(if self.repeat_penalty.is_some() { self.actions() } else { 0 })
    }

    /// The number of actions of the agent that these weights are from.
    pub fn actions_in(weights: &Weights) -> Option<usize> {
        weights.0.get("actor_critic.bias")?.values.len().checked_sub(1)
    }

    /// How the parameter with each name is stepped, at this learning rate.
    pub(crate) fn pace(&self, rate: f32, config: &PpoConfig) -> impl Fn(&str) -> Pace + use<N> {
        let (config, heads) = (*config, self.aux.clone());
        let even = (config.optimizer == Optimizer::Muon).then_some(self.network.precision());
        move |name| {
            let scaled = |scale: f32| Pace { rate: rate * scale, clipped: true, decay: 0.0, even: None };
            match name.split_once('.') {
                Some(("network", name)) if N::is_embedding(name) => scaled(config.embedding_lr_scale),
                Some(("actor_critic", _)) => scaled(config.policy_lr_scale),
                Some(("aux", name)) => {
                    Pace { clipped: !heads.is_detached(name), ..scaled(config.head_lr_scale) }
                }
                _ => Pace { decay: rate * config.weight_decay, even, ..scaled(1.0) },
            }
        }
    }

    pub(crate) fn device(&self) -> Device {
        self.actor_critic.weight.device()
    }

    pub(crate) fn forward(&self, input: Sequences, memory: &Matrix) -> Forward {
        let (features, memory) = self.network.forward(input, memory.clone().into_tensor(&self.device()));
        let mut actor_critic = self.actor_critic.forward(features.clone());
        if let Some(penalty) = &self.repeat_penalty {
            actor_critic = penalty.forward(actor_critic, input.repeats);
        }
        Forward { actor_critic, features, memory }
    }
}
