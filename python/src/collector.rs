//! The collector and its batches, on NumPy arrays.

use std::collections::{BTreeSet, HashMap};

use auxrl::Value;
use auxrl::aux::ndarray::ArrayView2;
use auxrl::aux::{self, HeadSpec, HeadSpecs, LabelSource, Layout, Predictions, Timing};
use auxrl::burn::tensor::{Device, Tensor};
use auxrl::core::names::suggest;
use auxrl::nn::Matrix;
use numpy::{PyArray1, PyArrayMethods, ToPyArray};
use pyo3::prelude::*;
use serde::{Deserialize, Serialize};

use crate::errors::refuse;
use crate::infos::{Key, add_keys, final_entries, have_ended};
use crate::layouts::layouts_in;
use crate::values::{floats, mask, sized, with_numbers};

/// The most numbers in a rollout's labels and predictions.
const MAX_NUMBERS: usize = 1 << 31;

/// Heads in their notation, from any of the forms that `aux` takes.
pub fn heads_text(aux: &Bound<PyAny>) -> PyResult<String> {
    aux.py().import("auxrl._labels")?.call_method1("as_text", (aux,))?.extract()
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
    aux: String,
    specs: HeadSpecs,
    /// The labels that have not yet shown whether they are arrays.
    unshaped: BTreeSet<String>,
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
        specs: &'a HeadSpecs,
        envs: usize,
        after: bool,
        skip: Option<&Bound<PyAny>>,
    ) -> PyResult<Self> {
        let skip = skip.map_or(Ok(Vec::new()), |skip| mask(skip, envs, "`skip`"))?;
        let last = if after { final_entries(infos, "final_info")? } else { None };
        let mut columns = HashMap::new();
        for head in specs.iter().filter(|head| (head.timing != Timing::Now) == after) {
            let key = Key::new(infos.py(), &head.name);
            let mut values = key.column(infos, envs)?;
            if let Some(last) = &last {
                let ended = have_ended(infos, envs)?;
                let last = key.column(last, envs)?.into_iter().enumerate();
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

fn check_size(rows: usize, specs: &HeadSpecs) -> PyResult<()> {
    match rows.saturating_mul(specs.outputs().max(1)) {
        1..=MAX_NUMBERS => Ok(()),
        _ => {
            Err(refuse(format!("steps times envs times the heads' outputs must be from 1 to {MAX_NUMBERS}")))
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Pickled<C> {
    #[serde(flatten)]
    collector: C,
    #[serde(default)]
    layouts: HashMap<String, Layout>,
    #[serde(default)]
    unshaped: BTreeSet<String>,
}

impl ExtraInfoCollector {
    /// A label has the shape that it first comes in.
    fn learn_shapes(&mut self, infos: &Bound<PyAny>) -> PyResult<()> {
        if self.unshaped.is_empty() {
            return Ok(());
        }
        let names: Vec<&str> = self.unshaped.iter().map(String::as_str).collect();
        let both = [Some(infos.clone()), final_entries(infos, "final_info")?].into_iter().flatten();
        let layouts = names.iter().zip(layouts_in(infos.py(), &names, both.map(Ok), true)?);
        let found: HashMap<String, Layout> =
            layouts.filter_map(|(&name, layout)| Some((name.into(), layout?))).collect();
        let specs = self.specs.with_layouts(|name| found.get(name).cloned()).map_err(refuse)?;
        check_size(self.steps * self.envs, &specs)?;
        self.unshaped.retain(|name| !found.contains_key(name));
        self.collector.set_specs(&specs);
        self.specs = specs;
        Ok(())
    }
}

#[pymethods]
impl ExtraInfoCollector {
    #[new]
    #[pyo3(signature = (aux, steps, envs, *, seed = 0, patience = 0))]
    fn new(aux: &Bound<PyAny>, steps: usize, envs: usize, seed: u64, patience: usize) -> PyResult<Self> {
        let aux = heads_text(aux)?;
        let specs: HeadSpecs = aux.parse().map_err(refuse)?;
        check_size(steps.saturating_mul(envs), &specs)?;
        let unshaped = specs.iter().filter(|head| head.is_unshaped()).map(|head| head.name.clone()).collect();
        let mut collector = aux::ExtraInfoCollector::new(&specs, steps, envs).with_patience(patience);
        collector.deal_as(seed, 0);
        Ok(Self { collector, aux, specs, unshaped, steps, envs })
    }

    fn __getnewargs__(&self) -> (String, usize, usize) {
        (self.aux.clone(), self.steps, self.envs)
    }

    fn __getstate__(&self) -> PyResult<Vec<u8>> {
        let layouts = self.specs.iter().map(|head| (head.name.clone(), head.layout.clone())).collect();
        rmp_serde::to_vec_named(&Pickled {
            collector: &self.collector,
            layouts,
            unshaped: self.unshaped.clone(),
        })
        .map_err(refuse)
    }

    fn __setstate__(&mut self, state: &[u8]) -> PyResult<()> {
        let Pickled { collector, layouts, unshaped } = rmp_serde::from_slice(state).map_err(refuse)?;
        self.collector = collector;
        self.unshaped = unshaped;
        self.specs = self.specs.with_layouts(|name| layouts.get(name).cloned()).map_err(refuse)?;
        self.collector.set_specs(&self.specs);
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
        self.learn_shapes(info)?;
        let labels = Infos::read(info, &self.specs, self.envs, false, skip)?;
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
        self.learn_shapes(info)?;
        self.collector
            .record_after(step, &Infos::read(info, &self.specs, self.envs, true, skip)?)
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
    fn head(&self, name: &str) -> PyResult<&HeadSpec> {
        let specs = self.0.specs();
        let unknown = || {
            refuse(format!(
                "there is no head `{name}`; {}",
                suggest(name, specs.keys().iter().map(String::as_str))
            ))
        };
        specs.place(name).map(|place| &specs[place]).ok_or_else(unknown)
    }
}

/// With the label's axes, and then one for the numbers of each element if there are several.
fn array<'py>(py: Python<'py>, head: &HeadSpec, rows: ArrayView2<f32>) -> PyResult<Bound<'py, PyAny>> {
    let last_axis = Some(rows.ncols() / head.layout.elements()).filter(|&size| size > 1);
    let shape: Vec<usize> =
        [rows.nrows()].into_iter().chain(head.layout.shape.clone()).chain(last_axis).collect();
    Ok(rows.to_pyarray(py).reshape(shape)?.into_any())
}

#[pymethods]
impl LabelBatch {
    fn __len__(&self) -> usize {
        self.0.rows()
    }

    /// Labels that are not `present` mean nothing. In the others, NaN is a missing element.
    fn labels<'py>(&self, py: Python<'py>, head: &str) -> PyResult<Bound<'py, PyAny>> {
        array(py, self.head(head)?, self.0.labels(head).expect("it has this head"))
    }

    fn present<'py>(&self, py: Python<'py>, head: &str) -> PyResult<Bound<'py, PyArray1<bool>>> {
        self.head(head).map(|_| self.0.present(head).expect("it has this head").to_pyarray(py))
    }

    /// Logits for the binary and multiclass kinds, and the label's own units for the continuous ones.
    fn predictions<'py>(&self, py: Python<'py>, head: &str) -> PyResult<Bound<'py, PyAny>> {
        array(
            py,
            self.head(head)?,
            self.0.predictions(head).ok_or_else(|| refuse("no predictions were recorded"))?,
        )
    }

    /// The name of each class so far, if this head's label comes as text.
    fn classes(&self, head: &str) -> PyResult<Vec<String>> {
        Ok(self.head(head)?.layout.classes.names())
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
