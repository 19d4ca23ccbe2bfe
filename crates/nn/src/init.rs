//! Initial weights, drawn from the caller's stream: burn's generator is shared by the whole process.

pub use auxrl_kernels::init::{constant, normal, orthogonal, uniform};
use burn::module::Param;
use burn::tensor::{Device, Tensor};

use crate::Matrix;

/// A trainable parameter on the default device.
pub fn parameter(values: Matrix) -> Param<Tensor<2>> {
    Param::from_tensor(values.into_tensor(&Device::flex()))
}
