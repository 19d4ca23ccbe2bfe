//! The built-in levels, many at a time, under `auxrl.make_vec`.

use std::sync::Mutex;

use auxrl::aux::find_label;
use auxrl::envs::{ControlTask, GridEnv, Level};
use auxrl::{Env, Kind, LabelSpec, Step};
use numpy::{PyArray1, PyArrayMethods};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::errors::refuse;
use crate::values::{floats, mask, sized};

const MAX_ENVS: usize = 1_000_000;
/// The fewest environments that are worth another thread.
const PIECE: usize = 512;

/// Raises an error that suggests other ids, unless this is a built-in level's.
#[pyfunction]
pub fn check_level(id: &str) -> PyResult<()> {
    Level::find(id).map(drop).map_err(refuse)
}

#[pyfunction]
pub fn is_control_task(id: &str) -> bool {
    ControlTask::find(id).is_some()
}

/// This process's threads. A forked child has none of its parent's, and would wait for them for ever. Python's lock keeps
/// a fork from falling inside this.
fn pool(_: Python) -> PyResult<&'static ThreadPool> {
    static POOL: Mutex<Option<(u32, &ThreadPool)>> = Mutex::new(None);
    let mut known = POOL.lock().expect("nothing panics under this lock");
    let process = std::process::id();
    if let Some((_, pool)) = known.filter(|(owner, _)| *owner == process) {
        return Ok(pool);
    }
    let pool = Box::leak(Box::new(ThreadPoolBuilder::new().build().map_err(refuse)?));
    Ok(known.insert((process, pool)).1)
}

struct Slot {
    env: GridEnv,
    step: Step,
    /// `None` once it is out of date.
    mission: Option<Py<PyString>>,
}

impl Slot {
    fn reset(&mut self, seed: Option<u64>) {
        match seed {
            Some(seed) => self.env.reset(seed),
            None => self.env.reset_unseeded(),
        }
        self.step = Step::default();
    }
}

#[pyclass]
pub struct Levels {
    /// Python wants a class that threads can share.
    slots: Mutex<Vec<Slot>>,
    labels: Vec<LabelSpec>,
    #[pyo3(get)]
    actions: usize,
}

type Dict<'py> = Bound<'py, PyDict>;
type Array<'py, T> = Bound<'py, PyArray1<T>>;
type Stepped<'py> = (Dict<'py>, Array<'py, f64>, Array<'py, bool>, Array<'py, bool>, Dict<'py>);

#[pymethods]
impl Levels {
    #[new]
    fn new(id: &str, count: i64, labels: Vec<String>) -> PyResult<Self> {
        if !(1..=MAX_ENVS as i64).contains(&count) {
            return Err(refuse(format!("num_envs is {count}; it must be from 1 to {MAX_ENVS}")));
        }
        let mut env = GridEnv::new(Level::find(id).map_err(refuse)?);
        let spec = env.spec();
        let find = |name: &String| find_label(name.trim(), &spec.labels).cloned().map_err(refuse);
        let labels: Vec<LabelSpec> = labels.iter().map(find).collect::<PyResult<_>>()?;
        env.want_labels(&labels.iter().map(|label| label.name.as_str()).collect::<Vec<_>>());
        let slot = |_| Slot { env: env.clone(), step: Step::default(), mission: None };
        Ok(Self { slots: Mutex::new((0..count).map(slot).collect()), labels, actions: spec.actions })
    }

