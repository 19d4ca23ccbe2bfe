use auxrl_aux::{AuxTask, HeadSpecs, Heads};
use auxrl_core::{ActionKind, Observations, seeds};
use auxrl_nn::distributions::{ActionDistribution, Categorical, Deterministic, Gaussian};
use auxrl_nn::{
    AnyNetwork, Linear, Matrix, Plugged, PrivilegedCritic, RepeatPenalty, Repeats, Sequences, ValueHead,
    Weights, fused,
};
use burn::module::Module;
use burn::tensor::{Device, Tensor};

use crate::{LabelInputs, TrainError};

/// The initial standard deviation of continuous actions.
const FIRST_STD: f32 = 0.6;

/// A network, with the policy, the value and the auxiliary tasks on its features.
#[derive(Module, Debug)]
pub struct Agent {
    pub network: AnyNetwork,
    /// The outputs that the distribution reads and then, unless there is a `value_head`, the value. As one layer they
    /// take one matrix multiplication.
    pub actor_critic: Linear,
    pub aux: Heads,
    pub repeat_penalty: Option<RepeatPenalty>,
    pub distribution: Plugged<dyn ActionDistribution>,
    pub value_head: Option<Plugged<dyn ValueHead>>,
    /// Advantages are estimated with its values.
    pub privileged_critic: Option<PrivilegedCritic>,
    pub tasks: Vec<NamedTask>,
    /// The labels that must come with each observation.
    #[module(skip)]
    pub inputs: LabelInputs,
    #[module(skip)]
    pub action_kind: ActionKind,
    /// As in [`auxrl_core::EnvSpec::actions`].
    #[module(skip)]
    actions: usize,
    #[module(skip)]
    seed: u64,
}

/// An auxiliary task of the user's, whose metrics are logged under `aux/NAME`.
#[derive(Module, Debug)]
pub struct NamedTask {
    #[module(skip)]
    pub name: String,
    pub task: Plugged<dyn AuxTask>,
}

/// What an agent computes for some frames.
pub struct Forward {
    pub features: Tensor<2>,
    pub actor_critic: Tensor<2>,
    /// The hidden state after each sequence.
    pub hidden_state: Tensor<2>,
}

impl Agent {
    /// With a categorical policy over this many actions.
    pub fn new(network: impl Into<AnyNetwork>, actions: usize, heads: &HeadSpecs, seed: u64) -> Self {
        let network = network.into();
        Self {
            actor_critic: actor_critic(&network, actions + 1, seed),
            aux: Heads::new(heads, network.feature_size(), seed).with_precision(network.precision()),
            repeat_penalty: network.repeat_penalty().map(|size| RepeatPenalty::new(actions, size)),
            distribution: Plugged::<dyn ActionDistribution>(Box::new(Categorical::new(&[actions]))),
            value_head: None,
            privileged_critic: None,
            tasks: Vec::new(),
            inputs: LabelInputs::default(),
            action_kind: ActionKind::Choice,
            network,
            actions,
            seed,
        }
        .valid()
    }

    /// With actions of this kind, and the usual distribution for them.
    pub fn with_actions(self, action_kind: ActionKind) -> Self {
        let distribution: Box<dyn ActionDistribution> = match &action_kind {
            ActionKind::Choice => Box::new(Categorical::new(&[self.actions])),
            ActionKind::Choices(sizes) => Box::new(Categorical::new(sizes)),
            ActionKind::Numbers => Box::new(Gaussian::new(self.actions, FIRST_STD)),
        };
        Self { action_kind, ..self }.with_distribution(Plugged(distribution))
    }

    /// With continuous actions that are the hyperbolic tangents of its outputs.
    pub fn deterministic(self) -> Self {
        let distribution = Box::new(Deterministic { dimensions: self.actions });
        Self { action_kind: ActionKind::Numbers, ..self }.with_distribution(Plugged(distribution))
    }

    pub fn with_distribution(self, distribution: Plugged<dyn ActionDistribution>) -> Self {
        Self { distribution: distribution.valid(), ..self }.with_fitting_actor_critic()
    }

    pub fn with_value_head(self, value_head: Plugged<dyn ValueHead>) -> Self {
        Self { value_head: Some(value_head.valid()), ..self }.with_fitting_actor_critic()
    }

    /// Estimates values from the features and from the labels that are its `inputs`, if any are privileged.
    pub fn with_privileged_critic(self) -> Self {
        let labels = if self.inputs.privileged.is_empty() { Vec::new() } else { self.inputs.of_critic() };
        let stream = &mut seeds::stream(self.seed, "privileged critic", &[]);
        Self {
            privileged_critic: PrivilegedCritic::new(&labels, self.network.feature_size(), stream).valid(),
            ..self
        }
    }

