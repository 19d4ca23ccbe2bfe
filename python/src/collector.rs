//! The collector and its batches, on NumPy arrays.

use std::collections::{BTreeSet, HashMap};

use auxrl::Value;
use auxrl::aux::ndarray::{ArrayView2, Axis};
use auxrl::aux::{self, HeadSpecs, LabelSource, Predictions, Timing};
use auxrl::burn::tensor::{Device, Tensor};
use auxrl::core::names::suggest;
use auxrl::nn::Matrix;
use numpy::{PyArray1, ToPyArray};
use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::errors::refuse;
use crate::values::{add_keys, column, final_entries, floats, have_ended, mask, sized, with_numbers};

/// The most numbers in a rollout's labels and predictions.
const MAX_NUMBERS: usize = 1 << 31;

/// Reads heads from a string with commas between them, or from a list.
pub fn heads(aux: &Bound<PyAny>) -> PyResult<HeadSpecs> {
    head_texts(aux)?.join(",").parse().map_err(refuse)
}

fn head_texts(aux: &Bound<PyAny>) -> PyResult<Vec<String>> {
    if aux.is_instance_of::<PyString>() { Ok(vec![aux.extract()?]) } else { aux.extract() }
}

/// The heads' outputs for this many rows, side by side.
pub fn outputs(array: &Bound<PyAny>, rows: usize, specs: &HeadSpecs) -> PyResult<Tensor<2>> {
    let numbers = sized(floats(array)?, rows * specs.outputs(), "the array of predictions")?;
    Ok(Matrix::new(numbers, rows, specs.outputs()).into_tensor(&Device::flex()))
}

/// Gathers labels and predictions step by step, for all environments at once.
#[pyclass(module = "auxrl")]
pub struct ExtraInfoCollector {
    collector: aux::ExtraInfoCollector,
    /// The heads as they were given, for pickling.
    aux: Vec<String>,
    specs: HeadSpecs,
    steps: usize,
    envs: usize,
}

struct Infos<'a, 'py> {
    infos: &'a Bound<'py, PyAny>,
    columns: HashMap<&'a str, Vec<Option<Value>>>,
}

impl LabelSource for Infos<'_, '_> {
    fn environments(&self, name: &str) -> Option<usize> {
        self.columns.get(name).map(Vec::len)
    }

    fn get(&self, name: &str, env: usize) -> Option<Value> {
        self.columns[name][env].clone()
    }

    fn names(&self) -> Vec<String> {
        let mut keys = BTreeSet::new();
        add_keys(self.infos, &mut keys).ok();
        keys.into_iter().collect()
    }
}

impl<'a, 'py> Infos<'a, 'py> {
    /// Reads the labels of the heads that are held to what comes `after` a step, or of the others.
    fn read(
        infos: &'a Bound<'py, PyAny>,
        (specs, envs): (&'a HeadSpecs, usize),
        after: bool,
        skip: Option<&Bound<PyAny>>,
    ) -> PyResult<Self> {
        let skip = skip.map_or(Ok(Vec::new()), |skip| mask(skip, envs, "`skip`"))?;
        let last = if after { final_entries(infos, "final_info")? } else { None };
        let mut columns = HashMap::new();
        for head in specs.iter().filter(|head| (head.timing != Timing::Now) == after) {
            let mut values = column(infos, &head.name, envs)?;
            if let Some(last) = &last {
                let ended = have_ended(infos, envs)?;
                let last = column(last, &head.name, envs)?.into_iter().enumerate();
                last.filter(|&(env, _)| ended[env]).for_each(|(env, value)| values[env] = value);
            }
            for (value, _) in values.iter_mut().zip(&skip).filter(|(_, skip)| **skip) {
                *value = value.take().map(|_| Value::Missing);
            }
            columns.insert(head.name.as_str(), values);
        }
        Ok(Self { infos, columns })
    }
}

#[pymethods]
impl ExtraInfoCollector {
    #[new]
    #[pyo3(signature = (aux, steps, envs, *, seed = 0, patience = 0))]
    fn new(aux: &Bound<PyAny>, steps: usize, envs: usize, seed: u64, patience: usize) -> PyResult<Self> {
        let specs = heads(aux)?;
        if !(1..=MAX_NUMBERS).contains(&steps.saturating_mul(envs).saturating_mul(specs.outputs().max(1))) {
            return Err(refuse(format!(
                "steps times envs times the heads' outputs must be from 1 to {MAX_NUMBERS}"
            )));
        }
        let mut collector = aux::ExtraInfoCollector::new(&specs, steps, envs).with_patience(patience);
        collector.deal_as(seed, 0);
        Ok(Self { collector, aux: head_texts(aux)?, specs, steps, envs })
    }

    fn __getnewargs__(&self) -> (Vec<String>, usize, usize) {
        (self.aux.clone(), self.steps, self.envs)
    }

