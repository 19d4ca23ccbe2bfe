//! Single environments in this process.

use std::collections::BTreeSet;

use auxrl::Step;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::IntoPyDict;

use super::reader::unpack;
use super::{Link, Reader, Seen, small_seed};
use crate::errors::refuse;
use crate::values::value;

pub struct Local {
    envs: Vec<Py<PyAny>>,
    reader: Reader,
}

impl Local {
    pub fn new(make: &Bound<PyAny>, count: usize, reader: Reader) -> PyResult<Self> {
        let mut local = Self { envs: Vec::new(), reader };
        for _ in 0..count {
            let env = make.call0()?;
            if local.envs.first().is_some_and(|first| first.is(&env)) {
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

    fn keys(&self) -> &BTreeSet<String> {
        &self.reader.keys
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
