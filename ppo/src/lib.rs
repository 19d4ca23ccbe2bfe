//! Recurrent PPO with auxiliary heads. It knows no concrete environment and no file format.
//!
//! `loss.rs`, `advantage.rs` and `update.rs` are the algorithm.

#![forbid(unsafe_code)]

mod advantage;
mod config;
mod loss;
mod rollout;
mod settings;
mod trainer;
mod update;

pub use config::PpoConfig;
pub use loss::{Coefficients, LossInput, PpoLoss, ppo_loss};
pub use rollout::{Frame, Rollout};
pub use settings::PpoSettings;
pub use trainer::{Ppo, PpoState};

#[cfg(test)]
mod pytorch_test;
