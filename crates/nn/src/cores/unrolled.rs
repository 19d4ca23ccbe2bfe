//! A user's recurrent cell as a core, in burn's own operations.

use auxrl_kernels::ops::Spread;
use burn::module::Module;
use burn::tensor::Tensor;

use super::{Carry, RecurrentCore};
use crate::fused::Fused;
use crate::{Matrix, Plugged, RecurrentCell, Sequences};

#[derive(Module, Debug)]
pub struct Unrolled {
    pub cell: Plugged<dyn RecurrentCell>,
}

impl RecurrentCore for Unrolled {
    fn hidden_size(&self) -> usize {
        self.cell.hidden_size()
    }

    fn forward(
        &self,
        input: Tensor<2>,
        rows: Vec<u32>,
        sequences: Sequences,
        mut hidden_state: Tensor<2>,
        carry: Carry,
    ) -> (Tensor<2>, Tensor<2>) {
        let frames = rows.len();
        let steps = sequences.steps;
        let count = frames / steps;
        let width = input.dims()[1];
        let input = Spread(rows).apply([input]).value.reshape([count, steps, width]);
        let mut outputs = Vec::new();
        let mut states_before = Vec::new();
        for step in 0..steps {
            let goes_on = sequences.last_actions[step..]
                .iter()
                .step_by(steps)
                .map(|action| f32::from(action.is_some()));
            hidden_state =
                hidden_state * Matrix::new(goes_on.collect(), count, 1).into_tensor(&input.device());
            states_before.push(hidden_state.clone());
            let output;
            (output, hidden_state) =
                self.cell.step(input.clone().narrow(1, step, 1).reshape([count, width]), hidden_state);
            assert_eq!(
                output.dims(),
                [count, width],
                "a recurrent cell's output must have its input's shape"
            );
            outputs.push(output);
        }
        let by_frame = |each: Vec<Tensor<2>>| Tensor::stack::<3>(each, 1).flatten::<2>(0, 1);
        let carried = if carry == Carry::Last { hidden_state } else { by_frame(states_before) };
        (by_frame(outputs), carried.without_autodiff())
    }
}
