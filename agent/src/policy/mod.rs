//! The distributions that actions are drawn from. Outputs have a row for each of a policy's outputs, with a number
//! for each frame; actions come frame after frame.

mod choices;
mod gaussian;

use auxrl_core::seeds::Stream;
pub use choices::Choices;
pub use gaussian::Gaussian;

/// For each frame, what the loss gains by. The loss is `share` times the sum over the frames that are not idle.
pub struct Gains<'a> {
    /// By the log-probability of the action taken.
    pub taken: &'a [f32],
    pub entropy: f32,
    /// By the log-probability of each frame's advice, where it has any.
    pub advice: (f32, &'a [Option<u32>]),
    pub is_idle: &'a [bool],
    pub share: f32,
}

pub trait Distribution {
    /// An action for each frame, from that frame's stream.
    fn sample(&self, streams: &mut [Stream]) -> Vec<f32>;

    fn likeliest(&self) -> Vec<f32>;

    fn log_probabilities(&self, actions: &[f32]) -> Vec<f32>;

    fn entropies(&self) -> Vec<f32>;

    /// Writes the loss's gradient for the outputs, which starts as zeros, and gives that for any spreads.
    fn gradient(&self, actions: &[f32], gains: Gains, of_outputs: &mut [f32]) -> Vec<f32>;
}

#[cfg(test)]
mod tests {
    use auxrl_core::{Moments, seeds};

    use super::*;

    const FRAMES: usize = 20_000;

    fn streams() -> Vec<Stream> {
        (0..FRAMES as u64).map(|frame| seeds::stream(0, "test", &[frame])).collect()
    }

    fn rows(outputs: &[f32]) -> Vec<f32> {
        outputs.iter().flat_map(|&output| [output; FRAMES]).collect()
    }

    fn assert_near(got: impl Into<f64>, want: f64, tolerance: f64) {
        let got = got.into();
        assert!((got - want).abs() < tolerance, "{got}, not {want}");
    }

    #[test]
    fn choices_are_drawn_by_their_odds_and_independently() {
        let logits = rows(&[1.0_f32, 3.0, 2.0, 1.0, 1.0].map(f32::ln));
        let policy = Choices::new(&logits, &[2, 3]);
        let actions = policy.sample(&mut streams());
        let share = actions.chunks(2).filter(|&action| action == [1.0, 0.0]).count() as f64 / FRAMES as f64;
        assert_near(share, 0.75 * 0.5, 0.015);
        assert_eq!(policy.likeliest()[..2], [1.0, 0.0]);
        assert_near(policy.log_probabilities(&[0.0, 2.0].repeat(FRAMES))[7], (0.25_f64 * 0.25).ln(), 1e-5);
        assert_near(policy.entropies()[7], 0.562335 + 1.039721, 1e-5);
    }

    #[test]
    fn numbers_are_drawn_from_their_normal_distributions() {
        let means = rows(&[1.0, -2.0]);
        let policy = Gaussian::new(&means, vec![0.0, 0.5_f32.ln()]);
        let second = Moments::of(policy.sample(&mut streams()).into_iter().skip(1).step_by(2));
        assert_near(second.mean, -2.0, 0.015);
        assert_near(second.deviation(), 0.5, 0.015);
        assert_eq!(policy.likeliest()[..2], [1.0, -2.0]);
        // The densities of the standard normal distribution at 0 and at 2, and its entropy.
        assert_near(
            policy.log_probabilities(&[1.0, -1.0].repeat(FRAMES))[7],
            (0.398942_f64 * 0.053991 / 0.5).ln(),
            1e-4,
        );
        assert_near(policy.entropies()[7], 2.0 * 1.418939 + 0.5_f64.ln(), 1e-5);
    }

    /// `numbers` are five outputs for three frames, and then any spreads.
    fn assert_slopes(numbers: &[f32], actions: &[f32], policy: fn(&[f32]) -> Box<dyn Distribution + '_>) {
        let taken = [0.7, -1.3, 0.0];
        let loss = |numbers: &[f32]| -> f32 {
            let (policy, terms) = (policy(numbers), taken.iter());
            let terms = terms.zip(policy.log_probabilities(actions)).zip(policy.entropies());
            terms
                .map(|((pull, log_probability), entropy)| -0.5 * (pull * log_probability + 0.3 * entropy))
                .sum()
        };
        let (mut gradient, gains) = (
            vec![0.0; 15],
            Gains { taken: &taken, entropy: 0.3, advice: (0.0, &[]), is_idle: &[false; 3], share: 0.5 },
        );
        let of_spreads = policy(numbers).gradient(actions, gains, &mut gradient);
        gradient.extend(of_spreads);
        assert_eq!(gradient.len(), numbers.len());
        for (index, got) in gradient.into_iter().enumerate() {
            let moved = |by: f32| {
                let mut numbers = numbers.to_vec();
                numbers[index] += by;
                loss(&numbers)
            };
            assert_near(got, f64::from(moved(0.01) - moved(-0.01)) / 0.02, 3e-3);
        }
    }

    #[test]
    fn gradients_are_the_slopes_of_the_loss() {
        let numbers: Vec<f32> = (0..20).map(|index| 0.6 * (1.7 * index as f32).sin()).collect();
        assert_slopes(&numbers[..15], &[0.0, 2.0, 1.0, 1.0, 1.0, 0.0], |logits| {
            Box::new(Choices::new(logits, &[2, 3]))
        });
        assert_slopes(&numbers, &numbers[3..18], |all| Box::new(Gaussian::new(&all[..15], all[15..].into())));
    }
}
