//! A study: levels × arms × seeds.

mod dispatch;
mod file;
mod manifest;
mod plan;
mod sweep;

use auxrl_experiment::Layer;
pub(crate) use manifest::Manifest;
pub(crate) use plan::folder_name;
pub use sweep::{Outcome, Shard};

#[derive(Clone, Debug, Default)]
pub struct Study {
    /// Each is trained on separately. One with commas is several levels for one policy, as in `train`.
    pub levels: Vec<String>,
    /// The first is the baseline. Without any, the study has one arm of the common settings.
    pub arms: Vec<Arm>,
    /// How many, from the common `seed` on. By default 10.
    pub seeds: Option<u64>,
    /// What the arms share. It also gives the study's `out` and `threads`.
    pub common: Layer,
    /// Each arm is repeated for every combination of these.
    pub axes: Vec<Axis>,
}

#[derive(Clone, Debug, Default)]
pub struct Arm {
    pub name: String,
    /// These win over the common settings.
    pub settings: Layer,
    pub axes: Vec<Axis>,
}

/// A setting, and the values to try, as they would be typed.
#[derive(Clone, Debug)]
pub struct Axis {
    pub key: String,
    pub values: Vec<String>,
}

impl Study {
    /// Puts `settings` over the common ones, and over any axis with one of their keys.
    pub fn set(&mut self, settings: Layer) {
        self.axes.retain(|axis| settings.get(&axis.key).is_none());
        self.common = std::mem::take(&mut self.common).under(settings);
    }
}
