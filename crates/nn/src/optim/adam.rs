//! Adam's state. The step itself is a kernel.

use std::collections::BTreeMap;

use auxrl_kernels::adam::{BETAS, Pace, Parameter, Step};
use burn::module::Module;
use serde::{Deserialize, Serialize};

use crate::{Gradients, Matrix, Weights, WeightsError, parameters, replace_parameters};

#[derive(Debug, thiserror::Error)]
#[error("the {0} is no longer finite")]
pub struct NotFinite(&'static str);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Adam {
    epsilon: f32,
    steps: u64,
    /// The running means of the gradient and of its square, by parameter name.
    #[serde(deserialize_with = "crate::current_names")]
    moments: BTreeMap<String, [Vec<f32>; 2]>,
}

/// A parameter apart from its module, as a parameter server holds it.
pub struct NamedParameter {
    pub name: String,
    pub values: Matrix,
    pub pace: Pace,
}

impl Adam {
    /// How many times its last step a weight moves by momentum alone, over this many further steps.
    pub fn coasting(steps: usize) -> f32 {
        (1..=steps).map(|step| BETAS[0].powi(step as i32)).sum()
    }

    pub fn new(epsilon: f32) -> Self {
        Self { epsilon, steps: 0, moments: BTreeMap::new() }
    }

    /// Refuses a restored optimiser whose moments are not for these weights.
    pub fn check(&self, weights: &Weights) -> Result<(), WeightsError> {
        let misfit = self.moments.iter().find(|(name, moments)| {
            let size = weights.0.get(*name).map(|weight| weight.values.len());
            moments.iter().any(|moment| Some(moment.len()) != size)
        });
        misfit.map_or(Ok(()), |(name, _)| Err(WeightsError::Moments(name.clone())))
    }

    /// Takes one step on the sum of `shards`, scaled down to at most `max_norm`, and returns the norm
    /// before that. If the loss or the norm is not finite, no weight moves. `pace` is asked for each
    /// parameter by its name.
    pub fn step<M: Module>(
        &mut self,
        module: &mut M,
        shards: Vec<Gradients>,
        pace: impl Fn(&str) -> Pace,
        max_norm: f32,
    ) -> Result<f32, NotFinite> {
        let mut named = NamedParameter::all_of(module, pace);
        let norm = self.step_values(&mut named, shards, max_norm)?;
        replace_parameters(module, named.into_iter().map(|parameter| parameter.values).collect());
        Ok(norm)
    }

    /// [`Adam::step`] without a module.
    pub fn step_values(
        &mut self,
        named: &mut [NamedParameter],
        mut shards: Vec<Gradients>,
        max_norm: f32,
    ) -> Result<f32, NotFinite> {
        if !shards.iter().all(|shard| shard.loss.is_finite()) {
            return Err(NotFinite("loss"));
        }
        let parameters =
            named.iter().enumerate().map(|(index, NamedParameter { name, values, pace })| Parameter {
                weights: values.clone(),
                moments: std::mem::take(self.moments_of(name, values)),
                pace: *pace,
                shards: shards.iter_mut().filter_map(|shard| shard.parameters[index].take()).collect(),
            });
        let mut parameters: Vec<Parameter> = parameters.collect();
        let norm = Step { number: self.steps + 1, epsilon: self.epsilon, max_norm }.take(&mut parameters);
        for (named, Parameter { weights, moments, .. }) in named.iter_mut().zip(parameters) {
            *self.moments_of(&named.name, &weights) = moments;
            named.values = weights;
        }
        if !norm.is_finite() {
            return Err(NotFinite("gradient"));
        }
        self.steps += 1;
        Ok(norm)
    }

    fn moments_of(&mut self, name: &str, weights: &Matrix) -> &mut [Vec<f32>; 2] {
        if !self.moments.contains_key(name) {
            self.moments.insert(name.into(), [(); 2].map(|()| vec![0.0; weights.values().len()]));
        }
        self.moments.get_mut(name).expect("they have been inserted")
    }
}

impl NamedParameter {
    /// In the order in which they are visited. `pace` is asked for each by its name.
    pub fn all_of(module: &impl Module, pace: impl Fn(&str) -> Pace) -> Vec<Self> {
        parameters(module)
            .into_iter()
            .map(|(name, values)| Self { pace: pace(&name), name, values })
            .collect()
    }
}
