//! A run's settings: their schedules, their checks and their stored form.

mod algorithms;
mod keys;
mod layers;
mod setting;

use std::ops::{Range, RangeInclusive};
use std::path::Path;

pub use algorithms::Algo;
use anyhow::{Result, ensure};
pub use keys::{Config, Key};
pub use layers::{Layer, PRESETS};
pub(crate) use layers::{read_toml, scalar};
pub use setting::parse_count;

/// The file in which a run keeps its settings.
pub const CONFIG: &str = "config.toml";
/// The version of `config.toml`, written there as `format`.
const FORMAT: u64 = 1;
/// The default where missions vary.
pub const EMBEDDING_LR_SCALE: f64 = 4.0;
/// The keys that a run must share with the one that it starts from.
pub(crate) const NETWORK_KEYS: [&str; 7] =
    ["core", "width", "mission", "object_gain", "last_action", "repeat_penalty", "glance"];
pub const MAX_EPISODES: u64 = 10_000_000;
pub const MAX_THREADS: usize = 1024;
/// What replay holds by default, unless those observations would take more than [`REPLAY_BYTES`].
pub const REPLAY_FRAMES: usize = 1_000_000;
pub const REPLAY_BYTES: usize = 1_000_000_000;

/// The keys that name what a run reads from elsewhere.
pub(crate) const INPUT_KEYS: [&str; 3] = ["demos", "init", "normalizers"];

/// What it means when a time limit truncates an episode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TimeLimit {
    /// The task would have gone on, so the last observation has a value.
    Bootstrap,
    /// No reward exists past the limit.
    Terminal,
}

pub(crate) fn check_range<T: PartialOrd + std::fmt::Debug>(
    key: &str,
    value: impl Into<Option<T>>,
    range: RangeInclusive<T>,
) -> Result<()> {
    let Some(value) = value.into() else { return Ok(()) };
    ensure!(
        range.contains(&value),
        "{key} is {value:?}; it must be from {:?} to {:?}",
        range.start(),
        range.end()
    );
    Ok(())
}

/// A setting as part of an arm's name.
pub(crate) fn describe(key: &str, text: &str) -> String {
    match (key, text) {
        ("aux", "") => "no heads".into(),
        ("aux", heads) => heads.into(),
        _ => format!("{key}={text}"),
    }
}

impl Config {
    pub(crate) fn text_of(&self, key: &str) -> String {
        Self::text_in(&self.to_table(), key)
    }

    pub(crate) fn text_in(table: &toml::Table, key: &str) -> String {
        table.get(key).and_then(|value| scalar(key, value).ok()).unwrap_or("not set".into())
    }

    /// In frames, rounded up to whole updates.
    pub(crate) fn budget(&self) -> u64 {
        self.frames.unwrap_or_default().next_multiple_of(self.frames_per_update())
    }

    pub(crate) fn overrides_reading(&self) -> bool {
        self.observation.is_some() || self.action_range.is_some() || self.time_limit.is_some()
    }

    pub(crate) fn cores(&self) -> usize {
        self.threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, Into::into))
    }

    /// The paths of the [`INPUT_KEYS`], in their order.
    pub(crate) fn inputs(&self) -> [Option<&Path>; 3] {
        [&self.demos, &self.init, &self.normalizers].map(Option::as_deref)
    }

    /// With the inputs of `other` in place of those that both have, as when they are the same files but have moved.
    pub(crate) fn with_inputs_of(&self, other: &Self) -> Self {
        Self {
            demos: self.demos.as_ref().and(other.demos.as_ref()).or(self.demos.as_ref()).cloned(),
            init: self.init.as_ref().and(other.init.as_ref()).or(self.init.as_ref()).cloned(),
            normalizers: self
                .normalizers
                .as_ref()
                .and(other.normalizers.as_ref())
                .or(self.normalizers.as_ref())
                .cloned(),
            ..self.clone()
        }
    }

    /// Whether what comes `every` so many frames is due after a turn over these. Imitation does it all each epoch.
    pub(crate) fn is_due(&self, every: u64, turn: &Range<u64>) -> bool {
        self.algo == Algo::Imitation || turn.end / every > turn.start / every
    }

    /// Whether a turn over these frames is followed by a validation.
    pub(crate) fn validates_after(&self, turn: &Range<u64>) -> bool {
        let (every, spacing) = (self.eval_every as f64, self.eval_spacing);
        // The validations that are due by then: evenly spaced at first, and then in a geometric series.
        let count = |frames: u64| match frames as f64 * spacing / every {
            ..=1.0 => frames / self.eval_every,
            ratio => (spacing.recip() + ratio.ln() / spacing.ln_1p()) as u64,
        };
        self.algo == Algo::Imitation || turn.end >= self.budget() || count(turn.end) > count(turn.start)
    }

    pub fn check(&self) -> Result<()> {
        self.check_ranges()?;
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
    pub(crate) fn deciding_keys() -> impl Iterator<Item = &'static str> + Clone {
        Self::KEYS
            .iter()
            .map(|key| key.name)
            .filter(|key| !["out", "device", "threads", "workers"].contains(key))
    }

    /// The first key that decides results and differs between the two.
    pub fn first_difference(&self, other: &Self) -> Option<&'static str> {
        let (ours, theirs) = (self.to_table(), other.to_table());
        Self::deciding_keys().find(|&key| ours.get(key) != theirs.get(key))
    }

    /// The same for a run that goes on. Its demonstrations may have moved, since its checkpoint knows their contents.
    pub(crate) fn first_change(&self, stored: &Self) -> Option<&'static str> {
        Self { demos: stored.demos.clone(), ..self.clone() }.first_difference(stored)
    }
}
