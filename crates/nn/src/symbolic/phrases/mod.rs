//! Reads a mission phrase by phrase.
//!
//! One small network, with one set of weights, watches the episode once for each phrase, and keeps a hidden state for
//! each: where its object is, and whether it has been dealt with. Attention over those picks what to act on. So what
//! is learnt about "the red ball" holds wherever in a mission it comes.

mod split;

use auxrl_core::seeds::Stream;
use auxrl_core::{ObservationSpace, SymbolicSpace};
use burn::module::{Module, Param};
use burn::tensor::Tensor;
use split::{MAX_PHRASES, Split};

use crate::cores::{Carry, Core, RecurrentCore};
use crate::encoder::Encoder;
use crate::extra_inputs::ExtraInputRows;
use crate::fused::Fused;
use crate::norm::NormRelu;
use crate::{CoreKind, Linear, Matrix, MissionKind, NetworkConfig, Sequences, init};

/// It makes the phrase about as loud as the view that it is added to.
const OUTPUT_GAIN: f32 = 4.0;

#[derive(Module, Debug)]
pub struct PhraseReader {
    encoder: Encoder,
    /// Each phrase hears from the next, as "put the ball" is done only beside the next phrase's object.
    next: Linear,
    norm: NormRelu,
    core: Option<Core>,
    query: Param<Tensor<2>>,
    output: Linear,
}

impl PhraseReader {
    pub fn new(config: &NetworkConfig, space: SymbolicSpace, actions: usize, stream: &mut Stream) -> Self {
        let width = config.width.div_ceil(2);
        let precision = config.precision;
        let space = Split::space(space);
        let extra_inputs = ExtraInputRows::new(
            actions,
            config.last_action && config.is_recurrent(),
            false,
            space.vocabulary,
        );
        let own = NetworkConfig { width, mission: MissionKind::Bag, ..*config };
        Self {
            encoder: Encoder::new(&own, None, ObservationSpace::Symbolic(space), extra_inputs, stream),
            next: Linear { precision, ..Linear::new(width, width, 0.3, stream) },
            norm: NormRelu::new(width),
            core: Core::new(
                if config.is_recurrent() { CoreKind::MinGru } else { CoreKind::None },
                width,
                precision,
                stream,
            ),
            query: init::parameter(Matrix::zeros(1, width)),
            output: Linear { precision, ..Linear::new(width, config.width, OUTPUT_GAIN, stream) },
        }
    }

    pub fn hidden_size(&self) -> usize {
        MAX_PHRASES * self.core.as_ref().map_or(0, Core::hidden_size)
    }

    /// Gives a row for each frame, and the hidden state after each sequence.
    pub fn forward(&self, input: Sequences, hidden_state: Matrix) -> (Tensor<2>, Matrix) {
        let split = Split::of(input);
        let (encoded, rows) = self.encoder.forward(split.sequences(), None);
        let pairs = rows.iter().zip(&split.next).map(|(&own, &next)| [own, rows[next as usize]]).collect();
        let mut phrases = self.norm.forward(encoded.clone(), self.next.forward(encoded), pairs);
        let mut after = hidden_state.zeros_like();
        if let Some(core) = &self.core {
            let size = core.hidden_size();
            let before = hidden_state.reshaped(size).select(&split.slots).into_tensor(&phrases.device());
            let carry;
            (phrases, carry) = core.forward(
                phrases,
                (0..rows.len() as u32).collect(),
                split.sequences(),
                before,
                Carry::Last,
            );
            let after = after.values_mut();
            for (&slot, carry) in split.slots.iter().zip(Matrix::of(carry).values().chunks(size)) {
                after[slot * size..][..size].copy_from_slice(carry);
            }
        }
        (self.output.forward(split.attention.apply([phrases, self.query.val()]).value), after)
    }
}
