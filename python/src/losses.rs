//! The heads' losses, gradients and metrics, under `auxrl.torch`.

use std::collections::BTreeMap;

use auxrl::aux::{Balancer, HeadSpecs, Moments, Predictions, SupervisedLossUpdater};
use numpy::{PyArray1, PyArray2, PyArrayMethods};
use pyo3::prelude::*;

use crate::collector::{LabelBatch, heads, outputs};
use crate::errors::refuse;

/// For each output, the count, the mean and the variance of its labels so far.
type Statistics = Vec<[f64; 3]>;

fn moments(statistics: Statistics) -> Vec<Moments> {
    statistics.into_iter().map(|[count, mean, variance]| Moments { count, mean, variance }).collect()
}

#[pyclass]
pub struct Losses {
    specs: HeadSpecs,
    updater: SupervisedLossUpdater,
}

impl Losses {
    fn check(&self, batch: &LabelBatch) -> PyResult<()> {
        if *batch.0.specs() == self.specs {
            Ok(())
        } else {
            Err(refuse("the batch was collected for other heads"))
        }
    }
}

#[pymethods]
impl Losses {
    #[new]
    fn new(aux: &Bound<PyAny>) -> PyResult<Self> {
        let specs = heads(aux)?;
        match specs.iter().find(|head| head.weight.auto) {
            Some(head) => Err(refuse(format!(
                "the head `{}` has an `auto` weight, which only auxrl's trainer can measure",
                head.name
            ))),
            None => Ok(Self { updater: SupervisedLossUpdater::new(&specs), specs }),
        }
    }

    /// Each one's name, its outputs, and whether it is detached.
    fn heads(&self) -> Vec<(String, usize, bool)> {
        self.specs.iter().map(|head| (self.specs.key(head), head.kind.outputs(), head.detached)).collect()
    }

    /// The statistics with this batch's labels taken in.
    fn pool(&self, statistics: Statistics, batch: &LabelBatch) -> PyResult<Statistics> {
        self.check(batch)?;
        let pooled = moments(statistics).into_iter().zip(batch.0.moments()).map(|(mut all, further)| {
            all.merge(further);
            [all.count, all.mean, all.variance]
        });
        Ok(pooled.collect())
    }

    /// Each output's offset and scale.
    #[staticmethod]
    fn units(statistics: Statistics) -> Vec<[f32; 2]> {
        moments(statistics).iter().map(|all| [all.mean as f32, all.scale()]).collect()
    }

    /// The loss of these standardised outputs, and its gradient, with the weights' schedules at `progress`.
    fn loss<'py>(
        &mut self,
        array: &Bound<'py, PyAny>,
        batch: &LabelBatch,
        statistics: Statistics,
        progress: f32,
    ) -> PyResult<(f32, Bound<'py, PyArray2<f32>>)> {
        self.check(batch)?;
        let py = array.py();
        let rows = batch.0.rows();
        let predictions = Predictions::standardized(outputs(array, rows, &self.specs)?, &moments(statistics));
        self.updater.set_coefficients(Balancer::default().coefficients(&self.specs, progress));
        let (loss, gradient) = py.detach(|| self.updater.loss_and_gradient(&predictions, &batch.0));
        Ok((loss, PyArray1::from_slice(py, gradient.values()).reshape([rows, self.specs.outputs()])?))
    }

    fn take_metrics(&mut self) -> BTreeMap<String, f64> {
        self.updater.take_metrics()
    }
}
