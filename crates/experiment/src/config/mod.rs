//! A run's settings: their schedules, their checks and their stored form.

mod algorithms;
mod device;
mod keys;
mod layers;
mod measure;
mod tables;

use std::ops::Range;
use std::path::{Path, PathBuf};

pub use algorithms::Algo;
use anyhow::{Result, ensure};
use auxrl_core::settings::Settings;
pub use auxrl_core::settings::{Key, check_range, parse_count};
pub use device::DeviceKind;
pub use keys::Config;
pub use layers::{Layer, PRESETS, read_toml, scalar};
pub use measure::Measure;

/// The file in which a run keeps its settings.
pub const CONFIG: &str = "config.toml";
/// The version of `config.toml`, written there as `format`.
const FORMAT: u64 = 2;
/// The default where missions vary.
pub const EMBEDDING_LR_SCALE: f64 = 4.0;
/// The keys that a run must share with the one that it starts from.
pub(crate) const NETWORK_KEYS: [&str; 8] =
    ["core", "width", "mission", "object_gain", "last_action", "repeat_penalty", "glance", "oracle"];
pub const MAX_EPISODES: u64 = 10_000_000;
pub const MAX_THREADS: usize = 1024;
/// What replay holds by default, unless those observations would take more than [`REPLAY_BYTES`].
pub const REPLAY_FRAMES: usize = 1_000_000;
pub const REPLAY_BYTES: usize = 1_000_000_000;

/// The keys whose values are written as heads are.
pub const LABEL_KEYS: [&str; 3] = ["aux", "privileged_critic", "oracle"];

/// The keys that name what a run reads from elsewhere.
pub const INPUT_KEYS: [&str; 3] = ["demos", "init", "normalizers"];

/// What it means when a time limit truncates an episode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TimeLimit {
    /// The task would have gone on, so the last observation has a value.
    Bootstrap,
    /// No reward exists past the limit.
    Terminal,
}

auxrl_core::choice!(TimeLimit: Bootstrap "bootstrap", Terminal "terminal");

/// A setting as part of an arm's name.
pub fn describe(key: &str, text: &str) -> String {
    match (key, text) {
        ("aux", "") => "no heads".into(),
        ("aux", heads) => heads.into(),
        _ => format!("{key}={text}"),
    }
}

impl Config {
    /// In frames, rounded up to whole updates.
    pub fn budget(&self) -> u64 {
        self.frames.unwrap_or_default().next_multiple_of(self.frames_per_update())
    }

    pub fn overrides_reading(&self) -> bool {
        self.observation.is_some() || self.action_range.is_some() || self.time_limit.is_some()
    }

    /// Whether the policy gets labels as inputs.
    pub fn is_oracle(&self) -> bool {
        self.oracle.as_ref().is_some_and(|labels| !labels.trim().is_empty())
    }

    pub fn cores(&self) -> usize {
        self.threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, Into::into))
    }

    /// The paths of the [`INPUT_KEYS`], in their order.
    pub fn inputs(&self) -> [Option<&Path>; 3] {
        [&self.imitation.demos, &self.init, &self.normalizers].map(Option::as_deref)
    }

    pub(crate) fn inputs_mut(&mut self) -> [Option<&mut PathBuf>; 3] {
        [&mut self.imitation.demos, &mut self.init, &mut self.normalizers].map(Option::as_mut)
    }

    /// With the inputs of `other` in place of those that both have, as when they are the same files but have moved.
    pub fn with_inputs_of(&self, other: &Self) -> Self {
        let mut config = self.clone();
        for (own, theirs) in config.inputs_mut().into_iter().zip(other.inputs()) {
            if let Some((own, theirs)) = own.zip(theirs) {
                *own = theirs.into();
            }
        }
        config
    }

    /// Whether what comes `every` so many frames is due after an iteration over these. Imitation does it all each epoch.
    pub fn is_due(&self, every: u64, iteration: &Range<u64>) -> bool {
        self.algo == Algo::Imitation || iteration.end / every > iteration.start / every
    }

    /// Whether an iteration over these frames is followed by a validation.
    pub fn validates_after(&self, iteration: &Range<u64>) -> bool {
        let every = self.eval_every as f64;
        let spacing = self.eval_spacing;
        // The validations that are due by then: evenly spaced at first, and then in a geometric series.
        let count = |frames: u64| match frames as f64 * spacing / every {
            ..=1.0 => frames / self.eval_every,
            ratio => (spacing.recip() + ratio.ln() / spacing.ln_1p()) as u64,
        };
        self.algo == Algo::Imitation
            || iteration.end >= self.budget()
            || count(iteration.end) > count(iteration.start)
    }

    pub fn check(&self) -> Result<()> {
        self.check_ranges()?;
        self.table_of(self.algo).check_ranges()?;
        ensure!(
            self.learners <= self.envs,
            "learners ({}) cannot exceed envs ({})",
            self.learners,
            self.envs
        );
        match self.algo {
            Algo::Ppo => Ok(self.ppo().check()?),
            Algo::Rdpg => Ok(self.rdpg().check()?),
            Algo::Imitation => self.demos().map(drop),
        }
    }

    /// The text of `config.toml`: all that decides a run's results, and so not `out`, `device`, `threads` or `workers`.
    pub fn to_toml(&self) -> String {
        format!(
            "format = {FORMAT}\n{}",
            Self { out: None, device: None, threads: None, workers: None, ..self.clone() }.to_table()
        )
    }

    pub fn from_toml(text: &str) -> Result<Self> {
        let mut config = Self::default();
        Layer::from_toml(text)?.apply(&mut config)?;
        Ok(config)
    }

    /// The keys that decide a run's results.
    pub fn deciding_keys() -> impl Iterator<Item = &'static str> + Clone {
        Self::all_keys()
            .iter()
            .map(|key| key.name)
            .filter(|key| !["out", "device", "threads", "workers"].contains(key))
    }

    /// The first key that decides results and differs between the two.
    pub fn first_difference(&self, other: &Self) -> Option<&'static str> {
        let ours = self.to_table();
        let theirs = other.to_table();
        Self::deciding_keys().find(|&key| ours.get(key) != theirs.get(key))
    }

    /// [`Config::first_difference`] for a run that goes on. Its demonstrations may have moved, since its checkpoint knows their contents.
    pub fn first_change(&self, stored: &Self) -> Option<&'static str> {
        let mut config = self.clone();
        config.imitation.demos.clone_from(&stored.imitation.demos);
        config.first_difference(stored)
    }
}
