//! The product's inner loops: tiles of sums that stay in registers.

use super::pack::{left_words, panel_width, room_for_words};
use super::{Arithmetic, Packed, Start, View};
use crate::buffer::Buffer;
use crate::math::relu;
use crate::publish::Publisher;
use crate::simd::*;

/// Words of the inner dimension a pass, so that a panel stays in cache however many frames a gradient sums over.
const DEPTH: usize = 256;
/// Rows a pass, so that they stay in cache from one panel to the next.
const HEIGHT: usize = 132;

#[inline(always)]
pub fn multiply<S: Simd, A: Arithmetic<S>>(
    arithmetic: A,
    left: View,
    right: &Packed,
    start: Start,
    rectify: bool,
    out: &mut [f32],
) {
    let depth = right.rows.div_ceil(A::FACTORS);
    let columns = right.columns;
    let lanes = S::f32s::LEN;
    let mut room = Buffer::stale(room_for_words(HEIGHT, DEPTH * A::FACTORS) * (A::FACTORS - 1));
    let out_stride = right.stride(start);
    let publisher = match start {
        // SAFETY: only the last pass over a tile stores through the publisher, which is dropped on return.
        Start::ZeroToShare => unsafe { Publisher::new(out, out_stride) },
        _ => Publisher::NONE,
    };
    let mut staged = [[0.0; 4 * MAX_LANES]; 6];
    for begin in (0..depth).step_by(DEPTH) {
        let end = depth.min(begin + DEPTH);
        for (block, out) in out.chunks_mut(HEIGHT * out_stride).enumerate() {
            let part = View {
                values: &left.values
                    [block * HEIGHT * left.row_stride + begin * A::FACTORS * left.column_stride..],
                rows: out.len() / out_stride,
                columns: left.columns.min(end * A::FACTORS) - begin * A::FACTORS,
                ..left
            };
            let words = left_words(arithmetic, part, &mut room);
            for first in (0..columns).step_by(panel_width::<S>()) {
                let used = panel_width::<S>().min(columns - first);
                let width = used.next_multiple_of(lanes);
                let mut bias = [0.0; 4 * MAX_LANES];
                if let Start::Bias(values) = start {
                    for_lanes!(arithmetic.simd(), used, |at| {
                        at.store(&mut bias, at.load(&values[first..]))
                    });
                }
                let mut strip = Strip {
                    left: words,
                    panel: &right.panels[first * depth..][begin * width..end * width],
                    bias: (begin == 0 && !matches!(start, Start::Output { .. })).then_some(&bias),
                    rectify: rectify && end == depth,
                    out: &mut out[first..],
                    out_stride,
                    used,
                    staged: &mut staged,
                    publisher: if end == depth { &publisher } else { &Publisher::NONE },
                };
                match width / lanes {
                    1 => strip.run::<S, A, 1>(arithmetic),
                    2 => strip.run::<S, A, 2>(arithmetic),
                    3 if panel_width::<S>() > 2 * lanes => strip.run::<S, A, 3>(arithmetic),
                    _ if panel_width::<S>() > 2 * lanes => strip.run::<S, A, 4>(arithmetic),
                    _ => unreachable!("no panel is that wide"),
                }
            }
        }
    }
}

/// Some rows of the left matrix against a stretch of one panel.
struct Strip<'a> {
    left: View<'a>,
    panel: &'a [f32],
    /// Where the sums start. Without it they go on from what `out` holds.
    bias: Option<&'a [f32; 4 * MAX_LANES]>,
    rectify: bool,
    out: &'a mut [f32],
    out_stride: usize,
    /// The panel's columns that are not padding.
    used: usize,
    /// Holds a tile that is wider than the columns used, or that is to be published.
    staged: &'a mut [[f32; 4 * MAX_LANES]; 6],
    publisher: &'a Publisher,
}

impl Strip<'_> {
    #[inline(always)]
    fn run<S: Simd, A: Arithmetic<S>, const VECTORS: usize>(&mut self, arithmetic: A) {
        let View { values, rows, columns, row_stride, column_stride } = self.left;
        assert_eq!(self.panel.len(), columns * VECTORS * S::f32s::LEN);
        assert!((rows - 1) * row_stride + (columns - 1) * column_stride < values.len());
        let mut row = 0;
        while row < rows {
            // SAFETY: the assertions above, and each tile takes no more rows than are left.
            row += unsafe {
                match rows - row {
                    // Taking four from eight leaves no tile too small to keep the multipliers busy.
                    6 | 7 | 9.. => self.tile::<S, A, 6, VECTORS>(arithmetic, row),
                    4.. => self.tile::<S, A, 4, VECTORS>(arithmetic, row),
                    2.. => self.tile::<S, A, 2, VECTORS>(arithmetic, row),
                    _ => self.tile::<S, A, 1, VECTORS>(arithmetic, row),
                }
            };
        }
    }

    /// Sums one tile in registers, and returns its height.
    ///
    /// # Safety
    /// The left matrix must hold the tile's rows, with a word for each row of the panel.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn tile<S: Simd, A: Arithmetic<S>, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        arithmetic: A,
        top: usize,
    ) -> usize {
        let simd = arithmetic.simd();
        let lanes = S::f32s::LEN;
        let zero = splat(simd, 0.0);
        let width = VECTORS * lanes;
        let mut sums = [[zero; VECTORS]; ROWS];
        for row in 0..ROWS {
            let from = match self.bias {
                Some(bias) => bias,
                None if self.used == width => &self.out[(top + row) * self.out_stride..],
                None => {
                    self.staged[row][..self.used]
                        .copy_from_slice(&self.out[(top + row) * self.out_stride..][..self.used]);
                    &self.staged[row][..]
                }
            };
            for vector in 0..VECTORS {
                sums[row][vector] = S::f32s::from_slice(simd, &from[..width][vector * lanes..][..lanes]);
            }
        }
        let mut left = self.left.values.as_ptr().wrapping_add(top * self.left.row_stride);
        for right in self.panel.chunks_exact(width) {
            let mut vectors = [zero; VECTORS];
            for vector in 0..VECTORS {
                vectors[vector] = S::f32s::from_slice(simd, &right[vector * lanes..][..lanes]);
            }
            for row in 0..ROWS {
                // SAFETY: the caller's promise.
                let word = splat(simd, unsafe { *left.add(row * self.left.row_stride) });
                for vector in 0..VECTORS {
                    sums[row][vector] = arithmetic.accumulate(word, vectors[vector], sums[row][vector]);
                }
            }
            left = left.wrapping_add(self.left.column_stride);
        }
        if self.rectify {
            for row in 0..ROWS {
                for vector in 0..VECTORS {
                    sums[row][vector] = relu(simd, sums[row][vector]);
                }
            }
        }
        if self.used == width && !self.publisher.is_past_caches() {
            for row in 0..ROWS {
                let out = &mut self.out[(top + row) * self.out_stride..][..width];
                for vector in 0..VECTORS {
                    sums[row][vector].store_slice(&mut out[vector * lanes..][..lanes]);
                }
            }
            return ROWS;
        }
        for row in 0..ROWS {
            for vector in 0..VECTORS {
                sums[row][vector].store_slice(&mut self.staged[row][vector * lanes..][..lanes]);
            }
        }
        for (out, staged) in
            self.out[top * self.out_stride..].chunks_mut(self.out_stride).zip(&self.staged[..ROWS])
        {
            for vector in 0..VECTORS {
                self.publisher
                    .store::<S>(&mut out[vector * lanes..self.used], load(simd, &staged[vector * lanes..]));
            }
        }
        ROWS
    }
}
