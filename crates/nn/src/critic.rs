//! A Q-network: it gives the value of each step's action, from the observations and the actions so far.

use auxrl_core::seeds::Stream;
use auxrl_core::{ObservationSpace, Observations};
use burn::module::Module;
use burn::tensor::{Device, Tensor};

use crate::cores::{Carry, CoreKind, RecurrentCore, core};
use crate::encoder::Encoder;
use crate::extra_inputs::ExtraInputRows;
use crate::{Linear, Matrix, MissionKind, NetworkConfig, NetworkParts, Plugged, Sequences, ValueHead};

/// An encoder of an observation and an action, an LSTM with a skip connection, one hidden layer, and the Q head.
#[derive(Module, Debug)]
pub struct Critic {
    encoder: Encoder,
    action: Linear,
    core: Option<Plugged<dyn RecurrentCore>>,
    hidden: Linear,
    pub value: Plugged<dyn ValueHead>,
}

/// For each frame of some sequences, the critic's hidden state after the frames before it.
pub struct History(Tensor<2>);

impl ValueHead for Linear {
    fn forward(&self, features: Tensor<2>) -> Tensor<2> {
        Linear::forward(self, features)
    }
}

impl Critic {
    /// For actions of this many numbers. It is not recurrent if the config's core is none.
    pub fn new(
        config: &NetworkConfig,
        parts: NetworkParts,
        space: ObservationSpace,
        actions: usize,
        stream: &mut Stream,
    ) -> Self {
        let NetworkConfig { width, precision, .. } = *config;
        let mission =
            if config.mission == MissionKind::Bag { MissionKind::Bag } else { MissionKind::Ordered };
        let config = NetworkConfig { mission, ..*config };
        let kind = if config.is_recurrent() { CoreKind::Lstm } else { CoreKind::None };
        Self {
            encoder: Encoder::new(
                &config,
                parts.encoder,
                space,
                ExtraInputRows::new(0, false, false, 0),
                stream,
            )
            .with_labels(parts.labels),
            action: Linear::new(actions, width, 1.4, stream),
            core: core(kind, parts.cell, width, precision, stream),
            hidden: Linear { precision, ..Linear::new(width, width, 1.4, stream) },
            value: Plugged::<dyn ValueHead>(Box::new(Linear::new(width, 1, 0.01, stream))),
        }
        .valid()
    }

    pub fn adapt(&mut self, observations: &Observations) {
        self.encoder.adapt(observations);
    }

    /// The Q-value of each frame's action, in a column. Each sequence starts from a hidden state of zeros.
    pub fn forward(&self, input: Sequences, actions: &[f32]) -> (Tensor<2>, History) {
        let (outputs, history) = self.unroll(input, actions);
        (self.q_head(outputs), history)
    }

    /// [`Critic::forward`] without the Q-values.
    pub fn history(&self, input: Sequences, actions: &[f32]) -> History {
        self.unroll(input, actions).1
    }

    /// The Q-value of taking each of these actions in place of its frame's own, with the frames before as they were.
    pub fn q_instead(&self, history: &History, input: Sequences, actions: Tensor<2>) -> Tensor<2> {
        self.q_head(self.recur(Sequences { steps: 1, ..input }, actions, history.0.clone(), Carry::Last).0)
    }

    fn device(&self) -> Device {
        self.hidden.weight.device()
    }

    fn unroll(&self, input: Sequences, actions: &[f32]) -> (Tensor<2>, History) {
        let frames = input.observations.rows();
        let hidden_size = self.core.as_ref().map_or(1, |core| core.hidden_size());
        let actions = Matrix::new(actions.into(), frames, actions.len() / frames).into_tensor(&self.device());
        let hidden_state = Matrix::zeros(frames / input.steps, hidden_size).into_tensor(&self.device());
        let (outputs, history) = self.recur(input, actions, hidden_state, Carry::BeforeEach);
        (outputs, History(history.without_autodiff()))
    }

    fn recur(
        &self,
        input: Sequences,
        actions: Tensor<2>,
        hidden_state: Tensor<2>,
        carry: Carry,
    ) -> (Tensor<2>, Tensor<2>) {
        // With an action added to each, no two frames share a row.
        let (encoded, rows) = self.encoder.forward(input, Some(self.action.forward(actions)));
        match &self.core {
            Some(core) => core.forward(encoded, rows, input, hidden_state, carry),
            None => (encoded, hidden_state),
        }
    }

    fn q_head(&self, outputs: Tensor<2>) -> Tensor<2> {
        self.value.forward(self.hidden.forward_relu(outputs))
    }
}
