//! Standardises and clips observations.

use crate::simd::level;

/// In standard deviations. It keeps the first change of a number that has hardly varied from swamping the rest.
pub const LIMIT: f32 = 10.0;

pub struct Standard {
    /// For each number, its mean and the reciprocal of its scale.
    pub offsets: Vec<f32>,
    pub factors: Vec<f32>,
}

impl Standard {
    pub fn apply<T: Copy + Into<f32>>(&self, numbers: &[T], out: &mut [f32]) {
        let units = self.offsets.iter().zip(&self.factors);
        fearless_simd::dispatch!(level(), _simd => {
            for ((out, &number), (offset, factor)) in out.iter_mut().zip(numbers).zip(units) {
                *out = ((number.into() - offset) * factor).clamp(-LIMIT, LIMIT);
            }
        });
    }
}
