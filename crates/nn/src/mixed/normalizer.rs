//! Standardises numbers by the mean and the deviation of those seen so far.

use auxrl_core::Moments;
use burn::module::{Module, Param};
use burn::tensor::Tensor;

use crate::simd::level;
use crate::statistics;

/// Keeps the first sight of a number that has hardly varied from swamping the rest.
const LIMIT: f32 = 10.0;
/// A number this many spreads from the median is an outlier. It counts as one at the [`LIMIT`], which is all that the
/// network sees of it, so that it does not flatten the others for the rest of the run.
const OUTLIER: f32 = 30.0;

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
        let mut values = Vec::new();
        let known = statistics::read(&self.statistics);
        let columns = known.iter().enumerate().map(|(column, known)| {
            values.clear();
            values.extend(rows.clone().map(|row| row[column].into()));
            // Bytes are never far enough apart for one to do harm.
            if size_of::<T>() > 1 {
                tame_outliers(&mut values, known.deviation() as f32, self.first_scale);
            }
            Moments::of(values.iter().copied())
        });
        statistics::merge(&mut self.statistics, columns);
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

/// The spread is the deviation known so far or, if that is more, the distance from the median that holds nine in ten of
/// these values. So a lasting change of scale is followed, and only rare values are outliers.
fn tame_outliers(values: &mut [f32], known_deviation: f32, first_scale: f32) {
    let lowest = values.iter().copied().fold(f32::INFINITY, f32::min);
    let highest = values.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    if highest - lowest <= OUTLIER * known_deviation {
        return;
    }
    let last = values.len() - 1;
    let mut order = values.to_vec();
    let median = *order.select_nth_unstable_by(last / 2, f32::total_cmp).1;
    order.iter_mut().for_each(|value| *value = (*value - median).abs());
    let usual_distance = *order.select_nth_unstable_by(last * 9 / 10, f32::total_cmp).1;
    let spread =
        Some(known_deviation.max(usual_distance)).filter(|&spread| spread > 0.0).unwrap_or(first_scale);
    for value in values.iter_mut().filter(|value| (**value - median).abs() > OUTLIER * spread) {
        *value = median + (LIMIT * spread).copysign(*value - median);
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

#[test]
fn one_outlier_counts_as_a_value_at_the_limit_and_a_new_scale_is_followed() {
    let deviation_after = |batches: &[Vec<f32>]| {
        let mut normalizer = Normalizer::new(1, 1.0);
        batches.iter().for_each(|batch| normalizer.adapt(batch.chunks(1)));
        statistics::read(&normalizer.statistics)[0].deviation()
    };
    let usual = [-1.0, 0.0, 1.0].repeat(33);
    let with = |value: f32| [usual.as_slice(), &[value]].concat();
    assert_eq!(deviation_after(&[with(1e6)]), deviation_after(&[with(LIMIT)]));
    assert_eq!(
        deviation_after(&[usual.clone(), with(-3e38)]),
        deviation_after(&[usual.clone(), with(-LIMIT)])
    );
    // Half of all the values have a variance of 2/3, and half of a million times that.
    let larger = usual.iter().map(|value| 1e3 * value).collect();
    assert!((deviation_after(&[usual, larger]) / (1_000_001.0_f64 / 3.0).sqrt() - 1.0).abs() < 1e-6);
}
