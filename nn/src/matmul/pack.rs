//! Lays a right-hand matrix out in panels, so that the product reads it in order.

use fearless_simd::{Simd, prelude::*};

use super::View;

/// The columns of a full panel: as many vectors as leave registers for six rows of sums.
#[inline(always)]
pub fn panel_width<S: Simd>() -> usize {
    S::f32s::LEN * if S::f32s::LEN == 16 || cfg!(target_arch = "aarch64") { 4 } else { 2 }
}

#[inline(always)]
pub fn pack<S: Simd>(_: S, matrix: View) -> Vec<f32> {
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
