//! The product's inner loops: tiles of sums that stay in registers.

use fearless_simd::{Simd, prelude::*};

use super::pack::panel_width;
use super::{Finish, Packed, View};

/// Inner indices a pass, so that a panel stays in cache however many frames a gradient sums over.
const DEPTH: usize = 512;
/// Rows a pass, so that they stay in cache from one panel to the next.
const HEIGHT: usize = 192;

/// Adds the product of two vectors to a third.
pub trait Accumulate<S: Simd> {
    fn accumulate(left: S::f32s, right: S::f32s, sum: S::f32s) -> S::f32s;
}

pub struct Floats;

impl<S: Simd> Accumulate<S> for Floats {
    #[inline(always)]
    fn accumulate(left: S::f32s, right: S::f32s, sum: S::f32s) -> S::f32s {
        left.mul_add(right, sum)
    }
}

/// # Safety
/// `out` must have room for the product, and `left` must have as many columns as `right` has rows.
#[inline(always)]
pub unsafe fn multiply<S: Simd, A: Accumulate<S>>(
    simd: S,
    left: View,
    right: &Packed,
    finish: Finish,
    out: *mut f32,
) {
    let (depth, columns, lanes) = (right.depth, right.columns, S::f32s::LEN);
    for top in (0..left.rows).step_by(HEIGHT) {
        for start in (0..depth).step_by(DEPTH) {
            for first in (0..columns).step_by(panel_width::<S>()) {
                let used = panel_width::<S>().min(columns - first);
                let width = used.next_multiple_of(lanes);
                let end = depth.min(start + DEPTH);
                let mut bias = [0.0; 64];
                if let Some(values) = finish.bias {
                    bias[..used].copy_from_slice(&values[first..][..used]);
                }
                let strip = Strip {
                    left: View { values: &left.values[start * left.column_stride..], ..left },
                    rows: top..left.rows.min(top + HEIGHT),
                    panel: &right.panels[first * depth..][start * width..end * width],
                    bias: (start == 0).then_some(&bias),
                    relu: finish.relu && end == depth,
                    out: out.wrapping_add(first),
                    out_stride: columns,
                    used,
                };
                // SAFETY: the strip's rows, columns and inner indices are all within the product's.
                unsafe {
                    match width / lanes {
                        1 => strip.run::<S, A, 1>(simd),
                        2 => strip.run::<S, A, 2>(simd),
                        3 => strip.run::<S, A, 3>(simd),
                        _ => strip.run::<S, A, 4>(simd),
                    }
                }
            }
        }
    }
}

/// Some rows of the left matrix against a stretch of one panel.
struct Strip<'a> {
    left: View<'a>,
    rows: std::ops::Range<usize>,
    panel: &'a [f32],
    /// Where the sums start. Without it they go on from what `out` holds.
    bias: Option<&'a [f32; 64]>,
    relu: bool,
    out: *mut f32,
    out_stride: usize,
    /// The panel's columns that are not padding.
    used: usize,
}

impl Strip<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd, A: Accumulate<S>, const VECTORS: usize>(&self, simd: S) {
        let mut row = self.rows.start;
        while row < self.rows.end {
            // SAFETY: each tile takes no more rows than are left.
            row += unsafe {
                match self.rows.end - row {
                    6.. => self.tile::<S, A, 6, VECTORS>(simd, row),
                    2.. => self.tile::<S, A, 2, VECTORS>(simd, row),
                    _ => self.tile::<S, A, 1, VECTORS>(simd, row),
                }
            };
        }
    }

    /// Sums one tile in registers, and returns its height.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn tile<S: Simd, A: Accumulate<S>, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        top: usize,
    ) -> usize {
        let lanes = S::f32s::LEN;
        let (zero, width) = (S::f32s::splat(simd, 0.0), VECTORS * lanes);
        let out = |row: usize| self.out.wrapping_add((top + row) * self.out_stride);
        let mut staged = [0.0; 64];
        let mut sums = [[zero; VECTORS]; ROWS];
        for row in 0..ROWS {
            if self.bias.is_none() {
                // SAFETY: the pass before this one wrote these columns of this row.
                unsafe { staged.as_mut_ptr().copy_from_nonoverlapping(out(row), self.used) };
            }
            for vector in 0..VECTORS {
                sums[row][vector] =
                    S::f32s::from_slice(simd, &self.bias.unwrap_or(&staged)[vector * lanes..][..lanes]);
            }
        }
        let mut left = self.left.values.as_ptr().wrapping_add(top * self.left.row_stride);
        for right in self.panel.chunks_exact(width) {
            let mut vectors = [zero; VECTORS];
            for vector in 0..VECTORS {
                vectors[vector] = S::f32s::from_slice(simd, &right[vector * lanes..][..lanes]);
            }
            for row in 0..ROWS {
                // SAFETY: the row and the inner index are within the view, which is within its slice.
                let factor = S::f32s::splat(simd, unsafe { *left.add(row * self.left.row_stride) });
                for vector in 0..VECTORS {
                    sums[row][vector] = A::accumulate(factor, vectors[vector], sums[row][vector]);
                }
            }
            left = left.wrapping_add(self.left.column_stride);
        }
        for row in 0..ROWS {
            let to = if self.used == width { out(row) } else { staged.as_mut_ptr() };
            for vector in 0..VECTORS {
                let sum = sums[row][vector];
                let sum = if self.relu { sum.simd_lt(zero).select(zero, sum) } else { sum };
                // SAFETY: `to` is either a whole tile's width of `out`, or `staged`, which is as wide.
                unsafe { to.add(vector * lanes).copy_from_nonoverlapping(sum.as_slice().as_ptr(), lanes) };
            }
            if self.used < width {
                // SAFETY: these columns of this row are within the product.
                unsafe { out(row).copy_from_nonoverlapping(staged.as_ptr(), self.used) };
            }
        }
        ROWS
    }
}
