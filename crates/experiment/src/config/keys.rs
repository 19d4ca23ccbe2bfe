//! The settings that algorithms share. Each entry is a field, a flag, a TOML key and a Python keyword.

use std::path::PathBuf;

use auxrl_imitation::ImitationSettings;
use auxrl_nn::{CoreKind, MissionKind, Precision};
use auxrl_ppo::PpoSettings;
use auxrl_rdpg::RdpgSettings;
use auxrl_train::Optimizer;

use super::{Algo, DeviceKind, MAX_EPISODES, MAX_THREADS, Measure, TimeLimit};

const MAX_FRAMES: u64 = 1_000_000_000_000_000;

auxrl_core::settings! {
    pub struct Config {
        "The run" {
            /// The level, or several separated by commas for one policy; `auxrl envs` lists them. With the Python package,
            /// gym:ID or gym:MODULE:ID is a Gymnasium environment, which has defaults of its own
            env: String = String::new();
            /// Heads, separated by commas, each NAME[:KIND][@next][@detached][@shuffled][@rare][=WEIGHT]; `auxrl labels` lists
            /// the names. reward, next_observation, next_latent and inverse_action need no label. A head without a weight finds its own
            aux: String = String::new();
            /// Labels that the value function gets as inputs, each NAME[:KIND][@shuffled]. The policy acts without them
            privileged_critic: Option<String> = None => "ppo" | "rdpg";
            /// Labels that the policy gets as inputs too, each NAME[:KIND]. Such a run is an upper bound, and is called an oracle
            oracle: Option<String> = None => "ppo" | "rdpg";
            /// PPO; recurrent deterministic policy gradient; or imitation. The last two have defaults of their own
            algo: Algo = Algo::Ppo;
            /// Decides the initial weights, the episodes and the actions
            seed: u64 = 1;
            /// The training budget, rounded up to whole updates. By default, one that suits the level
            frames: Option<u64> = None, 1..=MAX_FRAMES;
            /// The run directory. By default, a new one under runs/
            out: Option<PathBuf> = None;
            /// Start from this run's policy, and from those of its heads that are asked for again
            init: Option<PathBuf> = None;
            /// Start from the normalisers of this run, or of this file like a run's normalizers.safetensors
            normalizers: Option<PathBuf> = None;
            /// What `compare` and the run's folder call the environment. By default, its id or its class
            env_name: Option<String> = None;
            /// Runs of one task are compared as its arms, even where their environments differ
            task: Option<String> = None;
            /// The parts, tasks and loss that a Rust program has plugged in. The program fills it in
            extensions: Option<String> = None;
        }
        "Python environments" {
            /// The processes that step them; 0 steps them in this one. By default, one for each core if steps are slow, and
            /// otherwise none
            workers: Option<usize> = None, 0..=MAX_THREADS;
            /// How parts of the observation are read, separated by commas, each [KEY.KEY=]READING[:unscaled]. A reading is
            /// vector, flags, channels_first or channels_last. By default, as the run prints at its start
            observation: Option<String> = None => "ppo" | "rdpg";
            /// LOW..HIGH: the range that continuous actions keep to, within their own bounds
            action_range: Option<String> = None => "ppo" | "rdpg";
            /// Whether truncated episodes are bootstrapped, or taken as terminated. By default the first, other than on
            /// Minigrid's own levels
            time_limit: Option<TimeLimit> = None => "ppo" | "rdpg";
        }
        "The network" {
            /// The recurrent core
            core: CoreKind = CoreKind::MinGru;
            /// The width of the hidden layers and of the hidden state
            width: usize = 128, 1..=4096;
            /// Whether a recurrent network gets the agent's last action as an input
            last_action: bool = true;
            /// Above 0, a recurrent network counts the actions taken on each observation of the episode, and each repeat lowers
            /// its action's logit by a learnt amount that starts at this
            repeat_penalty: f64 = 0.0, 0.0..=1e3;
            /// How the mission's words are read: summed with their positions, summed without, or phrase by phrase
            mission: MissionKind = MissionKind::Ordered;
            /// How much more an object's cell weighs in a grid level's view than a wall or an empty cell
            object_gain: f64 = 12.0, 0.0..=1e3;
            /// Object attention: the hidden state marks the objects in a grid level's view that it asks for
            glance: bool = false;
        }
        "Rollouts and rewards" {
            /// Environments played side by side
            envs: usize = 256, 1..=1_000_000 => "ppo" | "rdpg";
            /// Steps of each environment in a rollout, and the length of the sequences learnt from
            steps: usize = 16, 1..=1_000_000 => "ppo" | "rdpg";
            /// The discount of rewards
            discount: f64 = 0.97, 0.0..=1.0;
            /// Whether rewards are divided by the standard deviation of their discounted sums
            normalize_rewards: bool = false => "ppo" | "rdpg";
            /// Further levels to train on, such as easier ones, separated by commas. They are not validated
            mix: String = String::new() => "ppo";
            /// The fraction of the environments that play those
            mix_share: f64 = 0.5, 0.0..=1.0 => "ppo";
        }
        "The optimiser" {
            /// Adam, or Adam with each hidden matrix's step orthogonalised. Published Muon orthogonalises the momentum
            optimizer: Optimizer = Optimizer::Adam;
            /// The first learning rate
            lr: f64 = 3e-3, 0.0..=f64::from(f32::MAX);
            /// The learning rate is annealed linearly to this fraction of the first; 1 keeps it constant
            lr_final: f64 = 0.05, 0.0..=1.0;
            /// The multiple of the learning rate for the embeddings of cells, words and actions. By default 4, or 0 where the
            /// mission never varies
            embedding_lr_scale: Option<f64> = None, 0.0..=1e6;
            /// The multiple for the policy and value layer. Large steps there can collapse a policy that has little reward
            policy_lr_scale: f64 = 0.3, 0.0..=1e6;
            /// The multiple for the heads' own layers
            head_lr_scale: f64 = 3.0, 0.0..=1e6;
            /// Gradients much smaller than this barely move a weight
            adam_epsilon: f64 = 1e-4, 1e-12..=1.0;
            /// Decoupled weight decay of the hidden matrices, as in AdamW
            weight_decay: f64 = 0.0, 0.0..=100.0;
            /// The limit on the global norm of the gradient
            max_grad_norm: f64 = 0.5, 1e-9..=1e9;
        }
        "Validation and logs" {
            /// What progress is shown in, and what `compare` judges by
            score: Measure = Measure::Success;
            /// Stop once a validation reaches this success rate and ten times as many episodes confirm it
            target_success: Option<f64> = None, 0.0..=1.0;
            /// Stop once a validation reaches this mean return and ten times as many episodes confirm it
            target_return: Option<f64> = None, f64::MIN..=f64::MAX;
            /// Episodes in each validation
            eval_episodes: u64 = 1000, 1..=MAX_EPISODES;
            /// The most steps that an episode of a Python environment is scored on
            eval_cap: usize = 5000, 1..=usize::MAX;
            /// Frames between validations
            eval_every: u64 = 100_000, 1..=MAX_FRAMES => "ppo" | "rdpg";
            /// Validations are also at least this fraction of the frames so far apart
            eval_spacing: f64 = 0.0, 0.0..=1e3 => "ppo" | "rdpg";
            /// Frames between log entries
            log_every: u64 = 20_000, 1..=MAX_FRAMES => "ppo" | "rdpg";
            /// Frames between checkpoints
            checkpoint_every: u64 = 200_000, 1..=MAX_FRAMES => "ppo" | "rdpg";
        }
        "Hardware" {
            /// Where the networks run: the CPU, PyTorch's library, or a GPU. Other than cpu, the default, each needs a build
            /// with its feature
            device: Option<DeviceKind> = None;
            /// Changes only the speed. By default, one for each core, or one for each MPI rank
            threads: Option<usize> = None, 1..=MAX_THREADS;
            /// With auto, large matrix multiplications round their factors to bfloat16 where the CPU gains by it
            precision: Precision = Precision::Auto;
            /// The pieces that a minibatch is cut into, and so the most threads that learn. 0 picks by its size
            shards: usize = 0, 0..=MAX_THREADS;
            /// Above 1, this many learners divide the environments and the minibatches, and push gradients to a parameter
            /// server without waiting for each other. Such a run is not repeatable bit for bit
            learners: usize = 1, 1..=MAX_THREADS => "ppo" | "rdpg";
            /// A learner's gradient is dropped if the server has taken more steps than this since it pulled. By default, four
            /// for each learner
            max_staleness: Option<u64> = None => "ppo" | "rdpg";
        }
        /// Each algorithm's own settings. A run reads only those of its `algo`.
        pub ppo: PpoSettings;
        pub rdpg: RdpgSettings;
        pub imitation: ImitationSettings;
    }
}
