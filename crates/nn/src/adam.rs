//! Adam with clipping by the global norm, on gradients that arrive in shards.

use std::collections::BTreeMap;

use auxrl_core::split_evenly;
use burn::module::Module;
use serde::{Deserialize, Serialize};

use crate::buffer::Buffer;
use crate::orthogonal::orthogonalize;
use crate::publish::Publisher;
use crate::simd::*;
use crate::weights::{parameters, replace_parameters};
use crate::{Gradients, Matrix, Precision, parallel};
use crate::{Weights, WeightsError};

const BETAS: [f32; 2] = [0.9, 0.999];
/// The numbers in one piece of parallel work. It is fixed, so the threads do not order any sum.
const PIECE: usize = 4096;

#[derive(Debug, thiserror::Error)]
#[error("the {0} is no longer finite")]
pub struct NotFinite(&'static str);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Adam {
    epsilon: f32,
    steps: u64,
    /// The running means of the gradient and of its square, by parameter name.
    #[serde(deserialize_with = "crate::current_names")]
    moments: BTreeMap<String, [Vec<f32>; 2]>,
}

/// How one parameter is stepped.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Pace {
    pub rate: f32,
    /// Whether its gradient counts in the global norm, and is scaled down with it.
    pub clipped: bool,
    /// The share of a matrix's weights that each step takes away. Single rows, such as biases, keep theirs.
    pub decay: f32,
    /// This times a matrix is added to its gradient, as by a loss of half that times its squared length.
    pub l2: f32,
    /// Where set, a matrix's step is evened out over its directions, by products of this precision.
    pub even: Option<Precision>,
}

impl Pace {
    pub fn plain(rate: f32) -> Self {
        Self { rate, clipped: true, decay: 0.0, l2: 0.0, even: None }
    }
}

struct Parameter {
    name: String,
    pace: Pace,
    weights: Matrix,
    moments: [Vec<f32>; 2],
    /// Empty where the parameter has no gradient.
    shards: Vec<Matrix>,
    result: Matrix,
}

impl Parameter {
    fn pieces(&mut self) -> impl Iterator<Item = Piece<'_>> {
        let Self { weights, moments: [mean, square], result, shards, pace, .. } = self;
        let (weights, shards, pace) = (weights.values(), &*shards, *pace);
        let results = result.values_mut().chunks_mut(PIECE).filter(|_| !shards.is_empty());
        let stretches = results.zip(mean.chunks_mut(PIECE).zip(square.chunks_mut(PIECE))).enumerate();
        stretches.map(move |(index, (result, (mean, square)))| Piece {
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
fn share<'a, 'b>(mut pieces: &'a mut [Piece<'b>], threads: usize) -> Vec<&'a mut [Piece<'b>]> {
    let middles = pieces.iter().scan(0, |end, piece| {
        *end += piece.result.len();
        Some(*end - piece.result.len().div_ceil(2))
    });
    let (middles, size): (Vec<usize>, usize) =
        (middles.collect(), pieces.iter().map(|piece| piece.result.len()).sum());
    let counts = split_evenly(size, threads)
        .into_iter()
        .map(|part| middles.iter().filter(|middle| part.contains(middle)).count());
    counts.filter_map(|count| pieces.split_off_mut(..count)).collect()
}

impl Adam {
    /// How many times its last step a weight moves by momentum alone, over this many further steps.
    pub fn coasting(steps: usize) -> f32 {
        (1..=steps).map(|step| BETAS[0].powi(step as i32)).sum()
    }

    pub fn new(epsilon: f32) -> Self {
        Self { epsilon, steps: 0, moments: BTreeMap::new() }
    }

    /// Refuses a restored optimiser whose moments are not for these weights.
    pub fn check(&self, weights: &Weights) -> Result<(), WeightsError> {
        let misfit = self.moments.iter().find(|(name, moments)| {
            let size = weights.0.get(*name).map(|weight| weight.values.len());
            moments.iter().any(|moment| Some(moment.len()) != size)
        });
        misfit.map_or(Ok(()), |(name, _)| Err(WeightsError::Moments(name.clone())))
    }

    /// Takes one step on the sum of `shards`, scaled down to at most `max_norm`, and returns the norm
    /// before that. If the loss or the norm is not finite, no weight moves. `pace` is asked for each
    /// parameter by its name.
    pub fn step<M: Module>(
        &mut self,
        module: &mut M,
        shards: Vec<Gradients>,
        pace: impl Fn(&str) -> Pace,
        max_norm: f32,
    ) -> Result<f32, NotFinite> {
        let paced = parameters(module).into_iter().map(|(name, weights)| (pace(&name), name, weights));
        let paced = paced.map(|(pace, name, weights)| (name, weights, pace)).collect();
        let (results, norm) = self.step_values(paced, shards, max_norm)?;
        replace_parameters(module, results);
        Ok(norm)
    }

