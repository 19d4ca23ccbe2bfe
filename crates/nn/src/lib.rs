//! Networks on burn, and what makes them fast on a processor: fused operations and a fused optimiser.
//!
//! Tensors here have rank 2, with one row for each frame. Frames are ordered sequence by sequence: row
//! `s * steps + t` is step `t` of sequence `s`.

mod adam;
mod buffer;
mod cores;
mod critic;
mod cues;
mod distinct;
pub mod distributions;
mod dual;
mod encoder;
pub mod fused;
mod glance;
mod gradients;
pub mod init;
mod linear;
pub mod math;
mod matmul;
mod matrix;
mod mission;
mod mixed;
mod network;
mod norm;
mod orthogonal;
pub mod parallel;
mod parts;
mod phrases;
mod plugged;
mod prepared;
mod publish;
mod repeats;
mod simd;
mod softmax;
pub mod statistics;
mod tape;
mod view;
mod weights;

pub use adam::{Adam, NotFinite, Pace};
pub use cores::CoreKind;
pub use critic::{Critic, History};
pub use dual::{Dual, sum_over_frames};
pub use gradients::{Differentiator, Gradients};
pub use linear::Linear;
pub use matmul::Precision;
pub use matrix::Matrix;
pub use mission::MissionKind;
pub use network::{Network, NetworkConfig, Sequences, StandardNetwork};
pub use parts::{NetworkParts, ObservationEncoder, RecurrentCell, ValueHead};
pub use plugged::{Part, Plugged};
pub use repeats::{RepeatPenalty, Repeats};
pub use softmax::Softmax;
pub use weights::{
    Weight, Weights, WeightsError, current_names, follow, parameters, replace_parameters, trainable_count,
};
