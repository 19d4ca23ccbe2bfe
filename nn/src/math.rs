//! Elementwise arithmetic, written so that the compiler turns it into vector instructions.
//!
//! Nothing here fuses a multiplication with an addition or lets the vector width order a sum, so every
//! instruction set gives the same bits. NaN always passes through, so that a diverged run is noticed.

use std::sync::LazyLock;

use fearless_simd::Level;

pub(crate) static LEVEL: LazyLock<Level> = LazyLock::new(Level::new);

/// Compiles a function once for each instruction set, and picks the best at run time.
macro_rules! vectorized {
    ($(#[$meta:meta])* $vis:vis fn $name:ident($($arg:ident: $type:ty),* $(,)?) $(-> $result:ty)? $body:block) => {
        $(#[$meta])*
        $vis fn $name($($arg: $type),*) $(-> $result)? {
            $(#[$meta])*
            #[inline(always)]
            fn kernel($($arg: $type),*) $(-> $result)? $body
            fearless_simd::dispatch!(*$crate::math::LEVEL, _simd => kernel($($arg),*))
        }
    };
}
pub(crate) use vectorized;

/// `e^x`, with `x` held within ±40: that saturates sigmoids and softmaxes, and keeps their gradients out
/// of the subnormal range, where some processors crawl.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    // Adding this leaves the nearest whole number in the low bits of the sum.
    const ROUND: f32 = 12_582_912.0;
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = (std::f64::consts::LN_2 - 355.0 / 512.0) as f32;
    let x = x.clamp(-40.0, 40.0);
    let rounded = x * std::f32::consts::LOG2_E + ROUND;
    let power = rounded - ROUND;
    let r = x - power * LN_2_HIGH - power * LN_2_LOW;
    let square = r * r;
    let high = (1.0 / 24.0 + r * (1.0 / 120.0)) + square * (1.0 / 720.0);
    let series = (1.0 + r) + square * ((0.5 + r * (1.0 / 6.0)) + square * high);
    series * f32::from_bits(rounded.to_bits().wrapping_add(127) << 23)
}

#[inline(always)]
pub fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + exp(-x))
}

#[inline(always)]
pub(crate) fn tanh(x: f32) -> f32 {
    2.0 * sigmoid(2.0 * x) - 1.0
}

#[inline(always)]
pub(crate) fn relu(x: f32) -> f32 {
    if x < 0.0 { 0.0 } else { x }
}

/// The sum of `term` over pairs of elements, in sixteen interleaved partial sums.
#[inline(always)]
pub(crate) fn sum_pairs(left: &[f32], right: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    let ((left, left_tail), (right, right_tail)) = (left.as_chunks::<16>(), right.as_chunks::<16>());
    let mut lanes = [0.0; 16];
    for (left, right) in left.iter().zip(right) {
        for lane in 0..16 {
            lanes[lane] += term(left[lane], right[lane]);
        }
    }
    // Hiding the lanes keeps the compiler from splitting the loop above to suit the additions below.
    let lanes = std::hint::black_box(lanes);
    let quarter = |lane: usize| (lanes[lane] + lanes[lane + 8]) + (lanes[lane + 4] + lanes[lane + 12]);
    let total = (quarter(0) + quarter(2)) + (quarter(1) + quarter(3));
    left_tail.iter().zip(right_tail).fold(total, |total, (&left, &right)| total + term(left, right))
}

#[inline(always)]
pub(crate) fn add(total: &mut [f32], values: &[f32]) {
    total.iter_mut().zip(values).for_each(|(total, value)| *total += value);
}

/// The softmax of some columns of each row of a matrix.
pub struct Softmax {
    classes: usize,
    probabilities: Vec<f32>,
    /// For each row, its largest logit and the sum of the exponentials of the logits less that one.
    normalizers: Vec<(f32, f32)>,
}

impl Softmax {
    pub fn of(logits: &crate::Matrix, columns: std::ops::Range<usize>) -> Self {
        let classes = columns.len();
        let mut probabilities = vec![0.0; logits.rows() * classes];
        let mut normalizers = vec![(0.0, 0.0); logits.rows()];
        softmax(logits.values(), logits.columns(), columns, &mut probabilities, &mut normalizers);
        Self { classes, probabilities, normalizers }
    }

    pub fn row(&self, row: usize) -> &[f32] {
        &self.probabilities[row * self.classes..][..self.classes]
    }

    /// What to take from a logit of this row to get its log-probability.
    pub fn log_normalizer(&self, row: usize) -> f32 {
        let (largest, sum) = self.normalizers[row];
        largest + sum.ln()
    }
}

vectorized! {
    fn softmax(
        logits: &[f32],
        stride: usize,
        columns: std::ops::Range<usize>,
        out: &mut [f32],
        normalizers: &mut [(f32, f32)],
    ) {
        let classes = columns.len();
        for ((row, out), normalizer) in logits.chunks(stride).zip(out.chunks_mut(classes)).zip(&mut *normalizers) {
            let row = &row[columns.clone()];
            let largest = row.iter().fold(f32::MIN, |most, &logit| if logit > most { logit } else { most });
            out.iter_mut().zip(row).for_each(|(out, logit)| *out = logit - largest);
            normalizer.0 = largest;
        }
        // Rows are short, so the costly part runs over all of them at once.
        out.iter_mut().for_each(|value| *value = exp(*value));
        for (out, normalizer) in out.chunks_mut(classes).zip(normalizers) {
            normalizer.1 = out.iter().sum();
            let scale = 1.0 / normalizer.1;
            out.iter_mut().for_each(|value| *value *= scale);
        }
    }
}

/// The index of the first largest value.
pub fn argmax(values: &[f32]) -> usize {
    let keep_larger = |best: (usize, f32), (index, &value): (usize, &f32)| {
        if value > best.1 { (index, value) } else { best }
    };
    values.iter().enumerate().fold((0, f32::NEG_INFINITY), keep_larger).0
}

#[test]
fn exp_is_accurate_and_keeps_nan() {
    for step in -4000..=4000 {
        let x = step as f32 / 100.0;
        assert!((f64::from(exp(x)) / f64::from(x).exp() - 1.0).abs() < 4e-7, "{x}");
    }
    assert!(exp(f32::NAN).is_nan() && relu(f32::NAN).is_nan());
    assert_eq!((sigmoid(1e30), tanh(-1e30)), (1.0, -1.0));
}