    /// The same without a module, on each parameter's name, values and pace. Also gives the new values.
    pub fn step_values(
        &mut self,
        values: Vec<(String, Matrix, Pace)>,
        mut shards: Vec<Gradients>,
        max_norm: f32,
    ) -> Result<(Vec<Matrix>, f32), NotFinite> {
        if !shards.iter().all(|shard| shard.loss.is_finite()) {
            return Err(NotFinite("loss"));
        }
        let parameters = values.into_iter().enumerate().map(|(index, (name, weights, mut pace))| {
            let shards = shards.iter_mut().filter_map(|shard| shard.parameters[index].take()).collect();
            let (size, result) = (weights.values().len(), weights.stale_to_share());
            let moments = self.moments.remove(&name).unwrap_or_else(|| [vec![0.0; size], vec![0.0; size]]);
            if weights.rows() == 1 {
                (pace.decay, pace.l2, pace.even) = (0.0, 0.0, None);
            }
            Parameter { pace, name, weights, moments, shards, result }
        });
        let mut parameters: Vec<Parameter> = parameters.collect();
        // The threads that made the shards are awake, and no others.
        let threads = rayon::current_num_threads().min(shards.len());
        let mut pieces: Vec<Piece> = parameters.iter_mut().flat_map(Parameter::pieces).collect();
        let sum = |pieces: &mut [Piece]| pieces.iter_mut().map(sum_shards).collect::<Vec<_>>();
        let norm = parallel::map(share(&mut pieces, threads), sum).0.iter().flatten().sum::<f32>().sqrt();
        if norm.is_finite() {
            self.steps += 1;

            let [first, second] = BETAS.map(|beta| (1.0 - f64::from(beta).powf(self.steps as f64)) as f32);
            let clip = (max_norm / (norm + 1e-6)).min(1.0);
            let scales =
                Scales { epsilon: self.epsilon, clip, rate: first.recip(), deviation: second.sqrt().recip() };
            parallel::map(share(&mut pieces, threads), |pieces| {
                pieces.iter_mut().for_each(|piece| descend(scales, piece))
            });
        }
        let (mut results, mut matrices) = (Vec::new(), Vec::new());
        for Parameter { name, weights, moments, shards, result, pace } in parameters {
            self.moments.insert(name, moments);
            let has_moved = norm.is_finite() && !shards.is_empty();
            if has_moved && (pace.decay > 0.0 || pace.even.is_some()) {
                matrices.push((results.len(), weights.clone(), result, pace));
                results.push(weights);
            } else {
                results.push(if has_moved { result } else { weights });
            }
        }
        if !matrices.is_empty() {
            let finish = |(index, weights, stepped, pace): (usize, Matrix, Matrix, Pace)| {
                let mut step = stepped.combined(1.0, &weights, -1.0);
                if let Some(precision) = pace.even {
                    step = orthogonalize(step, precision);
                }
                (index, step.combined(1.0, &weights, 1.0 - pace.decay))
            };
            parallel::map(matrices, finish).0.into_iter().for_each(|(index, result)| results[index] = result);
        }
        if norm.is_finite() { Ok((results, norm)) } else { Err(NotFinite("gradient")) }
    }
}

vectorized! {
    /// Returns the sum's squared length.
    fn sum_shards<simd>(piece: &mut Piece) -> f32 {
        let (total, mut squares) = (&mut **piece.total.insert(Buffer::stale(piece.result.len())), splat(simd, 0.0));
        let shards: Vec<&[f32]> = piece.shards.iter().map(|shard| &shard.values()[piece.start..]).collect();
        let (weights, l2) = (&piece.weights[piece.start..], piece.pace.l2);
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
        let (weights, rate, zero) = (&weights[*start..], pace.rate * scales.rate, splat(simd, 0.0));
        for_lanes!(simd, result.len(), |at| {
            let gradient = at.load(total) * clip;
            let first = at.load(mean).mul_add(BETAS[0], gradient * (1.0 - BETAS[0]));
            let second = at.load(square).mul_add(BETAS[1], gradient * gradient * (1.0 - BETAS[1]));
            // Moments of a rarely used weight would decay into subnormal numbers, on which some processors crawl.
            at.store(mean, first.abs().simd_lt(1e-30).select(zero, first));
            at.store(square, second.simd_lt(1e-30).select(zero, second));
            let change = first * rate / second.sqrt().mul_add(scales.deviation, scales.epsilon);
            publisher.store::<S>(&mut result[at.start..], at.load(weights) - change);
        });
    }
}

#[test]
fn a_matrix_decays_and_its_step_is_evened_out_while_a_bias_gets_neither() {
    use crate::fused::testing::assert_close;

    let stepped = |decay: f32, even: Option<Precision>| {
        let mut layer = crate::Linear::new(3, 2, 1.0, &mut auxrl_core::seeds::stream(0, "test", &[]));
        layer.weight = crate::init::parameter(crate::init::constant(3, 2, 2.0));
        let gradients =
            [Matrix::new(vec![1.0, 2.0, 3.0, 4.0, 5.0, -6.0], 3, 2), Matrix::new(vec![1.0, -1.0], 1, 2)];
        let shard = Gradients { loss: 0.0, parameters: gradients.map(Some).into() };
        Adam::new(1e-9)
            .step(&mut layer, vec![shard], |_| Pace { rate: 0.5, clipped: false, decay, l2: 0.0, even }, 1.0)
            .unwrap();
        assert_close(&Matrix::of(layer.bias.val()), &Matrix::new(vec![-0.5, 0.5], 1, 2), 1e-5, "the bias");
        Matrix::of(layer.weight.val())
    };
    // Adam's first step is the rate, against the gradient's sign.
    let (step, kept) =
        (Matrix::new(vec![-0.5, -0.5, -0.5, -0.5, -0.5, 0.5], 3, 2), crate::init::constant(3, 2, 1.5));
    assert_close(&stepped(0.25, None), &step.clone().combined(1.0, &kept, 1.0), 1e-5, "decayed");
    let even = orthogonalize(step, Precision::F32).combined(1.0, &kept, 1.0);
    assert_close(&stepped(0.25, Some(Precision::F32)), &even, 1e-4, "evened out");
}
