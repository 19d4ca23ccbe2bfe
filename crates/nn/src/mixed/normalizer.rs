//! Standardises numbers by the mean and the standard deviation of those seen so far.

use auxrl_core::Moments;
use auxrl_kernels::standardize::{LIMIT, Standard};

use crate::RunningMoments;

/// A number this many spreads from the median is an outlier. It counts as one at the [`LIMIT`], which is all that the
/// network sees of it, so that it does not flatten the others for the rest of the run.
const OUTLIER: f32 = 30.0;

/// Adds `rows`, each of which has a number for each column. `first_scale` stands for the standard deviation until there is one.
pub fn adapt<'a, T: Copy + Into<f32> + 'a>(
    moments: &mut RunningMoments,
    first_scale: f32,
    rows: impl Iterator<Item = &'a [T]> + Clone,
) {
    let mut values = Vec::new();
    let known = moments.columns();
    moments.merge(known.iter().enumerate().map(|(column, known)| {
        values.clear();
        values.extend(rows.clone().map(|row| row[column].into()));
        // Bytes are never far enough apart for one to do harm.
        if size_of::<T>() > 1 {
            tame_outliers(&mut values, known.deviation() as f32, first_scale);
        }
        Moments::of(values.iter().copied())
    }));
}

/// What standardises this many `rows`, side by side.
pub fn standard(moments: &RunningMoments, first_scale: f32, rows: usize) -> Standard {
    let scale = |all: &Moments| if all.variance > 0.0 { all.scale() } else { first_scale };
    let (offsets, factors): (Vec<f32>, Vec<f32>) =
        moments.columns().iter().map(|all| (all.mean as f32, scale(all).recip())).unzip();
    Standard { offsets: offsets.repeat(rows), factors: factors.repeat(rows) }
}

/// The spread is the standard deviation known so far or, if that is more, the distance from the median that holds nine in ten of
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

#[test]
fn numbers_are_standardised_by_all_those_so_far() {
    let mut normalizer = RunningMoments::new(2);
    let mut out = [0.0; 4];
    standard(&normalizer, 4.0, 2).apply(&[2.0_f32, 4.0, 6.0, 80.0], &mut out);
    assert_eq!(out, [0.5, 1.0, 1.5, LIMIT]);
    for rows in [[[100_u8, 7], [100, 7]], [[104, 7], [104, 7]]] {
        adapt(&mut normalizer, 4.0, rows.iter().map(|row| row.as_slice()));
    }
    standard(&normalizer, 4.0, 2).apply(&[100_u8, 7, 105, 9], &mut out);
    assert_eq!(out, [-1.0, 0.0, 1.5, 0.5]);
}

#[test]
fn one_outlier_counts_as_a_value_at_the_limit_and_a_new_scale_is_followed() {
    let deviation_after = |batches: &[Vec<f32>]| {
        let mut normalizer = RunningMoments::new(1);
        batches.iter().for_each(|batch| adapt(&mut normalizer, 1.0, batch.chunks(1)));
        normalizer.columns()[0].deviation()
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
