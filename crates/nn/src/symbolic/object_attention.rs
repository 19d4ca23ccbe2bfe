//! A second look at the view, for whatever the hidden state asks for, such as the key to a door that was seen earlier.

use auxrl_core::seeds::Stream;
use auxrl_core::{Observations, SymbolicSpace};
use auxrl_kernels::ops::Mark;
use burn::module::Module;
use burn::tensor::Tensor;

use crate::fused::Fused;
use crate::{Linear, Precision};

#[derive(Module, Debug)]
pub struct ObjectAttention {
    /// A score for each value of each part of a cell.
    scores: Linear,
    #[module(skip)]
    space: SymbolicSpace,
}

impl ObjectAttention {
    pub fn new(space: SymbolicSpace, width: usize, precision: Precision, stream: &mut Stream) -> Self {
        let outputs = space.parts.iter().sum::<usize>();
        Self { scores: Linear { precision, ..Linear::new(width, outputs, 0.3, stream) }, space }
    }

    pub fn outputs(&self) -> usize {
        self.space.cells()
    }

    /// For each frame and cell, how well the thing there fits what `hidden state` asks for. Backdrops get 0.
    pub fn forward(&self, hidden_state: Tensor<2>, observations: &Observations) -> Tensor<2> {
        Mark::new(observations, self.space).apply([self.scores.forward(hidden_state)]).value
    }
}
