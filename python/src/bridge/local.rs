//! Single environments in this process.

use std::collections::HashSet;

use auxrl::Step;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::IntoPyDict;

use super::reader::{Findings, unpack};
use super::{Link, Reader, Seen, small_seed};
use crate::errors::refuse;
use crate::values::value;

pub struct Local {
    envs: Vec<Py<PyAny>>,
    reader: Reader,
}

impl Local {
    /// Makes an environment from each of the `seeds`.
    pub fn new(make: &Bound<PyAny>, seeds: &[u32], reader: Reader) -> PyResult<Self> {
        let mut local = Self { envs: Vec::new(), reader };
        let mut innermost = HashSet::new();
        for seed in seeds {
            let env = make.call1((seed,))?;
            if !innermost.insert(env.getattr("unwrapped")?.as_ptr()) {
                return Err(refuse(
                    "the function gives the same environment each time; it must make a new one",
                ));
            }
            local.envs.push(env.unbind());
        }
        Ok(local)
    }
}

impl Link for Local {
    fn reset(&mut self, starts: &[(usize, u64)], seen: &mut [Seen]) -> PyResult<()> {
        Python::attach(|py| {
            starts.iter().try_for_each(|&(env, seed)| {
                let seed = [(intern!(py, "seed"), small_seed(seed))].into_py_dict(py)?;
                let [observation, info] =
                    unpack(self.envs[env].bind(py).call_method(intern!(py, "reset"), (), Some(&seed))?)?;
                self.reader.read_one(&observation, &info, &mut seen[env])
            })
        })
    }

    fn step(&mut self, envs: &[usize], actions: &[f32], seen: &mut [Seen]) -> PyResult<()> {
        Python::attach(|py| {
            envs.iter().zip(self.reader.spaces.action.each(py, actions)?).try_for_each(|(&env, action)| {
                let [observation, reward, terminated, truncated, info] =
                    unpack(self.envs[env].bind(py).call_method1(intern!(py, "step"), (action,))?)?;
                let reward = value(&reward)
                    .number()
                    .ok_or_else(|| refuse(format!("the reward {reward:?} is not a number")))?;
                seen[env].step =
                    Step { reward, terminated: terminated.is_truthy()?, truncated: truncated.is_truthy()? };
                self.reader.read_one(&observation, &info, &mut seen[env])
            })
        })
    }

    fn findings(&self) -> &Findings {
        &self.reader.findings
    }
}

impl Drop for Local {
    fn drop(&mut self) {
        Python::attach(|py| {
            for env in self.envs.drain(..) {
                if let Err(error) = env.call_method0(py, "close") {
                    error.write_unraisable(py, Some(env.bind(py)));
                }
            }
        });
    }
}
