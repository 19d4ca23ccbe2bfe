use auxrl_aux::{HeadSpecs, Heads};
use auxrl_core::{ActionKind, seeds};
use auxrl_nn::{Linear, Matrix, Network, RepeatPenalty, Repeats, Sequences, Weights, fused, init};
use burn::module::{Module, Param};
use burn::tensor::{Device, Tensor};

use crate::TrainError;
use crate::policy::{Choices, Distribution, Gaussian};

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
    /// Where actions are numbers that are drawn, the logarithms of their deviations.
    pub spreads: Option<Param<Tensor<2>>>,
    #[module(skip)]
    pub action_kind: ActionKind,
}

pub struct Forward {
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

    /// With actions that are the hyperbolic tangents of its outputs. The value is then unused.
    pub fn deterministic(self) -> Self {
        Self { spreads: None, action_kind: ActionKind::Numbers, ..self }
    }

    /// Takes the transpose of `actor_critic`'s outputs. Gives the policy, and the values.
    pub fn read<'a>(&self, outputs: &'a Matrix) -> (Box<dyn Distribution + 'a>, &'a [f32]) {
        let (policy, values) = outputs.values().split_at(self.actions() * outputs.columns());
        let policy: Box<dyn Distribution> = match (&self.spreads, &self.action_kind) {
            (Some(spreads), _) => Box::new(Gaussian::new(policy, Matrix::of(spreads.val()).values().into())),
            (_, ActionKind::Choices(sizes)) => Box::new(Choices::new(policy, sizes)),
            _ => Box::new(Choices::new(policy, &[self.actions()])),
        };
        (policy, values)
    }

    /// The most likely action for each frame of `actor_critic`'s outputs.
    pub fn likeliest(&self, outputs: Tensor<2>) -> Vec<f32> {
        let outputs = Matrix::of(outputs);
        if self.action_kind == ActionKind::Numbers && self.spreads.is_none() {
            let numbers = outputs.values().chunks(outputs.columns()).flat_map(|row| &row[..self.actions()]);
            return numbers.map(|number| number.tanh()).collect();
        }
        self.read(&outputs.transposed()).0.likeliest()
    }

    /// The parts of a loss whose gradients are known: for the transposed outputs, and for any spreads.
    pub fn losses(
        &self,
        outputs: Tensor<2>,
        loss: f32,
        of_outputs: &Matrix,
        of_spreads: Vec<f32>,
    ) -> Vec<Tensor<1>> {
        let spreads = self.spreads.as_ref();
        let spreads = spreads
            .map(|spreads| fused::loss(spreads.val(), 0.0, Matrix::new(of_spreads, 1, self.actions())));
        [fused::loss(outputs, loss, of_outputs.transposed())].into_iter().chain(spreads).collect()
    }

    /// The policy's outputs.
    pub fn actions(&self) -> usize {
        self.actor_critic.outputs() - 1
    }

    /// The names of the labels that its heads predict.
    pub fn labels(&self) -> impl Iterator<Item = &str> {
        self.aux.specs().iter().map(|head| head.name.as_str())
    }

    pub fn check_repeats(&self) -> Result<(), TrainError> {
        match self.repeat_penalty.is_some() && self.action_kind != ActionKind::Choice {
            true => Err(TrainError::Settings(
                "counts of repeats need actions that are one choice; set repeat_penalty to 0".into(),
            )),
            false => Ok(()),
        }
    }

    /// For one environment.
    pub fn repeats(&self) -> Repeats {
        Repeats::new(if self.repeat_penalty.is_some() { self.actions() } else { 0 })
    }

    /// The number of actions of the agent that these weights are from.
    pub fn actions_in(weights: &Weights) -> Option<usize> {
        weights.0.get("actor_critic.bias")?.values.len().checked_sub(1)
    }

    pub fn device(&self) -> Device {
        self.actor_critic.weight.device()
    }

    pub fn forward(&self, input: Sequences, memory: &Matrix) -> Forward {
        let (features, memory) = self.network.forward(input, memory.clone().into_tensor(&self.device()));
        let mut actor_critic = self.actor_critic.forward(features.clone());
        if let Some(penalty) = &self.repeat_penalty {
            actor_critic = penalty.forward(actor_critic, input.repeats);
        }
        Forward { actor_critic, features, memory }
    }
}
