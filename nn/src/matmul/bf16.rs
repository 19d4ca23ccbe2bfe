//! Products of bfloat16 factors into 32-bit sums, at twice the rate of 32-bit factors.
//!
//! Two factors that follow each other along the inner dimension share the bits of one float. Packing and
//! tiling then work as ever, on a matrix of half the depth.

use std::arch::x86_64::{__cpuid, __m512, __m512bh, _mm512_dpbf16_ps};
use std::cell::Cell;
use std::sync::LazyLock;

use fearless_simd::{Avx512, f32x16, prelude::*};

use super::tiles::{self, Accumulate};
use super::{Finish, Packed, View};
use crate::math::{LEVEL, vectorized};

/// Intel's processors have the instruction too, but run it slower than their two 32-bit multipliers.
pub static IS_FASTER: LazyLock<bool> = LazyLock::new(|| {
    let is_amd = __cpuid(0).ebx.to_le_bytes() == *b"Auth";
    is_amd && LEVEL.as_avx512().is_some() && is_x86_feature_detected!("avx512bf16")
});

thread_local! {
    /// Holds a factor's pairs. It only grows, so that nothing is cleared only to be overwritten.
    static STORAGE: Cell<Vec<f32>> = const { Cell::new(Vec::new()) };
}

pub fn pack(right: View) -> Packed {
    let mut storage = STORAGE.take();
    let packed = Packed::for_level(*LEVEL, pair_columns(right.transposed(), &mut storage).transposed());
    STORAGE.set(storage);
    Packed { paired: true, ..packed }
}

/// # Safety
/// As for [`tiles::multiply`], and only where [`IS_FASTER`].
// All that the `Avx512` token stands for is enabled too, so that its operations inline.
#[target_feature(
    enable = "adx,aes,avx512bitalg,avx512bw,avx512cd,avx512dq,avx512ifma,avx512vbmi,avx512vbmi2,avx512vl,avx512vnni"
)]
#[target_feature(enable = "avx512vpopcntdq,bmi1,bmi2,cmpxchg16b,fma,fxsr,gfni,lzcnt,movbe,pclmulqdq,popcnt")]
#[target_feature(enable = "rdrand,rdseed,sha,vaes,vpclmulqdq,xsave,xsavec,xsaveopt,xsaves,avx512bf16")]
pub unsafe fn multiply(left: View, right: &Packed, finish: Finish, out: *mut f32) {
    let (simd, mut storage) =
        (right.level.as_avx512().expect("paired matrices need AVX-512"), STORAGE.take());
    // SAFETY: the caller's promise.
    unsafe { tiles::multiply::<_, Pairs>(simd, pair_columns(left, &mut storage), right, finish, out) };
    STORAGE.set(storage);
}

struct Pairs;

impl Accumulate<Avx512> for Pairs {
    #[inline(always)]
    fn accumulate(left: f32x16<Avx512>, right: f32x16<Avx512>, sum: f32x16<Avx512>) -> f32x16<Avx512> {
        // SAFETY: any 512 bits are 32 bfloat16s, and only `multiply` calls this.
        unsafe {
            let [left, right] = [
                std::mem::transmute::<__m512, __m512bh>(left.into()),
                std::mem::transmute::<__m512, __m512bh>(right.into()),
            ];
            _mm512_dpbf16_ps(sum.into(), left, right).simd_into(sum.simd)
        }
    }
}

/// The matrix with each two columns as one, kept in `storage` the same way round.
fn pair_columns<'a>(matrix: View, storage: &'a mut Vec<f32>) -> View<'a> {
    let (rows, pairs) = (matrix.rows, matrix.columns.div_ceil(2));
    storage.resize(storage.len().max(rows * pairs), 0.0);
    let storage = &mut storage[..rows * pairs];
    if matrix.column_stride == 1 {
        pair_neighbours(matrix.values, matrix.row_stride, matrix.columns, storage);
        View::new(storage, rows, pairs, pairs)
    } else {
        pair_lines(matrix.values, matrix.column_stride, matrix.columns, rows, storage);
        View::new(storage, pairs, rows, rows).transposed()
    }
}

/// Rounds both to the nearest bfloat16, which is the upper half of a float.
#[inline(always)]
fn pair(first: f32, second: f32) -> f32 {
    f32::from_bits(
        first.to_bits().wrapping_add(0x8000) >> 16 | second.to_bits().wrapping_add(0x8000) & 0xffff_0000,
    )
}

vectorized! {
    fn pair_neighbours(values: &[f32], stride: usize, length: usize, out: &mut [f32]) {
        for (line, out) in values.chunks(stride).zip(out.chunks_mut(length.div_ceil(2))) {
            let (pairs, odd) = line[..length].as_chunks::<2>();
            out.iter_mut().zip(pairs).for_each(|(out, &[first, second])| *out = pair(first, second));
            if let &[last] = odd {
                out[length / 2] = pair(last, 0.0);
            }
        }
    }
}

vectorized! {
    fn pair_lines(values: &[f32], stride: usize, lines: usize, length: usize, out: &mut [f32]) {
        for (index, out) in out.chunks_mut(length).enumerate() {
            let firsts = out.iter_mut().zip(&values[2 * index * stride..]);
            match 2 * index + 1 < lines {
                true => firsts.zip(&values[(2 * index + 1) * stride..]).for_each(|((out, &first), &second)| *out = pair(first, second)),
                false => firsts.for_each(|(out, &first)| *out = pair(first, 0.0)),
            }
        }
    }
}
