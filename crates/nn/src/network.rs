use auxrl_core::seeds::Stream;
use auxrl_core::{ObservationSpace, Observations};
use auxrl_kernels::ops::Spread;
use burn::module::{Module, ModuleDisplay};
use burn::tensor::Tensor;

use crate::cores::{Carry, CoreKind, RecurrentCore, core};
use crate::encoder::Encoder;
use crate::extra_inputs::ExtraInputRows;
use crate::fused::{Fused, join_columns};
use crate::mixed::MixedReader;
use crate::symbolic::object_attention::ObjectAttention;
use crate::symbolic::phrases::PhraseReader;
use crate::{Linear, Matrix, MissionKind, NetworkParts, Plugged, Precision};

/// Sequences of equal length, one after another.
#[derive(Clone, Copy)]
pub struct Sequences<'a> {
    pub observations: &'a Observations,
    /// For each frame, the action that led to it. `None` starts an episode, and hidden state must be cleared there.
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

    /// The precision of the layers that read the features.
    fn precision(&self) -> Precision {
        Precision::F32
    }

    /// Is shown each rollout once it has been learnt from, for any running statistics.
    fn adapt(&mut self, _observations: &Observations) {}

    /// Takes the hidden state before each sequence, `[sequences, memory_size]`. Gives the features of each frame,
    /// `[frames, feature_size]`, and the hidden state after each sequence.
    fn forward(&self, input: Sequences, hidden_state: Tensor<2>) -> (Tensor<2>, Tensor<2>);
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
    /// Whether there is object attention.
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
        let repeat_penalty = Some(self.repeat_penalty).filter(|&size| size > 0.0 && self.is_recurrent());
        let extra_inputs = ExtraInputRows::new(
            actions,
            self.last_action && self.is_recurrent(),
            repeat_penalty.is_some(),
            0,
        );
        let attended = symbolic.filter(|_| self.glance && self.is_recurrent());
        let object_attention = attended.map(|space| ObjectAttention::new(space, width, precision, stream));
        let hidden_inputs = width + object_attention.as_ref().map_or(0, ObjectAttention::outputs);
        let phrases = symbolic.filter(|_| self.mission == MissionKind::Phrases);
        StandardNetwork {
            encoder: Encoder::new(self, parts.encoder, space, extra_inputs, stream).with_labels(parts.labels),
            hidden: Linear { precision, ..Linear::new(hidden_inputs, width, 1.4, stream) },
            core: core(self.core, parts.cell, width, precision, stream),
            phrases: phrases.map(|space| PhraseReader::new(self, space, actions, stream)),
            object_attention,
            repeat_penalty,
        }
    }

    /// The last action and the counts of repeats are hidden states too, so a network without a core goes without them.
    pub(crate) fn is_recurrent(&self) -> bool {
        self.core != CoreKind::None
    }

    /// Upper estimates of the numbers in the weights, and in one frame's activations and their gradients.
    pub fn footprint(&self, space: ObservationSpace) -> (f64, f64) {
        let inputs = Encoder::inputs(space) as f64;
        let width = self.width as f64;
        // The phrases' network is half as wide, and runs up to eight times.
        let [weights, passes] = if self.mission == MissionKind::Phrases { [1.5, 5.0] } else { [1.0; 2] };
        let patches = if let ObservationSpace::Mixed(space) = space { MixedReader::work(space) } else { 0 };
        (
            weights * (inputs + 9.0 * width) * width,
            passes * (3.0 * inputs + 28.0 * width) + 2.0 * patches as f64,
        )
    }
}

/// An encoder, a recurrent core with a skip connection, and one hidden layer. The phrases feed the encoder, and
/// object attention the hidden layer.
#[derive(Module, Debug)]
pub struct StandardNetwork {
    encoder: Encoder,
    core: Option<Plugged<dyn RecurrentCore>>,
    hidden: Linear,
    object_attention: Option<ObjectAttention>,
    phrases: Option<PhraseReader>,
    #[module(skip)]
    repeat_penalty: Option<f32>,
}

impl StandardNetwork {
    /// `more` is added to what the encoder sees of each frame.
    fn trunk(
        &self,
        input: Sequences,
        more: Option<Tensor<2>>,
        hidden_state: Tensor<2>,
    ) -> (Tensor<2>, Tensor<2>) {
        let (encoded, rows) = self.encoder.forward(input, more);
        let Some(core) = &self.core else {
            return (Spread(rows).apply([self.hidden.forward_relu(encoded)]).value, hidden_state);
        };
        let (outputs, hidden_state) = core.forward(encoded, rows, input, hidden_state, Carry::Last);
        let hidden_inputs = match &self.object_attention {
            Some(attention) => {
                join_columns(vec![outputs.clone(), attention.forward(outputs, input.observations)])
            }
            None => outputs,
        };
        (self.hidden.forward_relu(hidden_inputs), hidden_state)
    }
}

impl Network for StandardNetwork {
    fn feature_size(&self) -> usize {
        self.hidden.outputs()
    }

    fn memory_size(&self) -> usize {
        self.core.as_ref().map_or(0, |core| core.hidden_size())
            + self.phrases.as_ref().map_or(0, PhraseReader::hidden_size)
    }

    fn repeat_penalty(&self) -> Option<f32> {
        self.repeat_penalty
    }

    fn precision(&self) -> Precision {
        self.hidden.precision
    }

    fn is_embedding(name: &str) -> bool {
        ["encoder.symbols.", "encoder.extra_inputs.", "encoder.mixed.text."]
            .iter()
            .any(|part| name.contains(part))
    }

    fn adapt(&mut self, observations: &Observations) {
        self.encoder.adapt(observations);
    }

    fn forward(&self, input: Sequences, hidden_state: Tensor<2>) -> (Tensor<2>, Tensor<2>) {
        let Some(phrases) = &self.phrases else { return self.trunk(input, None, hidden_state) };
        if self.core.is_none() {
            return self.trunk(input, Some(phrases.forward(input, Matrix::zeros(0, 0)).0), hidden_state);
        }
        let device = hidden_state.device();
        let sizes = [self.memory_size() - phrases.hidden_size(), phrases.hidden_size()];
        let [own, theirs] =
            Matrix::of(hidden_state).split_columns(sizes.into_iter()).try_into().expect("two parts");
        let (attended, theirs) = phrases.forward(input, theirs);
        let (features, own) = self.trunk(input, Some(attended), own.into_tensor(&device));
        (features, Matrix::side_by_side(&[Matrix::of(own), theirs]).into_tensor(&device))
    }
}
