//! What `auxrl._sources` has found out about an environment, as an [`EnvSource`].

use std::sync::Arc;

use anyhow::{Context, Result};
use auxrl::core::VecEnv;
use auxrl::envs::Level;
use auxrl::source::{EnvSource, Request};
use auxrl::{EnvSpec, Layer, ObservationSpace};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;

use crate::bridge::{Bridge, Link, Local, Reader, Vector, Workers};
use crate::errors::Raised;
use crate::spaces::Spaces;

/// Workers pay once a step of all the environments takes this many seconds, and all their steps this many.
const WORTHWHILE: [f64; 2] = [4e-4, 3.0];
/// The most workers for each core, where environments mostly wait.
const CROWDING: f64 = 8.0;

#[derive(FromPyObject)]
struct Found {
    name: String,
    spaces: String,
    has_one_mission: bool,
    training: Supply,
    scoring: Option<Supply>,
}

#[derive(FromPyObject)]
enum Supply {
    Made { make: Py<PyAny>, step_seconds: f64, busy_share: f64 },
    Vector { env: Py<PyAny>, count: usize, autoreset: String },
    Single { lend: Py<PyAny> },
}

pub struct Source {
    found: Found,
    spaces: Spaces,
}

impl Source {
    pub fn of(found: &Bound<PyAny>) -> Result<Arc<dyn EnvSource>> {
        let found: Found = found.extract().map_err(Raised::new)?;
        Ok(Arc::new(Self { spaces: Spaces::from_json(serde_json::from_str(&found.spaces)?)?, found }))
    }

    fn link(
        &self,
        supply: &Supply,
        request: &Request,
        labels: &[String],
    ) -> PyResult<(Box<dyn Link>, usize)> {
        let reader = Python::attach(|py| Reader::new(py, self.spaces.clone(), labels))?;
        let (make, count) = match supply {
            Supply::Vector { env, count, autoreset } => {
                let env = Python::attach(|py| env.clone_ref(py));
                return Ok((Box::new(Vector::new(env, *count, autoreset, reader)), *count));
            }
            Supply::Single { lend } => (lend, 1),
            Supply::Made { make, step_seconds, busy_share } => {
                let paying = workers_that_pay(request, *step_seconds, *busy_share);
                if let Some(workers) = self.workers(make, request, labels, paying)? {
                    return Ok((Box::new(workers), request.count));
                }
                (make, request.count)
            }
        };
        Ok((Box::new(Python::attach(|py| Local::new(make.bind(py), count, reader))?), count))
    }

    /// Those asked for, or else the number `paying`. `None` where the environments stay in this process.
    fn workers(
        &self,
        make: &Py<PyAny>,
        request: &Request,
        labels: &[String],
        paying: usize,
    ) -> PyResult<Option<Workers>> {
        let processes = request.workers.unwrap_or(paying).min(request.count);
        if processes == 0 {
            return Ok(None);
        }
        let may_stay = |error: &PyErr| {
            request.workers.is_none() && Python::attach(|py| error.is_instance_of::<PyException>(py))
        };
        match Workers::new(make, &self.spaces, labels, request.count, processes) {
            // Any fault of the environment's own comes again in this process.
            Err(error) if may_stay(&error) => {
                auxrl::note(&format!(
                    "The environments stay in this process, as another cannot make them: {error}"
                ));
                Ok(None)
            }
            started => started.map(Some),
        }
    }
}

fn workers_that_pay(request: &Request, step_seconds: f64, busy_share: f64) -> usize {
    let pays = request.count as f64 * step_seconds > WORTHWHILE[0]
        && request.frames as f64 * step_seconds > WORTHWHILE[1];
    match (request.cores * busy_share.recip().clamp(1.0, CROWDING) as usize).min(request.count) {
        processes @ 2.. if pays => processes,
        _ => 0,
    }
}

impl EnvSource for Source {
    fn name(&self) -> String {
        self.found.name.clone()
    }

    fn spec(&self) -> EnvSpec {
        self.spaces.spec()
    }

    fn spaces(&self) -> serde_json::Value {
        serde_json::to_value(&self.spaces).expect("spaces are plain data")
    }

    fn defaults(&self) -> Result<Layer> {
        let mut settings = vec![("preset", "gymnasium".to_owned())];
        if let ObservationSpace::Symbolic(_) = self.spec().observation {
            // Its steps cost far more than ours, so it gets the settings that need the fewest.
            let level = self.found.name.rsplit(':').next().and_then(|id| Level::find(id).ok());
            let frames = level.map_or(1_000_000, |level| level.frames / 3);
            settings = vec![
                ("preset", "reward-only".into()),
                ("frames", frames.to_string()),
                ("eval_episodes", "20".into()),
            ];
            settings.extend(self.found.has_one_mission.then(|| ("embedding_lr_scale", "0".into())));
        }
        if let Supply::Vector { count, .. } = self.found.training {
            let steps = (1024 / count).clamp(32, 256);
            settings.extend(
                [("envs", count), ("steps", steps), ("episode_cap", 0)]
                    .map(|(key, size)| (key, size.to_string())),
            );
        }
        let mut layer = Layer::default();
        settings.into_iter().try_for_each(|(key, text)| layer.insert(key, text)).map(|()| layer)
    }

    fn open(&self, request: &Request) -> Result<Box<dyn VecEnv>> {
        let supply =
            self.found.scoring.as_ref().filter(|_| request.is_for_scoring).unwrap_or(&self.found.training);
        let labels: Vec<String> = request.labels.iter().map(|&label| label.into()).collect();
        let (link, count) = self
            .link(supply, request, &labels)
            .map_err(Raised::new)
            .context("cannot make the environments")?;
        Ok(Box::new(Bridge::new(link, self.spec(), labels, count)))
    }
}

pub fn load_gym(id: &str) -> Result<Arc<dyn EnvSource>> {
    Python::attach(|py| {
        let found = py.import("auxrl._sources").and_then(|sources| sources.call_method1("from_id", (id,)));
        Source::of(&found.map_err(Raised::new)?)
    })
}
