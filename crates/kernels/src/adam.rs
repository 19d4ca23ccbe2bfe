//! Adam's step with clipping by the global norm, on gradients that arrive in shards.

use auxrl_core::split_evenly;
use serde::{Deserialize, Serialize};

use crate::buffer::Buffer;
use crate::orthogonal::orthogonalize;
use crate::publish::Publisher;
use crate::simd::*;
use crate::{Matrix, Precision, parallel};

pub const BETAS: [f32; 2] = [0.9, 0.999];
/// The numbers in one piece of parallel work. It is fixed, so the threads do not order any sum.
const PIECE: usize = 4096;

/// A parameter group: the hyperparameters of one parameter's step.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Pace {
    pub rate: f32,
    /// Whether the gradient counts in the global norm, and is clipped with it.
    pub clipped: bool,
    /// Decoupled weight decay: the fraction of a matrix that each step takes away. Single rows, such as biases, have none.
    pub decay: f32,
    /// L2 regularisation: this times a matrix is added to its gradient.
    pub l2: f32,
    /// What Adam's epsilon is multiplied by.
    pub epsilon_scale: f32,
    /// Where set, a matrix's step is orthogonalised, by matrix multiplications of this precision.
    pub orthogonalized: Option<Precision>,
}

impl Pace {
    pub fn plain(rate: f32) -> Self {
        Self { rate, clipped: true, decay: 0.0, l2: 0.0, epsilon_scale: 1.0, orthogonalized: None }
    }
}

pub struct Parameter {
    pub weights: Matrix,
    /// The running means of the gradient and of its square.
    pub moments: [Vec<f32>; 2],
    pub pace: Pace,
    /// The terms of the gradient. Without any, the parameter stays as it is.
    pub shards: Vec<Matrix>,
}

/// The hyperparameters that all the parameters of a step share.
pub struct Step {
    /// From 1, for the bias correction.
    pub number: u64,
    pub epsilon: f32,
    pub max_norm: f32,
}

impl Step {
    /// Updates the weights and the moments, and gives the gradient's norm before clipping. If that is not finite, nothing changes.
    pub fn take(&self, parameters: &mut [Parameter]) -> f32 {
        for Parameter { pace, .. } in parameters.iter_mut().filter(|parameter| parameter.weights.rows() == 1)
        {
            *pace =
                Pace { clipped: pace.clipped, epsilon_scale: pace.epsilon_scale, ..Pace::plain(pace.rate) };
        }
        let mut stepped: Vec<&mut Parameter> =
            parameters.iter_mut().filter(|parameter| !parameter.shards.is_empty()).collect();
        let mut results: Vec<Matrix> =
            stepped.iter().map(|parameter| parameter.weights.stale_to_share()).collect();
        // The threads that made the shards are awake, and no others.
        let shards = stepped.iter().map(|parameter| parameter.shards.len()).fold(1, usize::max);
        let threads = rayon::current_num_threads().min(shards);
        let mut pieces: Vec<Piece> = stepped
            .iter_mut()
            .zip(&mut results)
            .flat_map(|(parameter, result)| parameter.pieces(result))
            .collect();
        let sum = |pieces: &mut [Piece]| pieces.iter_mut().map(sum_shards).collect::<Vec<_>>();
        let norm = parallel::map(deal(&mut pieces, threads), sum).0.iter().flatten().sum::<f32>().sqrt();
        if !norm.is_finite() {
            return norm;
        }
        let scales = self.scales(norm);
        parallel::map(deal(&mut pieces, threads), |pieces| {
            pieces.iter_mut().for_each(|piece| descend(scales, piece))
        });

        let mut unfinished = Vec::new();
        for (parameter, result) in stepped.into_iter().zip(results) {
            if parameter.pace.decay > 0.0 || parameter.pace.orthogonalized.is_some() {
                unfinished.push((parameter, result));
            } else {
                parameter.weights = result;
            }
        }
        if !unfinished.is_empty() {
            parallel::map(unfinished, |(parameter, result)| parameter.decay_and_orthogonalize(result));
        }
        norm
    }

    fn scales(&self, norm: f32) -> Scales {
        let [first, second] = BETAS.map(|beta| (1.0 - f64::from(beta).powf(self.number as f64)) as f32);
        let clip = (self.max_norm / (norm + 1e-6)).min(1.0);
        Scales { epsilon: self.epsilon, clip, rate: first.recip(), deviation: second.sqrt().recip() }
    }
}

impl Parameter {
    fn pieces<'a>(&'a mut self, result: &'a mut Matrix) -> impl Iterator<Item = Piece<'a>> {
        let Self { weights, moments: [mean, square], shards, pace } = self;
        let weights = weights.values();
        let shards = &*shards;
        let pace = *pace;
        let stretches =
            result.values_mut().chunks_mut(PIECE).zip(mean.chunks_mut(PIECE).zip(square.chunks_mut(PIECE)));
        stretches.enumerate().map(move |(index, (result, (mean, square)))| Piece {
            start: index * PIECE,
            weights,
            pace,
            shards,
            mean,
            square,
            total: None,
            result,
        })
    }

    /// `stepped` is where plain Adam would have taken the weights.
    fn decay_and_orthogonalize(&mut self, stepped: Matrix) {
        let mut step = stepped.combined(1.0, &self.weights, -1.0);
        if let Some(precision) = self.pace.orthogonalized {
            step = orthogonalize(step, precision);
        }
        self.weights = step.combined(1.0, &self.weights, 1.0 - self.pace.decay);
    }
}

