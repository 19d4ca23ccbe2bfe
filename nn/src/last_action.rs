//! Tells the network what the agent last did. Without that, it cannot know that an action changed nothing,
//! and its most likely action gets stuck.

use auxrl_core::seeds::Stream;
use burn::module::{Module, Param};
use burn::tensor::Tensor;

use crate::fused::{Fused, Output, indices};
use crate::math::{add, vectorized};
use crate::{Matrix, init};

#[derive(Module, Debug)]
pub struct LastAction {
    /// A row for the start of an episode, and then one for each action.
    embedding: Param<Tensor<2>>,
}

impl LastAction {
    pub fn new(actions: usize, width: usize, stream: &mut Stream) -> Self {
        Self { embedding: init::parameter(init::normal(actions + 1, width, 0.1, stream)) }
    }

    pub fn add_to(&self, input: Tensor<2>, last_actions: &[Option<u32>]) -> Tensor<2> {
        let rows = last_actions.iter().map(|action| action.map_or(0, |action| action + 1));
        AddRows(rows.collect()).apply([input, self.embedding.val()]).value
    }
}

/// Adds one row of a table to each row of the input.
struct AddRows(Vec<u32>);

impl Fused<2> for AddRows {
    fn plain(&self, [input, table]: [Tensor<2>; 2]) -> Output<Tensor<2>> {
        (table.select(0, indices(self.0.iter().copied(), &input.device())) + input).into()
    }

    fn forward(&mut self, [input, table]: &[Matrix; 2]) -> Output<Matrix> {
        Matrix::new(gather(&self.0, input, table), input.rows(), input.columns()).into()
    }

    fn backward(&self, [_, table]: &[Matrix; 2], _: &Matrix, gradient: Matrix) -> [Option<Matrix>; 2] {
        let mut of_table = table.zeros_like();
        scatter(&self.0, &gradient, of_table.values_mut());
        [Some(gradient), Some(of_table)]
    }
}

vectorized! {
    fn gather(rows: &[u32], input: &Matrix, table: &Matrix) -> Vec<f32> {
        let (mut sums, width) = (input.values().to_vec(), input.columns());
        for (sum, &row) in sums.chunks_mut(width).zip(rows) {
            add(sum, table.row(row as usize));
        }
        sums
    }
}

vectorized! {
    fn scatter(rows: &[u32], gradient: &Matrix, of_table: &mut [f32]) {
        let width = gradient.columns();
        for (gradient, &row) in gradient.values().chunks(width).zip(rows) {
            add(&mut of_table[row as usize * width..], gradient);
        }
    }
}

#[test]
fn the_sum_matches_its_definition() {
    crate::fused::testing::assert_matches_plain(|| AddRows(vec![2, 0, 2, 2]), [[4, 19], [3, 19]], 2);
}
