//! Recurrent cores. Each adds its input to its output, and clears its memory where an episode starts.

mod cells;
mod recurrence;
mod unrolled;

use auxrl_core::seeds::Stream;
use burn::module::{Module, Param};
use burn::tensor::Tensor;

use crate::fused::{Fused, Output};
use crate::{Linear, Part, Plugged, Precision, RecurrentCell, Sequences, init};
use cells::{Gru, Lstm, MinGru};
use recurrence::{Recurrence, Timeline};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CoreKind {
    /// A GRU whose gates see only the input, so that a sequence needs one matrix product, not one a step.
    MinGru,
    Gru,
    Lstm,
    /// No memory.
    None,
}

/// Which memories a core gives beside its outputs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Carry {
    /// That after each sequence.
    Last,
    /// That which each frame starts from.
    BeforeEach,
}

/// Runs along whole sequences.
pub trait RecurrentCore: Part {
    fn hidden_size(&self) -> usize;

    /// `rows` gives each frame's row of `input`. Gives each frame's output, and the hidden states that `carry` asks for.
    fn forward(
        &self,
        input: Tensor<2>,
        rows: Vec<u32>,
        sequences: Sequences,
        hidden_state: Tensor<2>,
        carry: Carry,
    ) -> (Tensor<2>, Tensor<2>);
}

/// A user's `cell`, or else the fused core of this kind.
pub fn core(
    kind: CoreKind,
    cell: Option<Plugged<dyn RecurrentCell>>,
    width: usize,
    precision: Precision,
    stream: &mut Stream,
) -> Option<Plugged<dyn RecurrentCore>> {
    let core: Box<dyn RecurrentCore> = match cell {
        Some(cell) => Box::new(unrolled::Unrolled { cell }),
        None => Box::new(Core::new(kind, width, precision, stream)?),
    };
    Some(Plugged(core))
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
}

impl RecurrentCore for Core {
    fn hidden_size(&self) -> usize {
        self.gates.weight.dims()[0] * if self.kind == CoreKind::Lstm { 2 } else { 1 }
    }

    fn forward(
        &self,
        input: Tensor<2>,
        rows: Vec<u32>,
        sequences: Sequences,
        memory: Tensor<2>,
        carry: Carry,
    ) -> (Tensor<2>, Tensor<2>) {
        let starts = sequences.last_actions.iter().map(Option::is_none).collect();
        let (timeline, width, precision) =
            (Timeline { rows, starts, steps: sequences.steps, carry }, input.dims()[1], self.gates.precision);
        let weight = self.recurrent.as_ref().map_or_else(|| memory.clone(), Param::val);
        let inputs = [self.gates.forward(input.clone()), input, weight, memory];
        let Output { value, carry } = match self.kind {
            CoreKind::Gru => Recurrence::<Gru>::new(timeline, width, precision).apply(inputs),
            CoreKind::Lstm => Recurrence::<Lstm>::new(timeline, width, precision).apply(inputs),
            _ => Recurrence::<MinGru>::new(timeline, width, precision).apply(inputs),
        };
        (value, carry.expect("a core carries its memory"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::cells::Cell;
    use super::*;
    use crate::distinct::distinct;
    use crate::fused::testing::{assert_matches_plain, seeded};

    fn assert_matches<C: Cell>(timeline: &Timeline, rows: usize, width: usize) {
        let sequences = timeline.rows.len() / timeline.steps;
        let shapes = [
            [rows, C::GATES * width],
            [rows, width],
            [width, C::GATES * width],
            [sequences, C::STATES * width],
        ];
        let recurrence = || Recurrence::<C>::new(timeline.clone(), width, Precision::F32);
        assert_matches_plain(recurrence, shapes, 2 + usize::from(C::RECURRENT));
    }

    proptest! {
        #![proptest_config(seeded(12))]
        #[test]
        fn every_core_matches_its_definition(
            (sequences, steps, width) in (1..8_usize, 1..6_usize, 1..40_usize),
            starts in prop::collection::vec(prop::bool::weighted(0.3), 48),
            inputs in prop::collection::vec(0..30, 48),
            carry in prop::sample::select(vec![Carry::Last, Carry::BeforeEach]),
        ) {
            let frames = sequences * steps;
            let (inputs, rows) = distinct(inputs[..frames].iter());
            let timeline = Timeline { rows, starts: starts[..frames].to_vec(), steps, carry };
            assert_matches::<MinGru>(&timeline, inputs.len(), width);
            assert_matches::<Gru>(&timeline, inputs.len(), width);
            assert_matches::<Lstm>(&timeline, inputs.len(), width);
        }
    }
}