/// A stretch of one parameter.
struct Piece<'a> {
    /// Where it starts in the weights and the shards.
    start: usize,
    weights: &'a [f32],
    pace: Pace,
    shards: &'a [Matrix],
    mean: &'a mut [f32],
    square: &'a mut [f32],
    /// The sum of the shards, in a buffer of the thread that works on it.
    total: Option<Buffer>,
    /// The new weights.
    result: &'a mut [f32],
}

/// Cuts pieces into runs of about equal size, one for each thread.
fn deal<'a, 'b>(mut pieces: &'a mut [Piece<'b>], threads: usize) -> Vec<&'a mut [Piece<'b>]> {
    let middles = pieces.iter().scan(0, |end, piece| {
        *end += piece.result.len();
        Some(*end - piece.result.len().div_ceil(2))
    });
    let middles: Vec<usize> = middles.collect();
    let size: usize = pieces.iter().map(|piece| piece.result.len()).sum();
    let counts = split_evenly(size, threads)
        .into_iter()
        .map(|part| middles.iter().filter(|middle| part.contains(middle)).count());
    counts.filter_map(|count| pieces.split_off_mut(..count)).collect()
}

vectorized! {
    /// Returns the sum's squared norm.
    fn sum_shards<simd>(piece: &mut Piece) -> f32 {
        let total = &mut **piece.total.insert(Buffer::stale(piece.result.len()));
        let mut squares = splat(simd, 0.0);
        let shards: Vec<&[f32]> = piece.shards.iter().map(|shard| &shard.values()[piece.start..]).collect();
        let weights = &piece.weights[piece.start..];
        let l2 = piece.pace.l2;
        for_lanes!(simd, total.len(), |at| {
            let mut sum = if l2 > 0.0 { at.load(weights) * l2 } else { splat(simd, 0.0) };
            for shard in &shards {
                sum += at.load(shard);
            }
            at.store(total, sum);
            squares = sum.mul_add(sum, squares);
        });
        // Times 0, what is not finite still shows.
        squares.reduce_sum() * f32::from(piece.pace.clipped)
    }
}

/// The factors of one step, bias corrections included.
#[derive(Clone, Copy)]
struct Scales {
    epsilon: f32,
    clip: f32,
    rate: f32,
    deviation: f32,
}

vectorized! {
    fn descend<simd>(scales: Scales, piece: &mut Piece) {
        let Piece { start, weights, pace, mean, square, total, result, .. } = piece;
        let total = total.take().expect("the shards have been summed");
        // SAFETY: each part of `result` is stored once and not read, and the publisher is dropped on return.
        let publisher = unsafe { Publisher::new(result, MAX_LANES) };
        let total = &*total;
        let clip = if pace.clipped { scales.clip } else { 1.0 };
        let weights = &weights[*start..];
        let rate = pace.rate * scales.rate;
        let epsilon = pace.epsilon_scale * scales.epsilon;
        let zero = splat(simd, 0.0);
        for_lanes!(simd, result.len(), |at| {
            let gradient = at.load(total) * clip;
            let first = at.load(mean).mul_add(BETAS[0], gradient * (1.0 - BETAS[0]));
            let second = at.load(square).mul_add(BETAS[1], gradient * gradient * (1.0 - BETAS[1]));
            // Moments of a rarely used weight would decay into subnormal numbers, on which some CPUs crawl.
            at.store(mean, first.abs().simd_lt(1e-30).select(zero, first));
            at.store(square, second.simd_lt(1e-30).select(zero, second));
            let change = first * rate / second.sqrt().mul_add(scales.deviation, epsilon);
            publisher.store::<S>(&mut result[at.start..], at.load(weights) - change);
        });
    }
}

#[test]
fn a_matrix_decays_and_its_step_is_orthogonalised_while_a_bias_gets_neither() {
    use crate::fused::testing::assert_close;
    use crate::init::constant;

    let stepped = |orthogonalized: Option<Precision>| {
        let parameter = |weights: Matrix, gradient: Vec<f32>| Parameter {
            moments: [(); 2].map(|()| vec![0.0; gradient.len()]),
            pace: Pace { rate: 0.5, clipped: false, decay: 0.25, orthogonalized, ..Pace::plain(0.0) },
            shards: vec![Matrix::new(gradient, weights.rows(), 2)],
            weights,
        };
        let mut parameters = [
            parameter(constant(3, 2, 2.0), vec![1.0, 2.0, 3.0, 4.0, 5.0, -6.0]),
            parameter(constant(1, 2, 1.0), vec![1.0, -1.0]),
        ];
        Step { number: 1, epsilon: 1e-9, max_norm: 1.0 }.take(&mut parameters);
        let [matrix, bias] = parameters.map(|parameter| parameter.weights);
        assert_close(&bias, &Matrix::new(vec![0.5, 1.5], 1, 2), 1e-5, "the bias");
        matrix
    };
    // Adam's first step is the learning rate, against the gradient's sign.
    let step = Matrix::new(vec![-0.5, -0.5, -0.5, -0.5, -0.5, 0.5], 3, 2);
    let decayed = constant(3, 2, 1.5);
    assert_close(&stepped(None), &step.clone().combined(1.0, &decayed, 1.0), 1e-5, "decayed");
    let orthogonalized = orthogonalize(step, Precision::F32).combined(1.0, &decayed, 1.0);
    assert_close(&stepped(Some(Precision::F32)), &orthogonalized, 1e-4, "orthogonalised");
}
