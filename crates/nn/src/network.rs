use auxrl_core::seeds::Stream;
use auxrl_core::{ObservationSpace, Observations};
use burn::module::{Module, ModuleDisplay};
use burn::tensor::Tensor;

use crate::cores::{Carry, CoreKind, RecurrentCore, core};
use crate::cues::CueRows;
use crate::distinct::Spread;
use crate::encoder::Encoder;
use crate::fused::{Fused, join_columns};
use crate::glance::Glance;
use crate::mixed::MixedReader;
use crate::phrases::PhraseReader;
use crate::{Linear, Matrix, MissionKind, NetworkParts, Plugged, Precision};

/// Sequences of equal length, one after another.
#[derive(Clone, Copy)]
pub struct Sequences<'a> {
    pub observations: &'a Observations,
    /// For each frame, the action that led to it. `None` starts an episode, and memory must be cleared there.
    pub last_actions: &'a [Option<u32>],
    /// For each frame, its [`crate::Repeats::counts`]. Empty without a [`Network::repeat_penalty`].
    pub repeats: &'a [u8],
    pub steps: usize,
}

/// The body of an agent: any burn module that turns observations into features. The policy, the value and
/// the auxiliary heads are linear layers on those.
pub trait Network: Module + ModuleDisplay + Sync + 'static {
    fn feature_size(&self) -> usize;

    /// The numbers carried from one step to the next, or 0.
    fn memory_size(&self) -> usize;

    /// Whether the parameter with this dotted path embeds symbols. Such weights are large and rarely used, so
    /// they get a learning rate of their own.
    fn is_embedding(_name: &str) -> bool {
        false
    }

    /// Where set, the agent counts the actions that it has taken on each observation of an episode. The network is
    /// given the counts, and the policy a [`crate::RepeatPenalty`] that starts at this size.
    fn repeat_penalty(&self) -> Option<f32> {
        None
    }

    /// That of the layers that read the features.
    fn precision(&self) -> Precision {
        Precision::F32
    }

    /// Is shown each rollout once it has been learnt from, for any running statistics.
    fn adapt(&mut self, _observations: &Observations) {}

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
    /// See [`Network::repeat_penalty`]. 0 counts nothing.
    pub repeat_penalty: f32,
    /// Whether the memory takes a second look at the things in view.
    pub glance: bool,
    pub precision: Precision,
}

impl NetworkConfig {
    pub fn init(&self, space: ObservationSpace, actions: usize, stream: &mut Stream) -> StandardNetwork {
        self.init_with(NetworkParts::default(), space, actions, stream)
    }

    /// With a user's `parts` in place of its own.
    pub fn init_with(
        &self,
        parts: NetworkParts,
        space: ObservationSpace,
        actions: usize,
        stream: &mut Stream,
    ) -> StandardNetwork {
        let Self { width, precision, .. } = *self;
        let symbolic = if let ObservationSpace::Symbolic(space) = space { Some(space) } else { None };
        let repeat_penalty = Some(self.repeat_penalty).filter(|&size| size > 0.0 && self.has_memory());
        let cues = CueRows::new(actions, self.last_action && self.has_memory(), repeat_penalty.is_some(), 0);
        let glance = symbolic.filter(|_| self.glance && self.has_memory());
        let glance = glance.map(|space| Glance::new(space, width, precision, stream));
        let (thought, phrases) = (
            width + glance.as_ref().map_or(0, Glance::outputs),
            symbolic.filter(|_| self.mission == MissionKind::Phrases),
        );
        StandardNetwork {
            encoder: Encoder::new(self, parts.encoder, space, cues, stream),
            hidden: Linear { precision, ..Linear::new(thought, width, 1.4, stream) },
            core: core(self.core, parts.cell, width, precision, stream),
            phrases: phrases.map(|space| PhraseReader::new(self, space, actions, stream)),
            glance,
            repeat_penalty,
        }
    }

    /// The last action and the counts of repeats are memories too, so a network without a core goes without them.
    pub(crate) fn has_memory(&self) -> bool {
        self.core != CoreKind::None
    }

    /// Upper estimates of the numbers in the weights, and in one frame's activations and their gradients.
    pub fn footprint(&self, space: ObservationSpace) -> (f64, f64) {
        let (inputs, width) = (Encoder::inputs(space) as f64, self.width as f64);
        // The phrases' network is half as wide, and runs up to eight times.
        let [weights, passes] = if self.mission == MissionKind::Phrases { [1.5, 5.0] } else { [1.0; 2] };
        let patches = if let ObservationSpace::Mixed(space) = space { MixedReader::work(space) } else { 0 };
        (
            weights * (inputs + 9.0 * width) * width,
            passes * (3.0 * inputs + 28.0 * width) + 2.0 * patches as f64,
        )
    }
}

/// An encoder, a recurrent core with a skip connection, and one hidden layer. The phrases feed the encoder, and the
/// glance the hidden layer.
#[derive(Module, Debug)]
pub struct StandardNetwork {
    encoder: Encoder,
    core: Option<Plugged<dyn RecurrentCore>>,
    hidden: Linear,
    glance: Option<Glance>,
    phrases: Option<PhraseReader>,
    #[module(skip)]
    repeat_penalty: Option<f32>,
}

impl StandardNetwork {
    /// `more` is added to what the encoder sees of each frame.
    fn trunk(&self, input: Sequences, more: Option<Tensor<2>>, memory: Tensor<2>) -> (Tensor<2>, Tensor<2>) {
        let (encoded, rows) = self.encoder.forward(input, more);
        let Some(core) = &self.core else {
            return (Spread(rows).apply([self.hidden.forward_relu(encoded)]).value, memory);
        };
        let (remembered, memory) = core.forward(encoded, rows, input, memory, Carry::Last);
        let thought = match &self.glance {
            Some(glance) => {
                join_columns(vec![remembered.clone(), glance.forward(remembered, input.observations)])
            }
            None => remembered,
        };
        (self.hidden.forward_relu(thought), memory)
    }
}

impl Network for StandardNetwork {
    fn feature_size(&self) -> usize {
        self.hidden.outputs()
    }

    fn memory_size(&self) -> usize {
        self.core.as_ref().map_or(0, |core| core.hidden_size())
            + self.phrases.as_ref().map_or(0, PhraseReader::memory_size)
    }

    fn repeat_penalty(&self) -> Option<f32> {
        self.repeat_penalty
    }

    fn precision(&self) -> Precision {
        self.hidden.precision
    }

    fn is_embedding(name: &str) -> bool {
        ["encoder.symbols.", "encoder.last_action.", "encoder.mixed.text."]
            .iter()
            .any(|part| name.contains(part))
    }

    fn adapt(&mut self, observations: &Observations) {
        self.encoder.adapt(observations);
    }

    fn forward(&self, input: Sequences, memory: Tensor<2>) -> (Tensor<2>, Tensor<2>) {
        let Some(phrases) = &self.phrases else { return self.trunk(input, None, memory) };
        if self.core.is_none() {
            return self.trunk(input, Some(phrases.forward(input, Matrix::zeros(0, 0)).0), memory);
        }
        let (device, sizes) =
            (memory.device(), [self.memory_size() - phrases.memory_size(), phrases.memory_size()]);
        let [own, theirs] =
            Matrix::of(memory).split_columns(sizes.into_iter()).try_into().expect("two parts");
        let (attended, theirs) = phrases.forward(input, theirs);
        let (features, own) = self.trunk(input, Some(attended), own.into_tensor(&device));
        (features, Matrix::side_by_side(&[Matrix::of(own), theirs]).into_tensor(&device))
    }
}
