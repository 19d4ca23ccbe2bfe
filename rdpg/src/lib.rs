//! Recurrent deterministic policy gradient with auxiliary heads, for continuous actions under partial observation. It
//! knows no concrete environment and no file format.
//!
//! `update.rs` is the algorithm.

mod actor;
mod config;
mod replay;
mod trainer;
mod update;

pub use config::RdpgConfig;
pub use replay::bytes_per_frame;
pub use trainer::{Rdpg, RdpgState};

#[cfg(test)]
mod pytorch_test;
