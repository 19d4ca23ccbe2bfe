//! Recurrent cores. Each adds its input to its output, and clears its memory where an episode starts.

mod cells;
mod gated;
mod minimal;

use auxrl_core::seeds::Stream;
use burn::module::{Module, Param};
use burn::tensor::{Tensor, TensorData};

use crate::fused::{Fused, Output};
use crate::{Linear, Precision, Sequences, init};
use cells::{Gru, Lstm};
use gated::Gated;
use minimal::MinGru;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CoreKind {
    /// A GRU whose gates see only the input, so that a sequence needs one matrix product, not one a step.
    MinGru,
    Gru,
    Lstm,
    /// No memory.
    None,
}

#[derive(Module, Debug)]
pub struct Core {
    /// The input's share of every gate.
    gates: Linear,
    /// The previous output's share.
    recurrent: Option<Param<Tensor<2>>>,
    #[module(skip)]
    kind: CoreKind,
}

impl Core {
    pub fn new(kind: CoreKind, width: usize, precision: Precision, stream: &mut Stream) -> Option<Self> {
        let outputs = match kind {
            CoreKind::MinGru | CoreKind::Gru => 3 * width,
            CoreKind::Lstm => 4 * width,
            CoreKind::None => return None,
        };
        let gates = Linear { precision, ..Linear::new(width, outputs, 1.0, stream) };
        let recurrent = (kind != CoreKind::MinGru)
            .then(|| init::parameter(init::orthogonal(width, outputs, 1.0, stream)));
        Some(Self { gates, recurrent, kind })
    }

    pub fn memory_size(&self) -> usize {
        self.gates.weight.dims()[0] * if self.kind == CoreKind::Lstm { 2 } else { 1 }
    }

    pub fn forward(
        &self,
        input: Tensor<2>,
        sequences: Sequences,
        memory: Tensor<2>,
    ) -> (Tensor<2>, Tensor<2>) {
        let timeline = Timeline {
            starts: sequences.last_actions.iter().map(Option::is_none).collect(),
            steps: sequences.steps,
        };
        let gates = self.gates.forward(input.clone());
        let Output { value, carry } = match (&self.recurrent, self.kind) {
            (None, _) => MinGru::new(timeline).apply([gates, input, memory]),
            (Some(weight), CoreKind::Lstm) => {
                Gated::<Lstm>::new(timeline, self.gates.precision).apply([gates, input, weight.val(), memory])
            }
            (Some(weight), _) => {
                Gated::<Gru>::new(timeline, self.gates.precision).apply([gates, input, weight.val(), memory])
            }
        };
        (value, carry.expect("a core carries its memory"))
    }
}

/// How the frames of a batch form sequences and episodes.
#[derive(Clone)]
struct Timeline {
    starts: Vec<bool>,
    steps: usize,
}

impl Timeline {
    fn sequences(&self) -> usize {
        self.starts.len() / self.steps
    }

    /// The plain definition of any core: `cell` takes a step's gates and the memory, and gives the step's
    /// output and the next memory.
    fn unroll(
        &self,
        [gates, input, mut memory]: [Tensor<2>; 3],
        cell: impl Fn(Tensor<2>, Tensor<2>) -> (Tensor<2>, Tensor<2>),
    ) -> Output<Tensor<2>> {
        let keep: Vec<f32> = self.starts.iter().map(|&start| if start { 0.0 } else { 1.0 }).collect();
        let keep =
            Tensor::<2>::from_data(TensorData::new(keep, [self.sequences(), self.steps]), &gates.device());
        let gates = gates.reshape([self.sequences() as i32, self.steps as i32, -1]);
        let mut outputs = Vec::new();
        for step in 0..self.steps {
            let output;
            (output, memory) = cell(
                gates.clone().narrow(1, step, 1).squeeze_dim(1),
                memory * keep.clone().narrow(1, step, 1),
            );
            outputs.push(output);
        }
        let value = Tensor::stack::<3>(outputs, 1).reshape(input.dims()) + input;
        Output { value, carry: Some(memory.detach()) }
    }
}

/// Cuts the columns of a tensor into equal blocks.
fn blocks<const N: usize>(tensor: Tensor<2>) -> [Tensor<2>; N] {
    let width = tensor.dims()[1] / N;
    std::array::from_fn(|block| tensor.clone().narrow(1, block * width, width))
}

/// Cuts a row into blocks of a length that the compiler can see, which frees loops from bounds checks.
#[inline(always)]
fn parts<const N: usize>(row: &[f32], width: usize) -> [&[f32]; N] {
    std::array::from_fn(|part| &row[part * width..][..width])
}

#[inline(always)]
fn parts_mut<const N: usize>(mut row: &mut [f32], width: usize) -> [&mut [f32]; N] {
    std::array::from_fn(|_| {
        let part;
        (part, row) = std::mem::take(&mut row).split_at_mut(width);
        part
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fused::testing::{assert_matches_plain, seeded};

    proptest! {
        #![proptest_config(seeded(12))]
        #[test]
        fn every_core_matches_its_definition(
            (sequences, steps, width) in (1..8_usize, 1..6_usize, 1..40_usize),
            starts in prop::collection::vec(prop::bool::weighted(0.3), 48),
        ) {
            let frames = sequences * steps;
            let timeline = || Timeline { starts: starts[..frames].to_vec(), steps };
            let (input, memory) = ([frames, width], [sequences, width]);
            assert_matches_plain(|| MinGru::new(timeline()), [[frames, 3 * width], input, memory], 2);
            let shapes = [[frames, 3 * width], input, [width, 3 * width], memory];
            assert_matches_plain(|| Gated::<Gru>::new(timeline(), Precision::F32), shapes, 3);
            let shapes = [[frames, 4 * width], input, [width, 4 * width], [sequences, 2 * width]];
            assert_matches_plain(|| Gated::<Lstm>::new(timeline(), Precision::F32), shapes, 3);
        }
    }
}
