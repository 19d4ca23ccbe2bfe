//! The gradient of a loss for each parameter of a module.

use burn::module::{Module, ModuleVisitor, Param};
use burn::tensor::{Device, Tensor};

use crate::matrix::is_default;
use crate::weights::{for_each_parameter, parameters};
use crate::{Matrix, tape};

#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct Gradients {
    pub(crate) loss: f32,
    /// For each of a module's parameters, in the order in which they are visited.
    pub(crate) parameters: Vec<Option<Matrix>>,
}

impl Gradients {
    /// Differentiates `loss` on a copy of `module` with a graph of its own, so threads can do so at once.
    pub fn of<M: Module>(module: &M, loss: impl FnOnce(&M) -> Tensor<1>) -> Self {
        struct Visitor(burn::tensor::Gradients, Vec<Option<Matrix>>);
        impl ModuleVisitor for Visitor {
            fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
                let gradient = param.is_require_grad().then(|| param.grad_remove(&mut self.0));
                self.1.push(gradient.flatten().map(Matrix::of));
            }
        }
        let tracked = module.valid().train();
        let loss = loss(&tracked);
        let mut visitor = Visitor(loss.backward(), Vec::new());
        tracked.visit(&mut visitor);
        Self { loss: loss.into_scalar(), parameters: visitor.1 }
    }

    /// Those of the sum of the shards' losses.
    pub fn sum(shards: Vec<Self>) -> Self {
        let add = |mut sum: Self, shard: Self| {
            for (sum, own) in sum.parameters.iter_mut().zip(shard.parameters) {
                match (sum.as_mut(), own) {
                    (Some(sum), Some(own)) => sum.add(&own),
                    (None, own) => *sum = own,
                    _ => {}
                }
            }
            Self { loss: sum.loss + shard.loss, ..sum }
        };
        shards.into_iter().reduce(add).unwrap_or_default()
    }

    /// In a form that adds up number by number: each parameter's gradient or zeros, whether each has one, and the loss.
    pub fn flatten(&self, module: &impl Module) -> Matrix {
        let sizes: Vec<usize> = parameters(module).iter().map(|(_, values)| values.values().len()).collect();
        let count: usize = sizes.iter().sum();
        let mut flat = Matrix::stale(1, count + sizes.len() + 1);
        let (mut values, marks) = flat.values_mut().split_at_mut(count);
        for (index, &size) in sizes.iter().enumerate() {
            let own = self.parameters.get(index).and_then(Option::as_ref);
            let into = values.split_off_mut(..size).expect("the sizes add up");
            match own {
                Some(own) => into.copy_from_slice(own.values()),
                None => into.fill(0.0),
            }
            marks[index] = f32::from(own.is_some());
        }
        marks[sizes.len()] = self.loss;
        flat
    }

    pub fn from_flat(flat: &[f32], module: &impl Module) -> Self {
        let all = parameters(module);
        let (mut values, marks) = flat.split_at(flat.len() - all.len() - 1);
        let parameters = all.iter().zip(marks).map(|((_, weights), &mark)| {
            let mut gradient = weights.stale_like();
            let own = values.split_off(..weights.values().len()).expect("the gradients are of this module");
            gradient.values_mut().copy_from_slice(own);
            (mark > 0.0).then_some(gradient)
        });
        Self { parameters: parameters.collect(), loss: marks[all.len()] }
    }

    /// Keeps those of the parameters whose dotted paths pass `keep`.
    pub fn only(mut self, module: &impl Module, keep: impl Fn(&str) -> bool) -> Self {
        let mut gradients = self.parameters.iter_mut();
        for_each_parameter(module, |name, _, _, _| {
            drop(gradients.next().and_then(|gradient| gradient.take_if(|_| !keep(&name))))
        });
        self
    }

    /// The inner product with other gradients of the same module.
    pub fn dot(&self, other: &Self) -> f64 {
        let pairs = self
            .parameters
            .iter()
            .zip(&other.parameters)
            .filter_map(|(own, other)| own.as_ref().zip(other.as_ref()));
        pairs.map(|(own, other)| f64::from(own.dot(other))).fold(0.0, |sum, term| sum + term)
    }
}

/// The quickest way to differentiate one module. Make it once: each one leaves nodes in burn's graph, which only a
/// backward pass through that graph frees.
pub struct Differentiator {
    /// Whether each parameter is learnt, where the tape can be used.
    taped: Option<Vec<bool>>,
}

impl Differentiator {
    /// With `all_fused`, the caller promises that only fused operations lie between parameters and losses.
    pub fn new(module: &impl Module, all_fused: bool) -> Self {
        let untracked = |device: &Device| is_default(device) && !device.is_autodiff();
        let taped = (all_fused && module.devices().iter().all(untracked)).then(|| {
            let mut learnt = Vec::new();
            for_each_parameter(&module.clone().train(), |_, _, tracked, _| learnt.push(tracked));
            learnt
        });
        Self { taped }
    }

