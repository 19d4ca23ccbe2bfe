//! Several trainers on one model: as peers that all-reduce their gradients, or as learners of a parameter server. To a training
//! loop they are one algorithm, and no algorithm knows this crate.

#![forbid(unsafe_code)]

pub mod cluster;
mod coordinator;
mod learners;
mod link;
#[cfg(feature = "mpi")]
mod mpi_ranks;
mod peers;
mod ranks;
mod server;
mod strategies;

pub use learners::{Learners, learn_remotely};
pub use peers::{Leader, obey_leader};
pub use ranks::Ranks;
pub use server::Plan;
