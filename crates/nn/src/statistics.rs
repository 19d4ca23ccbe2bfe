//! Running moments that are kept among a module's weights, and not learnt: rows of counts, means and deviations.

use auxrl_core::Moments;
use burn::module::Param;
use burn::tensor::Tensor;

use crate::{Matrix, init};

/// Whether the parameter with this dotted path holds such moments.
pub fn is_named(name: &str) -> bool {
    name.ends_with(".statistics")
}

pub fn empty(columns: usize) -> Param<Tensor<2>> {
    init::parameter(Matrix::zeros(3, columns)).set_require_grad(false)
}

/// The moments of each column, from a parameter's values.
pub fn from_values(values: &[f32]) -> Vec<Moments> {
    let columns = values.len() / 3;
    let column = |column: usize| {
        let [count, mean, deviation] = [0, 1, 2].map(|row| f64::from(values[row * columns + column]));
        Moments { count, mean, variance: deviation * deviation }
    };
    (0..columns).map(column).collect()
}

pub fn to_values(moments: &[Moments]) -> Matrix {
    let parts: [fn(&Moments) -> f64; 3] = [|all| all.count, |all| all.mean, Moments::deviation];
    Matrix::new(
        parts.iter().flat_map(|part| moments.iter().map(|all| part(all) as f32)).collect(),
        3,
        moments.len(),
    )
}

pub fn read(statistics: &Param<Tensor<2>>) -> Vec<Moments> {
    from_values(Matrix::of(statistics.val()).values())
}

/// Pools each column with further numbers.
pub fn merge(statistics: &mut Param<Tensor<2>>, further: impl Iterator<Item = Moments>) {
    let mut moments = read(statistics);
    moments.iter_mut().zip(further).for_each(|(all, further)| all.merge(further));
    *statistics = statistics.clone().map(|old| to_values(&moments).into_tensor(&old.device()));
}
