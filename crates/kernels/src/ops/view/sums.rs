//! The terms of the views' sums: adding them up, and taking a gradient back to the embeddings.

use std::ops::Range;

use fearless_simd::f32x8;

use super::CELL_WIDTH;
use super::slots::WIDTH_STEP;
use crate::Matrix;
use crate::buffer::Buffer;
use crate::matmul::Arithmetic;
use crate::simd::*;

/// Pairs are numbered from 1.
pub const NO_PAIR: u32 = 0;

pub type Embedding = [f32; CELL_WIDTH];

/// One row's sum gains a difference of embeddings times the weights of one slot.
#[derive(Clone, Copy, Default)]
pub struct Term {
    pub row: u32,
    pub slot: u32,
    pub added: [u32; 2],
    pub taken: [u32; 2],
}

pub struct Terms {
    /// By slot, so that a slot's weights are fetched once.
    pub all: Vec<Term>,
    /// Where each slot's terms start, and where the last one's end.
    bounds: Vec<usize>,
}

impl Terms {
    pub fn by_slot(unsorted: &[Term], slots: usize) -> Self {
        let mut bounds = vec![0; slots + 1];
        unsorted.iter().for_each(|term| bounds[term.slot as usize + 1] += 1);
        (1..bounds.len()).for_each(|slot| bounds[slot] += bounds[slot - 1]);
        let mut all = unsorted.to_vec();
        let mut next = bounds.clone();
        for term in unsorted {
            all[next[term.slot as usize]] = *term;
            next[term.slot as usize] += 1;
        }
        Self { all, bounds }
    }

    #[inline(always)]
    pub fn of_slot(&self, slot: usize) -> Range<usize> {
        self.bounds[slot]..self.bounds[slot + 1]
    }

    fn slots(&self) -> usize {
        self.bounds.len() - 1
    }
}

vectorized! {
    /// An embedding for each term.
    pub fn differences<simd>(terms: &Terms, table: &[Embedding]) -> Buffer {
        let mut padded = Buffer::stale((table.len() + 1) * CELL_WIDTH);
        let mut factors = Buffer::stale(terms.all.len() * CELL_WIDTH);
        let padded = padded.as_chunks_mut().0;
        padded[NO_PAIR as usize] = [0.0; CELL_WIDTH];
        padded[1..].copy_from_slice(table);
        for (&Term { added, taken, .. }, factor) in terms.all.iter().zip(factors.as_chunks_mut().0) {
            let first = f32x8::load_array_ref(simd, &padded[added[0] as usize]) - f32x8::load_array_ref(simd, &padded[taken[0] as usize]);
            let second = f32x8::load_array_ref(simd, &padded[added[1] as usize]) - f32x8::load_array_ref(simd, &padded[taken[1] as usize]);
            (first + second).store_array(factor);
        }
        factors
    }
}

vectorized! {
    pub fn sum_rows<simd>(rows: &[f32], width: usize) -> Matrix {
        let mut sums = Matrix::zeros(1, width);
        let total = &mut sums.values_mut()[..width];
        for row in rows.chunks_exact(width) {
            for_lanes!(simd, width, |at| { at.add_to(total, at.load(row)) });
        }
        sums
    }
}

/// Vectors of a row that are summed side by side, so that no product waits for the one before.
const CHAINS: usize = WIDTH_STEP / MAX_LANES;

