//! The heads' layers.

use auxrl_core::seeds::Stream;
use auxrl_core::{Layout, Moments, seeds};
use auxrl_nn::fused::{Fused, NextRows, join_columns};
use auxrl_nn::{JoinedLayers, Linear, Matrix, Precision, RunningMoments, init};
use burn::module::{
    Content, Devices, Module, ModuleDisplay, ModuleDisplayDefault, ModuleMapper, ModuleVisitor,
};
use burn::tensor::{Device, Tensor};
use rand::Rng;

use crate::batch::HeadRows;
use crate::label_free::standardized;
use crate::predictions::{Source, Units};
use crate::{
    HeadSpec, HeadSpecs, LabelBatch, LabelFree, Objective, Predictions, SequenceBatch, SupervisedLossUpdater,
};

/// A linear layer for each head, after a hidden layer for a label-free task. As a burn module, it names each head's parameters
/// after the head.
#[derive(Clone, Debug)]
pub struct Heads {
    specs: HeadSpecs,
    heads: Vec<Head>,
    /// For each head, what its loss counts for where the heads are used as an [`crate::AuxTask`].
    pub coefficients: Vec<f32>,
    /// For each head, what its gradient is multiplied by on the way into the features.
    pub gradient_scales: Vec<f32>,
}

#[derive(Clone, Debug)]
struct Head {
    hidden: Option<Linear>,
    linear: Linear,
    /// The moments of the labels so far, where they standardise the head or give it its prior.
    labels: Option<RunningMoments>,
}

impl Heads {
    /// Heads on `features` numbers. A head's weights depend on `seed` and on itself, never on the others.
    pub fn new(specs: &HeadSpecs, features: usize, seed: u64) -> Self {
        let sized = |spec: &HeadSpec| match spec.objective() {
            Some(Objective::NextLatent) => HeadSpec { layout: Layout::of_shape(&[features]), ..spec.clone() },
            _ => spec.clone(),
        };
        let specs = match specs.has(Objective::NextLatent) {
            true => {
                HeadSpecs::new(specs.all().iter().map(sized).collect()).expect("the heads have been checked")
            }
            false => specs.clone(),
        };
        Self {
            heads: specs.all().iter().map(|spec| Head::new(spec, features, seed)).collect(),
            coefficients: specs.all().iter().map(|spec| spec.weight.first).collect(),
            gradient_scales: specs.all().iter().map(|spec| f32::from(!spec.detached)).collect(),
            specs,
        }
    }

    /// Heads start with [`Precision::F32`].
    pub fn with_precision(self, precision: Precision) -> Self {
        self.map_layers(|layer| Linear { precision, ..layer })
    }

    pub fn specs(&self) -> &HeadSpecs {
        &self.specs
    }

    /// The head that has the parameter with this dotted path.
    pub fn owner(&self, parameter: &str) -> Option<&HeadSpec> {
        let key = parameter.rsplitn(3, '.').nth(2)?;
        self.specs.place(key).map(|place| &self.specs.all()[place])
    }

    /// Whether the parameter with this dotted path learns apart from the network: its head is detached, or has an automatic
    /// weight. Leave those out of a global gradient norm, through which they would change the rest.
    pub fn is_detached(&self, parameter: &str) -> bool {
        self.owner(parameter).is_some_and(|spec| spec.detached || spec.weight.auto)
    }

    /// For each head, the dotted path of the weights that read the features.
    pub fn reading_weights(&self) -> impl Iterator<Item = String> {
        let layer = |head: &Head| if head.hidden.is_some() { "hidden" } else { "linear" };
        self.specs
            .keys()
            .iter()
            .zip(&self.heads)
            .map(move |(key, head)| format!("{key}.{}.weight", layer(head)))
    }

    /// The predictions of the heads that need a label, from features of `[frames, features]`.
    pub fn forward(&self, features: Tensor<2>) -> Predictions {
        let heads = &self.heads[..self.specs.len()];
        if heads.is_empty() {
            return Predictions::new(Tensor::zeros([features.dims()[0], 0], &features.device()));
        }
        let (priors, units) =
            heads.iter().zip(&*self.specs).flat_map(|(head, spec)| head.calibration(spec)).unzip();
        let layers = JoinedLayers::new(heads.iter().map(|head| &head.linear)).with_offsets(priors);
        let outputs =
            layers.forward(features.clone(), self.specs.for_each_output(&self.gradient_scales), None);
        Predictions { outputs, units, source: Some(Source { features, layers }) }
    }

