//! The environments that one policy is trained or scored on.

mod external;
pub mod identity;
pub mod layouts;
mod native;
pub mod source;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Result, anyhow, ensure};
use auxrl_aux::{Declarations, HeadSpecs};
use auxrl_core::{EnvSpec, LabelSpec, VecEnv};
use auxrl_train::Agent;
pub use external::{ExternalEnv, PATIENCE};
use identity::Identity;
use layouts::Layouts;
pub use native::NativeEnvs;
use source::{EnvSource, PYTHON, Reading};

use crate::config::{Config, Layer};
use crate::scores::Scores;

pub enum EnvSet<'a> {
    Native(NativeEnvs<'a>),
    External(ExternalEnv),
}

/// What a run decides about its environments.
pub struct Fit<'a> {
    pub config: &'a Config,
    pub reading: Reading<'a>,
    /// What a stored run or demonstrations know of the labels.
    pub layouts: Layouts,
    /// The actions of a stored policy.
    pub actions: Option<usize>,
    /// Once it is set, the steps of external environments fail.
    pub stop: &'a Arc<AtomicBool>,
}

impl EnvSet<'_> {
    /// Built-in levels, separated by commas, or one control task or Gymnasium environment.
    pub fn named(ids: &str) -> Result<Self> {
        if let Some(external) = ExternalEnv::gym(ids)? {
            return Ok(Self::External(external));
        }
        ensure!(
            !ids.starts_with(PYTHON),
            "`{ids}` was made by a Python program; pass it to `auxrl.train` or `auxrl.evaluate` there"
        );
        NativeEnvs::built_in(ids).map(Self::Native)
    }

    pub fn fitted(&self, fit: &Fit) -> Result<EnvSet<'_>> {
        match self {
            Self::Native(native) => native.fitted(fit.config, fit.actions).map(EnvSet::Native),
            Self::External(external) => {
                external.read_as(&fit.reading, fit.layouts.clone(), fit.stop).map(EnvSet::External)
            }
        }
    }

    /// `None` for environments written in Rust.
    pub fn source(&self) -> Option<&dyn EnvSource> {
        match self {
            Self::Native(_) => None,
            Self::External(external) => Some(&*external.source),
        }
    }

    /// Refuses settings that these environments cannot be trained with, by this many `trainers`.
    pub fn check(&self, config: &Config, trainers: usize) -> Result<()> {
        let is_grid = matches!(self, Self::Native(native) if native.is_grid());
        ensure!(is_grid || config.mix.is_empty(), "`mix` takes built-in levels, so `env` must be one too");
        match self {
            Self::Native(native) => native.check(config),
            Self::External(_) if trainers == 1 => Ok(()),
            Self::External(_) => Err(anyhow!(
                "learners and ranks need environments written in Rust; those in Python run side by side with `workers`"
            )),
        }
    }

    pub fn identity(&self) -> Result<Identity> {
        match self {
            Self::Native(native) => native.identity(),
            Self::External(external) => Ok(external.source.identity()),
        }
    }

    /// The settings that suit these environments, where they differ from the grid levels'.
    pub fn defaults(&self) -> Result<Layer> {
        match self {
            Self::Native(native) => native.defaults(),
            Self::External(external) => external.source.defaults(),
        }
    }

    /// The name of each level.
    pub fn names(&self) -> Vec<String> {
        match self {
            Self::Native(native) => native.names(),
            Self::External(external) => vec![external.source.name()],
        }
    }

    /// The value of the setting `env`.
    pub fn name(&self) -> String {
        self.names().join(",")
    }

    /// The number of the level that this training environment plays, unless it plays the mix.
    pub fn level_of(&self, env: usize) -> Option<usize> {
        match self {
            Self::Native(native) => native.level_of(env),
            Self::External(_) => Some(0),
        }
    }

    pub fn spec(&self) -> Result<EnvSpec> {
        match self {
            Self::Native(native) => native.spec(),
            Self::External(external) => {
                let spec = external.source.spec();
                spec.check().map_err(|problem| anyhow!("{} {problem}", self.name()))?;
                Ok(spec)
            }
        }
    }

    /// Reads heads and label-free tasks. An external environment declares no labels, so its heads name their kinds.
    pub fn heads(&self, text: &str) -> Result<HeadSpecs> {
        let spec = self.spec()?;
        self.specs(text, Declarations { labels: Some(&spec.labels), env: Some(&spec) })
    }

    /// [`EnvSet::heads`] where only labels will do.
    pub fn labels(&self, text: &str) -> Result<HeadSpecs> {
        self.specs(text, Declarations { labels: Some(&self.spec()?.labels), env: None })
    }

    fn specs(&self, text: &str, declarations: Declarations) -> Result<HeadSpecs> {
        match self {
            Self::Native(_) => Ok(HeadSpecs::parse(text, declarations)?),
            Self::External(external) => {
                external.shaped(&HeadSpecs::parse(text, Declarations { labels: None, ..declarations })?)
            }
        }
    }

    /// Empty for environments written in Rust, which declare their labels.
    pub fn layouts(&self) -> Layouts {
        match self {
            Self::Native(_) => Layouts::default(),
            Self::External(external) => external.layouts(),
        }
    }

    /// Whether a sample of episodes all have the same mission.
    pub fn have_one_mission(&self) -> bool {
        matches!(self, Self::Native(native) if native.have_one_mission())
    }

    /// These of a run's training environments, which give these labels.
    pub fn open(&self, config: &Config, envs: Range<usize>, labels: &[&str]) -> Result<Box<dyn VecEnv>> {
        match self {
            Self::Native(native) => {
                let mut envs: Vec<_> = envs.map(|env| native.make_for_training(env)).collect();
                envs.iter_mut().for_each(|env| env.want_labels(labels));
                Ok(Box::new(envs))
            }
            Self::External(external) => external.source.open(&external.request(config, envs.len(), labels)),
        }
    }

    /// Plays each of `seeds` on each level. It gives up once `stop` is set.
    pub fn score(
        &self,
        agent: &Agent,
        seeds: Range<u64>,
        config: &Config,
        stop: &AtomicBool,
    ) -> Result<Scores> {
        match self {
            Self::Native(native) => native.score(agent, seeds, stop),
            Self::External(external) => {
                Ok(Scores([(self.name(), external.score(agent, seeds, config)?)].into()))
            }
        }
    }
}

/// The labels that a run's environments declare, if they are built in. Otherwise there are none.
pub fn built_in_labels(config: &Config) -> Vec<LabelSpec> {
    let spec = NativeEnvs::built_in(&config.env).and_then(|envs| envs.fitted(config, None)?.spec());
    spec.map(|spec| spec.labels).unwrap_or_default()
}
