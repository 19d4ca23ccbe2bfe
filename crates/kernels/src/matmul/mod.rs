//! The matrix product, for the small matrices of a policy network.
//!
//! Each output is summed in the order of the inner dimension, whatever the shapes. So a row's result does
//! not depend on the rest of its batch, and terms that are zero change no bit of it.

mod arithmetic;
#[cfg(target_arch = "x86_64")]
mod bf16;
mod pack;
mod tiles;

use std::rc::Rc;

pub(crate) use arithmetic::with_arithmetic;
pub use arithmetic::{Arithmetic, Floats, Precision, Unit};

use crate::Matrix;
use crate::buffer::Buffer;
use crate::prepared::{Packing, prepared};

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

    #[cfg(test)]
    pub fn times(self, right: View, precision: Precision) -> Matrix {
        Packed::new(right, precision).product(self, Start::Zero, false)
    }
}

/// What a product is added to.
#[derive(Clone, Copy)]
pub enum Start<'a> {
    Zero,
    /// Zero, for a product that other threads will read.
    ZeroToShare,
    /// The same row, for every row.
    Bias(&'a [f32]),
    /// What the output holds, in rows that start this far apart.
    Output {
        stride: usize,
    },
}

/// A right-hand matrix, cut into panels of columns that are each one tile wide.
pub struct Packed {
    unit: Unit,
    rows: usize,
    columns: usize,
    panels: Rc<Buffer>,
}

impl Packed {
    pub fn new(matrix: View, precision: Precision) -> Self {
        let unit = Unit::of(precision);
        Self { unit, rows: matrix.rows, columns: matrix.columns, panels: Rc::new(panels(unit, matrix, None)) }
    }

    /// Also gives the sum of the rows, which is nearly free here.
    pub fn with_sum(matrix: View, precision: Precision) -> (Self, Matrix) {
        let unit = Unit::of(precision);
        let mut sum = Matrix::zeros(1, matrix.columns);
        let panels = Rc::new(panels(unit, matrix, Some(sum.values_mut())));
        (Self { unit, rows: matrix.rows, columns: matrix.columns, panels }, sum)
    }

    /// Packs `weights` only if this thread has not yet done so.
    pub fn weights(weights: &Matrix, transposed: bool, precision: Precision) -> Self {
        let unit = Unit::of(precision);
        let matrix = if transposed { weights.view().transposed() } else { weights.view() };
        let panels = prepared(weights, Packing::Panels { transposed }, unit.is_paired(), || {
            panels(unit, matrix, None)
        });
        Self { unit, rows: matrix.rows, columns: matrix.columns, panels }
    }

    /// `left` times this matrix.
    pub fn product(&self, left: View, start: Start, rectify: bool) -> Matrix {
        let mut product = Matrix::stale(left.rows, self.columns);
        self.write_product(left, start, rectify, product.values_mut());
        product
    }

    fn stride(&self, start: Start) -> usize {
        if let Start::Output { stride } = start { stride } else { self.columns }
    }

    pub fn write_product(&self, left: View, start: Start, rectify: bool, out: &mut [f32]) {
        let fits = left.columns == self.rows && self.rows > 0 && out.len() == left.rows * self.stride(start);
        assert!(fits, "the shapes of a product do not fit");
        with_arithmetic!(self.unit, arithmetic => tiles::multiply(arithmetic, left, self, start, rectify, out));
    }
}

fn panels(unit: Unit, matrix: View, sums: Option<&mut [f32]>) -> Buffer {
    with_arithmetic!(unit, arithmetic => pack::panels(arithmetic, matrix, sums))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fused::testing::seeded;
    use crate::init::normal;
    use crate::simd::testing::on_every_level;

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
            let left = random(rows, depth, flip_left);
            let right = random(depth, columns, flip_right);
            let bias = random(1, columns, false);
            let left = if flip_left { left.view().transposed() } else { left.view() };
            let right = if flip_right { right.view().transposed() } else { right.view() };
            let at = |view: View, row: usize, column: usize| view.values[row * view.row_stride + column * view.column_stride];
            let want = (0..rows * columns).map(|index| {
                let row = index / columns;
                let column = index % columns;
                let sum = (0..depth).map(|k| at(left, row, k) * at(right, k, column)).sum::<f32>() + bias.values()[column];
                if relu { sum.max(0.0) } else { sum }
            });
            let want = Matrix::new(want.collect(), rows, columns);
            on_every_level(|| for precision in [Precision::F32, Precision::Auto] {
                let packed = Packed::new(right, precision);
                let start = Start::Bias(bias.values());
                assert_eq!(packed.product(left, start, relu).values(), want.values());
                assert_eq!(packed.product(View { rows: 1, ..left }, start, relu).values(), want.row(0));
                let mut added = bias.values().repeat(rows);
                packed.write_product(left, Start::Output { stride: columns }, relu, &mut added);
                assert_eq!(added, want.values());
            });
        }
    }
}