    /// The weighted loss of all the heads, and their metrics. `inverse_action` reads the `observation_features`, which are
    /// those of each observation on its own.
    pub fn loss_and_metrics(
        &self,
        features: Tensor<2>,
        observation_features: Tensor<2>,
        batch: &SequenceBatch,
    ) -> (Tensor<1>, SupervisedLossUpdater) {
        let mut outputs = Vec::new();
        let mut units = Vec::new();
        if !self.specs.is_empty() {
            let labelled = self.forward(features.clone());
            outputs.push(labelled.outputs);
            units = labelled.units;
        }
        let mut targets = Vec::new();
        for (place, spec) in self.specs.all().iter().enumerate() {
            let Some(task) = &spec.label_free else { continue };
            let inputs = match task.objective {
                Objective::InverseAction => {
                    vec![observation_features.clone(), NextRows.apply([observation_features.clone()]).value]
                }
                _ => vec![features.clone(), task.actions(batch).into_tensor(&features.device())],
            };
            let (own_outputs, own_units) =
                self.heads[place].forward_task(spec, join_columns(inputs), self.gradient_scales[place]);
            outputs.push(own_outputs);
            units.extend(own_units);
            targets.push(targets_in_shard(spec, task, &features, batch));
        }
        let mut updater = SupervisedLossUpdater::new(&self.specs);
        updater.set_coefficients(self.coefficients.clone());
        let predictions = Predictions { outputs: join_columns(outputs), units, source: None };
        (updater.loss_of_rows(&predictions, batch.labels.heads.iter().chain(&targets)), updater)
    }

    /// Moves each head's prior, and each continuous head's offset and scale, to those of its labels so far. Call it once for
    /// each batch collected; without it, those heads work in their labels' own units.
    pub fn adapt(&mut self, batch: &LabelBatch) {
        assert_eq!(self.specs, batch.specs, "the batch is for other heads");
        for ((head, spec), rows) in self.heads.iter_mut().zip(&*self.specs).zip(&batch.heads) {
            head.labels.iter_mut().for_each(|labels| labels.merge(rows.moments(spec).into_iter()));
        }
    }

    /// [`Heads::adapt`], for the label-free tasks too.
    pub fn adapt_all(&mut self, batch: &SequenceBatch) {
        self.adapt(&batch.labels);
        for (head, spec) in self.heads.iter_mut().zip(self.specs.all()) {
            let Some((labels, task)) = head.labels.as_mut().zip(spec.label_free.as_ref()) else { continue };
            let sample = HeadRows::sampled(batch.rows(), spec);
            labels.merge(targets(spec, task, batch, &Matrix::zeros(0, 0), sample).moments(spec).into_iter());
        }
    }

    fn map_layers(self, mut change: impl FnMut(Linear) -> Linear) -> Self {
        let heads = self.heads.into_iter().map(|head| Head {
            hidden: head.hidden.map(&mut change),
            linear: change(head.linear),
            ..head
        });
        Self { heads: heads.collect(), ..self }
    }
}

/// A label-free task's targets for these rows.
fn targets(
    spec: &HeadSpec,
    task: &LabelFree,
    batch: &SequenceBatch,
    latents: &Matrix,
    rows: impl ExactSizeIterator<Item = usize>,
) -> HeadRows {
    let mut targets = HeadRows::missing(spec, rows.len());
    for ((row, target), present) in
        rows.zip(targets.labels.chunks_mut(spec.values())).zip(&mut targets.present)
    {
        *present = task.has_target(batch, row);
        if *present {
            task.write_target(batch, latents, row, target);
        }
    }
    targets
}

/// The loss is a mean over the minibatch's frames, in which those without a target count as 0.
fn targets_in_shard(
    spec: &HeadSpec,
    task: &LabelFree,
    features: &Tensor<2>,
    batch: &SequenceBatch,
) -> HeadRows {
    let latents = match task.objective {
        Objective::NextLatent => standardized(Matrix::of(features.clone())),
        _ => Matrix::zeros(0, 0),
    };
    let mut targets = targets(spec, task, batch, &latents, 0..batch.rows());
    targets.total = batch.learnt_in_minibatch * spec.values();
    if spec.shuffled {
        // The actions tell this shard from others, and are the same on any thread.
        let actions: Vec<u64> = batch.actions.iter().map(|action| action.to_bits().into()).collect();
        let seed = seeds::stream(0, "shard", &actions).next_u64();
        targets.shuffle(spec.values(), &mut seeds::stream(seed, &spec.name, &[]));
    }
    targets
}

