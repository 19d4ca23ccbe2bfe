use std::collections::BTreeMap;
use std::path::PathBuf;

use auxrl_train::Score;
use serde::{Deserialize, Serialize};

/// A finished run, as in `summary.json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    /// The version of this format.
    pub format: u32,
    pub frames: u64,
    /// The episodes finished in training.
    pub episodes: u64,
    /// The final evaluation's success rate.
    pub success: f64,
    /// The final evaluation's mean return.
    #[serde(rename = "return")]
    pub mean_return: f64,
    /// The final evaluation's success rate on each level.
    pub levels: BTreeMap<String, f64>,
    /// The episodes of the final evaluation. Where a stored run has none, the metrics above are its last validation's.
    #[serde(default)]
    pub final_episodes: u64,
    /// The last validation.
    #[serde(default)]
    pub validation: Option<Score>,
    /// The success rate on the further episodes that confirmed the target, if they did.
    pub confirmed_success: Option<f64>,
    /// The mean return on those episodes.
    #[serde(default)]
    pub confirmed_return: Option<f64>,
    /// The numbers learnt, those of the heads included.
    pub parameters: usize,
    /// The whole run, over all of its launches.
    pub seconds: f64,
    /// Frames over the time spent collecting and learning.
    pub fps: f64,
    /// The seconds by what they went on.
    #[serde(default)]
    pub time: BTreeMap<String, f64>,
    /// For each head that has had a label.
    #[serde(default)]
    pub skills: BTreeMap<String, Skill>,
    /// Whether the policy gets labels as inputs.
    #[serde(default)]
    pub oracle: bool,
    #[serde(skip)]
    pub directory: PathBuf,
}

impl Summary {
    pub(crate) const FORMAT: u32 = 1;
}

/// How much better than its label's prior a head has predicted. Both are `None` where the label has never varied.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Skill {
    pub last: Option<f64>,
    /// Labels can become harder to predict as the policy changes.
    pub best: Option<f64>,
    /// Whether it is a shuffled control, which is meant not to be learnt.
    pub shuffled: bool,
}

impl Skill {
    /// A head that only follows the drift of its label's frequencies stays below this.
    const LEAST_LEARNT: f64 = 0.03;

    pub(crate) fn observe(&mut self, skill: f64) {
        self.last = Some(skill);
        self.best = Some(self.best.map_or(skill, |best| best.max(skill)));
    }

    /// What keeps the label from teaching the network anything, in words that follow "the label".
    pub fn problem(&self) -> Option<&'static str> {
        match self.best {
            None => Some("never varied"),
            Some(best) => (best < Self::LEAST_LEARNT && !self.shuffled).then_some("could not be learnt"),
        }
    }
}
