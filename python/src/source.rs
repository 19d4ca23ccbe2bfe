//! What `auxrl._sources` has found out about an environment, as an [`EnvSource`].

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Once, Weak};

use anyhow::{Context, Result, ensure};
use auxrl::core::{Layout, VecEnv};
use auxrl::envs::Level;
use auxrl::source::{EnvSource, Identity, Reading, Request};
use auxrl::{Algo, Config, EnvSpec, Layer, ObservationSpace, seeds};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;

use crate::bridge::{Bridge, Connection, Link, Local, Reader, Vector, Workers};
use crate::errors::Raised;
use crate::layouts::layouts_in;
use crate::spaces::Spaces;

/// Workers pay once a step of all the environments takes this many seconds, and all their steps this many.
const WORTHWHILE: [f64; 2] = [4e-4, 3.0];
/// The most workers for each core, where environments mostly wait.
const CROWDING: f64 = 8.0;

/// By the name of each label.
type Shapes = Mutex<HashMap<String, Vec<usize>>>;

#[derive(FromPyObject)]
struct Found {
    name: String,
    identity: Vec<(String, String)>,
    probed: Probed,
    training: Supply,
    scoring: Option<Supply>,
    repeats_elsewhere: Py<PyAny>,
    function_names: Vec<String>,
    /// Gives the label functions that these labels need.
    functions_for: Py<PyAny>,
    /// Gives a generator of `info`s that may hold these labels.
    sample_infos: Py<PyAny>,
}

#[derive(FromPyObject)]
struct Probed {
    spaces: Py<PyAny>,
    has_one_mission: bool,
    notes: Vec<String>,
}

#[derive(FromPyObject)]
enum Supply {
    /// With `is_shared`, the environments that are made in one process are really one.
    Made {
        make: Py<PyAny>,
        step_seconds: f64,
        busy_share: f64,
        is_shared: bool,
    },
    Vector {
        env: Py<PyAny>,
        count: usize,
        autoreset: String,
    },
    Single {
        lend: Py<PyAny>,
    },
}

pub struct Source {
    found: Arc<Found>,
    /// Those of the labels that have been looked for. Every run of a sweep asks for them.
    shapes: Arc<Shapes>,
    spaces: Spaces,
    explanation: Vec<String>,
    /// Training's environments, while they are open.
    training: Mutex<Weak<Connection>>,
    scores_in_training_envs: AtomicBool,
    /// For the note on an observation outside its bounds.
    stray_note: Arc<Once>,
}

impl Source {
    pub fn of(found: &Bound<PyAny>) -> Result<Arc<dyn EnvSource>> {
        Self::read(Arc::new(found.extract().map_err(Raised::new)?), Arc::default(), &Reading::default())
    }

    fn read(found: Arc<Found>, shapes: Arc<Shapes>, reading: &Reading) -> Result<Arc<dyn EnvSource>> {
        reading.stored.iter().try_for_each(Spaces::check_stored)?;
        let overrides = |config: &Config| {
            let Config { observation, action_range, time_limit, algo, .. } = config;
            let needs_bounds = *algo == Algo::Rdpg;
            serde_json::json!({"observation": observation, "action_range": action_range, "time_limit": time_limit, "needs_bounds": needs_bounds})
        };
        let arguments = (
            reading.stored.as_ref().map(ToString::to_string),
            reading.config.map(|config| overrides(config).to_string()),
        );
        let read = |py: Python| -> PyResult<(String, Vec<String>)> {
            let json = found.probed.spaces.call_method1(py, "read", arguments)?;
            let explanation = py.import("auxrl._explanation")?.call_method1("explain", (&json,))?;
            Ok((json.extract(py)?, explanation.extract()?))
        };
        let (json, explanation) = Python::attach(read).map_err(Raised::new)?;
        Ok(Arc::new(Self {
            spaces: Spaces::from_json(serde_json::from_str(&json)?)?,
            found,
            shapes,
            explanation,
            training: Mutex::default(),
            scores_in_training_envs: AtomicBool::new(false),
            stray_note: Arc::new(Once::new()),
        }))
    }

