//! Sums of embeddings, as in PyTorch's `EmbeddingBag`.

use burn::tensor::Tensor;

use crate::Matrix;
use crate::fused::{Fused, Output};
use crate::simd::*;

/// Lists of rows of a table, each of which is summed.
#[derive(Default)]
pub struct Bags {
    pub members: Vec<u32>,
    ends: Vec<usize>,
}

impl Bags {
    /// Makes a bag of the members since the last one.
    pub fn close(&mut self) {
        self.ends.push(self.members.len());
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u32]> {
        (0..self.ends.len()).map(|bag| {
            &self.members[bag.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[bag]]
        })
    }
}

impl Fused<1> for Bags {
    fn plain(&self, [table]: [Tensor<2>; 1]) -> Output<Tensor<2>> {
        let rows = table.dims()[0];
        let mut counts = Matrix::zeros(self.ends.len(), table.dims()[0]);
        for (counts, bag) in counts.values_mut().chunks_mut(rows).zip(self.iter()) {
            bag.iter().for_each(|&member| counts[member as usize] += 1.0);
        }
        counts.into_tensor(&table.device()).matmul(table).into()
    }

    fn forward(&mut self, [table]: &[Matrix; 1]) -> Output<Matrix> {
        let mut sums = Matrix::stale(self.ends.len(), table.columns());
        sum(self, table.values(), table.columns(), sums.values_mut());
        sums.into()
    }

    fn backward(&self, [table]: &[Matrix; 1], _: &Matrix, gradient: Matrix) -> [Option<Matrix>; 1] {
        let mut of_table = table.zeros_like();
        scatter(self, gradient.values(), table.columns(), of_table.values_mut());
        [Some(of_table)]
    }
}

vectorized! {
    fn sum<simd>(bags: &Bags, table: &[f32], width: usize, sums: &mut [f32]) {
        for (bag, sum) in bags.iter().zip(sums.chunks_exact_mut(width)) {
            for_lanes!(simd, width, |at| {
                let mut total = splat(simd, 0.0);
                for &member in bag {
                    total += at.after(member as usize * width).load(table);
                }
                at.store(sum, total);
            });
        }
    }
}

vectorized! {
    fn scatter<simd>(bags: &Bags, gradient: &[f32], width: usize, of_table: &mut [f32]) {
        for (bag, gradient) in bags.iter().zip(gradient.chunks_exact(width)) {
            for &member in bag {
                let of_row = &mut of_table[member as usize * width..][..width];
                for_lanes!(simd, width, |at| { at.add_to(of_row, at.load(gradient)) });
            }
        }
    }
}

#[test]
fn the_sums_match_their_definition() {
    let bags = || Bags { members: vec![0, 3, 3, 1], ends: vec![1, 1, 4] };
    crate::fused::testing::assert_matches_plain(bags, [[5, 19]], 1);
}
