//! One step of each core, as a definition and as arithmetic on vectors. Gates are in PyTorch's order, with no bias
//! on the recurrent side.

use burn::tensor::{Tensor, activation};

use crate::math::{sigmoids, tanh};
use crate::simd::*;

/// The most gates, and the most parts of a hidden state, that any cell has.
pub const MAX_GATES: usize = 4;
pub const MAX_STATES: usize = 2;

/// What a step starts from, or the gradient of that.
#[derive(Clone, Copy)]
pub struct Inputs<T> {
    /// The input's share of the gates.
    pub gates: [T; MAX_GATES],
    /// The previous output's share.
    pub recurrent: [T; MAX_GATES],
    pub hidden_state: [T; MAX_STATES],
}

pub trait Cell: Send + 'static {
    const GATES: usize;
    const STATES: usize;
    /// Whether the gates see the previous output, which is then the first part of the hidden state.
    const RECURRENT: bool = true;

    /// The output and the next hidden state.
    fn plain(gates: Tensor<2>, recurrent: Tensor<2>, hidden_state: Tensor<2>) -> (Tensor<2>, Tensor<2>);

    fn step<S: Simd>(simd: S, inputs: Inputs<Vector<S>>) -> (Vector<S>, [Vector<S>; MAX_STATES]);

    /// The gates are worked out again, which costs less than storing them.
    fn step_back<S: Simd>(
        simd: S,
        inputs: Inputs<Vector<S>>,
        of_output: Vector<S>,
        of_hidden: [Vector<S>; MAX_STATES],
    ) -> Inputs<Vector<S>>;
}

/// Cuts the columns of a tensor into equal blocks.
fn blocks<const N: usize>(tensor: Tensor<2>) -> [Tensor<2>; N] {
    let width = tensor.dims()[1] / N;
    std::array::from_fn(|block| tensor.clone().narrow(1, block * width, width))
}

/// The slope of a sigmoid that gave `value`.
#[inline(always)]
fn slope<S: Simd>(value: Vector<S>) -> Vector<S> {
    (-value).mul_add(value, value)
}

/// The slope of a hyperbolic tangent that gave `value`.
#[inline(always)]
fn tanh_slope<S: Simd>(value: Vector<S>) -> Vector<S> {
    (-value).mul_add(value, 1.0)
}

/// The minimal GRU, with an output gate. Its gates are the candidate, the update and the output.
pub struct MinGru;

impl Cell for MinGru {
    const GATES: usize = 3;
    const STATES: usize = 1;
    const RECURRENT: bool = false;

    fn plain(gates: Tensor<2>, _: Tensor<2>, hidden_state: Tensor<2>) -> (Tensor<2>, Tensor<2>) {
        let [candidate, update, show] = blocks(gates);
        let hidden_state = hidden_state.clone() + activation::sigmoid(update) * (candidate - hidden_state);
        (hidden_state.clone() * activation::sigmoid(show), hidden_state)
    }

    #[inline(always)]
    fn step<S: Simd>(
        simd: S,
        Inputs { gates, hidden_state, .. }: Inputs<Vector<S>>,
    ) -> (Vector<S>, [Vector<S>; 2]) {
        let [update, show] = sigmoids(simd, gates[1], gates[2]);
        let after = update.mul_add(gates[0] - hidden_state[0], hidden_state[0]);
        (after * show, [after; 2])
    }

    #[inline(always)]
    fn step_back<S: Simd>(
        simd: S,
        inputs: Inputs<Vector<S>>,
        of_output: Vector<S>,
        of_hidden: [Vector<S>; 2],
    ) -> Inputs<Vector<S>> {
        let Inputs { gates, hidden_state: [before, _], .. } = inputs;
        let [update, show] = sigmoids(simd, gates[1], gates[2]);
        let gap = gates[0] - before;
        let of_after = of_output.mul_add(show, of_hidden[0]);
        let of_candidate = of_after * update;
        let of_update = of_after * gap * slope::<S>(update);
        let of_show = of_output * update.mul_add(gap, before) * slope::<S>(show);
        let gates = [of_candidate, of_update, of_show, of_show];
        Inputs { gates, recurrent: gates, hidden_state: [of_after - of_candidate; 2] }
    }
}

pub struct Gru;

#[inline(always)]
fn gru_gates<S: Simd>(simd: S, Inputs { gates, recurrent, .. }: Inputs<Vector<S>>) -> [Vector<S>; 3] {
    let [reset, keep] = sigmoids(simd, gates[0] + recurrent[0], gates[1] + recurrent[1]);
    [reset, keep, tanh(simd, reset.mul_add(recurrent[2], gates[2]))]
}

