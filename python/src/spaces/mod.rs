//! `spaces.json`: a Gymnasium environment's spaces, as `auxrl._spaces` describes them.

mod actions;
mod observations;

use actions::Actions;
use anyhow::{Context, Result, ensure};
use auxrl::core::Observations;
use auxrl::envs::{ControlEnv, ControlTask};
use auxrl::{Env, EnvSpec, ObservationSpace};
use observations::Observed;
pub use observations::{Encoded, Encoder};
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct Spaces {
    format: u32,
    pub observation: Observed,
    pub action: Actions,
}

impl Spaces {
    pub fn from_json(json: serde_json::Value) -> Result<Self> {
        let format = &json["format"];
        ensure!(
            format == FORMAT,
            "the spaces have format {format}, and this version of auxrl reads {FORMAT}"
        );
        let spaces: Self = serde_json::from_value(json).context("cannot read the spaces")?;
        spaces.observation.check().and(spaces.action.check()).map(|()| spaces)
    }

    /// Those of a built-in level.
    pub fn of_level(actions: usize) -> Self {
        Self { format: FORMAT, observation: Observed::Minigrid, action: Actions::one_of(actions) }
    }

    /// Those of a built-in control task, which are as Gymnasium's would be.
    pub fn of_task(task: &'static ControlTask) -> Self {
        let spec = ControlEnv::new(task).spec();
        let action = task.action_bound().map_or_else(|| Actions::one_of(spec.actions), Actions::one_within);
        Self {
            format: FORMAT,
            observation: Observed::measures(Observations::widths(spec.observation).0),
            action,
        }
    }

    pub fn spec(&self) -> EnvSpec {
        let (observation, (outputs, action_kind)) = (self.observation.space(), self.action.kind());
        // Minigrid's reward falls with time and does not exist past the limit.
        let limit_ends_task = matches!(observation, ObservationSpace::Symbolic(_));
        EnvSpec { action_kind, limit_ends_task, ..EnvSpec::new(observation, outputs) }
    }
}
