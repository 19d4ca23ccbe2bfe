use std::collections::BTreeMap;

use auxrl_train::Score;
use serde::{Deserialize, Serialize};

/// A score for each environment, by name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scores(pub BTreeMap<String, Score>);

impl Scores {
    /// Over all the episodes.
    pub fn overall(&self) -> Score {
        let mut overall = Score::default();
        self.0.values().for_each(|&score| overall.merge(score));
        overall
    }

    /// The overall score, with each one under `levels`. That of an oracle says so.
    pub fn to_json(&self, is_oracle: bool) -> serde_json::Value {
        let mut object = serde_json::json!(self.overall());
        object["levels"] = serde_json::json!(self);
        if is_oracle {
            object["oracle"] = true.into();
        }
        object
    }
}
