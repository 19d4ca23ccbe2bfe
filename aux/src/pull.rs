//! Pulls: cheap measures of how hard a loss pulls on the features.
//!
//! A pull is about the norm of the gradient that would reach a square layer which gave the features from themselves. Unlike the norm
//! of the features' own gradient, it leaves out what cancels between frames, as the network's gradient does.

use std::sync::{Arc, Mutex};

use auxrl_nn::Matrix;
use auxrl_nn::fused::{Fused, Output};
use burn::tensor::Tensor;
use ndarray::ArrayView2;

use crate::Balancer;

/// The pull through a linear layer, from its `weights` and their `gradient`.
pub fn pull(weights: &Matrix, gradient: &Matrix) -> f32 {
    squared_pulls(weights, gradient).iter().sum::<f32>().sqrt()
}

/// For each of the layer's outputs.
pub(crate) fn squared_pulls(weights: &Matrix, gradient: &Matrix) -> Vec<f32> {
    column_squares(weights)
        .iter()
        .zip(column_squares(gradient))
        .map(|(weight, gradient)| weight * gradient)
        .collect()
}

fn column_squares(matrix: &Matrix) -> Vec<f32> {
    let mut squares = vec![0.0; matrix.columns()];
    for row in matrix.values().chunks(matrix.columns()) {
        squares.iter_mut().zip(row).for_each(|(square, value)| *square += value * value);
    }
    squares
}

/// That of a linear layer's weights, from its `input` and the `gradient` of its output.
pub(crate) fn weight_gradient(input: &Matrix, gradient: &Matrix) -> Matrix {
    let [left, right] = [input, gradient].map(|matrix| {
        ArrayView2::from_shape((matrix.rows(), matrix.columns()), matrix.values()).expect("a matrix is dense")
    });
    Matrix::new(left.t().dot(&right).iter().copied().collect(), input.columns(), gradient.columns())
}

/// The identity, whose backward pass shows the main loss's pull to a balancer.
pub(crate) struct Watch(pub Arc<Mutex<Balancer>>);

impl Fused<1> for Watch {
    fn plain(&self, [features]: [Tensor<2>; 1]) -> Output<Tensor<2>> {
        features.into()
    }

    fn forward(&mut self, [features]: &[Matrix; 1]) -> Output<Matrix> {
        Matrix::new(features.values().into(), features.rows(), features.columns()).into()
    }

    fn backward(&self, [features]: &[Matrix; 1], _: &Matrix, gradient: Matrix) -> [Option<Matrix>; 1] {
        let of_weights = weight_gradient(features, &gradient);
        self.0
            .lock()
            .expect("nothing panics under this lock")
            .observe_main_pull(of_weights.dot(&of_weights).sqrt());
        [Some(gradient)]
    }
}

#[test]
fn a_pull_weighs_each_outputs_gradient_by_its_weights() {
    let weights = Matrix::new(vec![3.0, 0.0, 4.0, 2.0], 2, 2);
    let gradient = weight_gradient(
        &Matrix::new(vec![1.0, 0.0, 1.0, 0.0], 2, 2),
        &Matrix::new(vec![1.0, 3.0, 0.0, 3.0], 2, 2),
    );
    // The columns' norms are 5 and 2 for the weights, and 1 and 6 for the gradient.
    assert_eq!(pull(&weights, &gradient), 13.0);
}
