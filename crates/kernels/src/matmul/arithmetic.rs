//! The two ways to multiply: floats, and pairs of bfloat16 factors into 32-bit sums.
//!
//! Kernels work on *words* of 32 bits. A word is one float, or two factors that follow each other along the
//! inner dimension of a product, which halves its depth.

use fearless_simd::Level;

use crate::simd::*;

/// How the large products are worked out. Weights, sums and everything else are always 32-bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Precision {
    /// Factors are rounded to bfloat16 on CPUs that multiply those faster.
    Auto,
    F32,
}

auxrl_core::choice!(Precision: Auto "auto", F32 "f32");

/// What a precision comes to on this CPU.
#[derive(Clone, Copy)]
pub enum Unit {
    Floats(Level),
    #[cfg(target_arch = "x86_64")]
    Pairs(super::bf16::Pairs),
}

impl Unit {
    pub fn of(precision: Precision) -> Self {
        match precision {
            #[cfg(target_arch = "x86_64")]
            Precision::Auto if let Some(pairs) = super::bf16::Pairs::where_faster(level()) => {
                Self::Pairs(pairs)
            }
            _ => Self::Floats(level()),
        }
    }

    pub fn is_paired(self) -> bool {
        !matches!(self, Self::Floats(_))
    }
}

/// Compiles an expression for each [`Arithmetic`], and runs the unit's.
macro_rules! with_arithmetic {
    ($unit:expr, $arithmetic:ident => $body:expr) => {
        match $unit {
            $crate::matmul::Unit::Floats(level) => fearless_simd::dispatch!(level, simd => {
                let $arithmetic = $crate::matmul::Floats(simd);
                $body
            }),
            #[cfg(target_arch = "x86_64")]
            $crate::matmul::Unit::Pairs($arithmetic) => $arithmetic.vectorize(#[inline(always)] || $body),
        }
    };
}
pub(crate) use with_arithmetic;

/// Adding this to a float rounds its upper half to the nearest bfloat16.
const HALF: u32 = 0x8000;
const UPPER: u32 = 0xffff_0000;

pub trait Arithmetic<S: Simd>: Copy {
    /// The factors in a word: 1 or 2.
    const FACTORS: usize;

    fn simd(self) -> S;

    /// Adds the products of two vectors of words to `sum`.
    fn accumulate(self, left: Vector<S>, right: Vector<S>, sum: Vector<S>) -> Vector<S>;

    /// The words of the first factors of `values`, in order, and 0 where those run out.
    fn neighbours(self, values: &[f32]) -> Vector<S>;

    /// `second` counts only where a word has two factors.
    #[inline(always)]
    fn word(self, first: f32, second: f32) -> f32 {
        let pair = first.to_bits().wrapping_add(HALF) >> 16 | second.to_bits().wrapping_add(HALF) & UPPER;
        if Self::FACTORS == 1 { first } else { f32::from_bits(pair) }
    }

    /// [`Arithmetic::word`] in each lane.
    #[inline(always)]
    fn words(self, first: Vector<S>, second: Vector<S>) -> Vector<S> {
        let pairs = (first.to_bits() + HALF) >> 16 | (second.to_bits() + HALF) & UPPER;
        if Self::FACTORS == 1 { first } else { S::f32s::from_bits(pairs) }
    }
}

#[derive(Clone, Copy)]
pub struct Floats<S>(pub S);

impl<S: Simd> Arithmetic<S> for Floats<S> {
    const FACTORS: usize = 1;

    #[inline(always)]
    fn simd(self) -> S {
        self.0
    }

    #[inline(always)]
    fn accumulate(self, left: Vector<S>, right: Vector<S>, sum: Vector<S>) -> Vector<S> {
        left.mul_add(right, sum)
    }

    #[inline(always)]
    fn neighbours(self, values: &[f32]) -> Vector<S> {
        load(self.0, values)
    }
}