    fn __getstate__(&self) -> PyResult<Vec<u8>> {
        rmp_serde::to_vec_named(&self.collector).map_err(refuse)
    }

    fn __setstate__(&mut self, state: &[u8]) -> PyResult<()> {
        let collector: aux::ExtraInfoCollector = rmp_serde::from_slice(state).map_err(refuse)?;
        self.collector = collector.with_specs(&self.specs);
        Ok(())
    }

    /// Records the `info` that came with the observations being acted on, and any predictions from those.
    #[pyo3(signature = (step, info, predictions = None, *, skip = None))]
    fn record(
        &mut self,
        step: usize,
        info: &Bound<PyAny>,
        predictions: Option<&Bound<PyAny>>,
        skip: Option<&Bound<PyAny>>,
    ) -> PyResult<()> {
        let labels = Infos::read(info, (&self.specs, self.envs), false, skip)?;
        match predictions.map(|array| outputs(array, self.envs, &self.specs)).transpose()? {
            Some(outputs) => self.collector.record(step, &labels, &Predictions::new(outputs)),
            None => self.collector.record_labels(step, &labels),
        }
        .map_err(refuse)
    }

    /// Records the `info` that the step returned. Only `@next` heads need it.
    #[pyo3(signature = (step, info, *, skip = None))]
    fn record_after(
        &mut self,
        step: usize,
        info: &Bound<PyAny>,
        skip: Option<&Bound<PyAny>>,
    ) -> PyResult<()> {
        self.collector
            .record_after(step, &Infos::read(info, (&self.specs, self.envs), true, skip)?)
            .map_err(refuse)
    }

    /// Hands over the rollout, in which a frame's row is `env * steps + step`, or `by_step` `step * envs + env`.
    #[pyo3(signature = (*, by_step = false))]
    fn finish(&mut self, by_step: bool) -> PyResult<LabelBatch> {
        let batch = self.collector.finish().map_err(refuse)?;
        let rows = || {
            (0..batch.rows()).map(|row| row % self.envs * self.steps + row / self.envs).collect::<Vec<_>>()
        };
        Ok(LabelBatch(if by_step { batch.select(&rows()) } else { batch }))
    }
}

/// A rollout's labels, their presence and the predictions made while acting, with a row for each frame.
#[pyclass(module = "auxrl", frozen)]
pub struct LabelBatch(pub aux::LabelBatch);

impl LabelBatch {
    fn unknown(&self, head: &str) -> PyErr {
        let keys: Vec<String> = self.0.specs().iter().map(|head| self.0.specs().key(head)).collect();
        refuse(format!("there is no head `{head}`; {}", suggest(head, keys.iter().map(String::as_str))))
    }
}

/// A single column loses its axis.
fn array<'py>(py: Python<'py>, rows: ArrayView2<f32>) -> Bound<'py, PyAny> {
    if rows.ncols() == 1 {
        rows.index_axis(Axis(1), 0).to_pyarray(py).into_any()
    } else {
        rows.to_pyarray(py).into_any()
    }
}

#[pymethods]
impl LabelBatch {
    fn __len__(&self) -> usize {
        self.0.rows()
    }

    /// Labels that are not `present` mean nothing.
    fn labels<'py>(&self, py: Python<'py>, head: &str) -> PyResult<Bound<'py, PyAny>> {
        Ok(array(py, self.0.labels(head).ok_or_else(|| self.unknown(head))?))
    }

    fn present<'py>(&self, py: Python<'py>, head: &str) -> PyResult<Bound<'py, PyArray1<bool>>> {
        Ok(self.0.present(head).ok_or_else(|| self.unknown(head))?.to_pyarray(py))
    }

    /// Logits for the binary and multiclass kinds, and the label's own units for the continuous ones.
    fn predictions<'py>(&self, py: Python<'py>, head: &str) -> PyResult<Bound<'py, PyAny>> {
        self.0.labels(head).ok_or_else(|| self.unknown(head))?;
        Ok(array(py, self.0.predictions(head).ok_or_else(|| refuse("no predictions were recorded"))?))
    }

    /// The minibatch of these rows.
    fn select(&self, rows: &Bound<PyAny>) -> PyResult<Self> {
        if rows.getattr_opt("dtype")?.is_some_and(|dtype| dtype.to_string().contains("bool")) {
            return Err(refuse("rows are given by their numbers, not by a mask"));
        }
        let inside = |&row: &i64| usize::try_from(row).ok().filter(|&row| row < self.0.rows()).ok_or(row);
        let rows: Result<Vec<usize>, i64> = with_numbers(rows, |rows| rows.iter().map(inside).collect())?;
        Ok(Self(
            self.0.select(
                &rows.map_err(|row| refuse(format!("a batch of {} has no row {row}", self.0.rows())))?,
            ),
        ))
    }
}
