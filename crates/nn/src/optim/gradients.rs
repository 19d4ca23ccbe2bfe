//! The gradient of a loss for each parameter of a module.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use auxrl_kernels::{is_default, tape};
use burn::module::{Module, ModuleMapper, ModuleVisitor, Param};
use burn::tensor::{Device, Tensor};

use crate::state::{Scope, entries};
use crate::{Matrix, NamedParameter, parameters};

#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct Gradients {
    pub(crate) loss: f32,
    /// For each of a module's parameters, in the order in which they are visited.
    pub(crate) parameters: Vec<Option<Matrix>>,
}

impl Gradients {
    /// Differentiates `loss` on a copy of `module` with a graph of its own, so threads can do so at once.
    pub fn of<M: Module>(module: &M, loss: impl FnOnce(&M) -> Tensor<1>) -> Self {
        struct Visitor(Option<burn::tensor::Gradients>, Vec<Option<Matrix>>);
        impl ModuleVisitor for Visitor {
            fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
                let gradients = self.0.as_mut().filter(|_| param.is_require_grad());
                self.1.push(gradients.and_then(|gradients| param.grad_remove(gradients)).map(Matrix::of));
            }
        }
        let tracked = module.valid().train();
        let loss = tape::suspended(|| loss(&tracked));
        // burn refuses to differentiate a loss that depends on no parameter, such as that of a detached term.
        let mut visitor =
            Scope::Parameters.only(Visitor(loss.is_tracked().then(|| loss.backward()), Vec::new()));
        tracked.visit(&mut visitor);
        Self { loss: loss.into_scalar(), parameters: visitor.inner.1 }
    }

    /// For the parameter at this place among a module's [`parameters`].
    pub fn get(&self, place: usize) -> Option<&Matrix> {
        self.parameters.get(place)?.as_ref()
    }

    /// The gradients of the sum of the shards' losses.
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
    pub fn flatten(&self, parameters: &[NamedParameter]) -> Matrix {
        let sizes: Vec<usize> = parameters.iter().map(|parameter| parameter.values.values().len()).collect();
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

    pub fn from_flat(flat: &[f32], all: &[NamedParameter]) -> Self {
        let (mut values, marks) = flat.split_at(flat.len() - all.len() - 1);
        let parameters = all.iter().zip(marks).map(|(NamedParameter { values: weights, .. }, &mark)| {
            let mut gradient = weights.stale_like();
            let own = values.split_off(..weights.values().len()).expect("the gradients are of this module");
            gradient.values_mut().copy_from_slice(own);
            (mark > 0.0).then_some(gradient)
        });
        Self { parameters: parameters.collect(), loss: marks[all.len()] }
    }

    /// Keeps those of the parameters whose dotted paths pass `keep`.
    pub fn only(mut self, module: &impl Module, keep: impl Fn(&str) -> bool) -> Self {
        for (gradient, (name, _)) in self.parameters.iter_mut().zip(parameters(module)) {
            gradient.take_if(|_| !keep(&name));
        }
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

/// Differentiates losses of one module, correctly for any of burn's operations: on the tape for as long as they consist of
/// fused operations, and from then on in burn's graph.
///
/// Make it once: each one leaves nodes in burn's graph, which only a backward pass through that graph frees.
pub struct Differentiator {
    /// For each parameter.
    is_learnt: Vec<bool>,
    uses_tape: AtomicBool,
}

impl Differentiator {
    pub fn new(module: &impl Module) -> Self {
        let is_learnt = entries(&module.clone().train(), Scope::Parameters)
            .iter()
            .map(|entry| entry.requires_grad)
            .collect();
        let untracked = |device: &Device| is_default(device) && !device.is_autodiff();
        Self { is_learnt, uses_tape: module.devices().iter().all(untracked).into() }
    }

    /// Whether every loss so far has taken the fast path.
    pub fn uses_tape(&self) -> bool {
        self.uses_tape.load(Relaxed)
    }

    /// `loss` gives the terms of a sum, and anything else that it has worked out. It runs twice when the tape gives up.
    pub fn gradients<M: Module, R>(
        &self,
        module: &M,
        loss: impl Fn(&M) -> (Vec<Tensor<1>>, R),
    ) -> (Gradients, R) {
        struct OnTape<'a>(std::slice::Iter<'a, bool>);
        impl ModuleMapper for OnTape<'_> {
            fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
                let &is_learnt = self.0.next().expect("it is the module that this was made for");
                Param::initialized(param.id, tape::parameter(param.val(), is_learnt))
            }
        }
        let mut extra = None;
        let mut terms = |module: &M| {
            let (terms, own) = loss(module);
            extra = Some(own);
            terms
        };
        let on_tape =
            || terms(&module.clone().map(&mut Scope::Parameters.only(OnTape(self.is_learnt.iter()))));
        let taped = self.uses_tape().then(|| tape::differentiate(self.is_learnt.len(), on_tape)).flatten();
        let gradients = match taped {
            Some(tape::Differentiated { loss, gradients }) => Gradients { loss, parameters: gradients },
            None => {
                self.uses_tape.store(false, Relaxed);
                let mut sum = |module: &M| terms(module).into_iter().reduce(|sum, term| sum + term);
                Gradients::of(module, |module| sum(module).expect("there is a loss"))
            }
        };
        (gradients, extra.expect("the loss has run"))
    }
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
        let network = config.init(space, 2, stream).valid();
        let mut observations = Observations::zeros(space, 4);
        for (row, cells) in [[0, 1], [3, 1], [0, 1], [2, 2]].iter().enumerate() {
            let numbers = cells.map(f32::from);
            let bytes = cells.repeat(24);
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
        let hidden_state = init::normal(2, network.memory_size(), 1.0, stream);
        let of_features = [0, 1].map(|_| init::normal(4, 20, 1.0, stream));
        let terms = |network: &crate::StandardNetwork| -> Vec<Tensor<1>> {
            let (features, _) =
                network.forward(input, hidden_state.clone().into_tensor(&network.devices()[0]));
            of_features
                .iter()
                .map(|gradient| fused::known_loss([features.clone()], 1.5, [gradient.clone()]))
                .collect()
        };
        let differentiator = Differentiator::new(&network);
        let (taped, ()) = differentiator.gradients(&network, |network| (terms(network), ()));
        assert!(differentiator.uses_tape(), "{config:?}");
        let graphed = Gradients::of(&network, |network| Tensor::cat(terms(network), 0).sum());
        let [taped, graphed] = [taped, graphed].map(|gradients| {
            assert_eq!(gradients.loss, 3.0);
            let values: Vec<f32> =
                gradients.parameters.iter().flatten().flat_map(Matrix::values).copied().collect();
            assert_eq!(values.len(), crate::trainable_count(&network));
            values
        });
        assert_eq!(taped, graphed, "{config:?}");
    }
}

