//! Training, scoring and the command.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::Result;
use auxrl::{Config, Experiment, Interrupted, Layer};
use pyo3::prelude::*;

use crate::errors::to_python;
use crate::source::Source;

const POLL: Duration = Duration::from_millis(50);

/// A request to stop, which Python's signal handlers can make.
#[pyclass(frozen)]
#[derive(Default)]
pub struct Stop(Arc<AtomicBool>);

#[pymethods]
impl Stop {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn set(&self) {
        self.0.store(true, Relaxed);
    }
}

/// On built-in levels by their ids, or on what `auxrl._sources` has found.
fn experiment(env: &Bound<PyAny>) -> Result<Experiment<'static>> {
    match env.extract::<String>() {
        Ok(ids) => Experiment::level(&ids),
        Err(_) => Source::of(env).map(Experiment::hosted),
    }
}

/// Works without Python's lock. Python's environments run on this thread, and notice Ctrl-C themselves. For the
/// built-in levels this thread watches for it, and the work stops at the next chance.
fn work_on<R: Send>(
    env: &Bound<PyAny>,
    Stop(stop): &Stop,
    work: impl FnOnce(&Experiment) -> Result<R> + Send,
) -> PyResult<R> {
    let experiment = experiment(env).map_err(to_python)?.stop_on(stop.clone());
    env.py().detach(|| {
        if experiment.is_external() {
            let note_stop = |error: &anyhow::Error| {
                if error.is::<Interrupted>() {
                    auxrl::note(&error.to_string());
                }
            };
            return work(&experiment).inspect_err(note_stop).map_err(to_python);
        }
        std::thread::scope(|scope| {
            let (is_working, done) = mpsc::channel::<()>();
            let mut signalled = Ok(());
            let worker = scope.spawn(|| {
                let _is_working = is_working;
                work(&experiment)
            });
            while done.recv_timeout(POLL) == Err(mpsc::RecvTimeoutError::Timeout) && signalled.is_ok() {
                signalled =
                    Python::attach(|py| py.check_signals()).inspect_err(|_| stop.store(true, Relaxed));
            }
            let result = worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            if let (Err(_), Err(stopped)) = (&signalled, &result) {
                auxrl::note(&format!("{stopped:#}"));
            }
            signalled.and(result.map_err(to_python))
        })
    })
}

fn layer(settings: Vec<(String, String)>, file: Option<PathBuf>) -> Result<Layer> {
    let mut layer = Layer::default();
    settings.into_iter().try_for_each(|(key, text)| layer.insert(&key, text))?;
    layer.over_file(file.as_deref())
}

/// The `env` that a run, or else a file and these settings, name.
#[pyfunction]
pub fn stored_env(
    settings: Vec<(String, String)>,
    file: Option<PathBuf>,
    run: Option<PathBuf>,
) -> PyResult<String> {
    let config = run.map_or_else(|| layer(settings, file)?.into_config(), Config::of_run);
    Ok(config.map_err(to_python)?.env)
}

/// Gives the run's directory.
#[pyfunction]
pub fn train(
    env: &Bound<PyAny>,
    settings: Vec<(String, String)>,
    file: Option<PathBuf>,
    resume: Option<PathBuf>,
    stop: &Stop,
) -> PyResult<PathBuf> {
    work_on(env, stop, |experiment| {
        let settings = layer(settings, file)?;
        let summary = match resume {
            Some(directory) => experiment.resume_with(&directory, Config::of_resumed(&directory, &settings)?),
            // The environment given wins over one that a preset, a file or `init` names.
            None => experiment.train(&Config { env: String::new(), ..experiment.config(settings)? }),
        };
        Ok(summary?.directory)
    })
}

/// Gives what `auxrl eval --json` prints.
#[pyfunction]
pub fn evaluate(
    env: &Bound<PyAny>,
    directory: PathBuf,
    episodes: Option<u64>,
    seed: Option<u64>,
    threads: Option<usize>,
) -> PyResult<String> {
    work_on(env, &Stop::default(), |experiment| {
        let seeds = experiment.scoring_seeds(seed, episodes);
        let scores = experiment.evaluate(&directory, seeds, threads)?;
        Ok(scores.to_json(Config::of_run(&directory)?.is_oracle()).to_string())
    })
}

#[pyfunction]
pub fn main(py: Python, arguments: Vec<OsString>) -> u8 {
    let status = py.detach(|| auxrl::cli::main(arguments));
    // The command has already dealt with any signal that Python has yet to raise.
    py.check_signals().ok();
    status
}
