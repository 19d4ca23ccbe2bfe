//! Agents often see the same thing again, so whatever has no memory is worked out once for each input.

use std::hash::Hash;

use burn::tensor::Tensor;
use hashbrown::HashMap;

use crate::Matrix;
use crate::fused::{Fused, Output, indices};
use crate::simd::*;

/// The distinct keys, in the order in which they first come, and the place of each key among them.
pub fn distinct<K: Copy + Eq + Hash>(keys: impl ExactSizeIterator<Item = K>) -> (Vec<K>, Vec<u32>) {
    let mut places = HashMap::with_capacity(keys.len());
    let mut found = Vec::with_capacity(keys.len());
    let places = keys.map(|key| {
        *places.entry(key).or_insert_with(|| {
            found.push(key);
            found.len() as u32 - 1
        })
    });
    let places = places.collect();
    (found, places)
}

/// The gradient of rows that are each used once or more. It needs no clearing, since a first use overwrites.
pub struct SharedGradient {
    matrix: Matrix,
    used: Vec<bool>,
}

impl SharedGradient {
    pub fn of(input: &Matrix) -> Self {
        Self { matrix: input.stale_like(), used: vec![false; input.rows()] }
    }

    pub fn into_matrix(self) -> Matrix {
        assert!(!self.used.contains(&false), "every row of the input must be used");
        self.matrix
    }

    pub fn rows(&mut self) -> SharedRows<'_> {
        SharedRows { width: self.matrix.columns(), values: self.matrix.values_mut(), used: &mut self.used }
    }
}

pub struct SharedRows<'a> {
    values: &'a mut [f32],
    width: usize,
    used: &'a mut [bool],
}

impl SharedRows<'_> {
    /// All of the row must then be added to, once.
    #[inline(always)]
    pub fn row(&mut self, row: usize) -> SharedRow<'_> {
        let used = std::mem::replace(&mut self.used[row], true);
        SharedRow { values: &mut self.values[row * self.width..][..self.width], used }
    }
}

pub struct SharedRow<'a> {
    values: &'a mut [f32],
    used: bool,
}

impl SharedRow<'_> {
    #[inline(always)]
    pub fn add<S: Simd>(&mut self, at: Lanes<S>, gradient: Vector<S>) {
        if self.used { at.add_to(self.values, gradient) } else { at.store(self.values, gradient) }
    }
}

/// Gives each frame the row of its input. Every row must be some frame's.
pub struct Spread(pub Vec<u32>);

impl Fused<1> for Spread {
    fn plain(&self, [input]: [Tensor<2>; 1]) -> Output<Tensor<2>> {
        let rows = indices(self.0.iter().copied(), &input.device());
        input.select(0, rows).into()
    }

    fn forward(&mut self, [input]: &[Matrix; 1]) -> Output<Matrix> {
        input.select(&self.0.iter().map(|&row| row as usize).collect::<Vec<_>>()).into()
    }

    fn backward(&self, [input]: &[Matrix; 1], _: &Matrix, gradient: Matrix) -> [Option<Matrix>; 1] {
        let mut of_input = SharedGradient::of(input);
        gather(&self.0, &gradient, of_input.rows());
        [Some(of_input.into_matrix())]
    }
}

vectorized! {
    fn gather<simd>(rows: &[u32], gradient: &Matrix, of_input: SharedRows) {
        let mut of_input = of_input;
        for (gradient, &row) in gradient.values().chunks(gradient.columns()).zip(rows) {
            let mut of_input = of_input.row(row as usize);
            for_lanes!(simd, gradient.len(), |at| { of_input.add(at, at.load(gradient)) });
        }
    }
}

#[test]
fn distinct_rows_are_found_and_spread_again() {
    let (found, places) = distinct(["b", "a", "b", "c", "a"].into_iter());
    assert_eq!((found, &places), (vec!["b", "a", "c"], &vec![0, 1, 0, 2, 1]));
    crate::fused::testing::assert_matches_plain(|| Spread(places.clone()), [[3, 19]], 1);
}
