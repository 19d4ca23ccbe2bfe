//! The parts of a network that a user can replace, each with any burn module.

use auxrl_core::Observations;
use burn::tensor::{Device, Tensor};

use crate::{LabelEncoder, Part, Plugged};

/// Turns observations into rows of numbers. The network projects those to its width, adds the embedding of the last
/// action, and normalises the sum.
pub trait ObservationEncoder: Part {
    /// The numbers in a row.
    fn outputs(&self) -> usize;

    /// Gives `[observations.rows(), outputs]`, on this device.
    fn forward(&self, observations: &Observations, device: &Device) -> Tensor<2>;

    /// Is shown each rollout once it has been learnt from, for any running statistics.
    fn adapt(&mut self, _observations: &Observations) {}
}

/// One step of a recurrent core. The network unrolls it, and zeroes the hidden state where an episode starts.
pub trait RecurrentCell: Part {
    fn hidden_size(&self) -> usize;

    /// Takes `[sequences, width]` and `[sequences, hidden_size]`. Gives the output, which is as wide as the input, and the
    /// next hidden state.
    fn step(&self, input: Tensor<2>, hidden_state: Tensor<2>) -> (Tensor<2>, Tensor<2>);
}

/// Estimates the value from the features or, in RDPG's critic, the Q-value.
pub trait ValueHead: Part {
    /// Takes `[frames, features]`, and gives `[frames, 1]`.
    fn forward(&self, features: Tensor<2>) -> Tensor<2>;
}

/// The parts that replace those of the standard network, or add to them.
#[derive(Default)]
pub struct NetworkParts {
    pub encoder: Option<Plugged<dyn ObservationEncoder>>,
    pub cell: Option<Plugged<dyn RecurrentCell>>,
    /// Its rows are as wide as the network, and are added to the encoded observation.
    pub labels: Option<LabelEncoder>,
}
