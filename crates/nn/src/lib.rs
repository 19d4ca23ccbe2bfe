//! Networks as burn modules: encoders, recurrent cores, action distributions and the critic, with their optimiser. It knows no
//! algorithm and no concrete environment.
//!
//! Tensors here have rank 2, with one row for each frame. Frames are ordered sequence by sequence: row
//! `s * steps + t` is step `t` of sequence `s`.

#![forbid(unsafe_code)]

mod any_network;
mod cores;
mod critic;
pub mod distributions;
mod encoder;
mod extra_inputs;
pub mod init;
mod label_encoder;
mod linear;
mod mixed;
mod network;
mod norm;
mod optim;
mod parts;
mod plugged;
mod repeats;
mod running_moments;
mod state;
mod symbolic;
mod weights;

pub use any_network::AnyNetwork;
pub use auxrl_kernels::adam::Pace;
pub use auxrl_kernels::{
    Dual, Matrix, Precision, Softmax, fused, label_losses, math, parallel, sum_over_frames,
};
pub use cores::CoreKind;
pub use critic::{Critic, History};
pub use label_encoder::{LabelEncoder, PrivilegedCritic};
pub use linear::{JoinedLayers, Linear};
pub use network::{Network, NetworkConfig, Sequences, StandardNetwork};
pub use optim::adam::{Adam, NamedParameter, NotFinite};
pub use optim::gradients::{Differentiator, Gradients};
pub use parts::{NetworkParts, ObservationEncoder, RecurrentCell, ValueHead};
pub use plugged::{Part, Plugged};
pub use repeats::{RepeatPenalty, Repeats};
pub use running_moments::RunningMoments;
pub use state::{
    Normalizers, follow, normalizers, parameters, replace_normalizers, replace_parameters, trainable_count,
};
pub use symbolic::mission::MissionKind;
pub use weights::{Weight, Weights, WeightsError, current_names};
