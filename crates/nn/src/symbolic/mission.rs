//! Turns a mission's words into one vector.

use auxrl_core::seeds::Stream;
use auxrl_kernels::ops::{MISSION_WIDTH, WordSum};
use burn::module::{Module, Param};
use burn::tensor::Tensor;

use crate::fused::Fused;
use crate::init;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MissionKind {
    /// The sum of the words' embeddings, each multiplied by a learnt vector for its position.
    Ordered,
    /// The plain sum, which cannot tell "put A next to B" from "put B next to A".
    Bag,
    /// Each phrase is followed by itself, and attention picks among them.
    Phrases,
}

auxrl_core::choice!(MissionKind: Ordered "ordered", Bag "bag", Phrases "phrases");

/// A mission's words, which end at the first 0.
pub fn spoken(words: &[u8]) -> &[u8] {
    &words[..words.iter().position(|&word| word == 0).unwrap_or(words.len())]
}

#[derive(Module, Debug)]
pub struct MissionEncoder {
    words: Param<Tensor<2>>,
    positions: Option<Param<Tensor<2>>>,
}

impl MissionEncoder {
    pub fn new(kind: MissionKind, [vocabulary, max_words]: [usize; 2], stream: &mut Stream) -> Self {
        let words = init::parameter(init::normal(vocabulary, MISSION_WIDTH, 0.2, stream));
        let positions = (kind == MissionKind::Ordered)
            .then(|| init::parameter(init::normal(max_words, MISSION_WIDTH, 1.0, stream)));
        Self { words, positions }
    }

    /// One row for each mission.
    pub fn forward(&self, missions: &[&[u8]]) -> Tensor<2> {
        let longest = missions.iter().map(|words| spoken(words).len()).fold(1, usize::max);
        let mut words = Vec::with_capacity(missions.len() * longest);
        missions.iter().for_each(|mission| words.extend_from_slice(&mission[..longest]));
        let positions = match &self.positions {
            Some(positions) => positions.val(),
            None => init::constant(longest, MISSION_WIDTH, 1.0).into_tensor(&self.words.device()),
        };
        WordSum { words, longest }.apply([self.words.val(), positions]).value
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Matrix;

    #[test]
    fn only_the_ordered_encoder_knows_word_order() {
        for (kind, differ) in [(MissionKind::Ordered, true), (MissionKind::Bag, false)] {
            let encoder = MissionEncoder::new(kind, [4, 3], &mut auxrl_core::seeds::stream(0, "test", &[]));
            let encoded = Matrix::of(encoder.forward(&[&[1, 2, 0], &[2, 1, 0]]));
            assert_eq!(encoded.row(0) != encoded.row(1), differ);
        }
    }
}
