//! Reinforcement learning with auxiliary supervision.
//!
//! ```no_run
//! use auxrl::{Config, Experiment};
//!
//! let config = Config { aux: "expert_action,see_obj=0.5".into(), ..Config::default() };
//! let summary = Experiment::level("BabyAI-GoToLocal-v0")?.train(&config)?;
//! println!("{:.1}% in {}", 100.0 * summary.success, summary.directory.display());
//! # Ok::<(), anyhow::Error>(())
//! ```
//!
//! [`Experiment::new`] takes your own [`Env`], and [`Experiment::with_network`] your own burn module.

#![forbid(unsafe_code)]

mod agents;
pub mod cli;
mod cluster;
mod compare;
mod config;
mod demos;
mod device;
mod env_assignment;
mod env_set;
mod experiment;
mod files;
mod identity;
mod measure;
mod memory;
mod pool;
mod progress;
mod report;
mod run;
pub mod source;
mod study;
mod summary;
mod training;
mod validation;

pub use agents::load_player;
pub use auxrl_agent::{Loss, Score};
pub use auxrl_aux::{AuxTask, SequenceBatch, TaskLoss};
pub use auxrl_core::{
    ActionKind, Env, EnvSpec, Kind, LabelSpec, Means, Observation, ObservationSpace, Observations, Step,
    SymbolicSpace, Value, seeds,
};
pub use auxrl_nn::distributions::ActionDistribution;
pub use auxrl_nn::{
    CoreKind, MissionKind, Network, ObservationEncoder, Precision, RecurrentCell, Sequences, ValueHead,
};
pub use compare::{
    ArmResult, CompareOptions, Comparison, Contrast, Estimate, Figures, Level as ComparedLevel, Metric,
    RunResult, Scale, Test, Verdict, compare,
};
pub use config::{Algo, Config, Key, Layer, PRESETS, TimeLimit, parse_count};
pub use device::DeviceKind;
pub use env_set::Scores;
pub use experiment::{Experiment, PartContext, Probe, ProbedHead, Recorded, Recording};
pub use files::write_atomically;
pub use measure::Measure;
pub use progress::note;
pub use run::holds_run;
pub use study::{Arm, Axis, Outcome, Shard, Study};
pub use summary::Summary;
pub use training::Interrupted;
pub use {
    auxrl_agent as agent, auxrl_aux as aux, auxrl_core as core, auxrl_envs as envs,
    auxrl_imitation as imitation, auxrl_nn as nn, auxrl_ppo as ppo, auxrl_rdpg as rdpg, burn,
};
