//! A module's parameters as plain named arrays.

use std::collections::BTreeMap;

use burn::module::{Module, ModuleMapper, ModuleVisitor, Param};
use burn::tensor::Tensor;
use serde::{Deserialize, Deserializer, Serialize};

use crate::Matrix;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "StoredWeight")]
pub struct Weight {
    pub shape: Vec<usize>,
    pub values: Vec<f32>,
}

#[derive(Deserialize)]
struct StoredWeight {
    shape: Vec<usize>,
    values: Vec<f32>,
}

impl TryFrom<StoredWeight> for Weight {
    type Error = &'static str;

    fn try_from(StoredWeight { shape, values }: StoredWeight) -> Result<Self, Self::Error> {
        let size = shape.iter().copied().try_fold(1, usize::checked_mul);
        (size == Some(values.len()))
            .then_some(Self { shape, values })
            .ok_or("a weight's values do not fill its shape")
    }
}

/// By the dotted path of each parameter in its module.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Weights(#[serde(deserialize_with = "current_names")] pub BTreeMap<String, Weight>);

/// Reads a map by the names of parameters, and gives those that format 1 named otherwise the names of today.
pub fn current_names<'de, D: Deserializer<'de>, V: Deserialize<'de>>(
    deserializer: D,
) -> Result<BTreeMap<String, V>, D::Error> {
    let stored = BTreeMap::<String, V>::deserialize(deserializer)?;
    Ok(stored.into_iter().map(|(name, value)| (Weights::current_name(&name).into(), value)).collect())
}

#[derive(Debug, thiserror::Error)]
pub enum WeightsError {
    #[error("the weights lack `{0}`")]
    Missing(String),
    #[error("`{name}` has the shape {stored:?}, where this network needs {needed:?}")]
    Shape { name: String, stored: Vec<usize>, needed: Vec<usize> },
    #[error("the optimiser's moments for `{0}` do not fit the network")]
    Moments(String),
}

impl Weight {
    /// Its last dimension becomes the columns.
    pub fn matrix(&self) -> Matrix {
        let (&columns, leading) = self.shape.split_last().unwrap_or((&1, &[]));
        Matrix::new(self.values.clone(), leading.iter().product(), columns)
    }
}

impl Weights {
    /// That of a parameter that was stored under this name.
    pub fn current_name(stored: &str) -> &str {
        if stored == "spreads" { "distribution.log_std" } else { stored }
    }

    pub fn of(module: &impl Module) -> Self {
        let mut weights = Self::default();
        for_each_parameter(module, |name, shape, _, values| {
            weights.0.insert(name, Weight { shape, values: values.values().to_vec() });
        });
        weights
    }

    /// Gives each parameter of `module` the values of its name. Names that it lacks are ignored.
    pub fn load_into<M: Module>(&self, module: &mut M) -> Result<(), WeightsError> {
        let mut matrices = Vec::new();
        for_each_parameter(module, |name, needed, _, _| {
            matrices.push(match self.0.get(&name) {
                Some(stored) if stored.shape == needed => Ok(stored.matrix()),
                Some(stored) => Err(WeightsError::Shape { name, stored: stored.shape.clone(), needed }),
                None => Err(WeightsError::Missing(name)),
            });
        });
        replace_parameters(module, matrices.into_iter().collect::<Result<_, _>>()?);
        Ok(())
    }

    /// With those of a further module, whose names get a prefix.
    pub fn with(mut self, prefix: &str, module: &impl Module) -> Self {
        self.0
            .extend(Self::of(module).0.into_iter().map(|(path, weight)| (format!("{prefix}{path}"), weight)));
        self
    }

    /// Those that were added with this prefix.
    pub fn part(&self, prefix: &str) -> Self {
        let own =
            |(path, weight): (&String, &Weight)| Some((path.strip_prefix(prefix)?.into(), weight.clone()));
        Self(self.0.iter().filter_map(own).collect())
    }

    pub fn are_finite(&self) -> bool {
        self.0.values().all(|weight| weight.values.iter().all(|value| value.is_finite()))
    }
}

/// How many numbers of a module are learnt.
pub fn trainable_count(module: &impl Module) -> usize {
    let mut count = 0;
    for_each_parameter(&module.clone().train(), |_, _, trainable, values| {
        count += if trainable { values.values().len() } else { 0 };
    });
    count
}

/// Moves each weight of `target` this share of the way to that of `source`. Running statistics go the whole way.
pub fn follow<M: Module>(target: &mut M, source: &M, share: f32) {
    let moved = parameters(target).into_iter().zip(parameters(source)).map(|((name, own), (_, goal))| {
        if crate::statistics::is_named(&name) { goal } else { own.towards(&goal, share) }
    });
    let moved = moved.collect();
    replace_parameters(target, moved);
}

/// The name and the values of each parameter, in the order in which they are visited.
pub fn parameters(module: &impl Module) -> Vec<(String, Matrix)> {
    let mut all = Vec::new();
    for_each_parameter(module, |name, _, _, values| all.push((name, values)));
    all
}

/// Calls `visit` with each parameter's name, its shape, whether it is tracked, and its values.
pub(crate) fn for_each_parameter(module: &impl Module, visit: impl FnMut(String, Vec<usize>, bool, Matrix)) {
    /// Holds the path so far, with a dot before each part, and its length at each level.
    struct Visitor<F>(String, Vec<usize>, F);
    impl<F: FnMut(String, Vec<usize>, bool, Matrix)> ModuleVisitor for Visitor<F> {
        fn enter_module(&mut self, name: &str, _: &str) {
            self.1.push(self.0.len());
            self.0.extend([".", name]);
        }

        fn exit_module(&mut self, _: &str, _: &str) {
            self.0.truncate(self.1.pop().unwrap_or(0));
        }

        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
            let name = self.0.get(1..).unwrap_or_default().into();
            self.2(name, param.dims().into(), param.is_require_grad(), Matrix::of(param.val()));
        }
    }
    module.visit(&mut Visitor(String::new(), Vec::new(), visit));
}

/// Replaces the values of a module's parameters, in the order in which they are visited.
pub fn replace_parameters<M: Module>(module: &mut M, values: Vec<Matrix>) {
    struct Mapper(std::vec::IntoIter<Matrix>);
    impl ModuleMapper for Mapper {
        fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
            let values = self.0.next().expect("a matrix for each parameter");
            param.map(|old| {
                values.into_shape(old.dims(), &old.device()).set_require_grad(old.is_require_grad())
            })
        }
    }
    *module = module.clone().map(&mut Mapper(values.into_iter()));
}