#[cfg(test)]
mod tests {
    use burn::tensor::activation::relu;

    use super::*;
    use crate::{Linear, init, sum_over_frames};

    /// The gradients of `w` and `b`, where the loss is the square of `change(2 w + b)` at `w` = 3 and `b` = 1.
    fn gradients(
        layer: fn(Linear) -> Linear,
        change: fn(Tensor<2>, &Linear) -> Tensor<2>,
    ) -> (Vec<Option<f32>>, bool) {
        let [weight, bias] = [3.0, 1.0].map(|value| init::parameter(init::constant(1, 1, value)));
        let layer = layer(Linear { weight, bias, precision: crate::Precision::F32 }).valid();
        let differentiator = Differentiator::new(&layer);
        let (gradients, ()) = differentiator.gradients(&layer, |layer| {
            let output = layer.forward(init::constant(1, 1, 2.0).into_tensor(&layer.weight.device()));
            (vec![sum_over_frames([change(output, layer)], 1.0, |_, [output]| output.square())], ())
        });
        let values = gradients.parameters.iter().map(|gradient| Some(gradient.as_ref()?.values()[0]));
        (values.collect(), differentiator.uses_tape())
    }

    #[test]
    fn burns_operations_are_differentiated_and_leave_the_tape() {
        let of = |change| gradients(|layer| layer, change);
        assert_eq!(of(|output, _| output), (vec![Some(28.0), Some(14.0)], true));
        assert_eq!(of(|output, _| relu(output)), (vec![Some(28.0), Some(14.0)], false));
        assert_eq!(of(|output, _| output * 0.5), (vec![Some(7.0), Some(3.5)], false));
        assert_eq!(of(|output, layer| output + layer.weight.val()), (vec![Some(60.0), Some(20.0)], false));
    }

    #[test]
    fn detach_stops_the_gradient() {
        let of = |change| gradients(|layer| layer, change).0;
        assert_eq!(of(|output, _| output.detach()), [None, None]);
        assert_eq!(of(|output, _| output.without_autodiff()), [None, None]);
        // The second pass is 3 × 7 + 1, and only it counts.
        assert_eq!(of(|output, layer| layer.forward(output.detach())), [Some(44.0 * 7.0), Some(44.0)]);
    }

    #[test]
    fn a_frozen_parameter_has_no_gradient() {
        let freeze = |layer: Linear| Linear { weight: layer.weight.set_require_grad(false), ..layer };
        assert_eq!(gradients(freeze, |output, _| output), (vec![None, Some(14.0)], true));
    }
}
