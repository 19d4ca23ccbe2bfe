//! Runs a cell along sequences, and back.

mod cells;

use std::marker::PhantomData;

use burn::tensor::{Tensor, TensorData};
use cells::{Cell, Inputs, MAX_GATES, MAX_STATES};
pub use cells::{Gru, Lstm, MinGru};
use fearless_simd::dispatch;

use super::distinct::SharedGradient;
use crate::buffer::Buffer;
use crate::fused::{Fused, Output, indices};
use crate::matmul::{Packed, Precision, Start, View};
use crate::simd::*;
use crate::{Matrix, tape};

/// Which hidden states a recurrent core gives beside its outputs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Carry {
    /// The hidden state after each sequence.
    Last,
    /// The hidden state that each frame starts from.
    BeforeEach,
}

/// How the frames of a batch form sequences and episodes.
#[derive(Clone)]
pub struct Timeline {
    /// For each frame, its row of the gates and of the input. Every row is some frame's.
    pub rows: Vec<u32>,
    pub starts: Vec<bool>,
    pub steps: usize,
    pub carry: Carry,
}

/// Takes the gates, the input, the recurrent weights and the first hidden state. A cell that is not recurrent ignores
/// the weights.
pub struct Recurrence<C> {
    timeline: Timeline,
    precision: Precision,
    /// Step by step, the hidden state that each sequence starts the step from.
    before: Buffer,
    /// Step by step, the previous output's share of the gates.
    recurrent: Buffer,
    cell: PhantomData<C>,
}

impl<C: Cell> Recurrence<C> {
    pub fn new(timeline: Timeline, width: usize, precision: Precision) -> Self {
        let size = timeline.rows.len() * width;
        let before = Buffer::stale(size * C::STATES);
        let recurrent = Buffer::stale(size * Self::RECURRENT_GATES);
        Self { timeline, precision, before, recurrent, cell: PhantomData }
    }

    const RECURRENT_GATES: usize = if C::RECURRENT { C::GATES } else { 0 };

    /// What one frame's step starts from.
    #[inline(always)]
    fn load<S: Simd>(
        at: Lanes<S>,
        width: usize,
        [gates, recurrent, before]: [&[f32]; 3],
    ) -> Inputs<Vector<S>> {
        let zero = splat(at.simd, 0.0);
        let mut inputs = Inputs {
            gates: [zero; MAX_GATES],
            recurrent: [zero; MAX_GATES],
            hidden_state: [zero; MAX_STATES],
        };
        for gate in 0..C::GATES {
            inputs.gates[gate] = at.load(&gates[gate * width..][..width]);
        }
        for gate in 0..Self::RECURRENT_GATES {
            inputs.recurrent[gate] = at.load(&recurrent[gate * width..][..width]);
        }
        for state in 0..C::STATES {
            inputs.hidden_state[state] = at.load(&before[state * width..][..width]);
        }
        inputs
    }

    /// Takes one step of every sequence. The last step leaves its hidden state in `last`.
    #[inline(always)]
    fn step<S: Simd>(
        &mut self,
        simd: S,
        step: usize,
        [gates, input]: [&[f32]; 2],
        output: &mut [f32],
        last: &mut [f32],
    ) {
        let Timeline { rows, starts, steps, .. } = &self.timeline;
        let sequences = rows.len() / steps;
        let width = output.len() / rows.len();
        let size = C::STATES * width;
        let is_last = step + 1 == *steps;
        let (before, next) = self.before[step * last.len()..].split_at_mut(last.len());
        let recurrent = &self.recurrent[step * sequences * Self::RECURRENT_GATES * width..];
        let after = if is_last { last } else { next };
        for (sequence, (before, after)) in
            before.chunks_exact(size).zip(after.chunks_exact_mut(size)).enumerate()
        {
            let frame = sequence * steps + step;
            let recurrent = &recurrent[sequence * Self::RECURRENT_GATES * width..];
            let row = rows[frame] as usize;
            let output = &mut output[frame * width..][..width];
            let gates = &gates[row * C::GATES * width..];
            let input = &input[row * width..][..width];
            for_lanes!(simd, width, |at| {
                let (shown, hidden_state) = C::step(simd, Self::load(at, width, [gates, recurrent, before]));
                at.store(output, at.load(input) + shown);
                for state in 0..C::STATES {
                    at.store(&mut after[state * width..][..width], hidden_state[state]);
                }
            });
            if !is_last && starts[frame + 1] {
                after.fill(0.0);
            }
        }
    }

