use auxrl_core::seeds::Stream;
use auxrl_kernels::ops::Affine;
use burn::module::{Module, Param};
use burn::tensor::Tensor;

use crate::fused::{Fused, join_columns};
use crate::{Matrix, Precision, init};

/// A linear layer that runs as one fused operation.
#[derive(Module, Debug)]
pub struct Linear {
    /// `[inputs, outputs]`
    pub weight: Param<Tensor<2>>,
    /// `[1, outputs]`
    pub bias: Param<Tensor<2>>,
    #[module(skip)]
    pub precision: Precision,
}

impl Linear {
    /// Orthogonal weights of this `gain`, and no bias.
    pub fn new(inputs: usize, outputs: usize, gain: f32, stream: &mut Stream) -> Self {
        let weight = init::parameter(init::orthogonal(inputs, outputs, gain, stream));
        Self { weight, bias: init::parameter(Matrix::zeros(1, outputs)), precision: Precision::F32 }
    }

    pub fn outputs(&self) -> usize {
        self.weight.dims()[1]
    }

    pub fn forward(&self, input: Tensor<2>) -> Tensor<2> {
        self.apply(input, false)
    }

    pub fn forward_relu(&self, input: Tensor<2>) -> Tensor<2> {
        self.apply(input, true)
    }

    fn apply(&self, input: Tensor<2>, relu: bool) -> Tensor<2> {
        let affine = Affine {
            relu,
            precision: self.precision,
            backward_precision: self.precision,
            detached: Vec::new(),
        };
        affine.apply([input, self.weight.val(), self.bias.val()]).value
    }

    /// Several layers on one input as one product, with their outputs side by side. Each comes with whether it is
    /// detached from the input. Such a layer, or one without gradient, changes no bit of the input's gradient.
    pub fn joined(layers: &[(&Self, bool)], input: Tensor<2>) -> Tensor<2> {
        let join = |part: fn(&Self) -> Tensor<2>| {
            join_columns(layers.iter().map(|(layer, _)| part(layer)).collect())
        };
        let inputs = [input, join(|layer| layer.weight.val()), join(|layer| layer.bias.val())];
        let columns =
            layers.iter().flat_map(|&(layer, detached)| std::iter::repeat_n(detached, layer.outputs()));
        let detached =
            columns.enumerate().filter(|&(_, detached)| detached).map(|(column, _)| column).collect();
        // Pairs of factors would depend on where each layer's columns fall.
        Affine { relu: false, precision: layers[0].0.precision, backward_precision: Precision::F32, detached }
            .apply(inputs)
            .value
    }
}