impl Cell for Gru {
    const GATES: usize = 3;
    const STATES: usize = 1;

    fn plain(gates: Tensor<2>, recurrent: Tensor<2>, hidden_state: Tensor<2>) -> (Tensor<2>, Tensor<2>) {
        let [reset, keep, new] = blocks(gates);
        let [past_reset, past_keep, past_new] = blocks(recurrent);
        let new = (new + activation::sigmoid(reset + past_reset) * past_new).tanh();
        let hidden_state = new.clone() + activation::sigmoid(keep + past_keep) * (hidden_state - new);
        (hidden_state.clone(), hidden_state)
    }

    #[inline(always)]
    fn step<S: Simd>(simd: S, inputs: Inputs<Vector<S>>) -> (Vector<S>, [Vector<S>; 2]) {
        let [_, keep, new] = gru_gates(simd, inputs);
        let after = keep.mul_add(inputs.hidden_state[0] - new, new);
        (after, [after; 2])
    }

    #[inline(always)]
    fn step_back<S: Simd>(
        simd: S,
        inputs: Inputs<Vector<S>>,
        of_output: Vector<S>,
        of_hidden: [Vector<S>; 2],
    ) -> Inputs<Vector<S>> {
        let [reset, keep, new] = gru_gates(simd, inputs);
        let of_after = of_output + of_hidden[0];
        let of_before = of_after * keep;
        let of_new = (of_after - of_before) * tanh_slope::<S>(new);
        let of_reset = of_new * inputs.recurrent[2] * slope::<S>(reset);
        let of_keep = of_after * (inputs.hidden_state[0] - new) * slope::<S>(keep);
        Inputs {
            gates: [of_reset, of_keep, of_new, of_new],
            recurrent: [of_reset, of_keep, of_new * reset, of_new],
            hidden_state: [of_before; 2],
        }
    }
}

/// The LSTM's hidden state is its output and then its cell state.
pub struct Lstm;

#[inline(always)]
fn lstm_gates<S: Simd>(simd: S, Inputs { gates, recurrent, .. }: Inputs<Vector<S>>) -> [Vector<S>; 4] {
    let [write, keep] = sigmoids(simd, gates[0] + recurrent[0], gates[1] + recurrent[1]);
    // tanh(x) is 2 sigmoid(2x) - 1.
    let [new, show] = sigmoids(simd, (gates[2] + recurrent[2]) * 2.0, gates[3] + recurrent[3]);
    [write, keep, new.mul_sub(2.0, 1.0), show]
}

impl Cell for Lstm {
    const GATES: usize = 4;
    const STATES: usize = 2;

    fn plain(gates: Tensor<2>, recurrent: Tensor<2>, hidden_state: Tensor<2>) -> (Tensor<2>, Tensor<2>) {
        let [write, keep, new, show] = blocks(gates + recurrent);
        let [_, state] = blocks(hidden_state);
        let state = activation::sigmoid(keep) * state + activation::sigmoid(write) * new.tanh();
        let output = activation::sigmoid(show) * state.clone().tanh();
        (output.clone(), Tensor::cat(vec![output, state], 1))
    }

    #[inline(always)]
    fn step<S: Simd>(simd: S, inputs: Inputs<Vector<S>>) -> (Vector<S>, [Vector<S>; 2]) {
        let [write, keep, new, show] = lstm_gates(simd, inputs);
        let state = keep.mul_add(inputs.hidden_state[1], write * new);
        let output = show * tanh(simd, state);
        (output, [output, state])
    }

    #[inline(always)]
    fn step_back<S: Simd>(
        simd: S,
        inputs: Inputs<Vector<S>>,
        of_output: Vector<S>,
        of_hidden: [Vector<S>; 2],
    ) -> Inputs<Vector<S>> {
        let [write, keep, new, show] = lstm_gates(simd, inputs);
        let before = inputs.hidden_state[1];
        let shown = tanh(simd, keep.mul_add(before, write * new));
        let of_output = of_output + of_hidden[0];
        let of_state = (of_output * show).mul_add(tanh_slope::<S>(shown), of_hidden[1]);
        let gates = [
            of_state * new * slope::<S>(write),
            of_state * before * slope::<S>(keep),
            of_state * write * tanh_slope::<S>(new),
            of_output * shown * slope::<S>(show),
        ];
        Inputs { gates, recurrent: gates, hidden_state: [splat(simd, 0.0), of_state * keep] }
    }
}
