//! Recurrent PPO with auxiliary heads. It knows no concrete environment and no file format.
//!
//! `update.rs` is the algorithm. Work runs on the current rayon pool, and no result depends on its size.

mod actor;
mod advantage;
mod config;
mod objective;
mod rollout;
mod trainer;
mod update;

pub use config::PpoConfig;
pub use rollout::{Frame, Rollout};
pub use trainer::{Ppo, PpoState};

#[cfg(test)]
mod pytorch_test;
