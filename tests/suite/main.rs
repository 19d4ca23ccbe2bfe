//! The integration tests, in one binary because each binary that links burn takes long to build.

#[cfg(feature = "mpi")]
mod cluster;
mod collector;
mod command;
mod comparison;
mod controls;
mod devices;
mod errors;
mod extensions;
mod fairness;
mod fuzzed;
mod head_losses;
mod imitation;
mod label_free;
mod launchers;
mod learners;
mod learning;
mod levels;
mod ppo;
mod presets;
mod rdpg;
mod repeatability;
mod signals;
mod stopping;
mod support;
mod sweep;
mod toys;
