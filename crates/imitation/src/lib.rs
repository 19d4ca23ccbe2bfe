//! Demonstrations, and supervised training on them by epochs, with auxiliary heads. It knows no concrete environment
//! and no file format.
//!
//! `loss.rs` and `trainer.rs` are the algorithm.

#![forbid(unsafe_code)]

mod batch;
mod demonstrations;
mod loss;
mod record;
mod settings;
mod trainer;

pub use demonstrations::{Demonstrations, Label};
pub use record::record;
pub use settings::ImitationSettings;
pub use trainer::{Imitation, ImitationConfig, ImitationState};
