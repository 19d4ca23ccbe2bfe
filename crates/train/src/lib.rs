//! What the algorithms share: an agent, its episodes, their scoring, and the shape of a trainer. It knows no concrete
//! environment and no file format.
//!
//! Work runs on the current rayon pool, and no result depends on its size.

#![forbid(unsafe_code)]

mod agent;
mod algorithm;
mod communicator;
mod cycle;
pub mod diagnostics;
mod episodes;
mod evaluate;
mod head_gradients;
mod label_inputs;
mod loss;
mod minibatch;
mod optimize;
mod optimizer_config;
mod partition;
mod player;
mod reward_scale;
mod rollout;
mod runner;
mod time;

pub use agent::{Agent, Forward, NamedTask};
pub use algorithm::{Algorithm, Distributed, Iteration, Report, in_pool};
pub use communicator::{Communicator, Place, Strategy, decode, encode};
pub use episodes::{EXPERT_LABEL, EpisodeResult, Episodes, ObservationBatch, number_of};
pub use evaluate::{Score, evaluate, evaluate_on};
pub use label_inputs::LabelInputs;
pub use loss::{Loss, LossFn, LossMetrics};
pub use minibatch::{Batch, Minibatch, Selection};
pub use optimize::{AgentOptimizer, ModuleOptimizer, Optimized, Stepped};
pub use optimizer_config::{Optimizer, OptimizerConfig, anneal};
pub use partition::Partition;
pub use player::{Decision, Player};
pub use reward_scale::RewardScale;
pub use rollout::{BehaviorPolicy, Rollout, RolloutConfig, RolloutRequest, RolloutRunner};
pub use runner::{EnvState, Outcome, Runner};
pub use time::{Stopwatch, TimeSpent};

#[derive(Debug, thiserror::Error)]
pub enum TrainError {
    #[error("{0}")]
    Settings(String),
    #[error(transparent)]
    Label(#[from] auxrl_aux::CollectError),
    #[error(transparent)]
    Observation(#[from] auxrl_core::ObservationError),
    #[error(transparent)]
    Minibatches(#[from] auxrl_core::MinibatchError),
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
    /// A long iteration was given up on request. The trainer is left halfway through it.
    #[error("stopped")]
    Stopped,
    #[error("{0}")]
    Server(String),
    #[error("learner {learner} failed: {problem}")]
    Learner { learner: usize, problem: String },
}

impl TrainError {
    pub fn with_causes(&self) -> String {
        let causes = std::iter::successors(Some(self as &dyn std::error::Error), |&error| error.source());
        causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
    }
}

pub fn panic_message(panic: &(dyn std::any::Any + Send)) -> &str {
    panic
        .downcast_ref::<String>()
        .map(String::as_str)
        .or(panic.downcast_ref().copied())
        .unwrap_or("with no message")
}
