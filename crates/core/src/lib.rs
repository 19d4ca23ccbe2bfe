//! The vocabulary that environments, networks, heads and algorithms share. It knows no tensor library.

#![forbid(unsafe_code)]

mod action;
mod env;
mod label;
mod layout;
mod means;
mod minibatches;
pub mod mixed;
mod moments;
pub mod names;
mod observation;
pub mod seeds;
pub mod settings;
mod simd;
mod vec_env;

pub use action::ActionKind;
pub use env::{Env, EnvSpec, Step};
pub use label::{Kind, KindError, LabelSpec, Value};
pub use layout::{ClassNames, Layout};
pub use means::Means;
pub use minibatches::{Arrays, MinibatchError, Minibatches, Position};
pub use mixed::{ImageSpace, MixedSpace};
pub use moments::Moments;
pub use observation::{Observation, ObservationError, ObservationSpace, Observations, SymbolicSpace};
pub use simd::SIMD;
pub use vec_env::{Control, EnvError, VecEnv};

/// Metrics to log, by TensorBoard tag. A metric that does not apply is absent.
pub type Metrics = std::collections::BTreeMap<String, f64>;

/// Cuts `0..count` into at most `parts` ranges, none empty, whose lengths differ by at most one.
pub fn split_evenly(count: usize, parts: usize) -> Vec<std::ops::Range<usize>> {
    let parts = parts.min(count);
    (0..parts).map(|part| part * count / parts..(part + 1) * count / parts).collect()
}

/// The indices of the set bits, from the lowest.
#[inline]
pub fn bits(mut set: u64) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        lowest
    })
}

#[test]
fn splitting_covers_everything_once() {
    assert_eq!(split_evenly(7, 3), [0..2, 2..4, 4..7]);
    assert_eq!(split_evenly(2, 5), [0..1, 1..2]);
}
