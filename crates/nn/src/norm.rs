use auxrl_kernels::ops::Normalize;
use burn::module::{Module, Param};
use burn::tensor::Tensor;

use crate::fused::Fused;
use crate::{Matrix, init};

/// Layer normalisation followed by a ReLU.
#[derive(Module, Debug)]
pub struct NormRelu {
    scale: Param<Tensor<2>>,
    shift: Param<Tensor<2>>,
}

impl NormRelu {
    pub fn new(width: usize) -> Self {
        Self {
            scale: init::parameter(init::constant(1, width, 1.0)),
            shift: init::parameter(Matrix::zeros(1, width)),
        }
    }

    /// Normalises, for each of `rows`, the sum of a row of `input` and a row of `offsets`. Every row of `input`
    /// must be used.
    pub fn forward(&self, input: Tensor<2>, offsets: Tensor<2>, rows: Vec<[u32; 2]>) -> Tensor<2> {
        Normalize::new(rows).apply([input, offsets, self.scale.val(), self.shift.val()]).value
    }
}
