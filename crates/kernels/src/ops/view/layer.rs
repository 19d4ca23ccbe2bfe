//! The linear layer over a view's embedded cells, as a sparse sum.

use std::collections::HashMap;
use std::rc::Rc;

use burn::tensor::Tensor;

use super::index::Views;
use super::modulate::Pair;
use super::slots::{self, WIDTH_STEP};
use super::sums::{self, Terms};
use crate::buffer::Buffer;
use crate::fused::{Fused, Output, indices};
use crate::matmul::{Unit, with_arithmetic};
use crate::prepared::{Packing, prepared};
use crate::{Matrix, Precision};

/// Takes a table with a row for each pair, the weights and the bias.
pub struct ViewLayer {
    shape: [usize; 2],
    precision: Precision,
    terms: Terms,
    /// Each term's difference of embeddings.
    factors: Buffer,
    pairs: Vec<Pair>,
    batch: Views,
}

impl ViewLayer {
    pub fn new(
        shape: [usize; 2],
        precision: Precision,
        terms: Terms,
        pairs: Vec<Pair>,
        batch: Views,
    ) -> Self {
        Self { shape, precision, terms, factors: Buffer::stale(0), pairs, batch }
    }

    /// The unit, the weights as [`slots::lay_out`] gives them, and their padded width.
    fn prepare(&self, weight: &Matrix) -> (Unit, Rc<Buffer>, usize) {
        let unit = Unit::of(self.precision);
        let width = weight.columns().next_multiple_of(WIDTH_STEP);
        let slots = prepared(weight, Packing::ViewSlots { shape: self.shape }, unit.is_paired(), || {
            let weight = weight.with_columns(width);
            with_arithmetic!(unit, arithmetic => slots::lay_out(arithmetic, weight.values(), self.shape))
        });
        (unit, slots, width)
    }
}

impl Fused<3> for ViewLayer {
    fn plain(&self, [table, weight, bias]: [Tensor<2>; 3]) -> Output<Tensor<2>> {
        let pairs: HashMap<Pair, u32> = self.pairs.iter().copied().zip(0..).collect();
        let rows = self.batch.codes.chunks(self.shape[0] * self.shape[1]).zip(&self.batch.missions);
        let cells = rows.flat_map(|(codes, &mission)| codes.iter().map(move |&code| Pair { mission, code }));
        let view = table.select(0, indices(cells.map(|cell| pairs[&cell]), &weight.device()));
        (view.reshape([self.batch.missions.len(), weight.dims()[0]]).matmul(weight) + bias).into()
    }

    fn forward(&mut self, [table, weight, bias]: &[Matrix; 3]) -> Output<Matrix> {
        let (unit, slots, width) = self.prepare(weight);
        self.factors = sums::differences(&self.terms, table.rows_of());
        let mut output = Matrix::stale(self.batch.missions.len(), width);
        let start = bias.with_columns(width);
        let start = start.values();
        let out = output.values_mut();
        with_arithmetic!(unit, arithmetic => sums::add_terms(arithmetic, &self.terms, self.factors.as_chunks().0, &slots, start, out));
        output.with_columns(bias.columns()).into()
    }

    fn backward(
        &self,
        [table, weight, _]: &[Matrix; 3],
        _: &Matrix,
        gradient: Matrix,
    ) -> [Option<Matrix>; 3] {
        let (unit, slots, width) = self.prepare(weight);
        let gradient = gradient.with_columns(width);
        let mut of_weight = weight.with_columns(width).stale_to_share();
        let gradient = gradient.values();
        let out = of_weight.values_mut();
        let of_bias = sums::sum_rows(gradient, width);
        let pairs = table.rows();
        let of_table = with_arithmetic!(unit, arithmetic => sums::to_table(arithmetic, &self.terms, &slots, gradient, width, pairs));
        with_arithmetic!(unit, arithmetic => slots::to_weights(arithmetic, &self.terms, self.factors.as_chunks().0, gradient, self.shape, out));
        [of_table, of_weight.with_columns(weight.columns()), of_bias.with_columns(weight.columns())].map(Some)
    }
}
