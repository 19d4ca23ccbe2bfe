//! How a trainer's steps and normalisers are joined with those of other trainers of the same model.

use auxrl_core::{Metrics, Moments};
use auxrl_nn::{
    Adam, Gradients, NamedParameter, Normalizers, Pace, normalizers, replace_normalizers, replace_parameters,
};
use burn::module::Module;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::TrainError;

/// One trainer among several.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Place {
    pub index: usize,
    pub count: usize,
}

impl Place {
    pub const ALONE: Self = Self { index: 0, count: 1 };
}

/// A way of training together with others, such as all-reduce or a parameter server. A `prefix` is what the names of a
/// network's weights start with.
pub trait Strategy: Send + Sync {
    /// The trainer's place among the peers that it shares each minibatch with.
    fn place(&self) -> Place;

    /// What each of those peers gave, in their order.
    fn gather(&mut self, own: Vec<u8>) -> Vec<Vec<u8>>;

    /// Takes the latest values of a network's parameters.
    fn pull(&mut self, prefix: &'static str, parameters: &mut [NamedParameter]) -> Result<(), TrainError>;

    /// Steps the parameters, and gives the gradient's norm. `adam` is the trainer's own optimiser.
    fn step(
        &mut self,
        prefix: &'static str,
        parameters: &mut [NamedParameter],
        adam: &mut Adam,
        gradients: Gradients,
        max_norm: f32,
    ) -> Result<f32, TrainError>;

    /// The `known` normalisers, pooled with the `further` data of this trainer and of the others.
    fn pool(&mut self, known: Normalizers, further: Normalizers) -> Normalizers;

    /// The seconds spent waiting for the others since the last call.
    fn take_waiting(&mut self) -> f64;

    fn take_metrics(&mut self) -> Metrics;
}

/// By default a trainer is alone, and each method does the plain thing.
#[derive(Default)]
pub struct Communicator(Option<Box<dyn Strategy>>);

impl Communicator {
    pub fn new(strategy: impl Strategy + 'static) -> Self {
        Self(Some(Box::new(strategy)))
    }

    pub fn place(&self) -> Place {
        self.0.as_ref().map_or(Place::ALONE, |strategy| strategy.place())
    }

    /// The items of all the peers, in their order. Each must call this at the same points.
    pub fn gather<T: Serialize + DeserializeOwned>(&mut self, own: Vec<T>) -> Vec<T> {
        match &mut self.0 {
            Some(strategy) if strategy.place() != Place::ALONE => {
                strategy.gather(encode(&own)).iter().flat_map(|bytes| decode::<Vec<T>>(bytes)).collect()
            }
            _ => own,
        }
    }

    /// Steps a network's parameters by the sum of the `shards`' gradients. Gives the gradient's norm.
    pub fn step(
        &mut self,
        prefix: &'static str,
        parameters: &mut [NamedParameter],
        adam: &mut Adam,
        shards: Vec<Gradients>,
        max_norm: f32,
    ) -> Result<f32, TrainError> {
        match &mut self.0 {
            Some(strategy) => strategy.step(prefix, parameters, adam, Gradients::sum(shards), max_norm),
            None => Ok(adam.step_values(parameters, shards, max_norm)?),
        }
    }

    /// Takes the latest weights of any parameter server. It must come before a network's first step.
    pub fn pull(&mut self, prefix: &'static str, module: &mut impl Module) -> Result<(), TrainError> {
        let Some(strategy) = &mut self.0 else { return Ok(()) };
        let mut parameters = NamedParameter::all_of(module, |_| Pace::plain(0.0));
        strategy.pull(prefix, &mut parameters)?;
        replace_parameters(module, parameters.into_iter().map(|parameter| parameter.values).collect());
        Ok(())
    }

    /// Updates a module's normalisers as `adapt` does, and by what all the others have seen too.
    pub fn adapt<M: Module>(&mut self, prefix: &str, module: &mut M, adapt: impl FnOnce(&mut M)) {
        let Some(strategy) = &mut self.0 else { return adapt(module) };
        let known = normalizers(module, prefix);
        let emptied =
            known.iter().map(|(name, columns)| (name.clone(), vec![Moments::default(); columns.len()]));
        let mut fresh = module.clone();
        replace_normalizers(&mut fresh, prefix, &emptied.collect());
        adapt(&mut fresh);
        let mut further = normalizers(&fresh, prefix);
        further.retain(|_, columns| columns.iter().any(|moments| moments.count > 0.0));
        replace_normalizers(module, prefix, &strategy.pool(known, further));
    }

    /// [`Communicator::adapt`] for one normaliser that is in no module.
    pub fn pool(&mut self, name: &str, moments: &mut Moments, further: Moments) {
        let Some(strategy) = &mut self.0 else { return moments.merge(further) };
        let [known, further] =
            [*moments, further].map(|moments| Normalizers::from([(name.into(), vec![moments])]));
        *moments = strategy.pool(known, further)[name][0];
    }

    /// The seconds spent waiting for the others since the last call.
    pub fn take_waiting(&mut self) -> f64 {
        self.0.as_mut().map_or(0.0, |strategy| strategy.take_waiting())
    }

    pub fn take_metrics(&mut self) -> Metrics {
        self.0.as_mut().map(|strategy| strategy.take_metrics()).unwrap_or_default()
    }
}

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec(message).expect("a message is plain data")
}

pub fn decode<T: DeserializeOwned>(message: &[u8]) -> T {
    rmp_serde::from_slice(message).expect("all the ranks run one program")
}
