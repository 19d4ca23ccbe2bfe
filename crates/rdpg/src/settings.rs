//! RDPG's own hyperparameters. Each entry is a field, a flag, a TOML key and a Python keyword.

auxrl_core::settings! {
    #[derive(Copy)]
    pub struct RdpgSettings {
        "RDPG" {
            /// The optimiser steps after each rollout
            minibatches: usize = 8, 1..=1_000_000;
            /// The replayed sequences in a minibatch
            batch: usize = 16, 1..=1_000_000;
            /// The frames of random actions before learning starts
            warmup: u64 = 2000, 0..=1_000_000_000_000_000;
            /// The standard deviation of the exploration noise on actions, which span -1 to 1
            noise: f32 = 0.2, 0.0..=1e6;
            /// The most frames that replay holds. By default 1M, or as many observations as fit in 1 GB
            replay_frames: Option<usize> = None, 1..=1 << 40;
            /// The steps that only warm up the hidden state, in a replayed sequence that starts inside an episode
            burn_in: usize = 2;
            /// The actor's multiple of the learning rate
            actor_lr_scale: f32 = 0.5, 0.0..=1e6;
            /// The Polyak coefficient: the fraction of the way to its network that a target network moves at each step
            tau: f32 = 0.02, 0.0..=1.0;
            /// L2 regularisation: the critic's loss gains half of this times the squared norm of its matrices
            l2: f32 = 0.0, 0.0..=1e6;
            /// The output layers' weights start within this of 0
            output_range: f32 = 3e-3, 0.0..=1e3;
        }
    }
}
