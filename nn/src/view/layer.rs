//! The linear layer over a view's embedded cells, as a sparse sum.

use std::collections::HashMap;

use burn::tensor::Tensor;
use fearless_simd::{Simd, dispatch, f32x8, f32x16, prelude::*};

use super::CELL_WIDTH;
use super::modulate::Pair;
use crate::Matrix;
use crate::fused::{Fused, Output, indices};
use crate::linear::sum_rows;
use crate::math::{LEVEL, vectorized};

const LANES: usize = 16;
pub const NO_PAIR: u32 = u32::MAX;

type Embedding = [f32; CELL_WIDTH];
type Block = [f32; LANES];

/// One row's sum gains a difference of embeddings times the weights of one slot. The first slots are the
/// summed-area table's, one for each cell; then come the cells' own weights.
#[derive(Clone, Copy, Default)]
pub struct Term {
    pub row: u32,
    pub slot: u32,
    pub added: [u32; 2],
    pub taken: [u32; 2],
}

/// Takes a table with a row for each pair, the weights and the bias.
pub struct ViewLayer {
    shape: [usize; 2],
    /// By slot, so that a slot's weights are fetched once.
    terms: Vec<Term>,
    /// Where each slot's terms start, and where the last one's end.
    bounds: Vec<usize>,
    /// Each term's difference of embeddings.
    factors: Vec<Embedding>,
    /// The summed-area table, from the last cell to the first.
    summed: Vec<f32>,
    pairs: Vec<Pair>,
    row_missions: Vec<u32>,
    cells: Vec<u8>,
}

impl ViewLayer {
    pub fn new(
        shape: [usize; 2],
        unsorted: &[Term],
        pairs: Vec<Pair>,
        row_missions: Vec<u32>,
        cells: Vec<u8>,
    ) -> Self {
        let mut bounds = vec![0; 2 * shape[0] * shape[1] + 1];
        unsorted.iter().for_each(|term| bounds[term.slot as usize + 1] += 1);
        (1..bounds.len()).for_each(|slot| bounds[slot] += bounds[slot - 1]);
        let (mut terms, mut next) = (vec![Term::default(); unsorted.len()], bounds.clone());
        for term in unsorted {
            terms[next[term.slot as usize]] = *term;
            next[term.slot as usize] += 1;
        }
        Self { shape, terms, bounds, factors: Vec::new(), summed: Vec::new(), pairs, row_missions, cells }
    }

    /// Each slot's terms and weights.
    fn slots<'a>(
        &'a self,
        weight: &'a Matrix,
    ) -> impl Iterator<Item = (&'a [Term], &'a [Embedding], &'a [Block])> {
        let size = CELL_WIDTH * weight.columns();
        let weights = self.summed.rchunks(size).chain(weight.values().chunks(size));
        self.bounds.windows(2).zip(weights).map(|(bounds, weights)| {
            (&self.terms[bounds[0]..bounds[1]], &self.factors[bounds[0]..bounds[1]], weights.as_chunks().0)
        })
    }
}

impl Fused<3> for ViewLayer {
    fn plain(&self, [table, weight, bias]: [Tensor<2>; 3]) -> Output<Tensor<2>> {
        let pairs: HashMap<_, u32> =
            self.pairs.iter().map(|pair| (pair.mission, pair.code)).zip(0..).collect();
        let rows = self.cells.chunks(self.shape[0] * self.shape[1]).zip(&self.row_missions);
        let cells = rows.flat_map(|(codes, &mission)| codes.iter().map(move |&code| (mission, code)));
        let view = table.select(0, indices(cells.map(|cell| pairs[&cell]), &weight.device()));
        (view.reshape([self.row_missions.len(), weight.dims()[0]]).matmul(weight) + bias).into()
    }

    fn forward(&mut self, [table, weight, bias]: &[Matrix; 3]) -> Output<Matrix> {
        let (width, rows) = (weight.columns().next_multiple_of(LANES), self.row_missions.len());
        let weight = weight.with_columns(width);
        self.summed = summed_areas(weight.values(), self.shape, true);
        self.factors = vec![[0.0; CELL_WIDTH]; self.terms.len()];
        differences(&self.terms, table.values().as_chunks().0, &mut self.factors);
        let mut output = bias.with_columns(width).values().repeat(rows);
        for (terms, factors, weights) in self.slots(&weight).filter(|slot| !slot.0.is_empty()) {
            dispatch!(*LEVEL, simd => add_terms(simd, terms, factors, weights, output.as_chunks_mut().0));
        }
        Matrix::new(output, rows, width).with_columns(bias.columns()).into()
    }

    fn backward(
        &self,
        [table, weight, bias]: &[Matrix; 3],
        _: &Matrix,
        gradient: Matrix,
    ) -> [Option<Matrix>; 3] {
        let (mut of_table, mut of_bias) = (table.zeros_like(), bias.zeros_like());
        sum_rows(of_bias.values_mut(), gradient.values());
        let width = weight.columns().next_multiple_of(LANES);
        let (weight, gradient, cells) =
            (weight.with_columns(width), gradient.with_columns(width), self.shape[0] * self.shape[1]);
        let (gradient, mut of_weight) = (gradient.values().as_chunks().0, weight.zeros_like());
        for (slot, (terms, factors, weights)) in self.slots(&weight).enumerate() {
            // From here on, the buffer holds the gradient of the weights, not of their table.
            if slot == cells {
                of_weight =
                    Matrix::new(summed_areas(of_weight.values(), self.shape, false), weight.rows(), width);
            }
            if !terms.is_empty() {
                let of_weights = &mut of_weight.values_mut().as_chunks_mut().0
                    [slot % cells * weights.len()..][..weights.len()];
                let of_table = of_table.values_mut().as_chunks_mut().0;
                dispatch!(*LEVEL, simd => to_weights(simd, terms, factors, gradient, of_weights));
                dispatch!(*LEVEL, simd => to_table(simd, terms, weights, gradient, of_table));
            }
        }
        [of_table, of_weight.with_columns(bias.columns()), of_bias].map(Some)
    }
}

