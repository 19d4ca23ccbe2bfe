//! Recurrent cores. Each adds its input to its output, and clears its hidden state where an episode starts.

mod unrolled;

use auxrl_core::seeds::Stream;
pub use auxrl_kernels::ops::recurrence::Carry;
use auxrl_kernels::ops::recurrence::{Gru, Lstm, MinGru, Recurrence, Timeline};
use burn::module::{Module, Param};
use burn::tensor::Tensor;

use crate::fused::{Fused, Output};
use crate::{Linear, Part, Plugged, Precision, RecurrentCell, Sequences, init};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CoreKind {
    /// A GRU whose gates see only the input, so that a sequence needs one matrix product, not one a step.
    MinGru,
    Gru,
    Lstm,
    /// No hidden state.
    None,
}

auxrl_core::choice!(CoreKind: MinGru "mingru", Gru "gru", Lstm "lstm", None "none");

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
        hidden_state: Tensor<2>,
        carry: Carry,
    ) -> (Tensor<2>, Tensor<2>) {
        let starts = sequences.last_actions.iter().map(Option::is_none).collect();
        let timeline = Timeline { rows, starts, steps: sequences.steps, carry };
        let width = input.dims()[1];
        let precision = self.gates.precision;
        let weight = self.recurrent.as_ref().map_or_else(|| hidden_state.clone(), Param::val);
        let inputs = [self.gates.forward(input.clone()), input, weight, hidden_state];
        let Output { value, carry } = match self.kind {
            CoreKind::Gru => Recurrence::<Gru>::new(timeline, width, precision).apply(inputs),
            CoreKind::Lstm => Recurrence::<Lstm>::new(timeline, width, precision).apply(inputs),
            _ => Recurrence::<MinGru>::new(timeline, width, precision).apply(inputs),
        };
        (value, carry.expect("a core carries its hidden_state"))
    }
}
