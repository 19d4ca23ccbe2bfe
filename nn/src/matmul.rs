//! The matrix product, for the small matrices of a policy network.
//!
//! Each output is summed in the order of the inner dimension, whatever the shapes. So a row's result does
//! not depend on the rest of its batch, and terms that are zero change no bit of it.

use fearless_simd::{Level, Simd, dispatch, prelude::*};

use crate::Matrix;
use crate::math::LEVEL;

/// Inner indices a pass, so that a panel stays in cache however many frames a gradient sums over.
const DEPTH: usize = 512;
/// Rows a pass, so that they stay in cache from one panel to the next.
const HEIGHT: usize = 192;

/// A matrix with any strides, known to lie within its slice.
#[derive(Clone, Copy)]
pub struct View<'a> {
    values: &'a [f32],
    rows: usize,
    columns: usize,
    row_stride: usize,
    column_stride: usize,
}

impl<'a> View<'a> {
    pub fn new(values: &'a [f32], rows: usize, columns: usize, row_stride: usize) -> Self {
        assert!(rows == 0 || (rows - 1) * row_stride + columns <= values.len());
        Self { values, rows, columns, row_stride, column_stride: 1 }
    }

    pub fn transposed(self) -> Self {
        let Self { values, rows, columns, row_stride, column_stride } = self;
        Self { values, rows: columns, columns: rows, row_stride: column_stride, column_stride: row_stride }
    }

    pub fn times(self, right: View) -> Matrix {
        Packed::new(right).product(self, Finish::default())
    }
}

/// What is done to the product before it is stored.
#[derive(Clone, Copy, Default)]
pub struct Finish<'a> {
    pub bias: Option<&'a [f32]>,
    pub relu: bool,
}

/// A right-hand matrix, cut into panels of columns that are each one tile wide.
pub struct Packed {
    level: Level,
    depth: usize,
    columns: usize,
    panels: Vec<f32>,
}

impl Packed {
    pub fn new(matrix: View) -> Self {
        Self::for_level(*LEVEL, matrix)
    }

    fn for_level(level: Level, matrix: View) -> Self {
        let panels = dispatch!(level, simd => pack(simd, matrix));
        Self { level, depth: matrix.rows, columns: matrix.columns, panels }
    }

    /// `left` times this matrix.
    pub fn product(&self, left: View, finish: Finish) -> Matrix {
        assert!(left.columns == self.depth && self.depth > 0, "the shapes of a product do not fit");
        let size = left.rows * self.columns;
        let mut values = Vec::with_capacity(size);
        // SAFETY: `values` has room for the product, and `multiply` writes all of it.
        unsafe {
            dispatch!(self.level, simd => multiply(simd, left, self, finish, values.as_mut_ptr()));
            values.set_len(size);
        }
        Matrix::new(values, left.rows, self.columns)
    }
}

/// The columns of a full panel: as many vectors as leave registers for six rows of sums.
#[inline(always)]
fn panel_width<S: Simd>() -> usize {
    S::f32s::LEN * if S::f32s::LEN == 16 || cfg!(target_arch = "aarch64") { 4 } else { 2 }
}

#[inline(always)]
fn pack<S: Simd>(_: S, matrix: View) -> Vec<f32> {
    let View { values, rows, columns, row_stride, column_stride } = matrix;
    let mut panels = vec![0.0; rows * columns.next_multiple_of(S::f32s::LEN)];
    for first in (0..columns).step_by(panel_width::<S>()) {
        let used = panel_width::<S>().min(columns - first);
        let width = used.next_multiple_of(S::f32s::LEN);
        let panel = &mut panels[first * rows..][..rows * width];
        if column_stride == 1 {
            for (row, out) in panel.chunks_exact_mut(width).enumerate() {
                let from = &values[row * row_stride + first..];
                match used == panel_width::<S>() {
                    // A length known at compile time needs no call to `memcpy`.
                    true => out[..panel_width::<S>()].copy_from_slice(&from[..panel_width::<S>()]),
                    false => out[..used].copy_from_slice(&from[..used]),
                }
            }
        } else {
            transpose(&values[first * column_stride..], column_stride, used, panel, width);
        }
    }
    panels
}

