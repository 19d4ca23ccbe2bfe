//! What the heads put out, and how that stands for their labels.

use auxrl_core::{Kind, Moments};
use auxrl_nn::math::sigmoid;
use auxrl_nn::{JoinedLayers, Matrix};
use burn::tensor::Tensor;

use crate::{HeadSpec, HeadSpecs};

/// The heads' raw outputs, side by side, with a row for each frame.
#[derive(Clone, Debug)]
pub struct Predictions {
    pub(crate) outputs: Tensor<2>,
    /// For each column.
    pub(crate) units: Vec<Units>,
    /// What the outputs were computed from, so that an updater can scale their gradient into the features.
    pub(crate) source: Option<Source>,
}

#[derive(Clone, Debug)]
pub(crate) struct Source {
    pub features: Tensor<2>,
    pub layers: JoinedLayers,
}

/// What turns a continuous head's output into its label's units.
#[derive(Clone, Copy, Debug)]
pub struct Units {
    pub offset: f32,
    pub scale: f32,
}

impl Units {
    const PLAIN: Self = Self { offset: 0.0, scale: 1.0 };

    fn of(labels: Moments) -> Self {
        Self { offset: labels.mean as f32, scale: labels.scale() }
    }
}

impl HeadSpec {
    pub(crate) fn is_standardized(&self) -> bool {
        matches!(self.kind, Kind::Continuous(_) | Kind::Angle)
    }

    /// The units of an output whose labels so far have these moments.
    pub fn units(&self, labels: Moments) -> Units {
        if self.is_standardized() { Units::of(labels) } else { Units::PLAIN }
    }

    /// What is added to such an output, so that a head with an automatic weight starts at its label's prior.
    pub fn prior(&self, labels: Moments) -> f32 {
        if !self.weight.auto || self.is_standardized() || labels.count == 0.0 {
            return 0.0;
        }
        // Half a label of each class keeps the logarithms finite.
        let log_count = |frequency: f64| (labels.count * frequency.max(0.0) + 0.5).ln();
        let others = if let Kind::Multiclass(_) = self.kind { 1.0 } else { 1.0 - labels.mean };
        (log_count(labels.mean) - log_count(others)) as f32
    }
}

impl Predictions {
    /// Outputs of layers of your own, before any sigmoid, and in the labels' own units.
    pub fn new(outputs: Tensor<2>) -> Self {
        Self { units: vec![Units::PLAIN; outputs.dims()[1]], outputs, source: None }
    }

    /// [`Predictions::new`] for layers that predict continuous labels on an offset and a scale: for each column, those of the
    /// pooled [`crate::LabelBatch::moments`] so far.
    pub fn standardized(outputs: Tensor<2>, labels: &[Moments]) -> Self {
        assert_eq!(outputs.dims()[1], labels.len(), "the moments are for other heads");
        Self { outputs, units: labels.iter().copied().map(Units::of).collect(), source: None }
    }

    pub fn outputs(&self) -> &Tensor<2> {
        &self.outputs
    }

    /// Logits for the binary and multiclass kinds, the label's own units for the continuous ones, and an angle's cosine and sine.
    pub fn in_label_units(&self, specs: &HeadSpecs) -> Matrix {
        let mut values = Matrix::of(self.outputs.clone());
        let is_continuous = |spec: &HeadSpec| spec.is_standardized() || spec.kind == Kind::Continuous01;
        for (spec, columns) in specs.with_columns().filter(|(spec, _)| is_continuous(spec)) {
            for row in values.values_mut().chunks_mut(self.units.len()) {
                for (value, units) in row[columns.clone()].iter_mut().zip(&self.units[columns.clone()]) {
                    *value = if spec.is_standardized() {
                        units.offset + units.scale * *value
                    } else {
                        sigmoid(*value)
                    };
                }
            }
        }
        values
    }
}
