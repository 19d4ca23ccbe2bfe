//! `labels.json`: what a run has found out about labels that its environment does not declare.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use auxrl_core::Layout;
use serde::{Deserialize, Serialize};

pub const NAME: &str = "labels.json";
const FORMAT: u32 = 1;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Layouts {
    /// By name. The heads share these lists of class names, so the lists grow as names arrive.
    pub labels: BTreeMap<String, Layout>,
    /// The names of the label functions that the run needs.
    pub functions: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    #[serde(flatten)]
    layouts: Layouts,
}

impl Layouts {
    /// Empty for a run that has none.
    pub fn of_run(directory: &Path) -> Result<Self> {
        let path = directory.join(NAME);
        let read = || -> Result<_> {
            let Stored { format, layouts } = serde_json::from_slice(&std::fs::read(&path)?)?;
            ensure!(format == FORMAT, "it has format {format}, and this version of auxrl reads {FORMAT}");
            Ok(layouts)
        };
        let stored = path.exists().then(read).transpose();
        Ok(stored.with_context(|| format!("cannot read {}", path.display()))?.unwrap_or_default())
    }

    /// `None` where there is nothing to keep.
    pub fn to_json(&self) -> Option<String> {
        let stored = Stored { format: FORMAT, layouts: self.clone() };
        (!self.labels.is_empty()).then(|| format!("{:#}\n", serde_json::json!(stored)))
    }
}