vectorized! {
    /// For each cell in turn, from the first or from the last, the sum of the stretches of `values` over the
    /// rectangle from that end to the cell.
    fn summed_areas(values: &[f32], shape: [usize; 2], backwards: bool) -> Vec<f32> {
        let cells = shape[0] * shape[1];
        let size = values.len() / cells;
        let (mut areas, mut line) = (Vec::with_capacity(values.len()), vec![0.0; size]);
        let mut columns = vec![0.0; shape[1] * size];
        for done in 0..cells {
            let cell = if backwards { cells - 1 - done } else { done };
            if done % shape[1] == 0 {
                line.fill(0.0);
            }
            let area = &mut columns[done % shape[1] * size..][..size];
            for ((area, line), value) in area.iter_mut().zip(&mut line).zip(&values[cell * size..]) {
                *line += value;
                *area += *line;
            }
            areas.extend_from_slice(area);
        }
        areas
    }
}

vectorized! {
    fn differences(terms: &[Term], table: &[Embedding], factors: &mut [Embedding]) {
        let row = |pair: u32| table.get(pair as usize).unwrap_or(&[0.0; CELL_WIDTH]);
        for (term, factor) in terms.iter().zip(factors) {
            let (a, b, c, d) = (row(term.added[0]), row(term.taken[0]), row(term.added[1]), row(term.taken[1]));
            for k in 0..CELL_WIDTH {
                factor[k] = (a[k] - b[k]) + (c[k] - d[k]);
            }
        }
    }
}

#[inline(always)]
fn load<S: Simd>(simd: S, block: &Block) -> f32x16<S> {
    f32x16::load_array_ref(simd, block)
}

/// The rows of a slot's weights, one for each number of an embedding.
#[inline(always)]
fn rows(weights: &[Block], blocks: usize) -> [&[Block]; CELL_WIDTH] {
    let mut rows = [&weights[..blocks]; CELL_WIDTH];
    for (k, row) in rows.iter_mut().enumerate() {
        *row = &weights[k * blocks..][..blocks];
    }
    rows
}

#[inline(always)]
fn add_terms<S: Simd>(
    simd: S,
    terms: &[Term],
    factors: &[Embedding],
    weights: &[Block],
    output: &mut [Block],
) {
    let blocks = weights.len() / CELL_WIDTH;
    let weights = rows(weights, blocks);
    for (term, &factor) in terms.iter().zip(factors) {
        for (block, output) in output[term.row as usize * blocks..][..blocks].iter_mut().enumerate() {
            // Two chains, so that a product need not wait for the one before.
            let mut sums = [load(simd, output), f32x16::splat(simd, 0.0)];
            for k in 0..CELL_WIDTH {
                sums[k % 2] = load(simd, &weights[k][block]).mul_add(factor[k], sums[k % 2]);
            }
            (sums[0] + sums[1]).store_array(output);
        }
    }
}

#[inline(always)]
fn to_weights<S: Simd>(
    simd: S,
    terms: &[Term],
    factors: &[Embedding],
    gradient: &[Block],
    of_weights: &mut [Block],
) {
    let blocks = of_weights.len() / CELL_WIDTH;
    for block in 0..blocks {
        let mut sums = [f32x16::splat(simd, 0.0); CELL_WIDTH];
        for (term, factor) in terms.iter().zip(factors) {
            let gradient = load(simd, &gradient[term.row as usize * blocks + block]);
            for k in 0..CELL_WIDTH {
                sums[k] = gradient.mul_add(factor[k], sums[k]);
            }
        }
        for (k, sum) in sums.into_iter().enumerate() {
            let total = &mut of_weights[k * blocks + block];
            (load(simd, total) + sum).store_array(total);
        }
    }
}

#[inline(always)]
fn to_table<S: Simd>(
    simd: S,
    terms: &[Term],
    weights: &[Block],
    gradient: &[Block],
    of_table: &mut [Embedding],
) {
    let blocks = weights.len() / CELL_WIDTH;
    let weights = rows(weights, blocks);
    for term in terms {
        let mut sums = [f32x16::splat(simd, 0.0); CELL_WIDTH];
        for (block, gradient) in gradient[term.row as usize * blocks..][..blocks].iter().enumerate() {
            for k in 0..CELL_WIDTH {
                sums[k] = load(simd, gradient).mul_add(load(simd, &weights[k][block]), sums[k]);
            }
        }
        let low = fold(fold(sums[0], sums[1]), fold(sums[2], sums[3]));
        let pairs = fold(low, fold(fold(sums[4], sums[5]), fold(sums[6], sums[7])));
        let of_factor = fold(pairs, pairs).split().0;
        for (pairs, share) in [(term.added, of_factor), (term.taken, -of_factor)] {
            for pair in pairs {
                if let Some(total) = of_table.get_mut(pair as usize) {
                    (share + f32x8::load_array_ref(simd, total)).store_array(total);
                }
            }
        }
    }
}

/// The sums of neighbouring lanes: those of `first`, and then those of `second`.
#[inline(always)]
fn fold<S: Simd>(first: f32x16<S>, second: f32x16<S>) -> f32x16<S> {
    first.unzip_low(second) + first.unzip_high(second)
}