    /// Resets those in `which`. One without a seed goes on with its random numbers.
    fn reset<'py>(
        &mut self,
        seeds: Vec<Option<u64>>,
        which: &Bound<'py, PyAny>,
    ) -> PyResult<(Dict<'py>, Dict<'py>)> {
        let py = which.py();
        let count = self.slots().len();
        let seeds = sized(seeds, count, "the list of seeds")?;
        let which = mask(which, count, "`reset_mask`")?;
        self.slots()
            .iter_mut()
            .zip(&which)
            .filter(|(_, which)| **which)
            .for_each(|(slot, _)| slot.mission = None);
        self.work(py, |env, slot| {
            if which[env] {
                slot.reset(seeds[env]);
            }
        })
    }

    /// Resets those that have ended, in place of a step, if it `may_reset`.
    fn step<'py>(&mut self, actions: &Bound<'py, PyAny>, may_reset: bool) -> PyResult<Stepped<'py>> {
        let py = actions.py();
        let actions = sized(floats(actions)?, self.slots().len(), "the array of actions")?;
        if let Some(action) = actions.iter().find(|&&action| !Kind::Multiclass(self.actions).admits(action)) {
            return Err(refuse(format!("the action {action} is not a whole number below {}", self.actions)));
        }
        for (env, slot) in self.slots().iter_mut().enumerate().filter(|(_, slot)| slot.step.ends_episode()) {
            if !may_reset {
                return Err(refuse(format!(
                    "the episode of environment {env} has ended; reset it with `reset_mask`"
                )));
            }
            slot.mission = None;
        }
        let (observations, infos) = self.work(py, |env, slot| match slot.step.ends_episode() {
            true => slot.reset(None),
            false => slot.step = slot.env.step(actions[env] as usize),
        })?;
        let slots = self.slots();
        let steps = || slots.iter().map(|slot| slot.step);
        let rewards = PyArray1::from_iter(py, steps().map(|step| f64::from(step.reward)));
        let terminated = PyArray1::from_iter(py, steps().map(|step| step.terminated));
        Ok((
            observations,
            rewards,
            terminated,
            PyArray1::from_iter(py, steps().map(|step| step.truncated)),
            infos,
        ))
    }
}

impl Levels {
    fn slots(&mut self) -> &mut [Slot] {
        self.slots.get_mut().expect("it is never locked")
    }

    /// Does something to each environment, without Python's lock. Gives the observations and the `info` that follow.
    fn work<'py>(
        &mut self,
        py: Python<'py>,
        act: impl Fn(usize, &mut Slot) + Sync,
    ) -> PyResult<(Dict<'py>, Dict<'py>)> {
        let slots = self.slots.get_mut().expect("it is never locked");
        let labels = &self.labels;
        let count = slots.len();
        let width = labels.len().max(1);
        let mut images = vec![[[[0; 3]; 7]; 7]; count];
        let mut values = vec![None; count * width];
        let visit = |(env, ((slot, image), values)): (usize, ((&mut Slot, &mut _), &mut [Option<f32>]))| {
            act(env, slot);
            *image = slot.env.image();
            values
                .iter_mut()
                .zip(labels)
                .for_each(|(value, label)| *value = slot.env.label(&label.name).number());
        };
        if count < 2 * PIECE {
            py.detach(|| {
                slots.iter_mut().zip(&mut images).zip(values.chunks_mut(width)).enumerate().for_each(visit)
            });
        } else {
            let pool = pool(py)?;
            let each = slots.par_iter_mut().zip(&mut images).zip(values.par_chunks_mut(width));
            py.detach(|| pool.install(|| each.enumerate().with_min_len(PIECE).for_each(visit)));
        }
        let observations = PyDict::new(py);
        let infos = PyDict::new(py);
        let directions = PyArray1::from_iter(py, slots.iter().map(|slot| i64::from(slot.env.direction())));
        observations.set_item(intern!(py, "direction"), directions)?;
        let images = PyArray1::from_vec(py, images.into_flattened().into_flattened().into_flattened());
        observations.set_item(intern!(py, "image"), images.reshape([count, 7, 7, 3])?)?;
        let missions = slots.iter_mut().map(|Slot { env, mission, .. }| {
            &*mission.get_or_insert_with(|| PyString::new(py, &env.mission_text()).unbind())
        });
        observations.set_item(intern!(py, "mission"), PyTuple::new(py, missions)?)?;
        for (index, LabelSpec { name, kind, .. }) in labels.iter().enumerate() {
            let own = values[index..].iter().step_by(width);
            let numbers = own.clone().map(|value| value.unwrap_or(0.0));
            let array = match kind {
                Kind::Binary => PyArray1::from_iter(py, numbers.map(|number| number != 0.0)).into_any(),
                Kind::Multiclass(_) => {
                    PyArray1::from_iter(py, numbers.map(|number| number as i64)).into_any()
                }
                _ => PyArray1::from_iter(py, numbers).into_any(),
            };
            infos.set_item(name, array)?;
            infos.set_item(format!("_{name}"), PyArray1::from_iter(py, own.map(Option::is_some)))?;
        }
        Ok((observations, infos))
    }
}
