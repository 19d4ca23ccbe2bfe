//! Reads what `reset` and `step` return.

use std::collections::BTreeSet;

use auxrl::Value;
use pyo3::prelude::*;
use serde::{Deserialize, Serialize};

use super::Seen;
use crate::errors::refuse;
use crate::infos::{Key, add_keys};
use crate::spaces::{Encoded, Encoder, Spaces};
use crate::values::value;

/// What has been noticed on the way, for messages.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Findings {
    /// The keys that `info` has had, for as long as a label was awaited.
    pub keys: BTreeSet<String>,
    /// A note on the first observation that was outside its bounds.
    pub stray: Option<String>,
}

pub struct Reader {
    pub spaces: Spaces,
    encoder: Encoder,
    /// The labels wanted, and then `is_success`.
    pub names: Vec<String>,
    wanted: Vec<Key>,
    /// For each label, whether it has yet to arrive.
    awaited: Vec<bool>,
    pub findings: Findings,
}

impl Reader {
    pub fn new(py: Python, spaces: Spaces, labels: &[String]) -> PyResult<Self> {
        let names: Vec<String> = labels.iter().cloned().chain(["is_success".into()]).collect();
        Ok(Self {
            encoder: Encoder::new(py, &spaces.observation)?,
            spaces,
            wanted: names.iter().map(|name| Key::new(py, name)).collect(),
            names,
            awaited: vec![true; labels.len()],
            findings: Findings::default(),
        })
    }

    pub fn read_one(
        &mut self,
        observation: &Bound<PyAny>,
        info: &Bound<PyAny>,
        seen: &mut Seen,
    ) -> PyResult<()> {
        self.read_observations(observation, false, &mut [&mut seen.observation])?;
        seen.labels.clear();
        for key in &self.wanted {
            seen.labels.push(key.get(info)?.as_ref().map(value));
        }
        self.note_keys(info, std::slice::from_ref(&seen.labels))
    }

    pub fn read_observations(
        &mut self,
        whole: &Bound<PyAny>,
        is_batch: bool,
        into: &mut [&mut Encoded],
    ) -> PyResult<()> {
        self.encoder.read(whole, is_batch, into, &mut self.findings.stray)
    }

    /// For each of a vector environment's environments, its labels.
    pub fn labels_of_each(
        &mut self,
        infos: &Bound<PyAny>,
        count: usize,
    ) -> PyResult<Vec<Vec<Option<Value>>>> {
        let mut each = vec![Vec::with_capacity(self.wanted.len()); count];
        for key in &self.wanted {
            let values = key.column(infos, count)?;
            each.iter_mut().zip(values).for_each(|(labels, value)| labels.push(value));
        }
        self.note_keys(infos, &each).map(|()| each)
    }

    fn note_keys(&mut self, infos: &Bound<PyAny>, each: &[Vec<Option<Value>>]) -> PyResult<()> {
        if self.awaited.contains(&true) {
            add_keys(infos, &mut self.findings.keys)?;
            for (label, awaited) in self.awaited.iter_mut().enumerate() {
                *awaited &= each.iter().all(|labels| labels[label].is_none());
            }
        }
        Ok(())
    }
}

/// The parts of what `reset` or `step` returned.
pub fn unpack<'py, const N: usize>(returned: Bound<'py, PyAny>) -> PyResult<[Bound<'py, PyAny>; N]> {
    returned.extract().map_err(|_| {
        refuse(match N {
            2 => "`reset` must return (observation, info)",
            _ => "`step` must return (observation, reward, terminated, truncated, info)",
        })
    })
}
