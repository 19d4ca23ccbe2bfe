use auxrl_core::seeds::Stream;
use auxrl_core::{ObservationSpace, Observations};
use burn::module::{Module, ModuleDisplay};
use burn::tensor::Tensor;

use crate::cores::{Core, CoreKind};
use crate::distinct::Spread;
use crate::encoder::Encoder;
use crate::fused::Fused;
use crate::{Linear, MissionKind, Precision};

/// Sequences of equal length, one after another.
#[derive(Clone, Copy)]
pub struct Sequences<'a> {
    pub observations: &'a Observations,
    /// For each frame, the action that led to it. `None` starts an episode, and memory must be cleared there.
    pub last_actions: &'a [Option<u32>],
    pub steps: usize,
}

/// The body of an agent: any burn module that turns observations into features. The policy, the value and
/// the auxiliary heads are linear layers on those.
pub trait Network: Module + ModuleDisplay + Sync {
    /// Whether [`Network::forward`] uses nothing but fused operations on its parameters, which spares burn's graph.
    const ALL_FUSED: bool = false;

    fn feature_size(&self) -> usize;

    /// The numbers carried from one step to the next, or 0.
    fn memory_size(&self) -> usize;

    /// Whether the parameter with this dotted path embeds symbols. Such weights are large and rarely used, so
    /// they get a learning rate of their own.
    fn is_embedding(_name: &str) -> bool {
        false
    }

    /// That of the layers that read the features.
    fn precision(&self) -> Precision {
        Precision::F32
    }

    /// Takes the memory before each sequence, `[sequences, memory_size]`. Gives the features of each frame,
    /// `[frames, feature_size]`, and the memory after each sequence.
    fn forward(&self, input: Sequences, memory: Tensor<2>) -> (Tensor<2>, Tensor<2>);
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NetworkConfig {
    pub width: usize,
    pub core: CoreKind,
    pub mission: MissionKind,
    /// Scales the embeddings of cells that are not their own backdrop.
    pub object_gain: f32,
    pub last_action: bool,
    pub precision: Precision,
}

impl NetworkConfig {
    pub fn init(&self, space: ObservationSpace, actions: usize, stream: &mut Stream) -> StandardNetwork {
        StandardNetwork {
            encoder: Encoder::new(self, space, actions, stream),
            hidden: Linear { precision: self.precision, ..Linear::new(self.width, self.width, 1.4, stream) },
            core: Core::new(self.core, self.width, self.precision, stream),
        }
    }

    /// Upper estimates of the numbers in the weights, and in one frame's activations and their gradients.
    pub fn footprint(&self, space: ObservationSpace) -> (f64, f64) {
        let (inputs, width) = (Encoder::inputs(space) as f64, self.width as f64);
        ((inputs + 9.0 * width) * width, 3.0 * inputs + 28.0 * width)
    }
}

/// An encoder, a recurrent core with a skip connection, and one hidden layer.
#[derive(Module, Debug)]
pub struct StandardNetwork {
    encoder: Encoder,
    core: Option<Core>,
    hidden: Linear,
}

impl Network for StandardNetwork {
    const ALL_FUSED: bool = true;

    fn feature_size(&self) -> usize {
        self.hidden.outputs()
    }

    fn memory_size(&self) -> usize {
        self.core.as_ref().map_or(0, Core::memory_size)
    }

    fn precision(&self) -> Precision {
        self.hidden.precision
    }

    fn is_embedding(name: &str) -> bool {
        name.starts_with("encoder.symbols.") || name.starts_with("encoder.last_action.")
    }

    fn forward(&self, input: Sequences, memory: Tensor<2>) -> (Tensor<2>, Tensor<2>) {
        let (encoded, rows) = self.encoder.forward(input);
        let Some(core) = &self.core else {
            return (Spread(rows).apply([self.hidden.forward_relu(encoded)]).value, memory);
        };
        let (remembered, memory) = core.forward(encoded, rows, input, memory);
        (self.hidden.forward_relu(remembered), memory)
    }
}