    fn look_for(&self, py: Python, names: &[&str]) -> PyResult<Vec<Option<Layout>>> {
        let infos = self.found.sample_infos.bind(py).call1((names,))?;
        let layouts =
            layouts_in(py, names, infos.try_iter()?, matches!(self.found.training, Supply::Vector { .. }));
        infos.call_method0("close").and(layouts)
    }

    fn open_for_training(&self, request: &Request) -> Result<Arc<Connection>> {
        let is_shared = self.found.training.is_shared();
        ensure!(
            !is_shared || request.count <= request.workers.unwrap_or(0).max(1),
            "the function gives the same environment each time, or ones that share their state; it must make a new one. \
             If there can be only one in a process, set `envs=1`, or as many `workers` as `envs`"
        );
        let advice = if request.count > 1 { " (if only one can be open, set `envs=1`)" } else { "" };
        let connection = self.connect(&self.found.training, request).map_err(Raised::new);
        let connection = connection.with_context(|| format!("cannot make the environments{advice}"))?;
        *self.training.lock().expect("nothing panics under this lock") = Arc::downgrade(&connection);
        self.scores_in_training_envs.store(is_shared, Relaxed);
        Ok(connection)
    }

    /// Where no further environments can be open, scoring takes training's, or else makes do with one.
    fn open_for_scoring(&self, request: &Request) -> PyResult<Arc<Connection>> {
        let supply = self.found.scoring.as_ref().unwrap_or(&self.found.training);
        let refusal = match (!supply.is_shared()).then(|| self.connect(supply, request)) {
            Some(Err(error)) if is_exception(&error) => Some(error),
            Some(connection) => return connection,
            None => None,
        };
        let training = self.training.lock().expect("nothing panics under this lock").upgrade();
        let Some(training) = training.filter(|_| self.found.scoring.is_none()) else {
            return self.connect(supply, &Request { count: 1, stop: request.stop.clone(), ..*request });
        };
        let cause = refusal.map_or(String::new(), |error| format!(" ({error})"));
        auxrl::note(&format!(
            "No further environments can be open{cause}, so validation plays in training's, and ends their episodes"
        ));
        self.scores_in_training_envs.store(true, Relaxed);
        Ok(training)
    }

    fn connect(&self, supply: &Supply, request: &Request) -> PyResult<Arc<Connection>> {
        let labels: BTreeSet<&str> = request.labels.iter().copied().collect();
        let labels: Vec<String> = labels.into_iter().map(String::from).collect();
        let functions = Python::attach(|py| self.found.functions_for.call1(py, (&labels,)))?;
        let labelled =
            |make: &Py<PyAny>| Python::attach(|py| make.call_method1(py, "with_labels", (&functions,)));
        let reader = Python::attach(|py| Reader::new(py, self.spaces.clone(), &labels))?;
        let local = |make: &Py<PyAny>, count: usize, reader| {
            Python::attach(|py| Local::new(make.bind(py), &construction_seeds(request)[..count], reader))
        };
        let (link, count): (Box<dyn Link>, usize) = match supply {
            Supply::Vector { env, count, autoreset } => (
                Box::new(Python::attach(|py| {
                    Vector::new(env.bind(py), *count, autoreset, &functions, reader)
                })?),
                *count,
            ),
            Supply::Single { lend } => (Box::new(local(&labelled(lend)?, 1, reader)?), 1),
            Supply::Made { make, step_seconds, busy_share, .. } => {
                let make = &labelled(make)?;
                let paying = workers_that_pay(request, *step_seconds, *busy_share);
                match self.workers(make, request, &labels, paying)? {
                    Some(workers) => (Box::new(workers), request.count),
                    None => (Box::new(local(make, request.count, reader)?), request.count),
                }
            }
        };
        Ok(Arc::new(Connection {
            link: Mutex::new(link),
            count,
            labels: labels.into_iter().zip(0..).collect(),
        }))
    }

