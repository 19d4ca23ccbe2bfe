//! The weights that terms multiply, and the way back from terms to the weights' gradient.
//!
//! Each cell has two slots. The first holds the sum of the weights over the rectangle from that cell to the last,
//! and the second holds the cell's own.

use super::CELL_WIDTH;
use super::sums::{Embedding, Terms};
use crate::buffer::Buffer;
use crate::matmul::Arithmetic;
use crate::publish::Publisher;
use crate::simd::*;

/// Widths are padded to a multiple of this, so that rows are whole groups of vectors.
pub const WIDTH_STEP: usize = 4 * MAX_LANES;

/// For each number of an embedding, one or two vectors of columns.
type Tile<S> = [[Vector<S>; 2]; CELL_WIDTH];

/// Running sums over rectangles, for cells that are visited line by line.
struct Areas {
    /// Over the current line so far.
    line: Buffer,
    /// For each place in a line, over the rectangle that ends there.
    areas: Buffer,
}

impl Areas {
    fn new(side: usize, size: usize) -> Self {
        Self { line: Buffer::stale(size), areas: Buffer::zeros(side * size) }
    }

    #[inline(always)]
    fn at(&mut self, place: usize) -> (&mut [f32], &mut [f32]) {
        let size = self.line.len();
        if place == 0 {
            self.line.fill(0.0);
        }
        (&mut self.line, &mut self.areas[place * size..][..size])
    }
}

/// Adds a cell's tile to the running sums, and replaces it with the sum over its rectangle.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn sum_area<S: Simd>(simd: S, tile: &mut Tile<S>, vectors: usize, line: &mut [f32], area: &mut [f32]) {
    let count = S::f32s::LEN;
    for k in 0..CELL_WIDTH {
        for vector in 0..vectors {
            let at = Lanes { simd, start: (k * vectors + vector) * count, count };
            let along = at.load(line) + tile[k][vector];
            tile[k][vector] = at.load(area) + along;
            at.store(line, along);
            at.store(area, tile[k][vector]);
        }
    }
}

/// The slots as words for the forward sum, and then, where words are pairs, for the way back. Forward words pair
/// the two halves of an embedding, and backward ones pair neighbouring vectors of columns.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
pub fn lay_out<S: Simd, A: Arithmetic<S>>(arithmetic: A, weights: &[f32], shape: [usize; 2]) -> Buffer {
    let simd = arithmetic.simd();
    let count = S::f32s::LEN;
    let size = weights.len() / (shape[0] * shape[1]);
    let width = size / CELL_WIDTH;
    let stretch = CELL_WIDTH * A::FACTORS * count;
    let depth = CELL_WIDTH / A::FACTORS;
    let mut slots = Buffer::stale(2 * weights.len());
    let mut areas = Areas::new(shape[1], size);
    let (forward, backward) = slots.split_at_mut(2 * weights.len() / A::FACTORS);
    for (done, (cell, weights)) in weights.chunks_exact(size).enumerate().rev().enumerate() {
        let (line, area) = areas.at(done % shape[1]);
        for (block, (line, area)) in
            line.chunks_exact_mut(stretch).zip(area.chunks_exact_mut(stretch)).enumerate()
        {
            let mut tile = [[splat(simd, 0.0); 2]; CELL_WIDTH];
            for k in 0..CELL_WIDTH {
                let weights = &weights[k * width + block * A::FACTORS * count..][..A::FACTORS * count];
                tile[k] = [load(simd, weights), load(simd, &weights[(A::FACTORS - 1) * count..])];
            }
            for own in [1, 0] {
                if own == 0 {
                    sum_area(simd, &mut tile, A::FACTORS, line, area);
                }
                let start = ((2 * cell + own) * size + block * stretch) / A::FACTORS;
                let forward = &mut forward[start..][..CELL_WIDTH * count];
                for word in 0..CELL_WIDTH {
                    let vector = word / depth;
                    let k = word % depth;
                    let words = arithmetic.words(tile[k][vector], tile[(k + depth) % CELL_WIDTH][vector]);
                    store::<S>(&mut forward[word * count..], words);
                }
                if A::FACTORS == 2 {
                    let backward = &mut backward[start..][..CELL_WIDTH * count];
                    for k in 0..CELL_WIDTH {
                        store::<S>(&mut backward[k * count..], arithmetic.words(tile[k][0], tile[k][1]));
                    }
                }
            }
        }
    }
    slots
}

