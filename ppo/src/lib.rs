//! Recurrent PPO with auxiliary heads. It knows no concrete environment and no file format.
//!
//! `update.rs` is the algorithm. Work runs on the current rayon pool, and no result depends on its size.

mod actor;
mod advantage;
mod agent;
mod config;
mod diagnose;
mod episodes;
mod evaluate;
mod objective;
mod player;
mod policy;
mod reward_scale;
mod rollout;
mod rut;
mod time;
mod trainer;
mod update;

pub use agent::Agent;
pub use config::{EXPERT_LABEL, Optimizer, PpoConfig};
pub use episodes::EpisodeResult;
pub use evaluate::{Score, evaluate, evaluate_on};
pub use player::{Decision, Player};
pub use rollout::{Frame, Rollout};
pub use time::TimeSpent;
pub use trainer::{Ppo, PpoState};

#[derive(Debug, thiserror::Error)]
pub enum PpoError {
    #[error("{0}")]
    Sizes(String),
    #[error(transparent)]
    Label(#[from] auxrl_aux::CollectError),
    #[error("in the episode of seed {seed}, {problem}")]
    Env { seed: u64, problem: String },
    #[error("in environment {env}, {problem}")]
    Unseeded { env: usize, problem: String },
    #[error("the environment failed")]
    Failed(#[source] auxrl_core::EnvError),
    #[error(transparent)]
    NotFinite(#[from] auxrl_nn::NotFinite),
    #[error(transparent)]
    Weights(#[from] auxrl_nn::WeightsError),
    #[error("the saved state does not fit: {0}")]
    State(String),
}

#[cfg(test)]
mod pytorch_test;
