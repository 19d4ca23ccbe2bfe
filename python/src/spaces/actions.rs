//! Turns a policy's actions into those of a Gymnasium space.

use anyhow::{Result, ensure};
use auxrl::{ActionKind, Kind};
use numpy::{PyArray1, PyArrayMethods};
use pyo3::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct Actions {
    shape: Vec<usize>,
    /// NumPy's name for it.
    dtype: String,
    #[serde(flatten)]
    range: Range,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Range {
    Choices {
        sizes: Vec<usize>,
        starts: Vec<i64>,
    },
    /// `None` is no bound.
    Numbers {
        low: Vec<Option<Limit>>,
        high: Vec<Option<Limit>>,
    },
}

/// A bound. It is kept as text, since the JSON reader can be off by a bit, and a run's spaces must stay equal.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
struct Limit(f64);

impl TryFrom<String> for Limit {
    type Error = std::num::ParseFloatError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map(Self)
    }
}

impl From<Limit> for String {
    fn from(limit: Limit) -> Self {
        limit.0.to_string()
    }
}

impl Actions {
    pub fn one_of(count: usize) -> Self {
        Self {
            shape: Vec::new(),
            dtype: "int64".into(),
            range: Range::Choices { sizes: vec![count], starts: vec![0] },
        }
    }

    /// One number, at most `bound` from 0.
    pub fn one_within(bound: f64) -> Self {
        let [low, high] = [-bound, bound].map(|limit| vec![Some(Limit(limit))]);
        Self { shape: vec![1], dtype: "float32".into(), range: Range::Numbers { low, high } }
    }

    pub fn check(&self) -> Result<()> {
        let outputs = self.kind().0;
        let most = Kind::MAX_SIZE;
        ensure!(outputs <= most, "the actions need {outputs} outputs, and the most is {most}");
        Ok(())
    }

    /// The policy's outputs, and what they stand for.
    pub fn kind(&self) -> (usize, ActionKind) {
        match &self.range {
            Range::Choices { sizes, .. } if sizes.len() == 1 => (sizes[0], ActionKind::Choice),
            Range::Choices { sizes, .. } => (sizes.iter().sum(), ActionKind::Choices(sizes.clone())),
            Range::Numbers { low, .. } => (low.len(), ActionKind::Numbers),
        }
    }

    pub fn width(&self) -> usize {
        self.shape.iter().product()
    }

    /// An array with a row for each action. From -1 to 1, a number spans its bounds.
    pub fn array<'py>(&self, py: Python<'py>, actions: &[f32]) -> PyResult<Bound<'py, PyAny>> {
        let shape = [&[actions.len() / self.width()], self.shape.as_slice()].concat();
        let array = match &self.range {
            Range::Choices { starts, .. } => {
                let choices =
                    actions.iter().zip(starts.iter().cycle()).map(|(&action, start)| start + action as i64);
                PyArray1::from_iter(py, choices).reshape(shape)?.into_any()
            }
            Range::Numbers { low, high } => {
                let numbers =
                    actions.iter().zip(low.iter().zip(high).cycle()).map(|(&action, (&low, &high))| {
                        let [low, high] = [low, high].map(|limit| limit.map(|limit| limit.0));
                        let number = match (low, high) {
                            // In halves, as the distance between the largest bounds overflows.
                            (Some(low), Some(high)) => {
                                low + (high / 2.0 - low / 2.0) * (f64::from(action) + 1.0)
                            }
                            (Some(bound), None) => bound + 1.0 + f64::from(action),
                            (None, Some(bound)) => bound - 1.0 + f64::from(action),
                            (None, None) => action.into(),
                        };
                        number.max(low.unwrap_or(f64::MIN)).min(high.unwrap_or(f64::MAX))
                    });
                PyArray1::from_iter(py, numbers).reshape(shape)?.into_any()
            }
        };
        array.call_method1(pyo3::intern!(py, "astype"), (&self.dtype,))
    }

    /// Each action by itself. That of a `Discrete` space is an `int`.
    pub fn each<'py>(&self, py: Python<'py>, actions: &[f32]) -> PyResult<Vec<Bound<'py, PyAny>>> {
        if let (Range::Choices { starts, .. }, []) = (&self.range, self.shape.as_slice()) {
            return actions
                .iter()
                .map(|&action| Ok((starts[0] + action as i64).into_pyobject(py)?.into_any()))
                .collect();
        }
        let array = self.array(py, actions)?;
        // Indexing so keeps an action of no dimensions an array.
        (0..actions.len() / self.width()).map(|row| array.get_item((row, py.Ellipsis()))).collect()
    }
}