/// Writes `count` rows of `from` as the first columns of `to`.
#[inline(always)]
fn transpose(from: &[f32], stride: usize, count: usize, to: &mut [f32], width: usize) {
    for (block, to) in to.chunks_mut(16 * width).enumerate() {
        for column in 0..count {
            let from = &from[column * stride + 16 * block..];
            to.chunks_exact_mut(width).zip(from).for_each(|(row, &value)| row[column] = value);
        }
    }
}

/// # Safety
/// `out` must have room for the product, and `left` must have as many columns as `right` has rows.
#[inline(always)]
unsafe fn multiply<S: Simd>(simd: S, left: View, right: &Packed, finish: Finish, out: *mut f32) {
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
                        1 => strip.run::<S, 1>(simd),
                        2 => strip.run::<S, 2>(simd),
                        3 => strip.run::<S, 3>(simd),
                        _ => strip.run::<S, 4>(simd),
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
    unsafe fn run<S: Simd, const VECTORS: usize>(&self, simd: S) {
        let mut row = self.rows.start;
        while row < self.rows.end {
            // SAFETY: each tile takes no more rows than are left.
            row += unsafe {
                match self.rows.end - row {
                    6.. => self.tile::<S, 6, VECTORS>(simd, row),
                    2.. => self.tile::<S, 2, VECTORS>(simd, row),
                    _ => self.tile::<S, 1, VECTORS>(simd, row),
                }
            };
        }
    }

    /// Sums one tile in registers, and returns its height.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(&self, simd: S, top: usize) -> usize {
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
                    sums[row][vector] = factor.mul_add(vectors[vector], sums[row][vector]);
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fused::testing::{assert_close, seeded};
    use crate::init::normal;

    fn levels() -> Vec<Level> {
        let mut levels = vec![*LEVEL, Level::baseline()];
        #[cfg(target_arch = "x86_64")]
        levels.extend(LEVEL.as_avx2().map(Level::Avx2));
        levels
    }

    proptest! {
        #![proptest_config(seeded(48))]
        #[test]
        fn every_instruction_set_gives_the_product(
            (rows, depth, columns) in (1..220_usize, 1..600_usize, 1..140_usize),
            (flip_left, flip_right, relu) in any::<(bool, bool, bool)>(),
        ) {
            let stream = &mut auxrl_core::seeds::stream(0, "test", &[]);
            let mut random = |rows, columns, flip| if flip { normal(columns, rows, 1.0, stream) } else { normal(rows, columns, 1.0, stream) };
            let (left, right, bias) = (random(rows, depth, flip_left), random(depth, columns, flip_right), random(1, columns, false));
            let left = if flip_left { left.view().transposed() } else { left.view() };
            let right = if flip_right { right.view().transposed() } else { right.view() };
            let at = |view: View, row: usize, column: usize| view.values[row * view.row_stride + column * view.column_stride];
            let want = (0..rows * columns).map(|index| {
                let (row, column) = (index / columns, index % columns);
                let sum = (0..depth).map(|k| at(left, row, k) * at(right, k, column)).sum::<f32>() + bias.values()[column];
                if relu { sum.max(0.0) } else { sum }
            });
            let want = Matrix::new(want.collect(), rows, columns);
            for level in levels() {
                let (packed, finish) = (Packed::for_level(level, right), Finish { bias: Some(bias.values()), relu });
                let got = packed.product(left, finish);
                assert_close(&got, &want, "product");
                let alone = packed.product(View { rows: 1, ..left }, finish);
                prop_assert_eq!(alone.values(), got.row(0));
            }
        }
    }
}
