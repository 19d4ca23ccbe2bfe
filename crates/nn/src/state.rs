//! Reads and replaces the two parts of a module's state: its parameters and its normalisers.

use std::collections::BTreeMap;

use auxrl_core::Moments;
use burn::module::{Module, ModuleMapper, ModuleVisitor, Param};
use burn::tensor::Tensor;

use crate::{Matrix, RunningMoments};

/// The moments of each column of some [`RunningMoments`], by dotted path.
pub type Normalizers = BTreeMap<String, Vec<Moments>>;

/// The tensors that a walk through a module takes in.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    Parameters,
    Normalizers,
    All,
}

/// Shows a visitor or a mapper only the tensors of one scope.
pub(crate) struct Within<V> {
    pub inner: V,
    scope: Scope,
    is_in_normalizer: bool,
}

impl Scope {
    pub fn only<V>(self, inner: V) -> Within<V> {
        Within { inner, scope: self, is_in_normalizer: false }
    }
}

impl<V> Within<V> {
    fn is_in_scope(&self) -> bool {
        self.scope == Scope::All || self.is_in_normalizer == (self.scope == Scope::Normalizers)
    }
}

impl<V: ModuleVisitor> ModuleVisitor for Within<V> {
    fn enter_module(&mut self, name: &str, container: &str) {
        self.is_in_normalizer = container == RunningMoments::CONTAINER;
        self.inner.enter_module(name, container);
    }

    fn exit_module(&mut self, name: &str, container: &str) {
        self.is_in_normalizer = false;
        self.inner.exit_module(name, container);
    }

    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        if self.is_in_scope() {
            self.inner.visit_float(param);
        }
    }
}

impl<V: ModuleMapper> ModuleMapper for Within<V> {
    fn enter_module(&mut self, _: &str, container: &str) {
        self.is_in_normalizer = container == RunningMoments::CONTAINER;
    }

    fn exit_module(&mut self, _: &str, _: &str) {
        self.is_in_normalizer = false;
    }

    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        if self.is_in_scope() { self.inner.map_float(param) } else { param }
    }
}

/// One tensor of a module.
pub(crate) struct Entry {
    /// Its dotted path.
    pub name: String,
    pub shape: Vec<usize>,
    pub requires_grad: bool,
    pub values: Matrix,
}

/// In the order in which they are visited.
pub(crate) fn entries(module: &impl Module, scope: Scope) -> Vec<Entry> {
    #[derive(Default)]
    struct Visitor {
        /// With a dot before each part.
        path: String,
        /// The path's length at each level above.
        lengths: Vec<usize>,
        entries: Vec<Entry>,
    }
    impl ModuleVisitor for Visitor {
        fn enter_module(&mut self, name: &str, _: &str) {
            self.lengths.push(self.path.len());
            self.path.extend([".", name]);
        }

        fn exit_module(&mut self, _: &str, _: &str) {
            self.path.truncate(self.lengths.pop().unwrap_or(0));
        }

        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
            self.entries.push(Entry {
                name: self.path.get(1..).unwrap_or_default().into(),
                shape: param.dims().into(),
                requires_grad: param.is_require_grad(),
                values: Matrix::of(param.val()),
            });
        }
    }
    let mut visitor = scope.only(Visitor::default());
    module.visit(&mut visitor);
    visitor.inner.entries
}

/// Replaces the values of the [`entries`].
pub(crate) fn replace<M: Module>(module: &mut M, scope: Scope, values: Vec<Matrix>) {
    struct Mapper(std::vec::IntoIter<Matrix>);
    impl ModuleMapper for Mapper {
        fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
            let values = self.0.next().expect("a matrix for each tensor");
            param.map(|old| {
                values.into_shape(old.dims(), &old.device()).set_require_grad(old.is_require_grad())
            })
        }
    }
    if !values.is_empty() {
        *module = module.clone().map(&mut scope.only(Mapper(values.into_iter())));
    }
}

/// The name and the values of each parameter, in the order in which they are visited.
pub fn parameters(module: &impl Module) -> Vec<(String, Matrix)> {
    entries(module, Scope::Parameters).into_iter().map(|entry| (entry.name, entry.values)).collect()
}

/// Replaces the values of the [`parameters`].
pub fn replace_parameters<M: Module>(module: &mut M, values: Vec<Matrix>) {
    replace(module, Scope::Parameters, values);
}

/// A module's normalisers, with a `prefix` on their names.
pub fn normalizers(module: &impl Module, prefix: &str) -> Normalizers {
    let named =
        |entry: Entry| (format!("{prefix}{}", entry.name), RunningMoments::decode(entry.values.values()));
    entries(module, Scope::Normalizers).into_iter().map(named).collect()
}

/// Replaces those of a module's [`normalizers`] that `new` has.
pub fn replace_normalizers<M: Module>(module: &mut M, prefix: &str, new: &Normalizers) {
    let values = entries(module, Scope::Normalizers).into_iter().map(|entry| {
        new.get(&format!("{prefix}{}", entry.name))
            .map_or(entry.values, |columns| RunningMoments::encode(columns))
    });
    replace(module, Scope::Normalizers, values.collect());
}

/// How many numbers of a module are learnt.
pub fn trainable_count(module: &impl Module) -> usize {
    let all = entries(&module.clone().train(), Scope::Parameters);
    all.iter().filter(|entry| entry.requires_grad).map(|entry| entry.values.values().len()).sum()
}

/// A Polyak update: moves each parameter of `target` the fraction `tau` of the way to that of `source`, and copies the normalisers.
pub fn follow<M: Module>(target: &mut M, source: &M, tau: f32) {
    let pairs = entries(target, Scope::Parameters).into_iter().zip(entries(source, Scope::Parameters));
    let moved = pairs.map(|(own, goal)| own.values.towards(&goal.values, tau)).collect();
    *target = source.clone();
    replace_parameters(target, moved);
}

#[test]
fn running_moments_are_saved_but_are_no_parameters() {
    use crate::{Linear, Weights};

    let layer = Linear::new(1, 1, 1.0, &mut auxrl_core::seeds::stream(0, "test", &[]));
    let mut module = (RunningMoments::new(1), layer);
    let moments = Moments { count: 2.0, mean: 3.0, variance: 4.0 };
    replace_normalizers(&mut module, "own.", &[("own.0.statistics".into(), vec![moments])].into());
    replace_parameters(&mut module, vec![Matrix::zeros(1, 1); 2]);
    assert_eq!(module.0.columns(), [moments]);
    assert_eq!(Vec::from_iter(parameters(&module).into_iter().map(|(name, _)| name)), ["1.weight", "1.bias"]);
    assert_eq!(Weights::of(&module).0["0.statistics"].values, [2.0, 3.0, 2.0]);
}
