//! Every setting. Each is declared once, and is a field, a flag and a key of the TOML config.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use auxrl_agent::Optimizer;
use auxrl_core::names::suggest;
use auxrl_nn::{CoreKind, MissionKind, Precision};

use super::setting::Setting;
use super::{Algo, MAX_EPISODES, MAX_THREADS, TimeLimit, check_range};
use crate::{DeviceKind, Measure};

const MAX_FRAMES: u64 = 1_000_000_000_000_000;

/// One setting, as `--help` shows it.
pub struct Key {
    pub name: &'static str,
    pub hint: &'static str,
    pub help: &'static str,
    /// The algorithms that it is a setting of. Empty for all.
    pub algos: &'static [Algo],
}

impl Key {
    pub fn applies_to(&self, algo: Algo) -> bool {
        self.algos.is_empty() || self.algos.contains(&algo)
    }
}

macro_rules! settings {
    ($($(#[doc = $help:literal])+ $name:ident: $type:ty = $default:expr $(, $range:expr)? $(=> $($algo:ident)|+)?;)*) => {
        #[derive(Clone, Debug, PartialEq)]
        pub struct Config {
            $($(#[doc = $help])+ pub $name: $type,)*
        }

        impl Default for Config {
            fn default() -> Self {
                Self { $($name: $default),* }
            }
        }

        impl Config {
            pub const KEYS: &[Key] = &[$(Key {
                name: stringify!($name),
                hint: <$type>::HINT,
                help: concat!($($help),+),
                algos: &[$($(Algo::$algo),+)?],
            }),*];

            /// Sets a key from its value as it would be typed.
            pub fn set(&mut self, key: &str, text: &str) -> Result<()> {
                match key {
                    $(stringify!($name) => self.$name = Setting::parse(text).context(stringify!($name))?,)*
                    _ => {
                        let keys = Self::KEYS.iter().map(|key| key.name).chain(["preset"]);
                        bail!("unknown key `{key}`; {}", suggest(key, keys))
                    }
                }
                Ok(())
            }

            /// The keys that are set, of those that its algorithm has.
            pub fn to_table(&self) -> toml::Table {
                let values = Self::KEYS.iter().zip([$(self.$name.to_toml()),*]);
                let own = values.filter(|(key, _)| key.applies_to(self.algo));
                own.filter_map(|(key, value)| Some((key.name.into(), value?))).collect()
            }

            pub(super) fn check_ranges(&self) -> Result<()> {
                $($(check_range(stringify!($name), self.$name, $range)?;)?)*
                Ok(())
            }
        }
    };
}

settings! {
    /// The level, or several separated by commas for one policy; `auxrl envs` lists them. With the Python package,
    /// gym:ID or gym:MODULE:ID is a Gymnasium environment, which has defaults of its own
    env: String = String::new();
    /// What `compare` and the run's folder call the environment. By default, its id or its class
    env_name: Option<String> = None;
    /// Runs of one task are compared as its arms, even where their environments differ
    task: Option<String> = None;
    /// PPO; recurrent deterministic policy gradient; or imitation. The last two have defaults of their own
    algo: Algo = Algo::Ppo;
    /// Heads, separated by commas, each NAME[:KIND][@next][@detached][@shuffled][@rare][=WEIGHT]; `auxrl labels` lists
    /// the names. A weight is a number, a schedule such as 1..0, or auto
    aux: String = String::new();
    /// The parts, tasks and loss that a Rust program has plugged in. The program fills it in
    extensions: Option<String> = None;
    /// Further levels to train on, such as easier ones, separated by commas. They are not validated
    mix: String = String::new() => Ppo;
    /// The share of the environments that play those
    mix_share: f64 = 0.5, 0.0..=1.0 => Ppo;
    /// Decides the initial weights, the episodes and the actions
    seed: u64 = 1;
    /// The training budget, rounded up to whole updates. By default, one that suits the level
    frames: Option<u64> = None, 1..=MAX_FRAMES;
    /// Stop once a validation reaches this success rate and ten times as many episodes confirm it
    target_success: Option<f64> = None, 0.0..=1.0;
    /// The same for the mean return
    target_return: Option<f64> = None, f64::MIN..=f64::MAX;
    /// What progress is shown in, and what `compare` judges by
    score: Measure = Measure::Success;
    /// The run directory. By default, a new one under runs/
    out: Option<PathBuf> = None;
    /// Start from this run's policy, and from those of its heads that are asked for again
    init: Option<PathBuf> = None;
    /// Start from the normalisers of this run, or of this file like a run's normalizers.safetensors
    normalizers: Option<PathBuf> = None;
    /// Where the networks run. Other than cpu, the default, each needs a build with its feature
    device: Option<DeviceKind> = None;
    /// Changes only the speed. By default, one for each core, or one for each MPI rank
    threads: Option<usize> = None, 1..=MAX_THREADS;
    /// The processes that step Python environments; 0 steps them in this one. By default, as many as pay
    workers: Option<usize> = None, 0..=MAX_THREADS;

    /// How parts of a Python environment's observation are read, separated by commas, each [KEY.KEY=]READING[:unscaled].
    /// A reading is vector, flags, channels_first or channels_last. By default, as the run prints at its start
    observation: Option<String> = None => Ppo | Rdpg;
    /// LOW..HIGH: the range that a Python environment's continuous actions keep to, within their own bounds
    action_range: Option<String> = None => Ppo | Rdpg;
    /// Whether a Python environment's truncated episodes are bootstrapped, or taken as terminated. By default the first,
    /// other than on Minigrid's own levels
    time_limit: Option<TimeLimit> = None => Ppo | Rdpg;

    /// The recurrent core
    core: CoreKind = CoreKind::MinGru;
    /// The width of the hidden layers and of the memory
    width: usize = 128, 1..=4096;
    /// How the mission's words are read: summed with their positions, summed without, or phrase by phrase
    mission: MissionKind = MissionKind::Ordered;
    /// How much more an object's cell weighs in the view than a wall or an empty cell
    object_gain: f64 = 12.0, 0.0..=1e3;
    /// Whether a network with memory is told the agent's last action
    last_action: bool = true;
    /// Above 0, a network with memory counts the actions taken on each observation of the episode, and each repeat
    /// lowers its action's logit by a learnt amount that starts at this
    repeat_penalty: f64 = 0.0, 0.0..=1e3;
    /// Whether the memory takes a second look at the objects in view, for those that it asks for
    glance: bool = false;
    /// With auto, the large matrix products round their factors to bfloat16 where the processor gains by it
    precision: Precision = Precision::Auto;

    /// Environments played side by side
    envs: usize = 256, 1..=1_000_000 => Ppo | Rdpg;
    /// Steps of each environment in a rollout, and the length of the sequences learnt from
    steps: usize = 16, 1..=1_000_000 => Ppo | Rdpg;
    /// Cut training episodes after this many steps; 0 never does
    episode_cap: usize = 0 => Ppo;
    /// The steps that the cap gains in each million frames
    episode_cap_growth: usize = 0 => Ppo;
    /// Passes over each rollout, or epochs of imitation
    epochs: usize = 1, 1..=1_000_000 => Ppo | Imitation;
    /// Optimiser steps in each pass, or for RDPG after each rollout
    minibatches: usize = 8, 1..=1_000_000 => Ppo | Rdpg;
    /// The replayed sequences, or the demonstrations, in a minibatch
    batch: usize = 64, 1..=1_000_000 => Rdpg | Imitation;
    /// The pieces that a minibatch is cut into, and so the most threads that learn. 0 picks by its size
    shards: usize = 0, 0..=MAX_THREADS;
    /// Adam, or Adam with each hidden matrix's step evened out over its directions
    optimizer: Optimizer = Optimizer::Adam;
    /// The first learning rate
    lr: f64 = 3e-3, 0.0..=f64::from(f32::MAX);
    /// The learning rate falls linearly to this share of the first; 1 keeps it constant
    lr_final: f64 = 0.05, 0.0..=1.0;
    /// The multiple of the learning rate for the embeddings of cells, words and actions. By default 4,
    /// or 0 where the mission never varies
    embedding_lr_scale: Option<f64> = None, 0.0..=1e6;
    /// The multiple for the policy and value layer. Large steps there can collapse a policy that has little reward
    policy_lr_scale: f64 = 0.3, 0.0..=1e6;
    /// The multiple for the heads' own layers
    head_lr_scale: f64 = 3.0, 0.0..=1e6;
    /// Gradients much smaller than this barely move a weight
    adam_epsilon: f64 = 1e-4, 1e-12..=1.0;
    /// Times the learning rate, the share of the hidden matrices that each step takes away
    weight_decay: f64 = 0.0, 0.0..=100.0;
    /// Whether rewards are divided by the deviation of their discounted sums
    normalize_rewards: bool = false => Ppo | Rdpg;
    /// The discount of rewards
    discount: f64 = 0.97, 0.0..=1.0;
    /// The lambda of generalised advantage estimation
    gae_lambda: f64 = 0.9, 0.0..=1.0 => Ppo;
    /// How far the probability ratio may move from 1 before it is clipped
    clip: f64 = 0.2, 0.0..=1e6 => Ppo;
    /// The weight of the entropy bonus
    entropy: f64 = 0.003, 0.0..=1e6 => Ppo;
    /// A further weight, which fades over the run and counts only while outcomes are hard to predict
    entropy_boost: f64 = 0.2, 0.0..=1e6 => Ppo;
    /// The first weight of a term that makes the policy imitate the label expert_action, on its own episodes
    imitate: f64 = 0.0, 0.0..=1e6 => Ppo;
    /// That weight falls linearly to this share of the first; 1 keeps it constant
    imitate_final: f64 = 0.0, 0.0..=1.0 => Ppo;
    /// The weight of the value's squared error
    value_coef: f64 = 4.0, 0.0..=1e6 => Ppo | Imitation;
    /// The limit on the global norm of the gradient
    max_grad_norm: f64 = 0.5, 1e-9..=1e9;
    /// Added to the standard deviation that advantages are divided by
    advantage_floor: f64 = 0.03, 0.0..=1e6 => Ppo;

    /// Above 1, this many learners share out the environments and the minibatches, and push gradients to a server without
    /// waiting for each other. Such a run is not repeatable bit for bit
    learners: usize = 1, 1..=MAX_THREADS => Ppo | Rdpg;
    /// A learner's gradient is dropped if the server has taken more steps than this since it pulled. By default, four for
    /// each learner
    max_staleness: Option<u64> = None => Ppo | Rdpg;

    /// The frames of random actions before learning starts
    warmup: u64 = 2000, 0..=MAX_FRAMES => Rdpg;
    /// The deviation of the noise on actions, which span -1 to 1
    noise: f64 = 0.2, 0.0..=1e6 => Rdpg;
    /// The most frames that replay holds. By default 1M, or as many observations as fit in 1 GB
    replay_frames: Option<usize> = None, 1..=1 << 40 => Rdpg;
    /// The steps that only fill the memory, in a replayed sequence that starts inside an episode
    burn_in: usize = 2 => Rdpg;
    /// The actor's multiple of the learning rate
    actor_lr_scale: f64 = 0.5, 0.0..=1e6 => Rdpg;
    /// The share of the way to its network that a target goes at each step
    tau: f64 = 0.02, 0.0..=1.0 => Rdpg;
    /// The critic's loss gains half of this times the squared length of its matrices
    l2: f64 = 0.0, 0.0..=1e6 => Rdpg;
    /// The output layers' weights start within this of 0
    output_range: f64 = 3e-3, 0.0..=1e3 => Rdpg;

    /// The demonstrations to imitate, from `auxrl demos`. The level defaults to theirs
    demos: Option<PathBuf> = None => Imitation;
    /// Use only this many of them, the first
    demonstrations: Option<usize> = None, 1..=usize::MAX => Imitation;
    /// The share of those that is only scored on: the last, and at most 10,000
    held_out: f64 = 0.05, 0.0..=1.0 => Imitation;
    /// The minibatches of an epoch. By default, one pass
    batches_per_epoch: Option<usize> = None, 1..=1_000_000_000 => Imitation;

    /// Episodes in each validation
    eval_episodes: u64 = 1000, 1..=MAX_EPISODES;
    /// The most steps that an episode of a Python environment is scored on
    eval_cap: usize = 5000, 1..=usize::MAX;
    /// Frames between validations
    eval_every: u64 = 100_000, 1..=MAX_FRAMES => Ppo | Rdpg;
    /// Validations are also at least this share of the frames so far apart
    eval_spacing: f64 = 0.0, 0.0..=1e3 => Ppo | Rdpg;
    /// Frames between log entries
    log_every: u64 = 20_000, 1..=MAX_FRAMES => Ppo | Rdpg;
    /// Frames between checkpoints
    checkpoint_every: u64 = 200_000, 1..=MAX_FRAMES => Ppo | Rdpg;
}
