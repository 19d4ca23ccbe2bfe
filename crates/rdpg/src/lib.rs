//! Recurrent deterministic policy gradient with auxiliary heads, for continuous actions under partial observation. It
//! knows no concrete environment and no file format.
//!
//! `loss.rs` and `update.rs` are the algorithm.

#![forbid(unsafe_code)]

mod config;
mod exploration;
mod loss;
mod replay;
mod settings;
mod trainer;
mod update;

pub use config::RdpgConfig;
pub use replay::bytes_per_frame;
pub use settings::RdpgSettings;
pub use trainer::{CriticConfig, Rdpg, RdpgState};

#[cfg(test)]
mod pytorch_test;
