//! The fused operations. Each has a plain definition, which a test holds its kernels to.

mod affine;
mod attention;
pub mod categorical;
mod convolution;
mod distinct;
mod embedding_bag;
pub mod gaussian;
mod layer_norm;
mod object_marks;
mod patches;
pub mod recurrence;
mod repeat_penalty;
mod tanh;
pub mod view;
mod word_sum;

pub use affine::Affine;
pub use attention::Attend;
pub use convolution::FirstLayer;
pub use distinct::{Spread, distinct};
pub use embedding_bag::Bags;
pub use layer_norm::Normalize;
pub use object_marks::Mark;
pub use patches::Patches;
pub use repeat_penalty::Penalize;
pub use tanh::Tanh;
pub use word_sum::{MISSION_WIDTH, WordSum};