/// A label-free task's first layer.
fn hidden_layer(task: &LabelFree, features: usize, stream: &mut Stream) -> Linear {
    if task.objective == Objective::InverseAction {
        return Linear::new(2 * features, features, 1.4, stream);
    }
    let inputs = features + task.action_inputs;
    let mut weights = init::orthogonal(inputs, features, 1.4, stream);
    // The action is a few inputs among many, and must count about as much as all the features.
    let gain = (features as f32).sqrt() / 2.0;
    weights.values_mut()[features * features..].iter_mut().for_each(|weight| *weight *= gain);
    Linear { weight: init::parameter(weights), ..Linear::zeros(inputs, features) }
}

impl Head {
    fn new(spec: &HeadSpec, features: usize, seed: u64) -> Self {
        let stream = &mut seeds::stream(seed, &format!("head {}", spec.target_name()), &[]);
        let hidden = spec.label_free.as_ref().map(|task| hidden_layer(task, features, stream));
        let linear = if spec.weight.auto {
            Linear::zeros(features, spec.outputs())
        } else {
            Linear::new(features, spec.outputs(), 0.1, stream)
        };
        let has_moments =
            (spec.weight.auto || spec.is_standardized()) && spec.objective() != Some(Objective::NextLatent);
        Self { hidden, linear, labels: has_moments.then(|| RunningMoments::new(spec.outputs())) }
    }

    /// The prior and the units of each output.
    fn calibration<'a>(&self, spec: &'a HeadSpec) -> impl Iterator<Item = (f32, Units)> + use<'a> {
        let moments = self
            .labels
            .as_ref()
            .map_or_else(|| vec![Moments::default(); spec.outputs()], RunningMoments::columns);
        moments.into_iter().map(|labels| (spec.prior(labels), spec.units(labels)))
    }

    fn forward_task(
        &self,
        spec: &HeadSpec,
        inputs: Tensor<2>,
        gradient_scale: f32,
    ) -> (Tensor<2>, Vec<Units>) {
        let hidden = self.hidden.as_ref().expect("a label-free task has a hidden layer");
        let gradient_scales = vec![gradient_scale; hidden.outputs()];
        let hidden =
            JoinedLayers::new([hidden].into_iter()).with_relu().forward(inputs, gradient_scales, None);
        let (priors, units) = self.calibration(spec).unzip();
        (
            JoinedLayers::new([&self.linear].into_iter()).with_offsets(priors).forward(
                hidden,
                Vec::new(),
                None,
            ),
            units,
        )
    }
}

impl Module for Heads {
    fn visit<V: ModuleVisitor>(&self, visitor: &mut V) {
        for (key, head) in self.specs.keys().iter().zip(&self.heads) {
            visitor.enter_module(key, "Struct:Heads");
            for (name, layer) in
                head.hidden.iter().map(|hidden| ("hidden", hidden)).chain([("linear", &head.linear)])
            {
                visitor.enter_module(name, "Struct:Head");
                layer.visit(visitor);
                visitor.exit_module(name, "Struct:Head");
            }
            head.labels.visit(visitor);
            visitor.exit_module(key, "Struct:Heads");
        }
    }

    fn map<M: ModuleMapper>(self, mapper: &mut M) -> Self {
        fn map_layer(name: &str, layer: Linear, mapper: &mut impl ModuleMapper) -> Linear {
            mapper.enter_module(name, "Struct:Head");
            let layer = layer.map(mapper);
            mapper.exit_module(name, "Struct:Head");
            layer
        }
        let heads = self.specs.keys().iter().zip(self.heads).map(|(key, head)| {
            mapper.enter_module(key, "Struct:Heads");
            let hidden = head.hidden.map(|hidden| map_layer("hidden", hidden, mapper));
            let linear = map_layer("linear", head.linear, mapper);
            let labels = Module::map(head.labels, mapper);
            mapper.exit_module(key, "Struct:Heads");
            Head { hidden, linear, labels }
        });
        Self { heads: heads.collect(), ..self }
    }

    fn collect_devices(&self, devices: Devices) -> Devices {
        self.heads.iter().fold(devices, |devices, head| head.linear.collect_devices(devices))
    }

    fn fork(self, device: &Device) -> Self {
        self.map_layers(|layer| layer.fork(device))
    }

    fn to_device(self, device: &Device) -> Self {
        self.map_layers(|layer| layer.to_device(device))
    }

    fn train(self) -> Self {
        self.map_layers(Linear::train)
    }

    fn valid(&self) -> Self {
        self.clone().map_layers(|layer| layer.valid())
    }

    fn materialize(self) -> Self {
        self.map_layers(Linear::materialize)
    }
}

impl ModuleDisplayDefault for Heads {
    fn content(&self, content: Content) -> Option<Content> {
        let heads = self.specs.keys().iter().zip(&self.heads);
        heads.fold(content, |content, (key, head)| content.add(key, &head.linear)).optional()
    }
}

impl ModuleDisplay for Heads {}
