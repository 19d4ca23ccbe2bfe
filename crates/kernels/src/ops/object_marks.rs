//! Marks the objects of a symbolic view by scores for their parts.

use auxrl_core::{Observations, SymbolicSpace};
use burn::tensor::{Tensor, activation};

use crate::Matrix;
use crate::fused::{Fused, Output, indices};
use crate::math::sigmoid;

/// The few marked cells must count beside a whole hidden state.
const GAIN: f32 = 6.0;

/// Each mark is the sigmoid of the sum of three scores.
pub struct Mark {
    shape: [usize; 2],
    /// Places in the output, each with its places in the scores.
    marks: Vec<(u32, [u32; 3])>,
}

impl Mark {
    pub fn new(observations: &Observations, space: SymbolicSpace) -> Self {
        let [first, second, _] = space.parts;
        let values = space.parts.iter().sum::<usize>();
        let cells = space.cells();
        let mut marks = Vec::with_capacity(4 * observations.rows());
        for (frame, row) in observations.symbol_rows().enumerate() {
            for (cell, &code) in row[..cells].iter().enumerate() {
                if space.backdrops[usize::from(code)] != code {
                    let [a, b, c] = space.decode(code);
                    let parts = [a, first + b, first + second + c].map(|part| (frame * values + part) as u32);
                    marks.push(((frame * cells + cell) as u32, parts));
                }
            }
        }
        Self { shape: [observations.rows(), cells], marks }
    }
}

impl Fused<1> for Mark {
    fn plain(&self, [scores]: [Tensor<2>; 1]) -> Output<Tensor<2>> {
        let device = scores.device();
        let size = self.shape[0] * self.shape[1];
        let mut sources = vec![[0; 3]; size];
        let mut gains = vec![0.0; size];
        self.marks
            .iter()
            .for_each(|&(place, parts)| (sources[place as usize], gains[place as usize]) = (parts, GAIN));
        let parts = scores.flatten::<1>(0, 1).select(0, indices(sources.into_iter().flatten(), &device));
        let fits = activation::sigmoid(parts.reshape([size, 3]).sum_dim(1));
        (fits * Matrix::new(gains, size, 1).into_tensor(&device)).reshape(self.shape).into()
    }

    fn forward(&mut self, [scores]: &[Matrix; 1]) -> Output<Matrix> {
        let mut output = Matrix::zeros(self.shape[0], self.shape[1]);
        let scores = scores.values();
        let values = output.values_mut();
        for (place, parts) in &self.marks {
            // The floor keeps gradients out of the subnormal range, where some CPUs crawl.
            let score: f32 = parts.iter().map(|&part| scores[part as usize]).sum();
            values[*place as usize] = GAIN * sigmoid(score.clamp(-20.0, 20.0));
        }
        output.into()
    }

    fn backward(&self, [scores]: &[Matrix; 1], output: &Matrix, gradient: Matrix) -> [Option<Matrix>; 1] {
        let mut of_scores = scores.zeros_like();
        let output = output.values();
        let gradient = gradient.values();
        let into = of_scores.values_mut();
        for &(place, parts) in &self.marks {
            let mark = output[place as usize];
            let of_score = gradient[place as usize] * mark * (1.0 - mark / GAIN);
            parts.iter().for_each(|&part| into[part as usize] += of_score);
        }
        [Some(of_scores)]
    }
}

#[test]
fn things_are_marked_by_the_scores_of_their_parts() {
    use auxrl_core::{Observation, ObservationSpace};

    // Every code lies on code 0.
    let space = SymbolicSpace {
        shape: [1, 3],
        parts: [2, 2, 1],
        vocabulary: 1,
        max_words: 1,
        openers: &[],
        backdrops: &[0; 256],
    };
    let mut observations = Observations::zeros(ObservationSpace::Symbolic(space), 2);
    observations.set(1, Observation::Symbolic { cells: &[3, 0, 1], mission: &[] }).unwrap();
    let scores = Matrix::new(vec![9.0, 9.0, 9.0, 9.0, 9.0, -1.0, 50.0, 7.0, 3.0, -2.0], 2, 5);
    let marks = Mark::new(&observations, space).forward(&[scores]).value;
    assert_eq!(marks.values(), [0.0, 0.0, 0.0, GAIN, 0.0, GAIN / 2.0]);
    crate::fused::testing::assert_matches_plain(|| Mark::new(&observations, space), [[2, 5]], 1);
}
