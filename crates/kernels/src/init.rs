//! Initial weights, drawn from the caller's stream: burn's generator is shared by the whole process.

use auxrl_core::seeds::Stream;
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::Matrix;
use crate::math::dot;
use crate::simd::*;

pub fn normal(rows: usize, columns: usize, deviation: f32, stream: &mut Stream) -> Matrix {
    let values = (0..rows * columns).map(|_| deviation * stream.sample::<f32, _>(StandardNormal));
    Matrix::new(values.collect(), rows, columns)
}

/// Numbers within `bound` of 0.
pub fn uniform(rows: usize, columns: usize, bound: f32, stream: &mut Stream) -> Matrix {
    Matrix::new((0..rows * columns).map(|_| stream.random_range(-bound..=bound)).collect(), rows, columns)
}

/// A random matrix whose rows, or columns where those are fewer, are orthogonal and of length `gain`.
pub fn orthogonal(rows: usize, columns: usize, gain: f32, stream: &mut Stream) -> Matrix {
    let length = rows.max(columns);
    let mut basis = normal(rows.min(columns), length, 1.0, stream);
    orthonormalize(basis.values_mut(), length);
    let basis = basis.values();
    let at = |index: usize| if rows <= columns { index } else { index % columns * length + index / columns };
    Matrix::new((0..rows * columns).map(|index| gain * basis[at(index)]).collect(), rows, columns)
}

vectorized! {
    /// The modified Gram-Schmidt process.
    fn orthonormalize<simd>(vectors: &mut [f32], length: usize) {
        for first in (0..vectors.len()).step_by(length) {
            let (done, rest) = vectors.split_at_mut(first);
            let vector = &mut rest[..length];
            for earlier in done.chunks(length) {
                let overlap = dot(simd, vector, earlier);
                vector.iter_mut().zip(earlier).for_each(|(value, earlier)| *value -= overlap * earlier);
            }
            let norm = dot(simd, vector, vector).sqrt();
            vector.iter_mut().for_each(|value| *value /= norm);
        }
    }
}

pub fn constant(rows: usize, columns: usize, value: f32) -> Matrix {
    Matrix::new(vec![value; rows * columns], rows, columns)
}

#[test]
fn orthogonal_matrices_are_orthogonal_either_way_up() {
    let stream = &mut auxrl_core::seeds::stream(0, "test", &[]);
    let wide = orthogonal(5, 40, 2.0, stream);
    let tall = orthogonal(40, 5, 2.0, stream);
    let want = Matrix::new((0..25).map(|index| if index % 6 == 0 { 4.0 } else { 0.0 }).collect(), 5, 5);
    crate::fused::testing::assert_close(
        &wide.view().times(wide.view().transposed(), crate::Precision::F32),
        &want,
        1e-5,
        "rows",
    );
    crate::fused::testing::assert_close(
        &tall.view().transposed().times(tall.view(), crate::Precision::F32),
        &want,
        1e-5,
        "columns",
    );
}
