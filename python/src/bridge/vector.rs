//! The user's own vector environment, in any of Gymnasium's autoreset modes.

use auxrl::Step;
use auxrl::core::Control;
use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::IntoPyDict;

use super::reader::{Findings, unpack};
use super::{Link, Reader, Seen, small_seed};
use crate::errors::refuse;
use crate::infos::final_entries;
use crate::values::{floats, mask, sized};

#[derive(Clone, Copy, PartialEq)]
enum Autoreset {
    NextStep,
    SameStep,
    Disabled,
}

pub struct Vector {
    env: Py<PyAny>,
    autoreset: Autoreset,
    reader: Reader,
    /// What the last call returned. After an episode's last step, that may already be of the next.
    latest: Vec<Seen>,
    /// The environments whose episodes have ended, and have not been moved on from.
    ended: Vec<bool>,
    /// Gives the environment its own way of batching labels back.
    restore: Py<PyAny>,
}

impl Vector {
    /// `autoreset` is the value of Gymnasium's `AutoresetMode`, and `functions` are the label functions by name.
    pub fn new(
        env: &Bound<PyAny>,
        count: usize,
        autoreset: &str,
        functions: &Py<PyAny>,
        reader: Reader,
    ) -> PyResult<Self> {
        let autoreset = match autoreset {
            "SameStep" => Autoreset::SameStep,
            "Disabled" => Autoreset::Disabled,
            _ => Autoreset::NextStep,
        };
        let restore = env
            .py()
            .import("auxrl._vectors")?
            .call_method1("keep_labels", (env, &reader.names, functions))?;
        Ok(Self {
            env: env.clone().unbind(),
            autoreset,
            reader,
            latest: vec![Seen::default(); count],
            ended: vec![false; count],
            restore: restore.unbind(),
        })
    }

    fn read(&mut self, observations: &Bound<PyAny>, infos: &Bound<PyAny>) -> PyResult<()> {
        let labels = self.reader.labels_of_each(infos, self.latest.len())?;
        self.latest.iter_mut().zip(labels).for_each(|(latest, labels)| latest.labels = labels);
        let mut into: Vec<_> = self.latest.iter_mut().map(|latest| &mut latest.observation).collect();
        self.reader.read_observations(observations, true, &mut into)
    }

    /// Resets those that have ended, unless the environment does so itself.
    fn move_on(&mut self, py: Python) -> PyResult<()> {
        if self.autoreset == Autoreset::Disabled && self.ended.contains(&true) {
            let options = [("reset_mask", PyArray1::from_slice(py, &self.ended))].into_py_dict(py)?;
            let keywords = [("options", options)].into_py_dict(py)?;
            let [observations, infos] =
                unpack(self.env.bind(py).call_method("reset", (), Some(&keywords))?)?;
            self.read(&observations, &infos)?;
        }
        self.ended.fill(false);
        Ok(())
    }

    /// Gives those that have ended their last observations and labels.
    fn read_final(&mut self, infos: &Bound<PyAny>, seen: &mut [Seen]) -> PyResult<()> {
        let part = |key: &str| {
            final_entries(infos, key)?
                .ok_or_else(|| refuse(format!("an episode ended without `{key}` in `info`")))
        };
        let observations = part("final_obs")?;
        let infos = part("final_info")?;
        let labels = self.reader.labels_of_each(&infos, seen.len())?;
        for (env, labels) in labels.into_iter().enumerate().filter(|&(env, _)| self.ended[env]) {
            self.reader.read_observations(
                &observations.get_item(env)?,
                false,
                &mut [&mut seen[env].observation],
            )?;
            seen[env].labels = labels;
        }
        Ok(())
    }
}

impl Link for Vector {
    fn control(&self) -> Control {
        Control::Lockstep { autoreset_step: self.autoreset == Autoreset::NextStep }
    }

    fn reset(&mut self, starts: &[(usize, u64)], seen: &mut [Seen]) -> PyResult<()> {
        Python::attach(|py| {
            let seed = [("seed", small_seed(starts[0].1))].into_py_dict(py)?;
            let [observations, infos] = unpack(self.env.bind(py).call_method("reset", (), Some(&seed))?)?;
            self.read(&observations, &infos)?;
            self.ended.fill(false);
            seen.swap_with_slice(&mut self.latest);
            Ok(())
        })
    }

    fn advance(&mut self, starts: &[(usize, u64)], seen: &mut [Seen]) -> PyResult<()> {
        if self.autoreset != Autoreset::NextStep {
            Python::attach(|py| self.move_on(py))?;
            starts.iter().for_each(|&(env, _)| std::mem::swap(&mut seen[env], &mut self.latest[env]));
        }
        Ok(())
    }

    fn step(&mut self, envs: &[usize], actions: &[f32], seen: &mut [Seen]) -> PyResult<()> {
        let count = seen.len();
        let width = self.reader.spaces.action.width();
        let mut all = vec![0.0; count * width];
        envs.iter()
            .zip(actions.chunks(width))
            .for_each(|(env, action)| all[env * width..][..width].copy_from_slice(action));
        Python::attach(|py| {
            self.move_on(py)?;
            let actions = self.reader.spaces.action.array(py, &all)?;
            let [observations, rewards, terminated, truncated, infos] =
                unpack(self.env.bind(py).call_method1("step", (actions,))?)?;
            let rewards = sized(floats(&rewards)?, count, "the array of rewards")?;
            let terminated = mask(&terminated, count, "`terminated`")?;
            let truncated = mask(&truncated, count, "`truncated`")?;
            self.read(&observations, &infos)?;
            for (env, seen) in seen.iter_mut().enumerate() {
                let step =
                    Step { reward: rewards[env], terminated: terminated[env], truncated: truncated[env] };
                self.ended[env] = step.ends_episode();
                if !(self.ended[env] && self.autoreset == Autoreset::SameStep) {
                    std::mem::swap(seen, &mut self.latest[env]);
                }
                seen.step = step;
            }
            if self.autoreset == Autoreset::SameStep && self.ended.contains(&true) {
                self.read_final(&infos, seen)?;
            }
            Ok(())
        })
    }

    fn findings(&self) -> &Findings {
        &self.reader.findings
    }
}

impl Drop for Vector {
    fn drop(&mut self) {
        Python::attach(|py| {
            self.restore.call0(py).map(drop).unwrap_or_else(|error| error.write_unraisable(py, None))
        });
    }
}
