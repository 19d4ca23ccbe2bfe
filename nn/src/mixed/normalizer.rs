//! Standardises numbers by the mean and the deviation of those seen so far.

use auxrl_core::Moments;
use burn::module::{Module, Param};
use burn::tensor::Tensor;

use crate::simd::level;
use crate::statistics;

/// Keeps the first sight of a number that has hardly varied from swamping the rest.
const LIMIT: f32 = 10.0;

#[derive(Module, Debug)]
pub struct Normalizer {
    statistics: Param<Tensor<2>>,
    /// Stands for the deviation until there is one.
    #[module(skip)]
    first_scale: f32,
}

/// For each number, its offset and the reciprocal of its scale.
pub struct Standard(Vec<f32>, Vec<f32>);

impl Normalizer {
    pub fn new(columns: usize, first_scale: f32) -> Self {
        Self { statistics: statistics::empty(columns), first_scale }
    }

    /// Each of `rows` has a number for each column.
    pub fn adapt<'a, T: Copy + Into<f32> + 'a>(&mut self, rows: impl Iterator<Item = &'a [T]> + Clone) {
        let column = |column: usize| Moments::of(rows.clone().map(move |row| row[column].into()));
        let columns = self.statistics.dims()[1];
        statistics::merge(&mut self.statistics, (0..columns).map(column));
    }

    /// For this many rows, side by side.
    pub fn standard(&self, rows: usize) -> Standard {
        let scale = |all: &Moments| if all.variance > 0.0 { all.scale() } else { self.first_scale };
        let (offsets, factors): (Vec<f32>, Vec<f32>) = statistics::read(&self.statistics)
            .iter()
            .map(|all| (all.mean as f32, scale(all).recip()))
            .unzip();
        Standard(offsets.repeat(rows), factors.repeat(rows))
    }
}

impl Standard {
    pub fn apply<T: Copy + Into<f32>>(&self, numbers: &[T], out: &mut [f32]) {
        fearless_simd::dispatch!(level(), _simd => {
            for ((out, &number), (offset, factor)) in out.iter_mut().zip(numbers).zip(self.0.iter().zip(&self.1)) {
                *out = ((number.into() - offset) * factor).clamp(-LIMIT, LIMIT);
            }
        });
    }
}

#[test]
fn numbers_are_standardised_by_all_those_so_far() {
    let (mut normalizer, mut out) = (Normalizer::new(2, 4.0), [0.0; 4]);
    normalizer.standard(2).apply(&[2.0_f32, 4.0, 6.0, 80.0], &mut out);
    assert_eq!(out, [0.5, 1.0, 1.5, LIMIT]);
    for rows in [[[100_u8, 7], [100, 7]], [[104, 7], [104, 7]]] {
        normalizer.adapt(rows.iter().map(|row| row.as_slice()));
    }
    normalizer.standard(2).apply(&[100_u8, 7, 105, 9], &mut out);
    assert_eq!(out, [-1.0, 0.0, 1.5, 0.5]);
}
