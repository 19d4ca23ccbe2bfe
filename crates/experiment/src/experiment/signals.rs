//! A run's uses of side information: as the targets of heads, and as inputs.

use anyhow::{Context, Result};
use auxrl_aux::HeadSpecs;
use auxrl_core::seeds;
use auxrl_nn::LabelEncoder;
use auxrl_train::LabelInputs;

use crate::Config;
use crate::envs::EnvSet;

#[derive(Default)]
pub struct Signals {
    pub heads: HeadSpecs,
    pub inputs: LabelInputs,
}

impl Signals {
    pub fn of(config: &Config, env_set: &EnvSet) -> Result<Self> {
        Self::read(config, |text| env_set.heads(text), |text| env_set.labels(text))
    }

    /// With these ways to read the text of heads, and that of inputs.
    pub fn read(
        config: &Config,
        heads: impl Fn(&str) -> Result<HeadSpecs>,
        inputs: impl Fn(&str) -> Result<HeadSpecs>,
    ) -> Result<Self> {
        let oracle = inputs(config.oracle.as_deref().unwrap_or_default()).context("oracle")?;
        let privileged =
            inputs(config.privileged_critic.as_deref().unwrap_or_default()).context("privileged_critic")?;
        Ok(Self { heads: heads(&config.aux).context("aux")?, inputs: LabelInputs::new(oracle, privileged)? })
    }

    /// How an oracle's network reads its labels.
    pub fn policy_encoder(&self, config: &Config) -> Option<LabelEncoder> {
        LabelEncoder::new(
            &self.inputs.of_policy(),
            config.width,
            &mut seeds::stream(config.seed, "oracle", &[]),
        )
    }

    /// How RDPG's critic reads its labels.
    pub fn critic_encoder(&self, config: &Config) -> Option<LabelEncoder> {
        LabelEncoder::new(
            &self.inputs.of_critic(),
            config.width,
            &mut seeds::stream(config.seed, "privileged critic", &[]),
        )
    }
}

impl Config {
    /// Without what only training needs, other than these `heads`.
    pub(super) fn for_acting(&self, heads: &str) -> Self {
        Self { aux: heads.into(), privileged_critic: None, ..self.clone() }
    }
}