    /// Moves the gradient of the hidden state back by a step, leaving out what flows through the recurrent weights.
    #[inline(always)]
    fn step_back<S: Simd>(&self, simd: S, step: usize, [gates, gradient]: [&[f32]; 2], into: &mut Gradients) {
        let Timeline { rows, starts, steps, .. } = &self.timeline;
        let sequences = rows.len() / steps;
        let width = gradient.len() / rows.len();
        let size = C::STATES * width;
        let past_size = Self::RECURRENT_GATES * width;
        let mut of_gates = into.gates.rows();
        let mut of_input = into.input.rows();
        for (sequence, of_hidden) in into.hidden_state.chunks_exact_mut(size).enumerate() {
            let frame = sequence * steps + step;
            let stored = step * sequences + sequence;
            if step + 1 < *steps && starts[frame + 1] {
                of_hidden.fill(0.0);
            }
            let row = rows[frame] as usize;
            let gradient = &gradient[frame * width..][..width];
            let inputs = [
                &gates[row * C::GATES * width..],
                &self.recurrent[stored * past_size..],
                &self.before[stored * size..],
            ];
            let mut of_gates = of_gates.row(row);
            let mut of_input = of_input.row(row);
            let of_recurrent = &mut into.recurrent[stored * past_size..];
            for_lanes!(simd, width, |at| {
                let of_output = at.load(gradient);
                let last_state = (C::STATES - 1) * width;
                let of_after = [at.load(&of_hidden[..width]), at.load(&of_hidden[last_state..][..width])];
                let gradients = C::step_back(simd, Self::load(at, width, inputs), of_output, of_after);
                of_input.add(at, of_output);
                for (gate, &gradient) in gradients.gates[..C::GATES].iter().enumerate() {
                    of_gates.add(at.after(gate * width), gradient);
                }
                for gate in 0..Self::RECURRENT_GATES {
                    at.store(&mut of_recurrent[gate * width..][..width], gradients.recurrent[gate]);
                }
                for state in 0..C::STATES {
                    at.store(&mut of_hidden[state * width..][..width], gradients.hidden_state[state]);
                }
            });
        }
    }
}

struct Gradients {
    gates: SharedGradient,
    input: SharedGradient,
    recurrent: Buffer,
    hidden_state: Buffer,
}

impl<C: Cell> Fused<4> for Recurrence<C> {
    fn plain(&self, [gates, input, weight, mut hidden_state]: [Tensor<2>; 4]) -> Output<Tensor<2>> {
        let Timeline { rows, starts, steps, carry } = &self.timeline;
        let device = gates.device();
        let sequences = rows.len() / steps;
        let width = input.dims()[1];
        let mut outputs = Vec::new();
        let mut befores = Vec::new();
        for step in 0..*steps {
            let frames = (step..rows.len()).step_by(*steps);
            let keep: Vec<f32> = frames.clone().map(|frame| f32::from(!starts[frame])).collect();
            let before =
                hidden_state * Tensor::<2>::from_data(TensorData::new(keep, [sequences, 1]), &device);
            let rows = indices(frames.map(|frame| rows[frame]), &device);
            let previous = before.clone().narrow(1, 0, width);
            let recurrent = if C::RECURRENT { previous.matmul(weight.clone()) } else { previous };
            befores.push(before.clone());
            let output;
            (output, hidden_state) = C::plain(gates.clone().select(0, rows.clone()), recurrent, before);
            outputs.push(output + input.clone().select(0, rows));
        }
        let by_frame = |steps: Vec<Tensor<2>>| Tensor::stack::<3>(steps, 1).flatten(0, 1);
        let hidden_state = if *carry == Carry::Last { hidden_state } else { by_frame(befores) };
        Output { value: by_frame(outputs), carry: Some(hidden_state.detach()) }
    }