    pub fn with_task(mut self, name: &str, task: Plugged<dyn AuxTask>) -> Self {
        self.tasks.push(NamedTask { name: name.into(), task: task.valid() });
        self
    }

    fn with_fitting_actor_critic(mut self) -> Self {
        let outputs = self.distribution.outputs() + usize::from(self.value_head.is_none());
        if outputs != self.actor_critic.outputs() {
            self.actor_critic = actor_critic(&self.network, outputs, self.seed).valid();
        }
        self
    }

    pub fn forward(&self, input: Sequences, hidden_state: &Matrix) -> Forward {
        let (features, hidden_state) =
            self.network.forward(input, hidden_state.clone().into_tensor(&self.device()));
        let mut actor_critic = self.actor_critic.forward(features.clone());
        if let Some(penalty) = &self.repeat_penalty {
            actor_critic = penalty.forward(actor_critic, input.repeats);
        }
        Forward { actor_critic, features, hidden_state }
    }

    /// The features of each observation on its own, as if it started an episode. They cannot hold the last action.
    pub fn observation_features(&self, input: Sequences) -> Tensor<2> {
        let rows = input.observations.rows();
        let alone = Sequences {
            last_actions: &vec![None; rows],
            repeats: &vec![0; input.repeats.len()],
            steps: 1,
            ..input
        };
        self.network
            .forward(alone, Matrix::zeros(rows, self.network.hidden_size()).into_tensor(&self.device()))
            .0
    }

    /// What the distribution reads, such as logits or means.
    pub fn policy_outputs(&self, forward: &Forward) -> Tensor<2> {
        fused::columns(forward.actor_critic.clone(), 0..self.distribution.outputs())
    }

    /// `[frames, 1]`, for the `observations` of this forward pass.
    pub fn values(&self, forward: &Forward, observations: &Observations) -> Tensor<2> {
        match &self.privileged_critic {
            Some(critic) => critic.forward(forward.features.clone(), observations),
            None => self.unprivileged_values(forward),
        }
    }

    /// [`Agent::values`] from the features alone.
    pub fn unprivileged_values(&self, forward: &Forward) -> Tensor<2> {
        let last = self.distribution.outputs();
        match &self.value_head {
            Some(head) => head.forward(forward.features.clone()),
            None => fused::columns(forward.actor_critic.clone(), last..last + 1),
        }
    }

    /// The deterministic action of each frame, one after another.
    pub fn mode(&self, forward: &Forward) -> Vec<f32> {
        Matrix::of(self.distribution.mode(self.policy_outputs(forward))).values().into()
    }

    /// As in [`auxrl_core::EnvSpec::actions`].
    pub fn actions(&self) -> usize {
        self.actions
    }

    /// The names of the labels that its heads predict, and of its inputs.
    pub fn labels(&self) -> impl Iterator<Item = &str> {
        self.aux.specs().iter().chain(self.inputs.iter()).map(|head| head.name.as_str())
    }

    /// The names of the labels that it needs in order to act.
    pub fn acting_labels(&self) -> Vec<&str> {
        self.inputs.oracle.iter().map(|label| label.name.as_str()).collect()
    }

    pub fn check_repeats(&self) -> Result<(), TrainError> {
        match self.repeat_penalty.is_some() && self.action_kind != ActionKind::Choice {
            true => Err(TrainError::Settings(
                "counts of repeats need actions that are one choice; set repeat_penalty to 0".into(),
            )),
            false => Ok(()),
        }
    }

    /// The counts of repeats that one environment starts with.
    pub fn repeats(&self) -> Repeats {
        Repeats::new(if self.repeat_penalty.is_some() { self.actions } else { 0 })
    }

    /// The number of actions of the agent that these weights are from, if it had the usual distribution and value.
    pub fn actions_in(weights: &Weights) -> Option<usize> {
        weights.0.get("actor_critic.bias")?.values.len().checked_sub(1)
    }

    pub fn device(&self) -> Device {
        self.actor_critic.weight.device()
    }
}

fn actor_critic(network: &AnyNetwork, outputs: usize, seed: u64) -> Linear {
    let stream = &mut seeds::stream(seed, "actor critic", &[]);
    Linear { precision: network.precision(), ..Linear::new(network.feature_size(), outputs, 0.01, stream) }
}
