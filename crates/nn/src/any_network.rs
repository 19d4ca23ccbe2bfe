//! Any [`Network`] as one type, so that the algorithms are compiled once, and not again for each user's network.

use auxrl_core::Observations;
use burn::tensor::Tensor;

use crate::{Network, Part, Plugged, Precision, Sequences};

pub type AnyNetwork = Plugged<dyn DynNetwork>;

/// The methods of [`Network`], for a trait object.
pub trait DynNetwork: Part {
    fn feature_size(&self) -> usize;

    /// [`Network::memory_size`]
    fn hidden_size(&self) -> usize;

    fn is_embedding(&self, name: &str) -> bool;

    fn repeat_penalty(&self) -> Option<f32>;

    fn precision(&self) -> Precision;

    fn adapt(&mut self, observations: &Observations);

    fn forward(&self, input: Sequences, hidden_state: Tensor<2>) -> (Tensor<2>, Tensor<2>);
}

impl<N: Network> From<N> for AnyNetwork {
    fn from(network: N) -> Self {
        Self(Box::new(network))
    }
}

impl<N: Network> DynNetwork for N {
    fn feature_size(&self) -> usize {
        Network::feature_size(self)
    }

    fn hidden_size(&self) -> usize {
        self.memory_size()
    }

    fn is_embedding(&self, name: &str) -> bool {
        <N as Network>::is_embedding(name)
    }

    fn repeat_penalty(&self) -> Option<f32> {
        Network::repeat_penalty(self)
    }

    fn precision(&self) -> Precision {
        Network::precision(self)
    }

    fn adapt(&mut self, observations: &Observations) {
        Network::adapt(self, observations);
    }

    fn forward(&self, input: Sequences, hidden_state: Tensor<2>) -> (Tensor<2>, Tensor<2>) {
        Network::forward(self, input, hidden_state)
    }
}
