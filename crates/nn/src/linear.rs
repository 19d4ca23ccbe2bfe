use auxrl_core::seeds::Stream;
use auxrl_kernels::ops::Affine;
use burn::module::{Module, Param};
use burn::tensor::Tensor;

use crate::fused::{Fused, Sum, join_columns};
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

    pub fn zeros(inputs: usize, outputs: usize) -> Self {
        let [weight, bias] = [inputs, 1].map(|rows| init::parameter(Matrix::zeros(rows, outputs)));
        Self { weight, bias, precision: Precision::F32 }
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
        Affine::new(relu, self.precision).apply([input, self.weight.val(), self.bias.val()]).value
    }
}

/// Several layers on one input as one matrix multiplication, with their outputs side by side.
#[derive(Clone, Debug)]
pub struct JoinedLayers {
    pub weight: Tensor<2>,
    bias: Tensor<2>,
    precision: Precision,
    relu: bool,
}

impl JoinedLayers {
    pub fn new<'a>(layers: impl Iterator<Item = &'a Linear> + Clone) -> Self {
        let join = |part: fn(&Linear) -> Tensor<2>| join_columns(layers.clone().map(part).collect());
        let precision = layers.clone().next().expect("there is a layer").precision;
        Self {
            weight: join(|layer| layer.weight.val()),
            bias: join(|layer| layer.bias.val()),
            precision,
            relu: false,
        }
    }

    pub fn with_relu(self) -> Self {
        Self { relu: true, ..self }
    }

    /// With a constant added to each output.
    pub fn with_offsets(self, offsets: Vec<f32>) -> Self {
        if offsets.iter().all(|&offset| offset == 0.0) {
            return self;
        }
        let offsets = Matrix::new(offsets, 1, self.bias.dims()[1]).into_tensor(&self.bias.device());
        Self { bias: Sum.apply([self.bias, offsets]).value, ..self }
    }

    /// Each output's gradient reaches the input times its number in `gradient_scales`. An output with a scale of 0, or without
    /// gradient, changes no bit of the input's gradient. Any `known_output` of an earlier call spares the multiplication.
    pub fn forward(
        &self,
        input: Tensor<2>,
        mut gradient_scales: Vec<f32>,
        known_output: Option<Matrix>,
    ) -> Tensor<2> {
        if gradient_scales.iter().all(|&scale| scale == 1.0) {
            gradient_scales.clear();
        }
        // Pairs of bfloat16 factors would depend on where each layer's columns fall.
        let affine = Affine {
            backward_precision: Precision::F32,
            gradient_scales,
            known_output,
            ..Affine::new(self.relu, self.precision)
        };
        affine.apply([input, self.weight.clone(), self.bias.clone()]).value
    }
}
