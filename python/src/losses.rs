//! The heads' losses, gradients, automatic weights and metrics, under `auxrl.torch`.

use std::collections::BTreeMap;

use auxrl::aux::{HeadSpecs, Layout, Moments, Predictions, SupervisedLossUpdater};
use numpy::{PyArray1, PyArray2, PyArrayMethods};
use pyo3::prelude::*;

use crate::collector::{LabelBatch, heads_text, outputs};
use crate::errors::refuse;
use crate::values::{floats, sized};

/// For each output, the count, the mean and the variance of its labels so far.
fn moments(statistics: &Bound<PyAny>, specs: &HeadSpecs) -> PyResult<Vec<Moments>> {
    let numbers = sized(floats(statistics)?, 3 * specs.outputs(), "the array of statistics")?;
    let rows = numbers.as_chunks::<3>().0.iter().map(|row| row.map(f64::from));
    Ok(rows.map(|[count, mean, variance]| Moments { count, mean, variance }).collect())
}

#[pyclass]
pub struct Losses {
    /// As they were given, without the shapes that only their labels tell.
    declared: HeadSpecs,
    specs: HeadSpecs,
    updater: SupervisedLossUpdater,
}

impl Losses {
    fn set_specs(&mut self, specs: HeadSpecs) {
        if specs != self.specs {
            self.updater = SupervisedLossUpdater::new(&specs);
            self.specs = specs;
        }
    }
}

#[pymethods]
impl Losses {
    #[new]
    fn new(aux: &Bound<PyAny>) -> PyResult<Self> {
        let specs: HeadSpecs = heads_text(aux)?.parse().map_err(refuse)?;
        Ok(Self { updater: SupervisedLossUpdater::new(&specs), declared: specs.clone(), specs })
    }

    #[getter]
    fn names(&self) -> Vec<String> {
        self.specs.keys().into()
    }

    /// Each head's outputs.
    #[getter]
    fn sizes(&self) -> Vec<usize> {
        self.specs.iter().map(|head| head.outputs()).collect()
    }

    /// Whether each head has an automatic weight.
    #[getter]
    fn are_auto(&self) -> Vec<bool> {
        self.specs.iter().map(|head| head.weight.auto).collect()
    }

    /// Takes the shapes of this batch's labels.
    fn fit(&mut self, batch: &LabelBatch) -> PyResult<()> {
        let batch = &batch.0;
        let layouts: BTreeMap<&str, &Layout> =
            batch.specs().iter().map(|head| (head.name.as_str(), &head.layout)).collect();
        let specs = self.declared.with_layouts(|name| layouts.get(name).copied().cloned()).map_err(refuse)?;
        if specs != *batch.specs() {
            return Err(refuse("the batch was collected for other heads"));
        }
        self.set_specs(batch.specs().clone());
        Ok(())
    }

    /// Takes the `sizes` of stored heads, until a batch tells their shapes.
    fn resize(&mut self, sizes: Vec<usize>) -> PyResult<()> {
        let elements: BTreeMap<&str, usize> = self
            .declared
            .iter()
            .zip(sizes)
            .map(|(head, size)| (head.name.as_str(), size / head.kind.outputs()))
            .collect();
        let specs = self.declared.with_layouts(|name| Some(Layout::of_shape(&[*elements.get(name)?])));
        specs.map(|specs| self.set_specs(specs)).map_err(refuse)
    }

    /// The statistics with this batch's labels taken in.
    fn pool(&self, statistics: &Bound<PyAny>, batch: &LabelBatch) -> PyResult<Vec<[f64; 3]>> {
        let pooled =
            moments(statistics, &self.specs)?.into_iter().zip(batch.0.moments()).map(|(mut all, further)| {
                all.merge(further);
                [all.count, all.mean, all.variance]
            });
        Ok(pooled.collect())
    }

    /// Each output's prior, offset and scale.
    fn calibration(&self, statistics: &Bound<PyAny>) -> PyResult<Vec<[f32; 3]>> {
        let heads = self.specs.iter().flat_map(|head| std::iter::repeat_n(head, head.outputs()));
        let each = heads.zip(moments(statistics, &self.specs)?).map(|(head, labels)| {
            let units = head.units(labels);
            [head.prior(labels), units.offset, units.scale]
        });
        Ok(each.collect())
    }

    /// The loss of these standardised outputs, and its gradient, with the weights' schedules at `progress`. The batch must be
    /// one that has been fitted, or a part of it.
    fn loss<'py>(
        &mut self,
        array: &Bound<'py, PyAny>,
        batch: &LabelBatch,
        statistics: &Bound<PyAny>,
        progress: f32,
    ) -> PyResult<(f32, Bound<'py, PyArray2<f32>>)> {
        let py = array.py();
        let rows = batch.0.rows();
        let predictions =
            Predictions::standardized(outputs(array, rows, &self.specs)?, &moments(statistics, &self.specs)?);
        let coefficients = self.updater.balancer().coefficients(&self.specs, progress);
        self.updater.set_coefficients(coefficients);
        let (loss, gradient) = py.detach(|| self.updater.loss_and_gradient(&predictions, &batch.0));
        Ok((loss, PyArray1::from_slice(py, gradient.values()).reshape([rows, self.specs.outputs()])?))
    }

    /// For each output, from the square of its pull in this step.
    fn gradient_scales(&self, squared_pulls: &Bound<PyAny>) -> PyResult<Vec<f32>> {
        Ok(self.updater.gradient_scales(&sized(
            floats(squared_pulls)?,
            self.specs.outputs(),
            "the array of pulls",
        )?))
    }

    fn observe_main_pull(&self, pull: f32) {
        self.updater.balancer().observe_main_pull(pull);
    }

    fn take_metrics(&mut self) -> BTreeMap<String, f64> {
        self.updater.take_metrics()
    }
}
