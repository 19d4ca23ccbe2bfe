//! `spaces.json`: how a Gymnasium environment's spaces are read, as `auxrl._spaces` has decided.

mod actions;
mod encoder;
mod observations;

use actions::Actions;
use anyhow::{Context, Result, ensure};
use auxrl::core::Observations;
use auxrl::envs::{ControlEnv, ControlTask};
use auxrl::{Env, EnvSpec, TimeLimit};
pub use encoder::{Encoded, Encoder};
use observations::Observed;
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 2;

#[derive(Clone, Serialize, Deserialize)]
pub struct Spaces {
    format: u32,
    pub observation: Observed,
    pub action: Actions,
    /// Format 1 has neither of these. Training gets them from `auxrl._spaces`, and acting needs neither.
    time_limit: Option<TimeLimit>,
    layout: Option<serde_json::Value>,
}

impl Spaces {
    pub fn from_json(json: serde_json::Value) -> Result<Self> {
        let format = &json["format"];
        ensure!(
            (1..=FORMAT).any(|known| format == known),
            "the spaces have format {format}, and this version of auxrl reads up to {FORMAT}"
        );
        let spaces: Self = serde_json::from_value(json).context("cannot read the spaces")?;
        spaces.observation.check().and(spaces.action.check()).map(|()| spaces)
    }

    /// Refuses a stored reading that is damaged or newer.
    pub fn check_stored(json: &serde_json::Value) -> Result<()> {
        if *json == auxrl::source::unrecorded_spaces() {
            return Ok(());
        }
        let Self { format, time_limit, layout, .. } = Self::from_json(json.clone())?;
        ensure!(
            format == 1 || time_limit.is_some() && layout.is_some(),
            "cannot read the spaces: a field is missing"
        );
        Ok(())
    }

    pub fn to_stored(&self) -> serde_json::Value {
        let stored = Self { observation: self.observation.without_bounds(), ..self.clone() };
        serde_json::to_value(stored).expect("spaces are plain data")
    }

    fn of(observation: Observed, action: Actions) -> Self {
        Self { format: FORMAT, observation, action, time_limit: None, layout: None }
    }

    /// The spaces of a built-in level.
    pub fn of_level(actions: usize) -> Self {
        Self::of(Observed::Minigrid, Actions::one_of(actions))
    }

    /// The spaces of a built-in control task, which are as Gymnasium's would be.
    pub fn of_task(task: &'static ControlTask) -> Self {
        let spec = ControlEnv::new(task).spec();
        let action = task.action_bound().map_or_else(|| Actions::one_of(spec.actions), Actions::one_within);
        Self::of(Observed::measures(Observations::widths(spec.observation).0), action)
    }

    pub fn spec(&self) -> EnvSpec {
        let observation = self.observation.space();
        let (outputs, action_kind) = self.action.kind();
        let limit_ends_task = self.time_limit == Some(TimeLimit::Terminal);
        EnvSpec { action_kind, limit_ends_task, ..EnvSpec::new(observation, outputs) }
    }
}
