//! Expands a study into its runs, and checks all of them before any starts.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use auxrl_experiment::config::INPUT_KEYS;
use auxrl_experiment::{Config, Experiment, Layer};

use super::manifest::{Cell, checksum};
use super::{Arm, Axis, Study};

const MAX_ARMS: usize = 1000;
const MAX_RUNS: u64 = 100_000;
const MAX_NAME: usize = 400;
const DEFAULT_SEEDS: u64 = 10;

pub struct Plan {
    pub out: PathBuf,
    pub threads: Option<usize>,
    /// For each level and then each arm: its entry of the manifest, and its settings.
    pub cells: Vec<(Cell, Config)>,
    /// How many of the largest run fit in memory at once.
    pub runs_that_fit: usize,
    /// How the spaces of Python environments are read, once for each way.
    pub readings: Vec<String>,
}

impl Study {
    pub(super) fn plan(&self) -> Result<Plan> {
        let mut common = Config::default();
        self.common.apply(&mut common)?;
        let out = common.out.context("name the study's directory with `--out`")?;
        let count = self.seeds.unwrap_or(DEFAULT_SEEDS);
        ensure!(count > 0, "seeds is 0; it must be at least 1");
        let last = common.seed.checked_add(count - 1).context("the seeds go past the largest there is")?;
        let arms = self.expanded_arms()?;
        let mut default_level = [common.env];
        if default_level[0].is_empty() && self.levels.is_empty() {
            default_level[0] = self.common.clone().under(arms[0].1.clone()).into_config()?.env;
        }
        let levels = if self.levels.is_empty() { default_level.as_slice() } else { &self.levels };
        let runs = count.saturating_mul((levels.len() * arms.len()) as u64);
        ensure!(runs <= MAX_RUNS, "this study has {runs} runs, and the most is {MAX_RUNS}");

        let mut plan = Plan {
            out,
            threads: common.threads,
            cells: Vec::new(),
            runs_that_fit: usize::MAX,
            readings: Vec::new(),
        };
        let mut checksums = Checksums::default();
        let mut folders = BTreeMap::new();
        for level in levels {
            let experiment = Experiment::level(level)?;
            let mut readings = BTreeSet::new();
            for (name, settings) in &arms {
                let complete = || {
                    let config = experiment.config(self.common.clone().under(settings.clone()))?;
                    experiment.complete(&Config { env: level.clone(), out: None, ..config })
                };
                let (config, fit) = complete().with_context(|| format!("in the arm `{name}` on {level}"))?;
                let folder = format!("{}/{}", folder_name(&config.env), folder_name(name));
                // Some file systems ignore letter case.
                match folders.insert(folder.to_lowercase(), name) {
                    Some(other) if other == name => bail!("the level {} is given twice", config.env),
                    Some(other) => {
                        bail!("the names `{other}` and `{name}` are too alike to tell their folders apart")
                    }
                    None => plan.runs_that_fit = plan.runs_that_fit.min(fit),
                }
                let cell = Cell {
                    level: config.env.clone(),
                    arm: name.clone(),
                    folder,
                    seeds: (common.seed..=last).collect(),
                    config: Config { seed: 0, ..config.clone() }.to_toml(),
                    inputs: checksums.of_inputs(&config)?,
                };
                let reading = experiment.reading_in_words(&config)?.join("\n");
                if !reading.is_empty() && readings.insert(reading.clone()) {
                    plan.readings.push(format!("The arm `{name}` on {level}:\n{reading}"));
                }
                plan.cells.push((cell, config));
            }
        }
        Ok(plan)
    }

    /// The name and the settings of each.
    fn expanded_arms(&self) -> Result<Vec<(String, Layer)>> {
        let mut arms = Vec::new();
        let unnamed = [Arm::default()];
        for arm in if self.arms.is_empty() { unnamed.as_slice() } else { &self.arms } {
            ensure!(self.arms.is_empty() || !arm.name.trim().is_empty(), "an arm has no name");
            let is_own =
                |key: &str| arm.settings.get(key).is_some() || arm.axes.iter().any(|axis| axis.key == key);
            let mut variants = vec![(arm.name.trim().to_owned(), arm.settings.clone())];
            for axis in arm.axes.iter().chain(self.axes.iter().filter(|axis| !is_own(&axis.key))) {
                check_arm_count(variants.len() * axis.values.len())?;
                variants = variants.iter().flat_map(|variant| axis.expand(variant)).collect::<Result<_>>()?;
            }
            arms.extend(variants);
            check_arm_count(arms.len())?;
        }
        if let [(name, _)] = arms.as_mut_slice()
            && name.is_empty()
        {
            *name = "default".into();
        }
        for (index, (name, settings)) in arms.iter().enumerate() {
            ensure!(!name.contains(char::is_control), "the arm {name:?} has a control character in its name");
            ensure!(name.chars().count() <= MAX_NAME, "an arm's name is longer than {MAX_NAME} characters");
            ensure!(arms[..index].iter().all(|(other, _)| other != name), "the arm `{name}` is given twice");
            if let Some(key) =
                ["env", "seed", "out", "threads"].iter().find(|key| settings.get(key).is_some())
            {
                bail!("the arm `{name}` sets `{key}`, which all the arms of a study share");
            }
        }
        Ok(arms)
    }
}

/// By path, since many arms read one file.
#[derive(Default)]
struct Checksums(BTreeMap<PathBuf, u32>);

impl Checksums {
    fn of_inputs(&mut self, config: &Config) -> Result<BTreeMap<String, u32>> {
        let inputs = INPUT_KEYS.into_iter().zip(config.inputs()).filter_map(|(key, path)| Some((key, path?)));
        let checksums = inputs.map(|(key, path)| {
            let known = self.0.get(path).copied().map_or_else(|| checksum(path), Ok)?;
            self.0.insert(path.into(), known);
            Ok((key.into(), known))
        });
        checksums.collect()
    }
}

pub fn check_arm_count(count: usize) -> Result<()> {
    ensure!(count <= MAX_ARMS, "a study can have at most {MAX_ARMS} arms");
    Ok(())
}

impl Axis {
    fn expand(&self, (name, settings): &(String, Layer)) -> impl Iterator<Item = Result<(String, Layer)>> {
        self.values.iter().map(move |value| {
            let mut settings = settings.clone();
            settings.insert(&self.key, value.clone())?;
            Ok((
                format!("{name} {}", auxrl_experiment::config::describe(&self.key, value.trim()))
                    .trim()
                    .into(),
                settings,
            ))
        })
    }
}

/// A name that is safe in a path. Where that changes it, a checksum keeps it apart from others.
pub(crate) fn folder_name(name: &str) -> String {
    let safe =
        |letter: char| if letter.is_ascii_alphanumeric() || "-_+".contains(letter) { letter } else { '_' };
    let kept: String = name.chars().map(safe).take(80).collect();
    if kept == name && !name.starts_with('-') {
        kept
    } else {
        format!("{}-{:08x}", kept.trim_start_matches('-'), crc32fast::hash(name.as_bytes()))
    }
}
