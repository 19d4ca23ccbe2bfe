//! Random streams, one for each purpose, so that drawing from one never moves another.
//!
//! A stream is a function of its name alone, which leaves no generator state for a checkpoint to hold.

use rand::{Rng, SeedableRng};

pub type Stream = rand_pcg::Pcg64Mcg;

/// The first seed of the episodes that validate a run.
pub const VALIDATION: u64 = 1_000_000_000;
/// The first seed of the final evaluations that runs end with.
pub const FINAL: u64 = 1_500_000_000;
/// The first seed of the episodes that evaluate a finished run.
pub const EVALUATION: u64 = 2_000_000_000;
/// Training draws its episodes from this seed upwards, and from nowhere else.
pub const TRAINING: u64 = 1 << 63;

/// The stream of a run's `seed` for one `purpose`, such as an environment's actions in one update.
pub fn stream(seed: u64, purpose: &str, indices: &[u64]) -> Stream {
    let parts = purpose.bytes().map(u64::from).chain(indices.iter().copied());
    Stream::seed_from_u64(parts.fold(scramble(seed), |hash, part| scramble(hash ^ part)))
}

/// The seed of an environment's `episode`th training episode.
pub fn training_episode(seed: u64, env: usize, episode: u64) -> u64 {
    TRAINING | stream(seed, "episode", &[env as u64, episode]).next_u64()
}

/// The seed of the `episode`th demonstration that is tried.
pub fn demonstration(seed: u64, episode: u64) -> u64 {
    TRAINING | stream(seed, "demonstration", &[episode]).next_u64()
}

/// One step of SplitMix64.
fn scramble(value: u64) -> u64 {
    let value = value.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let value = (value ^ (value >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ (value >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ (value >> 31)
}

#[test]
fn training_episodes_are_distinct_and_never_held_out() {
    let seeds: std::collections::HashSet<u64> =
        (0..8000).map(|n| training_episode(n % 20, (n / 20 % 20) as usize, n / 400)).collect();
    assert_eq!(seeds.len(), 8000);
    assert!(seeds.iter().all(|&seed| seed >= TRAINING));
}
