//! A network that gives the value of each step's action, from the observations and the actions so far.

use auxrl_core::seeds::Stream;
use auxrl_core::{ObservationSpace, Observations};
use burn::module::Module;
use burn::tensor::{Device, Tensor};

use crate::cores::{Carry, Core, CoreKind};
use crate::cues::CueRows;
use crate::encoder::Encoder;
use crate::gradients::input_gradient;
use crate::{Linear, Matrix, MissionKind, NetworkConfig, Sequences, fused};

/// An encoder of an observation and an action, an LSTM with a skip connection, one hidden layer, and the value.
#[derive(Module, Debug)]
pub struct Critic {
    encoder: Encoder,
    action: Linear,
    core: Option<Core>,
    hidden: Linear,
    pub value: Linear,
}

/// For each frame of some sequences, a critic's memory of the frames before it.
pub struct History(Tensor<2>);

impl Critic {
    /// For actions of this many numbers. It has no memory if the config's core is none.
    pub fn new(config: &NetworkConfig, space: ObservationSpace, actions: usize, stream: &mut Stream) -> Self {
        let NetworkConfig { width, precision, .. } = *config;
        let mission =
            if config.mission == MissionKind::Bag { MissionKind::Bag } else { MissionKind::Ordered };
        let (config, cues) = (NetworkConfig { mission, ..*config }, CueRows::new(0, false, false, 0));
        let core = if config.has_memory() { CoreKind::Lstm } else { CoreKind::None };
        Self {
            encoder: Encoder::new(&config, space, cues, stream),
            action: Linear::new(actions, width, 1.4, stream),
            core: Core::new(core, width, precision, stream),
            hidden: Linear { precision, ..Linear::new(width, width, 1.4, stream) },
            value: Linear::new(width, 1, 0.01, stream),
        }
        .valid()
    }

    pub fn adapt(&mut self, observations: &Observations) {
        self.encoder.adapt(observations);
    }

    /// The value of each frame's action, in a column. Each sequence starts without memory.
    pub fn forward(&self, input: Sequences, actions: &Matrix) -> (Tensor<2>, History) {
        let (thoughts, history) = self.follow(input, actions);
        (self.judge(thoughts), history)
    }

    /// The same without the values.
    pub fn history(&self, input: Sequences, actions: &Matrix) -> History {
        self.follow(input, actions).1
    }

    /// The value of taking each of these actions in place of its frame's own, with the frames before as they were.
    pub fn instead(&self, history: &History, input: Sequences, actions: &Matrix) -> Matrix {
        Matrix::of(self.branch(history, input, actions.clone().into_tensor(&self.device())))
    }

    /// The same, with the gradient of each frame's value for that frame's action.
    pub fn action_gradients(
        &self,
        history: &History,
        input: Sequences,
        actions: &Matrix,
    ) -> (Matrix, Matrix) {
        let mut values = Matrix::zeros(0, 0);
        // No value depends on another frame's action, so one pass back from their sum serves all.
        let gradients = input_gradient(actions, &self.device(), |actions| {
            let output = self.branch(history, input, actions);
            values = Matrix::of(output.clone());
            fused::loss(output, 0.0, crate::init::constant(values.rows(), 1, 1.0))
        });
        (values, gradients)
    }

    fn device(&self) -> Device {
        self.value.weight.device()
    }

    fn follow(&self, input: Sequences, actions: &Matrix) -> (Tensor<2>, History) {
        let size = self.core.as_ref().map_or(1, Core::memory_size);
        let [actions, memory] = [actions.clone(), Matrix::zeros(actions.rows() / input.steps, size)]
            .map(|matrix| matrix.into_tensor(&self.device()));
        let (thoughts, history) = self.think(input, actions, memory, Carry::BeforeEach);
        (thoughts, History(history.without_autodiff()))
    }

    fn branch(&self, history: &History, input: Sequences, actions: Tensor<2>) -> Tensor<2> {
        self.judge(self.think(Sequences { steps: 1, ..input }, actions, history.0.clone(), Carry::Last).0)
    }

    fn think(
        &self,
        input: Sequences,
        actions: Tensor<2>,
        memory: Tensor<2>,
        carry: Carry,
    ) -> (Tensor<2>, Tensor<2>) {
        // With an action added to each, no two frames share a row.
        let (encoded, rows) = self.encoder.forward(input, Some(self.action.forward(actions)));
        match &self.core {
            Some(core) => core.forward(encoded, rows, input, memory, carry),
            None => (encoded, memory),
        }
    }

    fn judge(&self, thoughts: Tensor<2>) -> Tensor<2> {
        self.value.forward(self.hidden.forward_relu(thoughts))
    }
}
