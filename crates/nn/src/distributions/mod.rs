//! The distributions that a policy draws its actions from.

mod categorical;
mod deterministic;
mod gaussian;

use auxrl_core::seeds::Stream;
use burn::tensor::Tensor;
pub use categorical::Categorical;
pub use deterministic::Deterministic;
pub use gaussian::Gaussian;

use crate::Part;

/// Reads the policy layer's `outputs`, which are `[frames, outputs]`. Actions are floats, frame after frame.
pub trait ActionDistribution: Part {
    /// The outputs that it needs for a frame.
    fn outputs(&self) -> usize;

    /// An action for each frame, from that frame's random stream.
    fn sample(&self, outputs: Tensor<2>, streams: &mut [Stream]) -> Vec<f32>;

    /// The deterministic action, with a row for each frame. RDPG differentiates it.
    fn mode(&self, outputs: Tensor<2>) -> Tensor<2>;

    /// `[frames, 1]`
    fn log_prob(&self, outputs: Tensor<2>, actions: &[f32]) -> Tensor<2>;

    /// `[frames, 1]`
    fn entropy(&self, outputs: Tensor<2>) -> Tensor<2>;
}

#[cfg(test)]
mod tests {
    use auxrl_core::{Moments, seeds};
    use burn::tensor::Device;

    use super::*;
    use crate::Matrix;

    const FRAMES: usize = 20_000;

    fn streams() -> Vec<Stream> {
        (0..FRAMES as u64).map(|frame| seeds::stream(0, "test", &[frame])).collect()
    }

    fn rows(outputs: &[f32]) -> Tensor<2> {
        Matrix::new(outputs.repeat(FRAMES), FRAMES, outputs.len()).into_tensor(&Device::flex())
    }

    fn assert_near(got: impl Into<f64>, want: f64, tolerance: f64) {
        let got = got.into();
        assert!((got - want).abs() < tolerance, "{got}, not {want}");
    }

    fn seventh(column: Tensor<2>) -> f32 {
        Matrix::of(column).values()[7]
    }

    #[test]
    fn choices_are_drawn_by_their_odds_and_independently() {
        let logits = || rows(&[1.0_f32, 3.0, 2.0, 1.0, 1.0].map(f32::ln));
        let policy = Categorical::new(&[2, 3]);
        let actions = policy.sample(logits(), &mut streams());
        let frequency =
            actions.chunks(2).filter(|&action| action == [1.0, 0.0]).count() as f64 / FRAMES as f64;
        assert_near(frequency, 0.75 * 0.5, 0.015);
        assert_eq!(Matrix::of(policy.mode(logits())).row(7), [1.0, 0.0]);
        assert_near(
            seventh(policy.log_prob(logits(), &[0.0, 2.0].repeat(FRAMES))),
            (0.25_f64 * 0.25).ln(),
            1e-5,
        );
        assert_near(seventh(policy.entropy(logits())), 0.562335 + 1.039721, 1e-5);
    }

    #[test]
    fn numbers_are_drawn_from_their_normal_distributions() {
        let means = || rows(&[1.0, -2.0]);
        let policy = Gaussian::new(2, 0.5);
        let second = Moments::of(policy.sample(means(), &mut streams()).into_iter().skip(1).step_by(2));
        assert_near(second.mean, -2.0, 0.015);
        assert_near(second.deviation(), 0.5, 0.015);
        assert_eq!(Matrix::of(policy.mode(means())).row(7), [1.0, -2.0]);
        // The densities of the standard normal distribution at 0 and at 2, and its entropy.
        let log_prob = seventh(policy.log_prob(means(), &[1.0, -1.0].repeat(FRAMES)));
        assert_near(log_prob, (0.398942_f64 * 0.053991 / 0.25).ln(), 1e-4);
        assert_near(seventh(policy.entropy(means())), 2.0 * 1.418939 + 0.25_f64.ln(), 1e-5);
    }
}
