use auxrl_core::SymbolicSpace;
use burn::tensor::{Tensor, activation};

use super::PART_WIDTH;
use crate::Matrix;
use crate::fused::{Fused, Output, indices};
use crate::math::{relu, through_relu};
use crate::simd::*;

/// A cell code that a mission meets.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Pair {
    pub mission: u32,
    pub code: u8,
}

/// From the parts' embeddings and each mission's scale and shift, a rectified row for each pair.
pub struct Modulate {
    pub pairs: Vec<Pair>,
    /// By code.
    kinds: Vec<CellKind>,
}

#[derive(Clone, Copy)]
struct CellKind {
    gain: f32,
    /// The rows of the embedding for the cell's three parts.
    parts: [u32; 3],
}

impl Modulate {
    pub fn new(pairs: Vec<Pair>, space: SymbolicSpace, object_gain: f32) -> Self {
        let [first, second, third] = space.parts.map(|size| size as u32);
        let mut kinds = Vec::with_capacity(256);
        for a in 0..first {
            for b in first..first + second {
                for c in first + second..first + second + third {
                    let is_backdrop = usize::from(space.backdrops[kinds.len()]) == kinds.len();
                    kinds.push(CellKind {
                        gain: if is_backdrop { 1.0 } else { object_gain },
                        parts: [a, b, c],
                    });
                }
            }
        }
        Self { pairs, kinds }
    }

    #[inline(always)]
    fn kind(&self, pair: &Pair) -> CellKind {
        self.kinds[usize::from(pair.code)]
    }
}

impl Fused<2> for Modulate {
    fn plain(&self, [parts, missions]: [Tensor<2>; 2]) -> Output<Tensor<2>> {
        let device = parts.device();
        let part = |part: usize| {
            parts
                .clone()
                .select(0, indices(self.pairs.iter().map(|pair| self.kind(pair).parts[part]), &device))
        };
        let missions = missions.select(0, indices(self.pairs.iter().map(|pair| pair.mission), &device));
        let scale = missions.clone().narrow(1, 0, PART_WIDTH);
        let shift = missions.narrow(1, PART_WIDTH, PART_WIDTH);
        let gains =
            Matrix::new(self.pairs.iter().map(|pair| self.kind(pair).gain).collect(), self.pairs.len(), 1)
                .into_tensor(&device);
        (activation::relu((part(0) + part(1) + part(2)) * (scale + 1.0) + shift) * gains).into()
    }

    fn forward(&mut self, inputs: &[Matrix; 2]) -> Output<Matrix> {
        let mut output = Matrix::stale(self.pairs.len(), PART_WIDTH);
        forward(self, inputs.each_ref().map(Matrix::rows_of), output.rows_of_mut());
        output.into()
    }

    fn backward(&self, inputs: &[Matrix; 2], output: &Matrix, gradient: Matrix) -> [Option<Matrix>; 2] {
        let mut gradients = inputs.each_ref().map(Matrix::zeros_like);
        let inputs = inputs.each_ref().map(Matrix::rows_of);
        let of_inputs = gradients.each_mut().map(Matrix::rows_of_mut);
        backward(self, inputs, output.rows_of(), gradient.rows_of(), of_inputs);
        gradients.map(Some)
    }
}

type Row = [f32; PART_WIDTH];

#[inline(always)]
fn embedding<S: Simd>(at: Lanes<S>, kind: CellKind, parts: &[Row]) -> Vector<S> {
    let [first, second, third] = kind.parts;
    at.load(&parts[first as usize]) + at.load(&parts[second as usize]) + at.load(&parts[third as usize])
}

vectorized! {
    /// The second input holds a row of scales and then a row of shifts for each mission.
    fn forward<simd>(modulate: &Modulate, inputs: [&[Row]; 2], output: &mut [Row]) {
        let [parts, missions] = inputs;
        for (pair, output) in modulate.pairs.iter().zip(output) {
            let kind = modulate.kind(pair);
            let mission = 2 * pair.mission as usize;
            let scale = &missions[mission];
            let shift = &missions[mission + 1];
            for_lanes!(simd, PART_WIDTH, |at| {
                let modulated = embedding(at, kind, parts).mul_add(at.load(scale) + 1.0, at.load(shift));
                at.store(output, relu(simd, modulated) * kind.gain);
            });
        }
    }
}

vectorized! {
    fn backward<simd>(modulate: &Modulate, inputs: [&[Row]; 2], output: &[Row], gradient: &[Row], of_inputs: [&mut [Row]; 2]) {
        let [parts, missions] = inputs;
        let [of_parts, of_missions] = of_inputs;
        for (pair, (output, gradient)) in modulate.pairs.iter().zip(output.iter().zip(gradient)) {
            let kind = modulate.kind(pair);
            let mission = 2 * pair.mission as usize;
            for_lanes!(simd, PART_WIDTH, |at| {
                let gradient = through_relu(simd, at.load(gradient), at.load(output)) * kind.gain;
                at.add_to(&mut of_missions[mission], gradient * embedding(at, kind, parts));
                at.add_to(&mut of_missions[mission + 1], gradient);
                let of_embedding = gradient * (at.load(&missions[mission]) + 1.0);
                for part in kind.parts {
                    at.add_to(&mut of_parts[part as usize], of_embedding);
                }
            });
        }
    }
}
