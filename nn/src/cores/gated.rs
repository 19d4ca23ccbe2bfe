//! The recurrence of cores whose gates also see the previous output, which takes a matrix product a step.

use std::marker::PhantomData;

use burn::tensor::Tensor;

use super::Timeline;
use super::cells::Cell;
use crate::Matrix;
use crate::fused::{Fused, Output};
use crate::math::add;
use crate::matmul::{Finish, Packed, Precision, View};

pub struct Gated<C> {
    timeline: Timeline,
    precision: Precision,
    /// The memory that each step starts from, step by step.
    before: Vec<f32>,
    /// For each step, the previous output's share of the gates.
    recurrent: Vec<Matrix>,
    cell: PhantomData<C>,
}

impl<C> Gated<C> {
    pub(super) fn new(timeline: Timeline, precision: Precision) -> Self {
        Self { timeline, precision, before: Vec::new(), recurrent: Vec::new(), cell: PhantomData }
    }
}

impl<C: Cell> Fused<4> for Gated<C> {
    fn plain(&self, [gates, input, weight, memory]: [Tensor<2>; 4]) -> Output<Tensor<2>> {
        let width = input.dims()[1];
        self.timeline.unroll([gates, input, memory], |gates, memory| {
            let memory = C::plain(gates, memory.clone().narrow(1, 0, width).matmul(weight.clone()), memory);
            (memory.clone().narrow(1, 0, width), memory)
        })
    }

    fn forward(&mut self, [gates, input, weight, memory]: &[Matrix; 4]) -> Output<Matrix> {
        let (mut value, mut carry) = (input.clone(), memory.clone());
        let (sequences, steps, width, size) =
            (memory.rows(), self.timeline.steps, input.columns(), memory.columns());
        let (weight, output, memory) =
            (Packed::new(weight.view(), self.precision), value.values_mut(), carry.values_mut());
        self.before.reserve(steps * memory.len());
        for step in 0..steps {
            for (sequence, memory) in memory.chunks_mut(size).enumerate() {
                if self.timeline.starts[sequence * steps + step] {
                    memory.fill(0.0);
                }
            }
            self.before.extend_from_slice(memory);
            let recurrent = weight.product(View::new(memory, sequences, width, size), Finish::default());
            for (sequence, memory) in memory.chunks_mut(size).enumerate() {
                let frame = sequence * steps + step;
                C::step(gates.row(frame), recurrent.row(sequence), memory);
                add(&mut output[frame * width..][..width], memory);
            }
            self.recurrent.push(recurrent);
        }
        Output { value, carry: Some(carry) }
    }

    fn backward(
        &self,
        [gates, _, weight, memory]: &[Matrix; 4],
        _: &Matrix,
        gradient: Matrix,
    ) -> [Option<Matrix>; 4] {
        let (sequences, steps, width, size) =
            (memory.rows(), self.timeline.steps, gradient.columns(), memory.columns());
        let (transposed, all_gates) =
            (Packed::new(weight.view().transposed(), self.precision), gates.columns());
        let (mut of_gates, mut of_recurrent) = (gates.zeros_like(), gates.zeros_like());
        let mut of_memory = vec![0.0; sequences * size];
        for (step, of_recurrent) in
            of_recurrent.values_mut().chunks_mut(sequences * all_gates).enumerate().rev()
        {
            for (sequence, of_memory) in of_memory.chunks_mut(size).enumerate() {
                let frame = sequence * steps + step;
                add(of_memory, gradient.row(frame));
                C::step_back(
                    gates.row(frame),
                    self.recurrent[step].row(sequence),
                    &self.before[(step * sequences + sequence) * size..],
                    of_memory,
                    &mut of_gates.values_mut()[frame * all_gates..],
                    &mut of_recurrent[sequence * all_gates..],
                );
            }
            let of_output = transposed
                .product(View::new(of_recurrent, sequences, all_gates, all_gates), Finish::default());
            for (sequence, of_memory) in of_memory.chunks_mut(size).enumerate() {
                match self.timeline.starts[sequence * steps + step] {
                    true => of_memory.fill(0.0),
                    false => add(of_memory, of_output.row(sequence)),
                }
            }
        }
        let of_weight = View::new(&self.before, gates.rows(), width, size)
            .transposed()
            .times(of_recurrent.view(), self.precision);
        [Some(of_gates), Some(gradient), Some(of_weight), None]
    }
}
