//! A module's parameters and normalisers as plain named arrays, like PyTorch's state dict.

use std::collections::BTreeMap;

use auxrl_core::Moments;
use burn::module::Module;
use serde::{Deserialize, Deserializer, Serialize};

use crate::state::{self, Entry, Scope};
use crate::{Matrix, Normalizers, RunningMoments};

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
    Ok(stored.into_iter().map(|(name, value)| (Weights::current_name(&name), value)).collect())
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
    /// The weight's last dimension becomes the columns.
    pub fn matrix(&self) -> Matrix {
        let (&columns, leading) = self.shape.split_last().unwrap_or((&1, &[]));
        Matrix::new(self.values.clone(), leading.iter().product(), columns)
    }
}

impl Weights {
    /// Today's name of a parameter that format 1 may have stored.
    pub fn current_name(stored: &str) -> String {
        match stored {
            "spreads" => "distribution.log_std".into(),
            _ => stored
                .replace("encoder.last_action.embedding", "encoder.extra_inputs.embedding")
                .replace("network.glance.scores.", "network.object_attention.scores."),
        }
    }

    pub fn of(module: &impl Module) -> Self {
        let named =
            |Entry { name, shape, values, .. }| (name, Weight { shape, values: values.values().into() });
        Self(state::entries(module, Scope::All).into_iter().map(named).collect())
    }

    /// Gives each tensor of `module` the values of its name. Names that it lacks are ignored.
    pub fn load_into<M: Module>(&self, module: &mut M) -> Result<(), WeightsError> {
        let stored = |Entry { name, shape: needed, .. }| match self.0.get(&name) {
            Some(stored) if stored.shape == needed => Ok(stored.matrix()),
            Some(stored) => Err(WeightsError::Shape { name, stored: stored.shape.clone(), needed }),
            None => Err(WeightsError::Missing(name)),
        };
        let values = state::entries(module, Scope::All).into_iter().map(stored).collect::<Result<_, _>>()?;
        state::replace(module, Scope::All, values);
        Ok(())
    }

    pub fn normalizers(&self) -> Normalizers {
        let stored = self.0.iter().filter(|(name, _)| RunningMoments::is_stored_as(name));
        stored.map(|(name, weight)| (name.clone(), RunningMoments::decode(&weight.values))).collect()
    }

    pub fn insert_normalizer(&mut self, name: &str, columns: &[Moments]) {
        let values = RunningMoments::encode(columns);
        self.0.insert(
            name.into(),
            Weight { shape: vec![values.rows(), values.columns()], values: values.values().into() },
        );
    }

    /// With those of a further module, whose names get a prefix.
    pub fn with(mut self, prefix: &str, module: &impl Module) -> Self {
        self.0
            .extend(Self::of(module).0.into_iter().map(|(path, weight)| (format!("{prefix}{path}"), weight)));
        self
    }

    /// The weights that were added with this prefix.
    pub fn part(&self, prefix: &str) -> Self {
        let own =
            |(path, weight): (&String, &Weight)| Some((path.strip_prefix(prefix)?.into(), weight.clone()));
        Self(self.0.iter().filter_map(own).collect())
    }

    pub fn are_finite(&self) -> bool {
        self.0.values().all(|weight| weight.values.iter().all(|value| value.is_finite()))
    }
}
