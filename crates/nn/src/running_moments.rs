//! A normaliser's state. As with PyTorch's buffers, it is saved with a module's weights, and no optimiser sees it.

use auxrl_core::Moments;
use burn::module::{Module, Param};
use burn::tensor::Tensor;

use crate::{Matrix, init};

/// The moments of each column of the data so far.
#[derive(Module, Debug)]
pub struct RunningMoments {
    /// Rows of counts, means and standard deviations. A burn module can save only what is in a `Param`.
    statistics: Param<Tensor<2>>,
}

impl RunningMoments {
    /// What burn's visitors are told that the container is.
    pub(crate) const CONTAINER: &str = "Struct:RunningMoments";

    pub fn new(columns: usize) -> Self {
        Self { statistics: init::parameter(Matrix::zeros(3, columns)).set_require_grad(false) }
    }

    pub fn columns(&self) -> Vec<Moments> {
        Self::decode(Matrix::of(self.statistics.val()).values())
    }

    /// Pools each column with further data.
    pub fn merge(&mut self, further: impl Iterator<Item = Moments>) {
        let mut columns = self.columns();
        columns.iter_mut().zip(further).for_each(|(all, further)| all.merge(further));
        self.statistics =
            self.statistics.clone().map(|old| Self::encode(&columns).into_tensor(&old.device()));
    }

    /// Whether the stored weight of this name holds running moments.
    pub fn is_stored_as(name: &str) -> bool {
        name.ends_with(".statistics")
    }

    pub(crate) fn decode(stored: &[f32]) -> Vec<Moments> {
        let columns = stored.len() / 3;
        let column = |column: usize| {
            let [count, mean, std] = [0, 1, 2].map(|row| f64::from(stored[row * columns + column]));
            Moments { count, mean, variance: std * std }
        };
        (0..columns).map(column).collect()
    }

    pub(crate) fn encode(columns: &[Moments]) -> Matrix {
        let rows: [fn(&Moments) -> f64; 3] = [|all| all.count, |all| all.mean, Moments::deviation];
        Matrix::new(
            rows.iter().flat_map(|row| columns.iter().map(|all| row(all) as f32)).collect(),
            3,
            columns.len(),
        )
    }
}
