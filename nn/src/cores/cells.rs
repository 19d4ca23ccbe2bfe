//! One step of a GRU and of an LSTM, with gates in PyTorch's order and no bias on the recurrent side.

use burn::tensor::{Tensor, activation};

use super::{blocks, parts, parts_mut};
use crate::math::{sigmoid, tanh, vectorized};

/// `gates` is the input's share of the gates, and `recurrent` the previous output's. A memory starts with
/// the cell's output.
pub trait Cell: Send + 'static {
    fn plain(gates: Tensor<2>, recurrent: Tensor<2>, memory: Tensor<2>) -> Tensor<2>;

    fn step(gates: &[f32], recurrent: &[f32], memory: &mut [f32]);

    /// Moves `of_memory` back by a step, leaving out what flows through `recurrent`.
    fn step_back(
        gates: &[f32],
        recurrent: &[f32],
        before: &[f32],
        of_memory: &mut [f32],
        of_gates: &mut [f32],
        of_recurrent: &mut [f32],
    );
}

pub struct Gru;

impl Cell for Gru {
    fn plain(gates: Tensor<2>, recurrent: Tensor<2>, memory: Tensor<2>) -> Tensor<2> {
        let ([reset, keep, new], [past_reset, past_keep, past_new]) = (blocks(gates), blocks(recurrent));
        let new = (new + activation::sigmoid(reset + past_reset) * past_new).tanh();
        new.clone() + activation::sigmoid(keep + past_keep) * (memory - new)
    }

    vectorized! {
        fn step(gates: &[f32], recurrent: &[f32], memory: &mut [f32]) {
            let width = memory.len();
            let (gates, recurrent) = (parts(gates, width), parts(recurrent, width));
            for (i, memory) in memory.iter_mut().enumerate() {
                let [_, keep, new] = gru_gates(gates, recurrent, i);
                *memory = new + keep * (*memory - new);
            }
        }
    }

    vectorized! {
        fn step_back(
            gates: &[f32],
            recurrent: &[f32],
            before: &[f32],
            of_memory: &mut [f32],
            of_gates: &mut [f32],
            of_recurrent: &mut [f32],
        ) {
            let width = of_memory.len();
            let (gates, recurrent, before) = (parts(gates, width), parts(recurrent, width), &before[..width]);
            let [of_reset, of_keep, of_new] = parts_mut(of_gates, width);
            let (of_past_gates, of_past_new) = of_recurrent[..3 * width].split_at_mut(2 * width);
            let of_past_new = &mut of_past_new[..width];
            for i in 0..width {
                let [reset, keep, new] = gru_gates(gates, recurrent, i);
                let through_new = of_memory[i] * (1.0 - keep) * (1.0 - new * new);
                of_reset[i] = through_new * recurrent[2][i] * reset * (1.0 - reset);
                of_keep[i] = of_memory[i] * (before[i] - new) * keep * (1.0 - keep);
                of_new[i] = through_new;
                of_past_new[i] = through_new * reset;
                of_memory[i] *= keep;
            }
            of_past_gates.copy_from_slice(&of_gates[..2 * width]);
        }
    }
}

#[inline(always)]
fn gru_gates(gates: [&[f32]; 3], recurrent: [&[f32]; 3], i: usize) -> [f32; 3] {
    let reset = sigmoid(gates[0][i] + recurrent[0][i]);
    [reset, sigmoid(gates[1][i] + recurrent[1][i]), tanh(gates[2][i] + reset * recurrent[2][i])]
}

/// Its memory is its output and then its cell state.
pub struct Lstm;

impl Cell for Lstm {
    fn plain(gates: Tensor<2>, recurrent: Tensor<2>, memory: Tensor<2>) -> Tensor<2> {
        let ([write, keep, new, show], [_, state]) = (blocks(gates + recurrent), blocks(memory));
        let state = activation::sigmoid(keep) * state + activation::sigmoid(write) * new.tanh();
        Tensor::cat(vec![activation::sigmoid(show) * state.clone().tanh(), state], 1)
    }

    vectorized! {
        fn step(gates: &[f32], recurrent: &[f32], memory: &mut [f32]) {
            let width = memory.len() / 2;
            let (gates, recurrent, [output, state]) = (parts(gates, width), parts(recurrent, width), parts_mut(memory, width));
            for i in 0..width {
                let [write, keep, new, show] = lstm_gates(gates, recurrent, i);
                state[i] = keep * state[i] + write * new;
                output[i] = show * tanh(state[i]);
            }
        }
    }

    vectorized! {
        fn step_back(
            gates: &[f32],
            recurrent: &[f32],
            before: &[f32],
            of_memory: &mut [f32],
            of_gates: &mut [f32],
            of_recurrent: &mut [f32],
        ) {
            let width = of_memory.len() / 2;
            let (gates, recurrent, [_, state]) = (parts(gates, width), parts(recurrent, width), parts(before, width));
            let [of_output, of_state] = parts_mut(of_memory, width);
            let [of_write, of_keep, of_new, of_show] = parts_mut(of_gates, width);
            for i in 0..width {
                let [write, keep, new, show] = lstm_gates(gates, recurrent, i);
                let shown = tanh(keep * state[i] + write * new);
                let of_after = of_state[i] + of_output[i] * show * (1.0 - shown * shown);
                of_write[i] = of_after * new * write * (1.0 - write);
                of_keep[i] = of_after * state[i] * keep * (1.0 - keep);
                of_new[i] = of_after * write * (1.0 - new * new);
                of_show[i] = of_output[i] * shown * show * (1.0 - show);
                of_state[i] = of_after * keep;
            }
            of_output.fill(0.0);
            of_recurrent[..4 * width].copy_from_slice(&of_gates[..4 * width]);
        }
    }
}

#[inline(always)]
fn lstm_gates(gates: [&[f32]; 4], recurrent: [&[f32]; 4], i: usize) -> [f32; 4] {
    [
        sigmoid(gates[0][i] + recurrent[0][i]),
        sigmoid(gates[1][i] + recurrent[1][i]),
        tanh(gates[2][i] + recurrent[2][i]),
        sigmoid(gates[3][i] + recurrent[3][i]),
    ]
}
