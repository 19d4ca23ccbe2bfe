//! Adam with clipping by the global norm, on gradients that arrive in shards.

use std::collections::BTreeMap;

use burn::module::{Module, ModuleVisitor, Param};
use burn::tensor::Tensor;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::Matrix;
use crate::math::{add, sum_pairs, vectorized};
use crate::weights::{for_each_parameter, replace_parameters};

const BETAS: [f32; 2] = [0.9, 0.999];
/// The numbers in one piece of parallel work. It is fixed, so the threads do not order any sum.
const PIECE: usize = 16_384;

pub struct Gradients {
    loss: f32,
    /// For each of a module's parameters, in the order in which they are visited.
    parameters: Vec<Option<Matrix>>,
}

#[derive(Debug, thiserror::Error)]
#[error("the {0} is no longer finite")]
pub struct NotFinite(&'static str);

impl Gradients {
    /// Differentiates `loss` on a copy of `module` with a graph of its own, so threads can do so at once.
    pub fn of<M: Module>(module: &M, loss: impl FnOnce(&M) -> Tensor<1>) -> Self {
        struct Visitor(burn::tensor::Gradients, Vec<Option<Matrix>>);
        impl ModuleVisitor for Visitor {
            fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
                let gradient = param.is_require_grad().then(|| param.grad_remove(&mut self.0));
                self.1.push(gradient.flatten().map(Matrix::of));
            }
        }
        let tracked = module.valid().train();
        let loss = loss(&tracked);
        let mut visitor = Visitor(loss.backward(), Vec::new());
        tracked.visit(&mut visitor);
        Self { loss: loss.into_scalar(), parameters: visitor.1 }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Adam {
    epsilon: f32,
    steps: u64,
    /// The running means of the gradient and of its square, by parameter name.
    moments: BTreeMap<String, [Vec<f32>; 2]>,
}

struct Parameter {
    name: String,
    rate: f32,
    weights: Matrix,
    moments: [Vec<f32>; 2],
    /// `None` where the parameter has no gradient.
    result: Option<Matrix>,
    other_shards: Vec<Matrix>,
}

impl Parameter {
    fn pieces(&mut self) -> impl Iterator<Item = Piece<'_>> {
        let Self { weights, moments: [mean, square], result, other_shards, .. } = self;
        let (weights, other_shards, rate) = (weights.values(), &*other_shards, self.rate);
        let results = result.iter_mut().flat_map(|result| result.values_mut().chunks_mut(PIECE));
        let stretches = results.zip(mean.chunks_mut(PIECE).zip(square.chunks_mut(PIECE))).enumerate();
        stretches.map(move |(index, (result, (mean, square)))| {
            let other_shards = other_shards.iter().map(|shard| &shard.values()[index * PIECE..]).collect();
            Piece { weights: &weights[index * PIECE..], rate, other_shards, mean, square, result }
        })
    }
}

/// A stretch of one parameter.
struct Piece<'a> {
    weights: &'a [f32],
    rate: f32,
    other_shards: Vec<&'a [f32]>,
    mean: &'a mut [f32],
    square: &'a mut [f32],
    /// Holds the first shard's gradient, then the sum, and then the new weights.
    result: &'a mut [f32],
}

impl Adam {
    pub fn new(epsilon: f32) -> Self {
        Self { epsilon, steps: 0, moments: BTreeMap::new() }
    }

    /// Takes one step on the sum of `shards`, scaled down to at most `max_norm`, and returns the norm
    /// before that. If the loss or the norm is not finite, no weight moves. `rate` gives the learning
    /// rate of each parameter by its name.
    pub fn step<M: Module>(
        &mut self,
        module: &mut M,
        mut shards: Vec<Gradients>,
        rate: impl Fn(&str) -> f32,
        max_norm: f32,
    ) -> Result<f32, NotFinite> {
        if !shards.iter().all(|shard| shard.loss.is_finite()) {
            return Err(NotFinite("loss"));
        }
        let mut parameters = Vec::new();
        for_each_parameter(module, |name, _, _, weights| {
            let mut shards = shards.iter_mut().filter_map(|shard| shard.parameters[parameters.len()].take());
            let size = weights.values().len();
            let moments = self.moments.remove(&name).unwrap_or_else(|| [vec![0.0; size], vec![0.0; size]]);
            parameters.push(Parameter {
                rate: rate(&name),
                name,
                weights,
                moments,
                result: shards.next(),
                other_shards: shards.collect(),
            });
        });
        let mut pieces: Vec<Piece> = parameters.iter_mut().flat_map(Parameter::pieces).collect();
        let squares: Vec<f32> =
            pieces.par_iter_mut().map(|piece| sum_shards(&piece.other_shards, piece.result)).collect();
        let norm = squares.iter().sum::<f32>().sqrt();
        if norm.is_finite() {
            self.steps += 1;
            let [first, second] = BETAS.map(|beta| (1.0 - f64::from(beta).powf(self.steps as f64)) as f32);
            let clip = (max_norm / (norm + 1e-6)).min(1.0);
            let scales = |rate: f32| Scales {
                epsilon: self.epsilon,
                clip,
                rate: rate / first,
                deviation: second.sqrt().recip(),
            };
            pieces.into_par_iter().for_each(|piece| {
                descend(scales(piece.rate), piece.weights, piece.mean, piece.square, piece.result)
            });
        }
        let mut results = Vec::new();
        for Parameter { name, weights, moments, result, .. } in parameters {
            self.moments.insert(name, moments);
            results.push(result.filter(|_| norm.is_finite()).unwrap_or(weights));
        }
        replace_parameters(module, results);
        if norm.is_finite() { Ok(norm) } else { Err(NotFinite("gradient")) }
    }
}

vectorized! {
    /// Returns the sum's squared length.
    fn sum_shards(shards: &[&[f32]], total: &mut [f32]) -> f32 {
        for shard in shards {
            add(total, shard);
        }
        sum_pairs(total, total, |a, b| a * b)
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
    fn descend(scales: Scales, weights: &[f32], mean: &mut [f32], square: &mut [f32], result: &mut [f32]) {
        // Moments of a rarely used weight would decay into subnormal numbers, on which some processors crawl.
        let flush = |value: f32| if value.abs() < 1e-30 { 0.0 } else { value };
        let size = result.len();
        let (weights, mean, square) = (&weights[..size], &mut mean[..size], &mut square[..size]);
        for i in 0..size {
            let gradient = scales.clip * result[i];
            mean[i] = flush(BETAS[0] * mean[i] + (1.0 - BETAS[0]) * gradient);
            square[i] = flush(BETAS[1] * square[i] + (1.0 - BETAS[1]) * gradient * gradient);
            result[i] = weights[i] - scales.rate * mean[i] / (square[i].sqrt() * scales.deviation + scales.epsilon);
        }
    }
}
