//! From a loss to new weights.

pub mod adam;
pub mod gradients;
