//! Elementwise arithmetic on vectors.

use crate::simd::*;

/// `e^(sign x)` as a factor near 1 and a power of two. `x` is held within ±40: that saturates sigmoids and
/// softmaxes, and keeps their gradients out of the subnormal range, where some CPUs crawl.
#[inline(always)]
fn exp_factors<S: Simd>(simd: S, x: Vector<S>, sign: f32) -> (Vector<S>, Vector<S>) {
    // Adding this leaves the nearest whole number, plus the exponent's bias, in the low bits of the sum.
    const ROUND: f32 = 12_582_912.0 + 127.0;
    // In this order, NaN passes through.
    let x = splat(simd, 40.0).min(splat(simd, -40.0).max(x));
    let scale = sign * std::f32::consts::LOG2_E;
    let rounded = x.mul_add(scale, ROUND);
    let rest = x.mul_sub(scale, rounded - ROUND);
    // The best polynomial for 2^rest, arranged so that few steps wait for each other.
    let square = rest * rest;
    let high = rest.mul_add(1.326_472_9e-3, 9.671_513e-3);
    let middle = square.mul_add(high, rest.mul_add(5.550_733_7e-2, 0.240_222_42));
    (square.mul_add(middle, rest.mul_add(0.693_146_97, 1.0)), S::f32s::from_bits(rounded.to_bits() << 23))
}

#[inline(always)]
pub(crate) fn exp<S: Simd>(simd: S, x: Vector<S>) -> Vector<S> {
    let (near_one, power) = exp_factors(simd, x, 1.0);
    near_one * power
}

/// The reciprocal of the sigmoid.
#[inline(always)]
fn one_plus_exp<S: Simd>(simd: S, x: Vector<S>) -> Vector<S> {
    let (near_one, power) = exp_factors(simd, x, -1.0);
    near_one.mul_add(power, 1.0)
}

/// The logarithm of a positive, normal number.
#[inline(always)]
pub(crate) fn ln<S: Simd>(x: Vector<S>) -> Vector<S> {
    const LOW: u32 = std::f32::consts::FRAC_1_SQRT_2.to_bits();
    let shifted = x.to_bits() + (1.0_f32.to_bits() - LOW);
    let power = (shifted >> 23).to_float::<Vector<S>>() - 127.0;
    let rest = S::f32s::from_bits((shifted & 0x7f_ffff) + LOW);
    let ratio = (rest - 1.0) / (rest + 1.0);
    let square = ratio * ratio;
    let series = square.mul_add(2.0 / 7.0, 2.0 / 5.0).mul_add(square, 2.0 / 3.0).mul_add(square, 2.0);
    power.mul_add(std::f32::consts::LN_2, series * ratio)
}

/// Two sigmoids for one division, which is their slowest step.
#[inline(always)]
pub(crate) fn sigmoids<S: Simd>(simd: S, first: Vector<S>, second: Vector<S>) -> [Vector<S>; 2] {
    let first = one_plus_exp(simd, first);
    let second = one_plus_exp(simd, second);
    let both = (first * second).recip();
    [both * second, both * first]
}

#[inline(always)]
pub(crate) fn tanh<S: Simd>(simd: S, x: Vector<S>) -> Vector<S> {
    one_plus_exp(simd, x * 2.0).recip().mul_sub(2.0, 1.0)
}

/// NaN passes through, so that a diverged run is noticed.
#[inline(always)]
pub(crate) fn relu<S: Simd>(simd: S, x: Vector<S>) -> Vector<S> {
    splat(simd, 0.0).max(x)
}

/// Takes a gradient back through the ReLU that gave `output`.
#[inline(always)]
pub(crate) fn through_relu<S: Simd>(simd: S, gradient: Vector<S>, output: Vector<S>) -> Vector<S> {
    output.simd_gt(0.0).select(gradient, splat(simd, 0.0))
}

#[inline(always)]
pub(crate) fn dot<S: Simd>(simd: S, left: &[f32], right: &[f32]) -> f32 {
    let mut sum = splat(simd, 0.0);
    for_lanes!(simd, left.len(), |at| { sum = at.load(left).mul_add(at.load(right), sum) });
    sum.reduce_sum()
}

pub fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + (-x).exp())
}

/// The index of the first largest value.
pub fn argmax(values: &[f32]) -> usize {
    let keep_larger = |best: (usize, f32), (index, &value): (usize, &f32)| {
        if value > best.1 { (index, value) } else { best }
    };
    values.iter().enumerate().fold((0, f32::NEG_INFINITY), keep_larger).0
}

#[test]
fn the_functions_are_accurate_and_keep_nan() {
    vectorized! {
        fn values<simd>(x: f32) -> [f32; 5] {
            let x = splat(simd, x);
            [exp(simd, x)[0], ln::<S>(x)[0], sigmoids(simd, x, x * 2.0)[1][0], tanh(simd, x)[0], relu(simd, x)[0]]
        }
    }
    testing::on_every_level(|| {
        for step in -4000..=4000 {
            let x = f64::from(step as f32 / 100.0);
            let [exp, ln, sigmoid, tanh, _] = values(x as f32).map(f64::from);
            // Rounding the exponent costs in proportion to its size.
            assert!((exp / x.exp() - 1.0).abs() < 4e-7 + 7e-8 * x.abs(), "{x}");
            assert!(x <= 0.0 || (ln - x.ln()).abs() < 4e-7, "{x}");
            assert!(
                (sigmoid - 1.0 / (1.0 + (-2.0 * x).exp())).abs() < 4e-7 && (tanh - x.tanh()).abs() < 4e-7
            );
        }
        let [exp, _, sigmoid, tanh, relu] = values(f32::NAN);
        assert!([exp, sigmoid, tanh, relu].iter().all(|value| value.is_nan()));
        assert_eq!(values(-1e30)[3], -1.0);
    });
}
