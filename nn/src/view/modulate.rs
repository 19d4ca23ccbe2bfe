use burn::tensor::{Tensor, activation};

use super::PART_WIDTH;
use crate::Matrix;
use crate::fused::{Fused, Output, indices};
use crate::linear::mask_inactive;
use crate::math::{add, relu, vectorized};

/// A cell code that a mission meets.
#[derive(Clone, Copy)]
pub struct Pair {
    pub mission: u32,
    pub code: u8,
    pub gain: f32,
    /// The rows of the embedding for the cell's three parts.
    pub parts: [u16; 3],
}

/// From the parts' embeddings and each mission's scale and shift, a rectified row for each pair.
pub struct Modulate {
    pub pairs: Vec<Pair>,
}

impl Fused<2> for Modulate {
    fn plain(&self, [parts, missions]: [Tensor<2>; 2]) -> Output<Tensor<2>> {
        let device = parts.device();
        let part = |part: usize| {
            parts.clone().select(0, indices(self.pairs.iter().map(|pair| pair.parts[part].into()), &device))
        };
        let missions = missions.select(0, indices(self.pairs.iter().map(|pair| pair.mission), &device));
        let (scale, shift) =
            (missions.clone().narrow(1, 0, PART_WIDTH), missions.narrow(1, PART_WIDTH, PART_WIDTH));
        let gains = Matrix::new(self.pairs.iter().map(|pair| pair.gain).collect(), self.pairs.len(), 1)
            .into_tensor(&device);
        (activation::relu((part(0) + part(1) + part(2)) * (scale + 1.0) + shift) * gains).into()
    }

    fn forward(&mut self, inputs: &[Matrix; 2]) -> Output<Matrix> {
        let mut output = Matrix::zeros(self.pairs.len(), PART_WIDTH);
        let [parts, missions] = inputs.each_ref().map(|input| input.values().as_chunks().0);
        modulate(&self.pairs, parts, missions, output.values_mut().as_chunks_mut().0);
        output.into()
    }

    fn backward(&self, inputs: &[Matrix; 2], output: &Matrix, mut gradient: Matrix) -> [Option<Matrix>; 2] {
        mask_inactive(gradient.values_mut(), output.values());
        let mut gradients = inputs.each_ref().map(Matrix::zeros_like);
        let [parts, missions] = inputs.each_ref().map(|input| input.values().as_chunks().0);
        let [of_parts, of_missions] =
            gradients.each_mut().map(|gradient| gradient.values_mut().as_chunks_mut().0);
        modulate_backward(
            &self.pairs,
            parts,
            missions,
            gradient.values().as_chunks().0,
            of_parts,
            of_missions,
        );
        gradients.map(Some)
    }
}

type Row = [f32; PART_WIDTH];

impl Pair {
    #[inline(always)]
    fn embedding(&self, parts: &[Row]) -> Row {
        let mut sum = parts[self.parts[0] as usize];
        add(&mut sum, &parts[self.parts[1] as usize]);
        add(&mut sum, &parts[self.parts[2] as usize]);
        sum
    }
}

vectorized! {
    /// `missions` holds a row of scales and then a row of shifts for each.
    fn modulate(pairs: &[Pair], parts: &[Row], missions: &[Row], output: &mut [Row]) {
        for (pair, output) in pairs.iter().zip(output) {
            let (embedding, mission) = (pair.embedding(parts), 2 * pair.mission as usize);
            let (scale, shift) = (&missions[mission], &missions[mission + 1]);
            for i in 0..PART_WIDTH {
                output[i] = pair.gain * relu(embedding[i] * (scale[i] + 1.0) + shift[i]);
            }
        }
    }
}

vectorized! {
    fn modulate_backward(
        pairs: &[Pair],
        parts: &[Row],
        missions: &[Row],
        gradient: &[Row],
        of_parts: &mut [Row],
        of_missions: &mut [Row],
    ) {
        for (pair, gradient) in pairs.iter().zip(gradient) {
            let (embedding, mission) = (pair.embedding(parts), 2 * pair.mission as usize);
            let (scale, of_scale) = (&missions[mission], &mut of_missions[mission]);
            let (gradient, mut of_embedding) = (gradient.map(|gradient| pair.gain * gradient), [0.0; PART_WIDTH]);
            for i in 0..PART_WIDTH {
                of_scale[i] += gradient[i] * embedding[i];
                of_embedding[i] = gradient[i] * (scale[i] + 1.0);
            }
            add(&mut of_missions[mission + 1], &gradient);
            for part in pair.parts {
                add(&mut of_parts[part as usize], &of_embedding);
            }
        }
    }
}
