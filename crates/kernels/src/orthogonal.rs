//! Evens out a matrix's step over its directions, as the Muon optimiser does.
//!
//! A few directions make up most of Adam's step. The others matter as much, and would take far longer.

use crate::matmul::{Packed, Start, View};
use crate::{Matrix, Precision};

/// Muon's polynomial, which takes singular values from near 0 to near 1 in few iterations.
const POLYNOMIAL: [f32; 3] = [3.4445, -4.775, 2.0315];
const ITERATIONS: usize = 4;

/// Gives a step of the same length and the same singular vectors, whose singular values are much closer together.
pub fn orthogonalize(step: Matrix, precision: Precision) -> Matrix {
    let length = step.dot(&step).sqrt();
    if !length.is_normal() {
        return step;
    }
    let times =
        |left: View, right: &Matrix| Packed::new(right.view(), precision).product(left, Start::Zero, false);
    // Standing up, it has the smaller square.
    let is_tall = step.rows() > step.columns();
    let turn = |matrix: Matrix| if is_tall { matrix } else { matrix.transposed() };
    let mut step = turn(step.scaled(length.recip()));
    for _ in 0..ITERATIONS {
        let square = times(step.view().transposed(), &step);
        let mut factor = times(square.view(), &square).combined(POLYNOMIAL[2], &square, POLYNOMIAL[1]);
        factor
            .values_mut()
            .iter_mut()
            .step_by(square.rows() + 1)
            .for_each(|diagonal| *diagonal += POLYNOMIAL[0]);
        step = times(step.view(), &factor);
    }
    let scale = length / step.dot(&step).sqrt();
    turn(step.scaled(scale))
}

#[test]
fn singular_values_follow_the_polynomial_and_their_vectors_stay() {
    let values = [8.0_f32, 1.0, 0.1];
    let stream = &mut auxrl_core::seeds::stream(0, "test", &[]);
    let left = crate::init::orthogonal(7, 3, 1.0, stream);
    let right = crate::init::orthogonal(3, 3, 1.0, stream);
    let with_values = |values: [f32; 3]| {
        let scaled = (0..9).map(|index| values[index / 3] * right.values()[index]).collect();
        left.view().times(Matrix::new(scaled, 3, 3).view(), Precision::F32)
    };
    let length = |values: [f32; 3]| values.iter().map(|value| value * value).sum::<f32>().sqrt();
    let polynomial = |x: f32, _| 3.4445 * x - 4.775 * x.powi(3) + 2.0315 * x.powi(5);
    let even = values.map(|value| (0..4).fold(value / length(values), polynomial));
    assert!(even.iter().all(|value| (0.6..1.3).contains(value)), "{even:?}");
    let step = with_values(values);
    let want = with_values(even).scaled(length(values) / length(even));
    for (step, want) in [(step.transposed(), want.transposed()), (step, want)] {
        crate::fused::testing::assert_close(&orthogonalize(step, Precision::F32), &want, 1e-3, "the step");
    }
    assert_eq!(orthogonalize(Matrix::zeros(2, 2), Precision::F32).values(), [0.0; 4]);
}
