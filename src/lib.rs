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

pub mod cli;

pub use auxrl_aux as aux;
pub use auxrl_aux::{AuxTask, SequenceBatch, TaskLoss};
pub use auxrl_core as core;
pub use auxrl_core::{
    ActionKind, Env, EnvSpec, Kind, LabelSpec, Means, Observation, ObservationSpace, Observations, Step,
    SymbolicSpace, Value, seeds,
};
pub use auxrl_envs as envs;
pub use auxrl_experiment::config::{Key, PRESETS, TimeLimit, parse_count};
pub use auxrl_experiment::envs::source;
pub use auxrl_experiment::progress::note;
pub use auxrl_experiment::run::holds_run;
pub use auxrl_experiment::{
    Algo, Config, DeviceKind, Experiment, Interrupted, Layer, Measure, PartContext, Probe, ProbedHead,
    Recorded, Recording, Scores, Summary, load_player, write_atomically,
};
pub use auxrl_imitation as imitation;
pub use auxrl_nn as nn;
pub use auxrl_nn::distributions::ActionDistribution;
pub use auxrl_nn::{
    CoreKind, MissionKind, Network, ObservationEncoder, Precision, RecurrentCell, Sequences, ValueHead,
};
pub use auxrl_ppo as ppo;
pub use auxrl_rdpg as rdpg;
pub use auxrl_study::*;
pub use auxrl_train as agent;
pub use auxrl_train::{Loss, Score};
pub use burn;
