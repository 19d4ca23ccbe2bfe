//! Where settings come from: flags win over a file, the file over a preset, a preset over `init`'s run, that over the
//! algorithm's defaults, and those over the environment's.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use auxrl_aux::heads_of_format_1;
use auxrl_core::names::suggest;
use toml::Value;

use super::{Algo, CONFIG, Config, FORMAT, LABEL_KEYS, NETWORK_KEYS, parse_count};
use crate::demos::DemoFile;

/// Each name, with the text of its config.
pub const PRESETS: &[(&str, &str)] = &[
    ("reward-only", include_str!("../../../../presets/reward-only.toml")),
    ("heads", include_str!("../../../../presets/heads.toml")),
    ("few-frames", include_str!("../../../../presets/few-frames.toml")),
    ("boss", include_str!("../../../../presets/boss.toml")),
    ("gymnasium", include_str!("../../../../presets/gymnasium.toml")),
    ("rdpg", include_str!("../../../../presets/rdpg.toml")),
    ("original", include_str!("../../../../presets/original.toml")),
    ("imitation", include_str!("../../../../presets/imitation.toml")),
    ("recipe", include_str!("../../../../presets/recipe.toml")),
];
const MAX_FILE_BYTES: u64 = 1 << 20;

pub fn read_toml<T>(path: &Path, parse: fn(&str) -> Result<T>) -> Result<T> {
    let text = std::io::read_to_string(File::open(path)?.take(MAX_FILE_BYTES + 1))?;
    ensure!(text.len() as u64 <= MAX_FILE_BYTES, "it is larger than 1 MiB");
    parse(&text)
}

/// One value, as it would be typed.
pub fn scalar(key: &str, value: &Value) -> Result<String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Table(_) => bail!("`{key}` is a section, but a config has only top-level keys"),
        Value::Array(_) => bail!("`{key}` takes one value, not a list"),
        other => Ok(other.to_string()),
    }
}

/// Some settings from one source, as they were typed.
#[derive(Clone, Debug, Default)]
pub struct Layer(BTreeMap<String, String>);

impl Layer {
    /// Keys are read in any letter case, and with `-` for `_`.
    pub fn plain_key(key: &str) -> String {
        key.trim().to_lowercase().replace('-', "_")
    }

    pub fn insert(&mut self, key: &str, text: String) -> Result<()> {
        let key = Self::plain_key(key);
        ensure!(!self.0.contains_key(&key), "the key `{key}` is given twice");
        self.0.insert(key, text);
        Ok(())
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    pub fn from_toml(text: &str) -> Result<Self> {
        Self::from_table(text.parse()?)
    }

    pub fn from_table(table: toml::Table) -> Result<Self> {
        let mut layer = Self::default();
        for (key, value) in table {
            let text = match &value {
                Value::Array(heads) if LABEL_KEYS.contains(&Self::plain_key(&key).as_str()) => {
                    heads.iter().map(|head| scalar(&key, head)).collect::<Result<Vec<_>>>()?.join(",")
                }
                value => scalar(&key, value)?,
            };
            layer.insert(&key, text)?;
        }
        if let Some(format) = layer.0.remove("format") {
            let format = parse_count(&format).context("format")?;
            ensure!(
                (1..=FORMAT).contains(&format),
                "it has format {format}, and this version of auxrl reads up to {FORMAT}"
            );
            if let Some(heads) = layer.0.get_mut("aux").filter(|_| format == 1) {
                *heads = heads_of_format_1(heads);
            }
        }
        // A file's mistakes are reported even where a flag hides them.
        layer.apply(&mut Config::default())?;
        Ok(layer)
    }

    pub fn from_file(path: &Path) -> Result<Self> {
        read_toml(path, Self::from_toml).with_context(|| format!("cannot use the config {}", path.display()))
    }

    /// These settings, over those of any file.
    pub fn over_file(self, file: Option<&Path>) -> Result<Self> {
        Ok(file.map(Self::from_file).transpose()?.unwrap_or_default().under(self))
    }

    pub fn of(settings: &[(&str, &str)]) -> Self {
        Self(settings.iter().map(|&(key, text)| (Self::plain_key(key), text.into())).collect())
    }

    /// These settings, and those of `other` where it has them.
    pub fn under(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    /// Sets the keys of the layer's preset, if it names one, and then its own.
    pub fn apply(&self, config: &mut Config) -> Result<()> {
        if let Some(name) = self.0.get("preset") {
            let preset = PRESETS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name.trim()));
            let unknown = || {
                anyhow!("unknown preset `{name}`; {}", suggest(name, PRESETS.iter().map(|preset| preset.0)))
            };
            Self::from_toml(preset.ok_or_else(unknown)?.1)?.apply(config)?;
        }
        self.0.iter().filter(|(key, _)| *key != "preset").try_for_each(|(key, text)| config.set(key, text))
    }

