//! What makes networks fast on a CPU: the matrix multiplication, fused operations, the tape and the optimiser's step. It
//! knows no burn module and no algorithm, and holds all of the libraries' `unsafe`.
//!
//! Tensors here have rank 2, with one row for each frame. Frames are ordered sequence by sequence: row
//! `s * steps + t` is step `t` of sequence `s`.

pub mod adam;
mod buffer;
mod dual;
pub mod fused;
pub mod init;
pub mod label_losses;
pub mod math;
mod matmul;
mod matrix;
pub mod ops;
mod orthogonal;
pub mod parallel;
mod prepared;
mod publish;
mod simd;
mod softmax;
pub mod standardize;
pub mod tape;

pub use dual::{Dual, sum_over_frames};
pub use matmul::Precision;
pub use matrix::{Matrix, is_default};
pub use softmax::Softmax;
