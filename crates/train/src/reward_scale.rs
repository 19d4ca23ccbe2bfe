//! Brings rewards in any units to a size that suits the other settings.

use auxrl_core::Moments;
use auxrl_nn::Weights;
use serde::{Deserialize, Serialize};

use crate::{Communicator, Outcome, Partition};

/// Among the weights.
const NAME: &str = "reward.statistics";

/// The standard deviation of the rewards' discounted sums so far, to divide them by.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RewardScale {
    /// For each environment, that of its current episode.
    sums: Vec<f32>,
    moments: Moments,
}

impl RewardScale {
    /// Takes in a rollout, with `steps` outcomes for each environment.
    pub fn observe(
        &mut self,
        outcomes: &[Outcome],
        steps: usize,
        discount: f32,
        communicator: &mut Communicator,
    ) {
        self.sums.resize(outcomes.len() / steps, 0.0);
        let mut seen = Vec::with_capacity(outcomes.len());
        for (sum, sequence) in self.sums.iter_mut().zip(outcomes.chunks(steps)) {
            for outcome in sequence.iter().filter(|outcome| !outcome.is_autoreset) {
                let so_far = discount * *sum + outcome.reward;
                seen.push(so_far);
                *sum = if outcome.ends_episode { 0.0 } else { so_far };
            }
        }
        communicator.pool(NAME, &mut self.moments, Moments::of(seen.into_iter()));
    }

    /// Puts its moments among some weights.
    pub fn add_to(&self, weights: &mut Weights) {
        weights.insert_normalizer(NAME, &[self.moments]);
    }

    /// Takes its moments from weights that have them.
    pub fn load(&mut self, weights: &Weights) {
        let stored = weights.normalizers().get(NAME).and_then(|columns| columns.first().copied());
        self.moments = stored.unwrap_or(self.moments);
    }

    /// With the environments of all the peers, for a checkpoint.
    pub fn gathered(&self, communicator: &mut Communicator) -> Self {
        Self { sums: communicator.gather(self.sums.clone()), ..*self }
    }

    /// With only a trainer's `own` environments.
    pub fn kept(self, partition: Partition, own: usize) -> Self {
        Self { sums: partition.keep(self.sums, own), ..self }
    }

    /// Sums that hardly vary, as those of a constant reward in one-step episodes, are scaled by their size.
    pub fn scale(&self) -> f32 {
        Moments { variance: self.moments.variance.max(0.01 * self.moments.mean.powi(2)), ..self.moments }
            .scale()
    }
}

#[test]
fn rewards_are_divided_by_the_deviation_of_their_discounted_sums() {
    let mut scale = RewardScale::default();
    let mut scaled = |steps: &[(f32, bool)]| {
        let outcome = |&(reward, ends_episode)| Outcome { reward, ends_episode, ..Outcome::default() };
        scale.observe(
            &steps.iter().map(outcome).collect::<Vec<_>>(),
            steps.len(),
            0.5,
            &mut Communicator::default(),
        );
        steps.iter().map(|step| step.0 / scale.scale()).collect::<Vec<_>>()
    };
    // The sums are 8 and 0, and then 0 and 8 again, with no carry over the end of an episode.
    assert_eq!(scaled(&[(8.0, false), (-4.0, false)]), [2.0, -1.0]);
    assert_eq!(scaled(&[(8.0, true), (0.0, false)]), [2.0, 0.0]);
}
