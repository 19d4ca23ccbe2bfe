use auxrl_core::{Kind, Moments, seeds};
use auxrl_nn::math::sigmoid;
use auxrl_nn::{Linear, Matrix, Precision, RunningMoments};
use burn::module::{
    Content, Devices, Module, ModuleDisplay, ModuleDisplayDefault, ModuleMapper, ModuleVisitor,
};
use burn::tensor::{Device, Tensor};

use crate::{HeadSpecs, LabelBatch};

/// A linear layer for each head. As a burn module, it names each head's parameters after the head.
#[derive(Clone, Debug)]
pub struct Heads {
    specs: HeadSpecs,
    heads: Vec<Head>,
    /// For each head, what its loss counts for where the heads are used as an [`crate::AuxTask`].
    pub coefficients: Vec<f32>,
}

#[derive(Clone, Debug)]
struct Head {
    linear: Linear,
    /// The moments of a continuous head's labels so far.
    labels: Option<RunningMoments>,
}

/// The heads' raw outputs, side by side, with a row for each frame.
#[derive(Clone, Debug)]
pub struct Predictions {
    pub(crate) outputs: Tensor<2>,
    /// For each column.
    pub(crate) units: Vec<Units>,
}

/// What turns a continuous head's output into its label's units.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Units {
    pub offset: f32,
    pub scale: f32,
}

impl Predictions {
    /// Outputs of layers of your own, before any sigmoid, and in the labels' own units.
    pub fn new(outputs: Tensor<2>) -> Self {
        Self { units: vec![Units { offset: 0.0, scale: 1.0 }; outputs.dims()[1]], outputs }
    }

    /// [`Predictions::new`] for layers that predict continuous labels on an offset and a scale: for each column, those of the
    /// pooled [`LabelBatch::moments`] so far.
    pub fn standardized(outputs: Tensor<2>, labels: &[Moments]) -> Self {
        assert_eq!(outputs.dims()[1], labels.len(), "the moments are for other heads");
        Self { outputs, units: labels.iter().copied().map(Units::of).collect() }
    }

    pub fn outputs(&self) -> &Tensor<2> {
        &self.outputs
    }

    /// Logits for the binary and multiclass kinds, and the label's own units for the continuous ones.
    pub fn in_label_units(&self, specs: &HeadSpecs) -> Matrix {
        let mut values = self.matrix();
        for (spec, columns) in specs
            .with_columns()
            .filter(|(spec, _)| matches!(spec.kind, Kind::Continuous01 | Kind::Continuous(_)))
        {
            for row in values.values_mut().chunks_mut(self.units.len()) {
                for (value, units) in row[columns.clone()].iter_mut().zip(&self.units[columns.clone()]) {
                    *value = if spec.kind == Kind::Continuous01 {
                        sigmoid(*value)
                    } else {
                        units.offset + units.scale * *value
                    };
                }
            }
        }
        values
    }

    pub(crate) fn matrix(&self) -> Matrix {
        Matrix::of(self.outputs.clone())
    }
}

impl Heads {
    /// Heads on `features` numbers. A head's weights depend on `seed` and on itself, never on the others.
    pub fn new(specs: &HeadSpecs, features: usize, seed: u64) -> Self {
        let heads = specs.iter().map(|spec| {
            let outputs = spec.kind.outputs();
            let stream = &mut seeds::stream(seed, &format!("head {}", spec.target_name()), &[]);
            Head {
                linear: Linear::new(features, outputs, 0.1, stream),
                labels: matches!(spec.kind, Kind::Continuous(_)).then(|| RunningMoments::new(outputs)),
            }
        });
        Self {
            specs: specs.clone(),
            heads: heads.collect(),
            coefficients: specs.iter().map(|spec| spec.weight.first).collect(),
        }
    }

    /// Heads start with [`Precision::F32`].
    pub fn with_precision(self, precision: Precision) -> Self {
        self.map_heads(|head| Head { linear: Linear { precision, ..head.linear }, ..head })
    }

    pub fn specs(&self) -> &HeadSpecs {
        &self.specs
    }

    /// Whether the parameter with this dotted path belongs to a detached head. Leave those out of a global
    /// gradient norm, through which they would change the rest.
    pub fn is_detached(&self, parameter: &str) -> bool {
        let owns = |spec| {
            parameter.strip_prefix(&self.specs.key(spec)).is_some_and(|rest| rest.starts_with(".linear."))
        };
        self.specs.iter().any(|spec| spec.detached && owns(spec))
    }

