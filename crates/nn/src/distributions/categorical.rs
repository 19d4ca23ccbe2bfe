//! One or more independent choices, each from a softmax of its logits.

use auxrl_core::seeds::Stream;
use auxrl_kernels::ops::categorical::{Entropy, LogProb, Softmaxes};
use burn::module::Module;
use burn::tensor::Tensor;
use rand::RngExt;

use super::ActionDistribution;
use crate::fused::Fused;
use crate::{Matrix, Softmax};

#[derive(Module, Debug)]
pub struct Categorical {
    /// The options of each choice. Their logits lie side by side.
    #[module(skip)]
    sizes: Vec<usize>,
}

impl Categorical {
    pub fn new(sizes: &[usize]) -> Self {
        Self { sizes: sizes.into() }
    }

    /// Gathers, frame after frame, what `choose` gives for each choice.
    fn actions(&self, logits: Tensor<2>, mut choose: impl FnMut(&Softmax) -> Vec<f32>) -> Matrix {
        let logits = Matrix::of(logits);
        let choices = self.sizes.len();
        let mut actions = Matrix::stale(logits.rows(), choices);
        for (choice, softmax) in Softmaxes::of(&logits, &self.sizes).each.iter().enumerate() {
            let own = actions.values_mut()[choice..].iter_mut().step_by(choices);
            own.zip(choose(softmax)).for_each(|(action, chosen)| *action = chosen);
        }
        actions
    }
}

impl ActionDistribution for Categorical {
    fn outputs(&self) -> usize {
        self.sizes.iter().sum()
    }

    /// Takes the option in whose part of the unit interval a uniform draw falls.
    fn sample(&self, logits: Tensor<2>, streams: &mut [Stream]) -> Vec<f32> {
        let frames = streams.len();
        let actions = self.actions(logits, |softmax| {
            let mut draws: Vec<f32> = streams.iter_mut().map(RngExt::random).collect();
            let mut actions = vec![0.0; frames];
            let all = softmax.probabilities();
            for probabilities in all[..all.len() - frames].chunks(frames) {
                for ((action, draw), probability) in actions.iter_mut().zip(&mut draws).zip(probabilities) {
                    *draw -= probability;
                    *action += f32::from(*draw >= 0.0);
                }
            }
            actions
        });
        actions.values().into()
    }

    fn mode(&self, logits: Tensor<2>) -> Tensor<2> {
        let device = logits.device();
        self.actions(logits, |softmax| softmax.modes().into()).into_tensor(&device)
    }

    fn log_prob(&self, logits: Tensor<2>, actions: &[f32]) -> Tensor<2> {
        LogProb::new(&self.sizes, actions).apply([logits]).value
    }

    fn entropy(&self, logits: Tensor<2>) -> Tensor<2> {
        Entropy::new(&self.sizes).apply([logits]).value
    }
}
