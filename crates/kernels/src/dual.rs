//! Dual numbers: a loss is written once for one frame, as an equation, and its gradient follows from it.

use std::ops::{Add, Div, Mul, Neg, Sub};

use burn::tensor::Tensor;

use crate::{Matrix, fused};

/// A number, with its partial derivatives with respect to the `N` inputs that it was computed from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dual<const N: usize> {
    pub value: f32,
    partials: [f32; N],
}

/// `scale` times the sum over the frames of `loss`, which is given a frame's row and that row of each of the `inputs`. Each
/// input is one column.
pub fn sum_over_frames<const N: usize>(
    inputs: [Tensor<2>; N],
    scale: f32,
    mut loss: impl FnMut(usize, [Dual<N>; N]) -> Dual<N>,
) -> Tensor<1> {
    let columns = inputs.clone().map(Matrix::of);
    let frames = columns[0].rows();
    assert!(
        columns.iter().all(|column| [column.rows(), column.columns()] == [frames, 1]),
        "each input must have one number for each frame"
    );
    let mut gradients = columns.each_ref().map(Matrix::stale_like);
    let mut of_inputs = gradients.each_mut().map(Matrix::values_mut);
    let values = columns.each_ref().map(Matrix::values);
    let mut sum = 0.0;
    for row in 0..frames {
        let own = loss(row, std::array::from_fn(|input| Dual::input(values[input][row], input)));
        sum += own.value;
        of_inputs
            .iter_mut()
            .zip(own.partials)
            .for_each(|(of_input, partial)| of_input[row] = scale * partial);
    }
    fused::known_loss(inputs, scale * sum, gradients)
}

impl<const N: usize> Dual<N> {
    fn input(value: f32, index: usize) -> Self {
        Self { value, partials: std::array::from_fn(|other| f32::from(other == index)) }
    }

    /// The chain rule, for a function with this value and this derivative here.
    #[inline]
    pub fn chain(self, value: f32, derivative: f32) -> Self {
        Self { value, partials: self.partials.map(|partial| derivative * partial) }
    }

    /// The same value, through which no gradient flows.
    #[inline]
    pub fn detach(self) -> Self {
        self.value.into()
    }

    #[inline]
    pub fn exp(self) -> Self {
        let value = self.value.exp();
        self.chain(value, value)
    }

    #[inline]
    pub fn ln(self) -> Self {
        self.chain(self.value.ln(), self.value.recip())
    }

    #[inline]
    pub fn square(self) -> Self {
        self.chain(self.value * self.value, 2.0 * self.value)
    }

    #[inline]
    pub fn powf(self, exponent: f32) -> Self {
        self.chain(self.value.powf(exponent), exponent * self.value.powf(exponent - 1.0))
    }

    #[inline]
    pub fn tanh(self) -> Self {
        let value = self.value.tanh();
        self.chain(value, 1.0 - value * value)
    }

    #[inline]
    pub fn abs(self) -> Self {
        if self.value < 0.0 { -self } else { self }
    }

    /// `self` in a tie, and where it is NaN.
    #[inline]
    pub fn min(self, other: impl Into<Self>) -> Self {
        let other = other.into();
        if other.value < self.value { other } else { self }
    }

    /// `self` in a tie, and where it is NaN.
    #[inline]
    pub fn max(self, other: impl Into<Self>) -> Self {
        let other = other.into();
        if other.value > self.value { other } else { self }
    }

    #[inline]
    pub fn clamp(self, low: f32, high: f32) -> Self {
        self.max(low).min(high)
    }

    #[inline]
    fn combine(self, other: Self, value: f32, [of_self, of_other]: [f32; 2]) -> Self {
        Self {
            value,
            partials: std::array::from_fn(|index| {
                of_self * self.partials[index] + of_other * other.partials[index]
            }),
        }
    }
}

impl<const N: usize> From<f32> for Dual<N> {
    #[inline]
    fn from(value: f32) -> Self {
        Self { value, partials: [0.0; N] }
    }
}

impl<const N: usize> Neg for Dual<N> {
    type Output = Self;

    #[inline]
    fn neg(self) -> Self {
        self.chain(-self.value, -1.0)
    }
}

/// An operator between two duals, or a dual and a number on either side, from its two derivatives.
macro_rules! operator {
    ($operator:ident, $method:ident, |$left:ident, $right:ident| $derivatives:expr) => {
        impl<const N: usize, T: Into<Dual<N>>> $operator<T> for Dual<N> {
            type Output = Self;

            #[inline]
            fn $method(self, other: T) -> Self {
                let other = other.into();
                let [$left, $right] = [self.value, other.value];
                self.combine(other, $operator::$method($left, $right), $derivatives)
            }
        }

        impl<const N: usize> $operator<Dual<N>> for f32 {
            type Output = Dual<N>;

            #[inline]
            fn $method(self, other: Dual<N>) -> Dual<N> {
                Dual::from(self).$method(other)
            }
        }
    };
}
operator!(Add, add, |left, right| [1.0, 1.0]);
operator!(Sub, sub, |left, right| [1.0, -1.0]);
operator!(Mul, mul, |left, right| [right, left]);
operator!(Div, div, |left, right| [right.recip(), -left / (right * right)]);

#[test]
fn gradients_are_those_of_the_same_loss_in_burns_operations() {
    use burn::tensor::Device;

    let stream = &mut auxrl_core::seeds::stream(0, "test", &[]);
    let inputs = [(); 2].map(|()| crate::init::normal(50, 1, 1.0, stream));
    let results = |loss: fn([Tensor<2>; 2]) -> Tensor<1>| {
        let inputs = inputs.clone().map(|input| input.into_tensor(&Device::flex().autodiff()).require_grad());
        let loss = loss(inputs.clone());
        let gradients = loss.backward();
        let [of_x, of_y] = inputs.map(|input| Matrix::of(input.grad(&gradients).unwrap()));
        [Matrix::of(loss), of_x, of_y]
    };
    let got = results(|inputs| {
        sum_over_frames(inputs, 0.5, |_, [x, y]| {
            let positive = 1.0 + y.square();
            (x.exp() * y).min(x.clamp(-0.5, 0.5)) - positive.ln() / positive.powf(1.5)
                + (-x).max(y).tanh() * y.detach()
                + 2.0 * (x - y).abs()
        })
    });
    let want = results(|[x, y]| {
        let positive = y.clone().square() + 1.0;
        let terms = (x.clone().exp() * y.clone()).min_pair(x.clone().clamp(-0.5, 0.5))
            - positive.clone().log() / positive.powf_scalar(1.5)
            + (-x.clone()).max_pair(y.clone()).tanh() * y.clone().detach()
            + (x - y).abs() * 2.0;
        terms.sum() * 0.5
    });
    got.iter()
        .zip(&want)
        .for_each(|(got, want)| fused::testing::assert_close(got, want, 1e-5, "a dual's result"));
}
