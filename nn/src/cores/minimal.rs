//! The minimal GRU, with an output gate. Its gates are the candidate, the update and the output, in order.

use burn::tensor::{Tensor, activation};

use super::{Timeline, blocks, parts, parts_mut};
use crate::Matrix;
use crate::fused::{Fused, Output};
use crate::math::{sigmoid, vectorized};

pub struct MinGru {
    timeline: Timeline,
    /// The memory that each frame starts from.
    before: Vec<f32>,
}

impl MinGru {
    pub(super) fn new(timeline: Timeline) -> Self {
        Self { timeline, before: Vec::new() }
    }
}

impl Fused<3> for MinGru {
    fn plain(&self, inputs: [Tensor<2>; 3]) -> Output<Tensor<2>> {
        self.timeline.unroll(inputs, |gates, memory| {
            let [candidate, update, output] = blocks(gates);
            let memory = memory.clone() + activation::sigmoid(update) * (candidate - memory);
            (memory.clone() * activation::sigmoid(output), memory)
        })
    }

    fn forward(&mut self, [gates, input, memory]: &[Matrix; 3]) -> Output<Matrix> {
        let (mut value, mut memory, width) = (input.clone(), memory.clone(), input.columns());
        self.before = Vec::with_capacity(input.values().len());
        let mut frames = gates
            .values()
            .chunks(3 * width)
            .zip(value.values_mut().chunks_mut(width))
            .zip(&self.timeline.starts);
        for memory in memory.values_mut().chunks_mut(width) {
            for ((gates, value), &start) in frames.by_ref().take(self.timeline.steps) {
                if start {
                    memory.fill(0.0);
                }
                self.before.extend_from_slice(memory);
                step(gates, memory, value);
            }
        }
        Output { value, carry: Some(memory) }
    }

    fn backward(&self, [gates, ..]: &[Matrix; 3], _: &Matrix, gradient: Matrix) -> [Option<Matrix>; 3] {
        let (mut of_gates, width) = (gates.zeros_like(), gradient.columns());
        let mut of_memory = vec![0.0; width];
        for (frame, of_gates) in of_gates.values_mut().chunks_mut(3 * width).enumerate().rev() {
            step_back(
                gates.row(frame),
                &self.before[frame * width..],
                gradient.row(frame),
                &mut of_memory,
                of_gates,
            );
            if self.timeline.starts[frame] || frame % self.timeline.steps == 0 {
                of_memory.fill(0.0);
            }
        }
        [Some(of_gates), Some(gradient), None]
    }
}

vectorized! {
    /// Moves `memory` on by a step, and adds the step's output to `value`.
    fn step(gates: &[f32], memory: &mut [f32], value: &mut [f32]) {
        let width = memory.len();
        let ([candidate, update, output], value) = (parts(gates, width), &mut value[..width]);
        for i in 0..width {
            memory[i] += sigmoid(update[i]) * (candidate[i] - memory[i]);
            value[i] += memory[i] * sigmoid(output[i]);
        }
    }
}

vectorized! {
    /// Moves `of_memory` back by a step. The gates are worked out again, which costs less than storing them.
    fn step_back(gates: &[f32], before: &[f32], gradient: &[f32], of_memory: &mut [f32], of_gates: &mut [f32]) {
        let width = of_memory.len();
        let ([candidate, update, output], before, gradient) = (parts(gates, width), &before[..width], &gradient[..width]);
        let [of_candidate, of_update, of_output] = parts_mut(of_gates, width);
        for i in 0..width {
            let (update, output) = (sigmoid(update[i]), sigmoid(output[i]));
            let change = update * (candidate[i] - before[i]);
            let of_after = of_memory[i] + gradient[i] * output;
            of_output[i] = gradient[i] * (before[i] + change) * output * (1.0 - output);
            of_candidate[i] = of_after * update;
            of_update[i] = of_after * change * (1.0 - update);
            of_memory[i] = of_after * (1.0 - update);
        }
    }
}
