//! The matrix product, for the small matrices of a policy network.
//!
//! Each output is summed in the order of the inner dimension, whatever the shapes. So a row's result does
//! not depend on the rest of its batch, and terms that are zero change no bit of it.

#[cfg(target_arch = "x86_64")]
mod bf16;
mod pack;
mod tiles;

use fearless_simd::{Level, dispatch};

use crate::Matrix;
use crate::math::LEVEL;

/// How the large products are worked out. Weights, sums and everything else are always 32-bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// Factors are rounded to bfloat16 on processors that multiply those faster.
    Auto,
    F32,
}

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

    pub fn times(self, right: View, precision: Precision) -> Matrix {
        Packed::new(right, precision).product(self, Finish::default())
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
    /// Whether each number is a pair of bfloat16s, which halves the depth.
    paired: bool,
    depth: usize,
    columns: usize,
    panels: Vec<f32>,
}

impl Packed {
    pub fn new(matrix: View, precision: Precision) -> Self {
        #[cfg(target_arch = "x86_64")]
        if precision == Precision::Auto && *bf16::IS_FASTER {
            return bf16::pack(matrix);
        }
        let _ = precision;
        Self::for_level(*LEVEL, matrix)
    }

    fn for_level(level: Level, matrix: View) -> Self {
        let panels = dispatch!(level, simd => pack::pack(simd, matrix));
        Self { level, paired: false, depth: matrix.rows, columns: matrix.columns, panels }
    }

    /// `left` times this matrix.
    pub fn product(&self, left: View, finish: Finish) -> Matrix {
        let depth = if self.paired { left.columns.div_ceil(2) } else { left.columns };
        assert!(depth == self.depth && depth > 0, "the shapes of a product do not fit");
        let size = left.rows * self.columns;
        let mut values = Vec::with_capacity(size);
        // SAFETY: the shapes fit, `values` has room for the product, and `multiply` writes all of it. Only
        // a processor with the instructions makes a paired matrix.
        unsafe {
            let out = values.as_mut_ptr();
            match self.paired {
                #[cfg(target_arch = "x86_64")]
                true => bf16::multiply(left, self, finish, out),
                _ => {
                    dispatch!(self.level, simd => tiles::multiply::<_, tiles::Floats>(simd, left, self, finish, out))
                }
            }
            values.set_len(size);
        }
        Matrix::new(values, left.rows, self.columns)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fused::testing::seeded;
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
            // Sixteenths are exact in bfloat16, so every precision must give the same sums.
            let mut random = |rows, columns, flip| {
                let mut matrix = if flip { normal(columns, rows, 1.0, stream) } else { normal(rows, columns, 1.0, stream) };
                matrix.values_mut().iter_mut().for_each(|value| *value = (*value * 16.0).round() / 16.0);
                matrix
            };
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
            let by_level = levels().into_iter().map(|level| Packed::for_level(level, right));
            for packed in by_level.chain([Packed::new(right, Precision::Auto)]) {
                let finish = Finish { bias: Some(bias.values()), relu };
                let got = packed.product(left, finish);
                prop_assert_eq!(got.values(), want.values());
                let alone = packed.product(View { rows: 1, ..left }, finish);
                prop_assert_eq!(alone.values(), got.row(0));
            }
        }
    }
}
