//! One run: its settings, its environments, its training loop and its directory. It knows no study and no command.

#![forbid(unsafe_code)]

pub mod config;
mod demos;
pub mod envs;
mod experiment;
mod files;
mod pool;
pub mod progress;
pub mod run;
mod scores;
mod training;

pub use config::{Algo, Config, DeviceKind, Layer, Measure};
pub use experiment::{Experiment, PartContext, Probe, ProbedHead, Recorded, Recording, load_player};
pub use files::write_atomically;
pub use pool::pool;
pub use run::Summary;
pub use scores::Scores;
pub use training::{Interrupted, Member};