#[inline(always)]
#[allow(clippy::needless_range_loop)]
pub fn add_terms<S: Simd, A: Arithmetic<S>>(
    arithmetic: A,
    terms: &Terms,
    factors: &[Embedding],
    slots: &[f32],
    bias: &[f32],
    output: &mut [f32],
) {
    let simd = arithmetic.simd();
    let count = S::f32s::LEN;
    let depth = CELL_WIDTH / A::FACTORS;
    let width = bias.len();
    for output in output.chunks_exact_mut(width) {
        for_lanes!(simd, width, |at| { at.store(output, at.load(bias)) });
    }
    let mut words = Buffer::stale(factors.len() * depth);
    for (words, factor) in words.chunks_exact_mut(depth).zip(factors) {
        for k in 0..depth {
            words[k] = arithmetic.word(factor[k], factor[(k + depth) % CELL_WIDTH]);
        }
    }
    for (slot, weights) in slots.chunks_exact(depth * width).take(terms.slots()).enumerate() {
        let slot = terms.of_slot(slot);
        for (block, weights) in weights.chunks_exact(CHAINS * depth * count).enumerate() {
            let mut tile = [[splat(simd, 0.0); CHAINS]; CELL_WIDTH];
            for k in 0..depth {
                for vector in 0..CHAINS {
                    tile[k][vector] = load(simd, &weights[(vector * depth + k) * count..]);
                }
            }
            for (term, words) in
                terms.all[slot.clone()].iter().zip(words[slot.start * depth..].chunks_exact(depth))
            {
                let output =
                    &mut output[term.row as usize * width + block * CHAINS * count..][..CHAINS * count];
                let mut sums = [splat(simd, 0.0); CHAINS];
                for vector in 0..CHAINS {
                    sums[vector] = load(simd, &output[vector * count..]);
                }
                for k in 0..depth {
                    for vector in 0..CHAINS {
                        sums[vector] =
                            arithmetic.accumulate(splat(simd, words[k]), tile[k][vector], sums[vector]);
                    }
                }
                for vector in 0..CHAINS {
                    store::<S>(&mut output[vector * count..], sums[vector]);
                }
            }
        }
    }
}

/// The gradient of a table of so many `pairs`.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
pub fn to_table<S: Simd, A: Arithmetic<S>>(
    arithmetic: A,
    terms: &Terms,
    slots: &[f32],
    gradient: &[f32],
    width: usize,
    pairs: usize,
) -> Matrix {
    let simd = arithmetic.simd();
    let count = S::f32s::LEN;
    let width = width / A::FACTORS;
    let mut paired = Buffer::stale(gradient.len() / 2 * (A::FACTORS - 1));
    for (words, gradient) in paired.chunks_exact_mut(count).zip(gradient.chunks_exact(2 * count)) {
        store::<S>(words, arithmetic.words(load(simd, gradient), load(simd, &gradient[count..])));
    }
    let (gradient, slots) =
        if A::FACTORS == 2 { (&*paired, &slots[slots.len() / 2..]) } else { (gradient, slots) };
    let mut of_table = vec![[0.0; CELL_WIDTH]; pairs + 1];
    for (slot, weights) in slots.chunks_exact(CELL_WIDTH * width).enumerate() {
        for term in &terms.all[terms.of_slot(slot)] {
            let mut sums = [splat(simd, 0.0); CELL_WIDTH];
            let gradient = &gradient[term.row as usize * width..][..width];
            for (gradient, weights) in
                gradient.chunks_exact(count).zip(weights.chunks_exact(CELL_WIDTH * count))
            {
                for k in 0..CELL_WIDTH {
                    sums[k] = arithmetic.accumulate(
                        load(simd, gradient),
                        load(simd, &weights[k * count..]),
                        sums[k],
                    );
                }
            }
            let of_factor = totals(simd, sums);
            for (pairs, share) in [(term.added, of_factor), (term.taken, -of_factor)] {
                for pair in pairs {
                    let total = &mut of_table[pair as usize];
                    (share + f32x8::load_array_ref(simd, total)).store_array(total);
                }
            }
        }
    }
    Matrix::new(of_table[1..].as_flattened().into(), pairs, CELL_WIDTH)
}

/// The sum of each vector's lanes. Each round adds neighbouring lanes, and packs two vectors into one.
#[inline(always)]
fn totals<S: Simd>(simd: S, mut sums: [Vector<S>; CELL_WIDTH]) -> f32x8<S> {
    for round in 1..=S::f32s::LEN.ilog2() {
        for index in 0..(CELL_WIDTH >> round).max(1) {
            let (even, odd) = sums[2 * index].deinterleave(sums[2 * index + 1]);
            sums[index] = even + odd;
        }
    }
    let mut totals = [0.0; 2 * MAX_LANES];
    store::<S>(&mut totals, sums[0]);
    store::<S>(&mut totals[S::f32s::LEN..], sums[1]);
    f32x8::from_slice(simd, &totals[..CELL_WIDTH])
}