    /// The config of a new run. With `init`, the level and the network default to that run's.
    pub fn into_config(self) -> Result<Config> {
        self.over(&Self::default())
    }

    /// [`Layer::into_config`], over an environment's defaults.
    pub fn over(self, of_env: &Self) -> Result<Config> {
        let mut config = Config::default();
        let algo = self.algo()?;
        self.check_for(algo)?;
        of_env.apply(&mut config)?;
        if algo != Algo::Ppo {
            // Each has a preset of its name. A vector environment's size stays what it is.
            config = Config { algo, frames: None, ..config };
            Self::of(&[("preset", algo.name())]).apply(&mut config)?;
            of_env.get("envs").into_iter().try_for_each(|count| config.set("envs", count))?;
        }
        if let Some(init) = self.0.get("init") {
            let theirs = Config::of_run(init)?;
            let theirs = theirs.to_table();
            let mut inherited =
                NETWORK_KEYS.into_iter().chain(["env"]).filter(|&key| theirs.contains_key(key));
            inherited.try_for_each(|key| config.set(key, &Config::text_in(&theirs, key)))?;
        }
        if let Some(demos) = self.get("demos") {
            config.env = DemoFile::open(demos.as_ref())?.info.env;
        }
        self.apply(&mut config)?;
        Ok(config)
    }

    /// The one that it names, by a preset or by giving demonstrations.
    fn algo(&self) -> Result<Algo> {
        let algo = if self.get("demos").is_some() { Algo::Imitation } else { Algo::Ppo };
        let mut config = Config { algo, ..Config::default() };
        self.apply(&mut config).map(|()| config.algo)
    }

    /// Refuses settings that this algorithm would ignore.
    fn check_for(&self, algo: Algo) -> Result<()> {
        let name = algo.name();
        if let Some(key) = Config::all_keys()
            .iter()
            .find(|key| self.get(key.name).is_some() && algo.keys().all(|own| own.name != key.name))
        {
            bail!("`{}` is not a setting of {name}", key.name);
        }
        if let Some(preset) = self.get("preset") {
            ensure!(
                Self::of(&[("preset", preset)]).algo()? == algo,
                "the preset `{preset}` is not for {name}"
            );
        }
        Ok(())
    }
}

impl Config {
    /// The settings of a run that goes on. `settings` may change only those that decide nothing.
    pub fn of_resumed(directory: &Path, settings: &Layer) -> Result<Self> {
        let stored = Self::of_run(directory)?;
        let mut config = stored.clone();
        settings.check_for(stored.algo)?;
        settings.apply(&mut config)?;
        // The command that started a run in format 1 gave no weight where it meant 1.
        if heads_of_format_1(&config.aux) == stored.aux {
            config.aux.clone_from(&stored.aux);
        }
        let moved =
            config.out.as_ref().is_some_and(|out| out.canonicalize().ok() != directory.canonicalize().ok());
        if let Some(key) = config.first_change(&stored).or(moved.then_some("out")) {
            bail!(
                "`--resume` cannot change {key}; `--init {}` starts a new run from the weights",
                directory.display()
            );
        }
        Ok(config)
    }

    /// The settings of the run in `directory`.
    pub fn of_run(directory: impl AsRef<Path>) -> Result<Self> {
        let path = directory.as_ref().join(CONFIG);
        ensure!(path.exists(), "{} holds no run: it has no {CONFIG}", directory.as_ref().display());
        let mut config = Self::default();
        Layer::from_file(&path)?.apply(&mut config)?;
        config.check().with_context(|| format!("cannot use the config {}", path.display()))?;
        Ok(config)
    }
}
