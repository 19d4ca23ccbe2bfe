//! Lays the factors of a product out as words, in the order in which it reads them.

use super::{Arithmetic, View};
use crate::buffer::Buffer;
use crate::simd::*;

/// The columns of a full panel: as many vectors as leave registers for six rows of sums.
#[inline(always)]
pub fn panel_width<S: Simd>() -> usize {
    S::f32s::LEN * if S::f32s::LEN == 16 || cfg!(target_arch = "aarch64") { 4 } else { 2 }
}

/// A right-hand matrix, cut into panels of columns. The last is padded to whole vectors. A matrix that is not
/// transposed adds its rows to any `sums` on the way.
#[inline(always)]
pub fn panels<S: Simd, A: Arithmetic<S>>(
    arithmetic: A,
    matrix: View,
    mut sums: Option<&mut [f32]>,
) -> Buffer {
    let simd = arithmetic.simd();
    let lanes = S::f32s::LEN;
    let depth = matrix.rows.div_ceil(A::FACTORS);
    let padded = matrix.columns.next_multiple_of(lanes);
    let mut buffer = Buffer::stale(depth * padded);
    let panels = &mut *buffer;
    let place = |word: usize, column: usize| {
        let first = column - column % panel_width::<S>();
        first * depth + word * panel_width::<S>().min(padded - first) + column - first
    };
    if matrix.column_stride == 1 {
        for word in 0..depth {
            let (first, second) = matrix.lines_of_word::<S, A>(word);
            for_lanes!(simd, matrix.columns, |at| {
                let first = at.load(first);
                let second = load_or_zero(at, second);
                arithmetic.words(first, second).store_slice(&mut panels[place(word, at.start)..][..lanes]);
                if let Some(sums) = &mut sums {
                    at.add_to(sums, first + second);
                }
            });
        }
        return buffer;
    }
    let matrix = matrix.transposed();
    for_lanes!(simd, matrix.rows, |across| {
        for top in (0..depth).step_by(lanes) {
            let mut square = [splat(simd, 0.0); MAX_LANES];
            for (column, words) in square[..across.count].iter_mut().enumerate() {
                *words = arithmetic.neighbours(&matrix.line(across.start + column)[top * A::FACTORS..]);
            }
            transpose::<S>(&mut square);
            for (word, words) in (top..depth).zip(&square[..lanes]) {
                words.store_slice(&mut panels[place(word, across.start)..][..lanes]);
            }
        }
    });
    buffer
}

/// The room that [`left_words`] needs.
pub fn room_for_words(rows: usize, columns: usize) -> usize {
    (rows + 2 * MAX_LANES) * (columns.div_ceil(2) + MAX_LANES)
}

/// A left-hand matrix as words, kept the same way round.
#[inline(always)]
pub fn left_words<'a, S: Simd, A: Arithmetic<S>>(
    arithmetic: A,
    matrix: View<'a>,
    room: &'a mut [f32],
) -> View<'a> {
    let lanes = S::f32s::LEN;
    let depth = matrix.columns.div_ceil(A::FACTORS);
    if A::FACTORS == 1 {
        return matrix;
    }
    if matrix.column_stride == 1 {
        let stride = depth.next_multiple_of(lanes);
        for (row, out) in room.chunks_exact_mut(stride).take(matrix.rows).enumerate() {
            for (values, out) in matrix.line(row).chunks(A::FACTORS * lanes).zip(out.chunks_exact_mut(lanes))
            {
                arithmetic.neighbours(values).store_slice(out);
            }
        }
        return View::new(room, matrix.rows, depth, stride);
    }
    // The product walks down columns here, which an odd count of cache lines spreads over the whole cache.
    let stride = (matrix.rows.div_ceil(MAX_LANES) | 1) * MAX_LANES;
    let matrix = matrix.transposed();
    for (word, out) in room.chunks_exact_mut(stride).take(depth).enumerate() {
        let (first, second) = matrix.lines_of_word::<S, A>(word);
        for_lanes!(arithmetic.simd(), matrix.columns, |at| {
            at.store(out, arithmetic.words(at.load(first), load_or_zero(at, second)));
        });
    }
    View::new(room, depth, matrix.columns, stride).transposed()
}

#[inline(always)]
fn load_or_zero<S: Simd>(at: Lanes<S>, line: Option<&[f32]>) -> Vector<S> {
    match line {
        Some(line) => at.load(line),
        None => splat(at.simd, 0.0),
    }
}

impl<'a> View<'a> {
    /// A row whose numbers lie side by side.
    #[inline(always)]
    fn line(self, row: usize) -> &'a [f32] {
        &self.values[row * self.row_stride..][..self.columns]
    }

    #[inline(always)]
    fn lines_of_word<S: Simd, A: Arithmetic<S>>(self, word: usize) -> (&'a [f32], Option<&'a [f32]>) {
        let row = word * A::FACTORS;
        (self.line(row), (A::FACTORS == 2 && row + 1 < self.rows).then(|| self.line(row + 1)))
    }
}