    /// The workers asked for, or else the number `paying`. `None` where the environments stay in this process.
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
        match Workers::new(
            make,
            &self.spaces,
            labels,
            &construction_seeds(request),
            processes,
            request.stop.clone(),
        ) {
            // Any fault of the environment's own comes again in this process.
            Err(error) if request.workers.is_none() && is_exception(&error) => {
                auxrl::note(&format!(
                    "The environments stay in this process, as another cannot make them: {error}"
                ));
                Ok(None)
            }
            started => started.map(Some),
        }
    }
}

impl Supply {
    fn is_shared(&self) -> bool {
        matches!(self, Self::Made { is_shared: true, .. })
    }
}

/// As against a request to stop.
fn is_exception(error: &PyErr) -> bool {
    Python::attach(|py| error.is_instance_of::<PyException>(py))
}

/// For each environment, what the global random generators are seeded with while it is made. Those for scoring are the
/// same in every run, as validation's episodes are.
fn construction_seeds(request: &Request) -> Vec<u32> {
    let seed = |env| match request.is_for_scoring {
        true => seeds::VALIDATION + env as u64,
        false => seeds::training_episode(request.seed, env, u64::MAX) % seeds::VALIDATION,
    };
    (0..request.count).map(|env| seed(env) as u32).collect()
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

    fn identity(&self) -> Identity {
        Identity(self.found.identity.clone())
    }

    fn repeats_elsewhere(&self) -> bool {
        Python::attach(|py| self.found.repeats_elsewhere.call0(py)?.extract(py)).unwrap_or(true)
    }

    fn read_as(&self, reading: &Reading) -> Result<Option<Arc<dyn EnvSource>>> {
        Self::read(self.found.clone(), self.shapes.clone(), reading).map(Some)
    }

    fn spec(&self) -> EnvSpec {
        self.spaces.spec()
    }

    fn spaces(&self) -> serde_json::Value {
        self.spaces.to_stored()
    }

    fn explain(&self) -> Vec<String> {
        [self.explanation.as_slice(), &self.found.probed.notes].concat()
    }

    fn label_layouts(&self, names: &[&str]) -> Result<Vec<Layout>> {
        let mut shapes = self.shapes.lock().expect("nothing panics under this lock");
        let unknown: Vec<&str> = names.iter().copied().filter(|&name| !shapes.contains_key(name)).collect();
        if !unknown.is_empty() {
            let layouts = Python::attach(|py| self.look_for(py, &unknown)).map_err(Raised::new)?;
            shapes.extend(
                unknown
                    .into_iter()
                    .zip(layouts)
                    .map(|(name, layout)| (name.into(), layout.unwrap_or_default().shape)),
            );
        }
        Ok(names.iter().map(|&name| Layout::of_shape(&shapes[name])).collect())
    }

    fn label_functions(&self) -> Vec<String> {
        self.found.function_names.clone()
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
            settings.extend(self.found.probed.has_one_mission.then(|| ("embedding_lr_scale", "0".into())));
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
        let connection = match request.is_for_scoring {
            true => {
                self.open_for_scoring(request).map_err(Raised::new).context("cannot make the environments")?
            }
            false => self.open_for_training(request)?,
        };
        Ok(Box::new(Bridge::new(connection, self.spec(), request.stop.clone(), self.stray_note.clone())))
    }

    fn scores_in_training_envs(&self) -> bool {
        self.scores_in_training_envs.load(Relaxed)
    }
}

pub fn load_gym(id: &str) -> Result<Arc<dyn EnvSource>> {
    Python::attach(|py| {
        let found = py.import("auxrl._sources").and_then(|sources| sources.call_method1("from_id", (id,)));
        Source::of(&found.map_err(Raised::new)?)
    })
}
