//! PPO's own hyperparameters. Each entry is a field, a flag, a TOML key and a Python keyword.

auxrl_core::settings! {
    #[derive(Copy)]
    pub struct PpoSettings {
        "PPO" {
            /// The passes over each rollout
            epochs: usize = 1, 1..=1_000_000;
            /// The optimiser steps in each pass. A minibatch takes whole sequences
            minibatches: usize = 8, 1..=1_000_000;
            /// The lambda of generalised advantage estimation (GAE)
            gae_lambda: f32 = 0.9, 0.0..=1.0;
            /// How far the probability ratio may move from 1 before it is clipped
            clip: f32 = 0.2, 0.0..=1e6;
            /// The coefficient of the value's squared error
            value_coef: f32 = 4.0, 0.0..=1e6;
            /// The coefficient of the entropy bonus
            entropy: f32 = 0.003, 0.0..=1e6;
            /// A further entropy coefficient, which is annealed to 0 and counts only while advantages vary widely
            entropy_boost: f32 = 0.2, 0.0..=1e6;
            /// Added to the standard deviation that advantages are divided by
            advantage_floor: f32 = 0.03, 0.0..=1e6;
            /// The first coefficient of the policy's cross-entropy with the label expert_action, on its own episodes
            imitate: f32 = 0.0, 0.0..=1e6;
            /// That coefficient is annealed linearly to this fraction of the first; 1 keeps it constant
            imitate_final: f32 = 0.0, 0.0..=1.0;
            /// Truncate training episodes after this many steps; 0 never does
            episode_cap: usize = 0;
            /// The steps that the cap gains in each million frames
            episode_cap_growth: usize = 0;
        }
    }
}
