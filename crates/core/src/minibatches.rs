//! An endless stream of minibatches, for every trainer that shuffles.

use std::ops::Range;

use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use crate::seeds;

/// What a stream draws from: a slice, a range of row numbers, or a tuple of those.
pub trait Arrays {
    type Batch;

    fn lengths(&self) -> Vec<usize>;

    fn select(&self, rows: &[usize]) -> Self::Batch;
}

impl Arrays for Range<usize> {
    type Batch = Vec<usize>;

    fn lengths(&self) -> Vec<usize> {
        vec![self.len()]
    }

    fn select(&self, rows: &[usize]) -> Vec<usize> {
        rows.iter().map(|row| self.start + row).collect()
    }
}

impl<T: Clone> Arrays for &[T] {
    type Batch = Vec<T>;

    fn lengths(&self) -> Vec<usize> {
        vec![self.len()]
    }

    fn select(&self, rows: &[usize]) -> Vec<T> {
        rows.iter().map(|&row| self[row].clone()).collect()
    }
}

macro_rules! tuples_are_arrays {
    ($(($($part:ident $index:tt),*))*) => {$(
        impl<$($part: Arrays),*> Arrays for ($($part,)*) {
            type Batch = ($($part::Batch,)*);

            fn lengths(&self) -> Vec<usize> {
                [$(self.$index.lengths()),*].concat()
            }

            fn select(&self, rows: &[usize]) -> Self::Batch {
                ($(self.$index.select(rows),)*)
            }
        }
    )*};
}
tuples_are_arrays!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum MinibatchError {
    #[error("a minibatch must hold at least one row")]
    NoSize,
    #[error("there is no data to draw minibatches from")]
    NoData,
    #[error("the arrays must be of one length, and theirs are {0:?}")]
    UnequalLengths(Vec<usize>),
}

/// How many rows a stream has given. It is all that a checkpoint needs of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position(u64);

/// Goes through some arrays again and again. Batches are always full, so they run across passes.
///
/// ```
/// let stream = auxrl_core::Minibatches::new([1, 2, 3].as_slice(), 2)?;
/// assert_eq!(stream.take(3).collect::<Vec<_>>(), [[1, 2], [3, 1], [2, 3]]);
/// # Ok::<(), auxrl_core::MinibatchError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Minibatches<A> {
    arrays: A,
    size: usize,
    /// The seed and the indices that name the stream, where it shuffles.
    name: Option<(u64, Vec<u64>)>,
    position: Position,
    order: Vec<usize>,
    /// The pass that `order` is for.
    pass: Option<u64>,
}

impl<A: Arrays> Minibatches<A> {
    /// In the arrays' own order.
    pub fn new(arrays: A, size: usize) -> Result<Self, MinibatchError> {
        let lengths = arrays.lengths();
        match lengths[0] {
            _ if size == 0 => Err(MinibatchError::NoSize),
            rows if lengths.iter().any(|&other| other != rows) => {
                Err(MinibatchError::UnequalLengths(lengths))
            }
            0 => Err(MinibatchError::NoData),
            rows => {
                let position = Position::default();
                let order = (0..rows).collect();
                Ok(Self { arrays, size, name: None, position, order, pass: None })
            }
        }
    }

    /// In a new order for each pass. `indices` tell apart the streams of one seed.
    pub fn shuffled(self, seed: u64, indices: &[u64]) -> Self {
        Self { name: Some((seed, indices.into())), pass: None, ..self }
    }

    pub fn place(&self) -> Position {
        self.position
    }

    pub fn seek(&mut self, position: Position) {
        self.position = position;
    }

    /// The next batch, at another size.
    pub fn next_of(&mut self, size: usize) -> A::Batch {
        let mut rows = Vec::with_capacity(size);
        let count = self.order.len() as u64;
        while rows.len() < size {
            self.arrange(self.position.0 / count);
            let rest = &self.order[(self.position.0 % count) as usize..];
            let taken = &rest[..rest.len().min(size - rows.len())];
            rows.extend_from_slice(taken);
            self.position.0 += taken.len() as u64;
        }
        self.arrays.select(&rows)
    }

    fn arrange(&mut self, pass: u64) {
        if let Some((seed, indices)) = &self.name
            && self.pass.replace(pass) != Some(pass)
        {
            self.order.iter_mut().enumerate().for_each(|(place, row)| *row = place);
            self.order.shuffle(&mut seeds::stream(
                *seed,
                "minibatches",
                &[indices.as_slice(), &[pass]].concat(),
            ));
        }
    }
}

impl<A: Arrays> Iterator for Minibatches<A> {
    type Item = A::Batch;

    fn next(&mut self) -> Option<A::Batch> {
        Some(self.next_of(self.size))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_larger_than_the_data_is_still_full() {
        let batches: Vec<_> = Minibatches::new([1, 2, 3].as_slice(), 7).unwrap().take(2).collect();
        assert_eq!(batches, [[1, 2, 3, 1, 2, 3, 1], [2, 3, 1, 2, 3, 1, 2]]);
    }

    #[test]
    fn each_pass_is_a_new_order_of_all_the_rows_and_the_arrays_stay_in_line() {
        let squares: Vec<usize> = (0..20).map(|row| row * row).collect();
        let drawn = |seed| -> Vec<usize> {
            let stream = Minibatches::new((0..20, squares.as_slice()), 6).unwrap().shuffled(seed, &[]);
            let rows = stream.take(10).flat_map(|(rows, squares)| rows.into_iter().zip(squares));
            rows.inspect(|(row, square)| assert_eq!(row * row, *square)).map(|(row, _)| row).collect()
        };
        let mut rows = drawn(1);
        assert!(rows == drawn(1) && rows != drawn(2) && rows[..20] != rows[20..40]);
        rows.chunks_mut(20).for_each(<[usize]>::sort_unstable);
        assert_eq!(rows, (0..60).map(|row| row % 20).collect::<Vec<_>>());
    }

    #[test]
    fn a_stream_goes_on_from_any_position() {
        let fresh = || Minibatches::new(0..7, 3).unwrap().shuffled(5, &[9]);
        for taken in 0..9 {
            let mut whole = fresh();
            let mut resumed = fresh();
            whole.by_ref().take(taken).for_each(drop);
            resumed.seek(whole.place());
            assert!(whole.take(6).eq(resumed.take(6)));
        }
    }

    #[test]
    fn nothing_to_draw_is_an_error() {
        assert_eq!(Minibatches::new(0..3, 0).unwrap_err(), MinibatchError::NoSize);
        assert_eq!(Minibatches::new(0..0, 2).unwrap_err(), MinibatchError::NoData);
        assert_eq!(
            Minibatches::new((0..0, 0..2), 2).unwrap_err(),
            MinibatchError::UnequalLengths(vec![0, 2])
        );
    }
}