/// One term, or two that share their words.
struct Group {
    /// Where their rows of the gradient start.
    rows: [usize; 2],
    words: Embedding,
}

/// Writes the gradient of the weights. A cell's weights count in the first slot of every cell before it.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
pub fn to_weights<S: Simd, A: Arithmetic<S>>(
    arithmetic: A,
    terms: &Terms,
    factors: &[Embedding],
    gradient: &[f32],
    shape: [usize; 2],
    of_weights: &mut [f32],
) {
    let simd = arithmetic.simd();
    let count = S::f32s::LEN;
    let size = of_weights.len() / (shape[0] * shape[1]);
    // As many vectors as leave registers for a tile of sums.
    let vectors = if count == 16 || cfg!(target_arch = "aarch64") { 2 } else { 1 };
    let width = size / CELL_WIDTH;
    let stretch = CELL_WIDTH * vectors * count;
    // SAFETY: each part of `of_weights` is stored once and not read, and the publisher is dropped on return.
    let publisher = unsafe { Publisher::new(of_weights, vectors * count) };
    let mut areas = Areas::new(shape[1], size);
    let mut groups = [Vec::new(), Vec::new()];
    for (cell, of_weights) in of_weights.chunks_exact_mut(size).enumerate() {
        for (own, groups) in groups.iter_mut().enumerate() {
            groups.clear();
            let slot = terms.of_slot(2 * cell + own);
            for (terms, factors) in
                terms.all[slot.clone()].chunks(A::FACTORS).zip(factors[slot].chunks(A::FACTORS))
            {
                let second = factors.get(1).unwrap_or(&[0.0; CELL_WIDTH]);
                let mut words = [0.0; CELL_WIDTH];
                for k in 0..CELL_WIDTH {
                    words[k] = arithmetic.word(factors[0][k], second[k]);
                }
                let rows = [terms[0].row as usize * width, terms[terms.len() - 1].row as usize * width];
                groups.push(Group { rows, words });
            }
        }
        let (line, area) = areas.at(cell % shape[1]);
        for (block, (line, area)) in
            line.chunks_exact_mut(stretch).zip(area.chunks_exact_mut(stretch)).enumerate()
        {
            let first = block * vectors * count;
            let mut tile = [[splat(simd, 0.0); 2]; CELL_WIDTH];
            add_groups(arithmetic, &mut tile, vectors, &groups[0], &gradient[first..]);
            sum_area(simd, &mut tile, vectors, line, area);
            add_groups(arithmetic, &mut tile, vectors, &groups[1], &gradient[first..]);
            // Going through a copy keeps the tile in registers until here.
            for (out, sums) in of_weights[first..].chunks_mut(width).zip(std::hint::black_box(tile)) {
                for vector in 0..vectors {
                    publisher.store::<S>(&mut out[vector * count..][..count], sums[vector]);
                }
            }
        }
    }
}

#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn add_groups<S: Simd, A: Arithmetic<S>>(
    arithmetic: A,
    tile: &mut Tile<S>,
    vectors: usize,
    groups: &[Group],
    gradient: &[f32],
) {
    let simd = arithmetic.simd();
    let count = S::f32s::LEN;
    for Group { rows, words } in groups {
        let first = &gradient[rows[0]..][..vectors * count];
        let second = &gradient[rows[A::FACTORS - 1]..][..vectors * count];
        for vector in 0..vectors {
            let gradient =
                arithmetic.words(load(simd, &first[vector * count..]), load(simd, &second[vector * count..]));
            for k in 0..CELL_WIDTH {
                tile[k][vector] = arithmetic.accumulate(splat(simd, words[k]), gradient, tile[k][vector]);
            }
        }
    }
}