    fn forward(&mut self, [gates, input, weight, hidden_state]: &[Matrix; 4]) -> Output<Matrix> {
        let sequences = hidden_state.rows();
        let steps = self.timeline.steps;
        let width = input.columns();
        let size = hidden_state.columns();
        let mut value = Matrix::stale(sequences * steps, width);
        let mut carry = hidden_state.stale_like();
        self.before[..sequences * size].copy_from_slice(hidden_state.values());
        for (before, &start) in self.before.chunks_mut(size).zip(self.timeline.starts.iter().step_by(steps)) {
            if start {
                before.fill(0.0);
            }
        }
        let weight = C::RECURRENT.then(|| Packed::weights(weight, false, self.precision));
        let inputs = [gates.values(), input.values()];
        let output = value.values_mut();
        let last = carry.values_mut();
        for step in 0..steps {
            if let Some(weight) = &weight {
                let previous = View::new(&self.before[step * last.len()..], sequences, width, size);
                let count = sequences * gates.columns();
                weight.write_product(
                    previous,
                    Start::Zero,
                    false,
                    &mut self.recurrent[step * count..][..count],
                );
            }
            dispatch!(level(), simd => self.step(simd, step, inputs, output, last));
        }
        if self.timeline.carry == Carry::BeforeEach {
            carry = Matrix::stale(sequences * steps, size);
            for (frame, before) in carry.values_mut().chunks_mut(size).enumerate() {
                before.copy_from_slice(
                    &self.before[(frame % steps * sequences + frame / steps) * size..][..size],
                );
            }
        }
        Output { value, carry: Some(carry) }
    }

    fn backward(
        &self,
        [gates, input, weight, hidden_state]: &[Matrix; 4],
        _: &Matrix,
        gradient: Matrix,
    ) -> [Option<Matrix>; 4] {
        let sequences = hidden_state.rows();
        let width = input.columns();
        let size = hidden_state.columns();
        let all_gates = gates.columns();
        let mut of = Gradients {
            gates: SharedGradient::of(gates),
            input: SharedGradient::of(input),
            recurrent: Buffer::stale(self.recurrent.len()),
            hidden_state: Buffer::zeros(sequences * size),
        };
        let transposed =
            (C::RECURRENT && self.timeline.steps > 1).then(|| Packed::weights(weight, true, self.precision));
        let inputs = [gates.values(), gradient.values()];
        for step in (0..self.timeline.steps).rev() {
            dispatch!(level(), simd => self.step_back(simd, step, inputs, &mut of));
            if let Some(transposed) = transposed.as_ref().filter(|_| step > 0) {
                let of_recurrent =
                    View::new(&of.recurrent[step * sequences * all_gates..], sequences, all_gates, all_gates);
                transposed.write_product(
                    of_recurrent,
                    Start::Output { stride: size },
                    false,
                    &mut of.hidden_state,
                );
            }
        }
        let of_weight = (C::RECURRENT && !tape::is_constant(weight)).then(|| {
            let frames = gradient.rows();
            let mut of_weight = weight.stale_to_share();
            let previous = View::new(&self.before, frames, width, size).transposed();
            let of_recurrent =
                Packed::new(View::new(&of.recurrent, frames, all_gates, all_gates), self.precision);
            of_recurrent.write_product(previous, Start::ZeroToShare, false, of_weight.values_mut());
            of_weight
        });
        [Some(of.gates.into_matrix()), Some(of.input.into_matrix()), of_weight, None]
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fused::testing::{assert_matches_plain, seeded};
    use crate::ops::distinct;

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
