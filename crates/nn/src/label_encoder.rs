//! Reads labels as inputs, for a privileged critic or an oracle.

use auxrl_core::seeds::Stream;
use auxrl_core::{Kind, LabelSpec, Moments, Observations};
use auxrl_kernels::standardize::LIMIT;
use burn::module::Module;
use burn::tensor::Tensor;

use crate::fused::join_columns;
use crate::{Linear, Matrix, RunningMoments, init};

/// The initial root mean square of the outputs, however many labels there are. It is about that of the features beside them.
const OUTPUT_SIZE: f32 = 0.5;

/// A linear layer on the first of the [`Observations::labels`]. Classes are one-hot, numbers are standardised, and an angle is its
/// cosine and its sine. Each element also has an input that is 1 where it is missing.
#[derive(Module, Debug)]
pub struct LabelEncoder {
    linear: Linear,
    labels: RunningMoments,
    /// The kind of each element.
    #[module(skip)]
    kinds: std::sync::Arc<[Kind]>,
}

impl LabelEncoder {
    /// `None` without labels.
    pub fn new(labels: &[LabelSpec], outputs: usize, stream: &mut Stream) -> Option<Self> {
        let kinds: Vec<Kind> =
            labels.iter().flat_map(|label| std::iter::repeat_n(label.kind, label.values())).collect();
        let inputs = kinds.iter().map(|&kind| inputs_of(kind)).sum();
        if inputs == 0 {
            return None;
        }
        let weights = init::normal(inputs, outputs, OUTPUT_SIZE / (kinds.len() as f32).sqrt(), stream);
        let linear = Linear { weight: init::parameter(weights), ..Linear::zeros(inputs, outputs) };
        Some(Self { linear, labels: RunningMoments::new(kinds.len()), kinds: kinds.into() })
    }

    pub fn adapt(&mut self, observations: &Observations) {
        let column = |element: usize| {
            (0..observations.rows())
                .map(move |row| observations.labels(row)[element])
                .filter(|label| !label.is_nan())
        };
        let moments = self.kinds.iter().enumerate().map(|(element, kind)| match kind {
            Kind::Continuous(_) | Kind::Continuous01 => Moments::of(column(element)),
            _ => Moments::default(),
        });
        self.labels.merge(moments);
    }

    /// `[frames, outputs]`
    pub fn forward(&self, observations: &Observations) -> Tensor<2> {
        self.linear.forward(self.inputs(observations))
    }

    fn inputs(&self, observations: &Observations) -> Tensor<2> {
        let units: Vec<[f32; 2]> =
            self.labels.columns().iter().map(|all| [all.mean as f32, all.scale()]).collect();
        let mut inputs = Matrix::zeros(observations.rows(), self.linear.weight.dims()[0]);
        let mut rest = inputs.values_mut();
        for row in 0..observations.rows() {
            for ((&kind, &label), [offset, scale]) in
                self.kinds.iter().zip(observations.labels(row)).zip(&units)
            {
                let own = rest.split_off_mut(..inputs_of(kind)).expect("a row for each frame");
                match kind {
                    _ if label.is_nan() => own[own.len() - 1] = 1.0,
                    Kind::Binary => own[0] = 2.0 * label - 1.0,
                    Kind::Multiclass(_) => own[label as usize] = 1.0,
                    Kind::Angle => own[..2].copy_from_slice(&[label.cos(), label.sin()]),
                    Kind::Continuous(_) | Kind::Continuous01 => {
                        own[0] = ((label - offset) / scale).clamp(-LIMIT, LIMIT)
                    }
                }
            }
        }
        inputs.into_tensor(&self.linear.weight.device())
    }
}

fn inputs_of(kind: Kind) -> usize {
    kind.outputs() / kind.values() + 1
}

/// A value head that also gets labels: one hidden layer on the features and the labels, which no action depends on.
#[derive(Module, Debug)]
pub struct PrivilegedCritic {
    labels: LabelEncoder,
    hidden: Linear,
    value: Linear,
}

impl PrivilegedCritic {
    /// `None` without labels.
    pub fn new(labels: &[LabelSpec], features: usize, stream: &mut Stream) -> Option<Self> {
        Some(Self {
            labels: LabelEncoder::new(labels, features, stream)?,
            hidden: Linear::new(2 * features, features, 1.4, stream),
            value: Linear::new(2 * features, 1, 0.01, stream),
        })
    }

    pub fn adapt(&mut self, observations: &Observations) {
        self.labels.adapt(observations);
    }

    /// `[frames, 1]`. It sends no gradient into the features.
    pub fn forward(&self, features: Tensor<2>, observations: &Observations) -> Tensor<2> {
        let features = Matrix::of(features).into_tensor(&self.value.weight.device());
        let labels = self.labels.linear.forward_relu(self.labels.inputs(observations));
        let hidden = self.hidden.forward_relu(join_columns(vec![features.clone(), labels]));
        self.value.forward(join_columns(vec![features, hidden]))
    }
}
