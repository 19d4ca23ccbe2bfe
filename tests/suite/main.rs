//! The integration tests, in one binary because each binary that links burn takes long to build.

#[cfg(feature = "mpi")]
mod cluster;
mod collector;
mod command;
mod comparison;
mod controls;
mod devices;
mod errors;
mod head_losses;
mod imitation;
mod learners;
mod learning;
mod levels;
mod ppo;
mod presets;
mod rdpg;
mod repeatability;
mod support;
mod sweep;
mod toys;