    /// Those of the sum of the losses.
    pub fn gradients<M: Module>(&self, module: &M, losses: impl FnOnce(&M) -> Vec<Tensor<1>>) -> Gradients {
        struct Visitor(Vec<Matrix>);
        impl ModuleVisitor for Visitor {
            fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
                self.0.push(Matrix::of(param.val()));
            }
        }
        let Some(learnt) = &self.taped else {
            let sum = |module: &M| losses(module).into_iter().reduce(|sum, loss| sum + loss);
            return Gradients::of(module, |module| sum(module).expect("there is a loss"));
        };
        let (mut parameters, mut loss) = (Visitor(Vec::with_capacity(learnt.len())), 0.0);
        module.visit(&mut parameters);
        let gradients = tape::gradients(&parameters.0, || {
            let losses: Vec<Matrix> = losses(module).into_iter().map(Matrix::of).collect();
            loss = losses.iter().map(|loss| loss.values()[0]).sum();
            losses
        });
        let parameters =
            gradients.into_iter().zip(learnt).map(|(gradient, &learnt)| gradient.filter(|_| learnt));
        Gradients { loss, parameters: parameters.collect() }
    }
}

/// The gradient of a loss for one input, with all else held constant. Only fused operations may lie between the two.
pub(crate) fn input_gradient(
    input: &Matrix,
    device: &Device,
    loss: impl FnOnce(Tensor<2>) -> Tensor<1>,
) -> Matrix {
    let gradient = if is_default(device) {
        let losses = || vec![Matrix::of(loss(input.clone().into_tensor(device)))];
        tape::gradients(std::slice::from_ref(input), losses).remove(0)
    } else {
        let tracked = input.clone().into_tensor(&device.clone().autodiff()).require_grad();
        tracked.grad(&loss(tracked.clone()).backward()).map(Matrix::of)
    };
    gradient.expect("the loss depends on the input")
}

#[test]
fn the_tape_gives_the_gradients_of_the_graph_bit_for_bit() {
    use auxrl_core::{ImageSpace, MixedSpace, Observation, ObservationSpace, Observations, SymbolicSpace};

    use crate::{CoreKind, MissionKind, Network, NetworkConfig, Precision, Sequences, fused, init};

    let symbolic = SymbolicSpace {
        shape: [1, 2],
        parts: [2, 1, 2],
        vocabulary: 3,
        max_words: 2,
        openers: &[2],
        backdrops: &[0; 256],
    };
    let mut mixed = MixedSpace { measures: 1, flags: 1, letters: 2, ..MixedSpace::default() };
    mixed.images[0] = Some(ImageSpace { shape: [23, 1, 2], in_bytes: true, is_standardized: true });
    let spaces =
        [ObservationSpace::Vector(2), ObservationSpace::Symbolic(symbolic), ObservationSpace::Mixed(mixed)];
    let cores = [CoreKind::MinGru, CoreKind::Gru, CoreKind::Lstm, CoreKind::None];
    let missions = [MissionKind::Bag, MissionKind::Ordered, MissionKind::Phrases];
    let cases =
        spaces.into_iter().flat_map(|space| cores.map(|core| missions.map(|mission| (space, core, mission))));
    for (space, core, mission) in cases.flatten() {
        let config = NetworkConfig {
            width: 20,
            core,
            mission,
            object_gain: 2.0,
            last_action: mission != MissionKind::Bag,
            repeat_penalty: f32::from(mission == MissionKind::Phrases),
            glance: mission == MissionKind::Phrases,
            precision: Precision::Auto,
        };
        let stream = &mut auxrl_core::seeds::stream(0, "test", &[]);
        let (network, mut observations) =
            (config.init(space, 2, stream).valid(), Observations::zeros(space, 4));
        for (row, cells) in [[0, 1], [3, 1], [0, 1], [2, 2]].iter().enumerate() {
            let (numbers, bytes) = (cells.map(f32::from), cells.repeat(24));
            let observation = match space {
                ObservationSpace::Mixed(_) => Observation::Mixed { numbers: &numbers, bytes: &bytes },
                ObservationSpace::Vector(_) => Observation::Vector(numbers.into()),
                ObservationSpace::Symbolic(_) => {
                    Observation::Symbolic { cells, mission: &[1, 2][..1 + usize::from(row != 2)] }
                }
            };
            observations.set(row, observation).unwrap();
        }
        let input = Sequences {
            observations: &observations,
            last_actions: &[Some(1), Some(0), None, Some(1)],
            repeats: &[0, 1, 0, 0, 0, 0, 5, 2],
            steps: 2,
        };
        let (memory, pulls) = (
            init::normal(2, network.memory_size(), 1.0, stream),
            [0, 1].map(|_| init::normal(4, 20, 1.0, stream)),
        );
        let [taped, graphed] = [true, false].map(|all_fused| {
            let gradients = Differentiator::new(&network, all_fused).gradients(&network, |network| {
                let (features, _) = network.forward(input, memory.clone().into_tensor(&network.devices()[0]));
                pulls.iter().map(|pull| fused::loss(features.clone(), 1.5, pull.clone())).collect()
            });
            assert_eq!(gradients.loss, 3.0);
            let values: Vec<f32> =
                gradients.parameters.iter().flatten().flat_map(Matrix::values).copied().collect();
            assert_eq!(values.len(), crate::trainable_count(&network));
            values
        });
        assert_eq!(taped, graphed, "{config:?}");
    }
}

#[test]
fn a_frozen_parameter_has_no_gradient() {
    let stream = &mut auxrl_core::seeds::stream(0, "test", &[]);
    let mut layer = crate::Linear::new(1, 1, 1.0, stream);
    layer.weight = layer.weight.set_require_grad(false);
    let one = || Matrix::new(vec![1.0], 1, 1);
    let gradients = Differentiator::new(&layer, true).gradients(&layer, |layer| {
        vec![crate::fused::loss(layer.forward(one().into_tensor(&Device::flex())), 0.0, one())]
    });
    assert_eq!(gradients.parameters.iter().map(Option::is_some).collect::<Vec<_>>(), [false, true]);
}
