//! The log-probability and the entropy of independent categorical distributions, whose logits lie side by side.

use burn::tensor::Tensor;
use burn::tensor::activation::log_softmax;

use crate::fused::{Fused, Output};
use crate::{Matrix, Softmax};

/// The kernels work on transposed logits, which have a row for each option, so that vectors run along the frames.
pub struct Softmaxes {
    logits: Matrix,
    /// The softmax of each choice.
    pub each: Vec<Softmax>,
}

impl Softmaxes {
    pub fn of(logits: &Matrix, sizes: &[usize]) -> Self {
        let frames = logits.rows();
        let logits = logits.transposed();
        let mut rest = logits.values();
        let each = sizes.iter().filter_map(|size| rest.split_off(..size * frames));
        Self { each: each.map(|own| Softmax::of(own, frames)).collect(), logits }
    }

    /// For each option of each choice: its softmax, and its logit and its probability in every frame.
    fn options(&self) -> impl Iterator<Item = (&Softmax, &[f32], &[f32])> {
        let frames = self.logits.columns();
        let options = self.each.iter().flat_map(move |softmax| {
            softmax.probabilities().chunks(frames).map(move |probabilities| (softmax, probabilities))
        });
        options
            .zip(self.logits.values().chunks(frames))
            .map(|((softmax, probabilities), logits)| (softmax, logits, probabilities))
    }
}

fn plain_log_probs(logits: Tensor<2>, sizes: &[usize]) -> Tensor<2> {
    let each = logits.split_with_sizes(sizes.into(), 1);
    Tensor::cat(each.into_iter().map(|own| log_softmax(own, 1)).collect(), 1)
}

pub struct LogProb {
    sizes: Vec<usize>,
    actions: Vec<f32>,
    softmaxes: Option<Softmaxes>,
}

impl LogProb {
    /// `sizes` are the options of each choice, and `actions` the option taken in each, frame after frame.
    pub fn new(sizes: &[usize], actions: &[f32]) -> Self {
        Self { sizes: sizes.into(), actions: actions.into(), softmaxes: None }
    }

    /// For each choice of each frame: the choice, the frame, and the place of the option taken among all the logits.
    fn taken(&self) -> impl Iterator<Item = [usize; 3]> {
        let choices = self.sizes.len();
        (0..choices).flat_map(move |choice| {
            let first: usize = self.sizes[..choice].iter().sum();
            let actions = self.actions[choice..].iter().step_by(choices).enumerate();
            actions.map(move |(frame, &action)| [choice, frame, first + action as u32 as usize])
        })
    }
}

impl Fused<1> for LogProb {
    fn plain(&self, [logits]: [Tensor<2>; 1]) -> Output<Tensor<2>> {
        let [frames, options] = logits.dims();
        let mut one_hot = Matrix::zeros(frames, options);
        self.taken().for_each(|[_, frame, option]| one_hot.values_mut()[frame * options + option] = 1.0);
        let one_hot = one_hot.into_tensor(&logits.device());
        (plain_log_probs(logits, &self.sizes) * one_hot).sum_dim(1).into()
    }

    fn forward(&mut self, [logits]: &[Matrix; 1]) -> Output<Matrix> {
        let softmaxes = Softmaxes::of(logits, &self.sizes);
        let log_normalizers: Vec<&[f32]> = softmaxes.each.iter().map(Softmax::log_normalizers).collect();
        let mut log_probs = Matrix::zeros(logits.rows(), 1);
        let sums = log_probs.values_mut();
        let values = logits.values();
        for [choice, frame, option] in self.taken() {
            sums[frame] += values[frame * logits.columns() + option] - log_normalizers[choice][frame];
        }
        self.softmaxes = Some(softmaxes);
        log_probs.into()
    }

    fn backward(&self, [logits]: &[Matrix; 1], _: &Matrix, gradient: Matrix) -> [Option<Matrix>; 1] {
        let softmaxes = self.softmaxes.as_ref().expect("the forward pass has run");
        let frames = logits.rows();
        let gradient = gradient.values();
        let mut transposed = softmaxes.logits.stale_like();
        let of_logits = transposed.values_mut();
        for (of_option, (.., probabilities)) in of_logits.chunks_mut(frames).zip(softmaxes.options()) {
            for ((of_logit, probability), gradient) in of_option.iter_mut().zip(probabilities).zip(gradient) {
                *of_logit = -gradient * probability;
            }
        }
        self.taken().for_each(|[_, frame, option]| of_logits[option * frames + frame] += gradient[frame]);
        [Some(transposed.transposed())]
    }
}

pub struct Entropy {
    sizes: Vec<usize>,
    softmaxes: Option<Softmaxes>,
}

impl Entropy {
    pub fn new(sizes: &[usize]) -> Self {
        Self { sizes: sizes.into(), softmaxes: None }
    }
}

impl Fused<1> for Entropy {
    fn plain(&self, [logits]: [Tensor<2>; 1]) -> Output<Tensor<2>> {
        let log_probs = plain_log_probs(logits, &self.sizes);
        (-(log_probs.clone().exp() * log_probs).sum_dim(1)).into()
    }

    fn forward(&mut self, [logits]: &[Matrix; 1]) -> Output<Matrix> {
        let mut entropies = Matrix::zeros(logits.rows(), 1);
        for softmax in &self.softmaxes.insert(Softmaxes::of(logits, &self.sizes)).each {
            entropies
                .values_mut()
                .iter_mut()
                .zip(softmax.entropies())
                .for_each(|(sum, entropy)| *sum += entropy);
        }
        entropies.into()
    }

    fn backward(&self, [logits]: &[Matrix; 1], _: &Matrix, gradient: Matrix) -> [Option<Matrix>; 1] {
        let softmaxes = self.softmaxes.as_ref().expect("the forward pass has run");
        let frames = logits.rows();
        let gradient = &gradient.values()[..frames];
        let mut transposed = softmaxes.logits.stale_like();
        let options = transposed.values_mut().chunks_mut(frames).zip(softmaxes.options());
        for (of_option, (softmax, logits, probabilities)) in options {
            let shifts = softmax
                .entropies()
                .iter()
                .zip(softmax.log_normalizers())
                .map(|(entropy, normalizer)| entropy - normalizer);
            let factors =
                gradient.iter().zip(probabilities).map(|(gradient, probability)| -gradient * probability);
            for ((of_logit, factor), (logit, shift)) in
                of_option.iter_mut().zip(factors).zip(logits.iter().zip(shifts))
            {
                *of_logit = factor * (logit + shift);
            }
        }
        [Some(transposed.transposed())]
    }
}

#[test]
fn the_kernels_match_their_definitions() {
    use crate::fused::testing::assert_matches_plain;

    let actions = [[0.0, 2.0], [1.0, 1.0], [1.0, 0.0]].repeat(7).concat();
    assert_matches_plain(|| LogProb::new(&[2, 3], &actions), [[21, 5]], 1);
    assert_matches_plain(|| Entropy::new(&[2, 3]), [[21, 5]], 1);
}