    /// From features, `[frames, features]`.
    pub fn forward(&self, features: Tensor<2>) -> Predictions {
        let outputs = match self.heads.is_empty() {
            true => Tensor::zeros([features.dims()[0], 0], &features.device()),
            false => {
                let layers =
                    self.heads.iter().zip(&*self.specs).map(|(head, spec)| (&head.linear, spec.detached));
                Linear::joined(&layers.collect::<Vec<_>>(), features)
            }
        };
        Predictions { outputs, units: self.heads.iter().flat_map(Head::moments).map(Units::of).collect() }
    }

    /// Moves each continuous head's offset and scale to the mean and standard deviation of its labels so far. Call it
    /// once for each batch collected; without it, those heads work in their labels' own units.
    pub fn adapt(&mut self, batch: &LabelBatch) {
        assert_eq!(self.specs, batch.specs, "the batch is for other heads");
        for (head, rows) in self.heads.iter_mut().zip(&batch.heads) {
            if let Some(labels) = &mut head.labels {
                let width = head.linear.outputs();
                labels.merge((0..width).map(|column| Moments::of(rows.column(column, width))));
            }
        }
    }

    fn map_heads(self, change: impl FnMut(Head) -> Head) -> Self {
        Self { heads: self.heads.into_iter().map(change).collect(), ..self }
    }
}

impl Head {
    /// For each output.
    fn moments(&self) -> Vec<Moments> {
        self.labels
            .as_ref()
            .map_or_else(|| vec![Moments::default(); self.linear.outputs()], RunningMoments::columns)
    }
}

impl Units {
    fn of(labels: Moments) -> Self {
        Self { offset: labels.mean as f32, scale: labels.scale() }
    }
}

impl Module for Heads {
    fn visit<V: ModuleVisitor>(&self, visitor: &mut V) {
        for (spec, head) in self.specs.iter().zip(&self.heads) {
            let key = self.specs.key(spec);
            visitor.enter_module(&key, "Struct:Heads");
            visitor.enter_module("linear", "Struct:Head");
            head.linear.visit(visitor);
            visitor.exit_module("linear", "Struct:Head");
            head.labels.visit(visitor);
            visitor.exit_module(&key, "Struct:Heads");
        }
    }

    fn map<M: ModuleMapper>(self, mapper: &mut M) -> Self {
        let heads = self.specs.iter().zip(self.heads).map(|(spec, head)| {
            let key = self.specs.key(spec);
            mapper.enter_module(&key, "Struct:Heads");
            mapper.enter_module("linear", "Struct:Head");
            let linear = head.linear.map(mapper);
            mapper.exit_module("linear", "Struct:Head");
            let head = Head { linear, labels: Module::map(head.labels, mapper) };
            mapper.exit_module(&key, "Struct:Heads");
            head
        });
        Self { heads: heads.collect(), ..self }
    }

    fn collect_devices(&self, devices: Devices) -> Devices {
        self.heads.iter().fold(devices, |devices, head| head.linear.collect_devices(devices))
    }

    fn fork(self, device: &Device) -> Self {
        self.map_heads(|Head { linear, labels }| Head { linear: linear.fork(device), labels })
    }

    fn to_device(self, device: &Device) -> Self {
        self.map_heads(|Head { linear, labels }| Head { linear: linear.to_device(device), labels })
    }

    fn train(self) -> Self {
        self.map_heads(|Head { linear, labels }| Head { linear: linear.train(), labels })
    }

    fn valid(&self) -> Self {
        self.clone().map_heads(|Head { linear, labels }| Head { linear: linear.valid(), labels })
    }

    fn materialize(self) -> Self {
        self.map_heads(|Head { linear, labels }| Head { linear: linear.materialize(), labels })
    }
}

impl ModuleDisplayDefault for Heads {
    fn content(&self, content: Content) -> Option<Content> {
        let heads = self.specs.iter().zip(&self.heads);
        heads
            .fold(content, |content, (spec, head)| content.add(&self.specs.key(spec), &head.linear))
            .optional()
    }
}

impl ModuleDisplay for Heads {}
