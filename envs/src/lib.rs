//! Minigrid's levels, episode for episode, with labels and a bot, and two of Gymnasium's control tasks.
//!
//! ```
//! use auxrl_core::{Env, Value};
//! use auxrl_envs::{GridEnv, Level};
//!
//! let mut env = GridEnv::new(Level::find("BabyAI-GoToLocal-v0")?);
//! env.want_labels(&["expert_action"]);
//! env.reset(0);
//! assert_eq!(env.mission_text(), "go to the green ball");
//! let Value::Number(advice) = env.label("expert_action") else { panic!("the bot has no advice") };
//! env.step(advice as usize);
//! # Ok::<(), auxrl_envs::UnknownLevel>(())
//! ```

#![forbid(unsafe_code)]

mod board;
mod bot;
mod builder;
mod cell;
mod control;
mod env;
mod geometry;
mod labels;
mod levels;
mod mission;
mod random;
mod render;
mod view;
mod words;
mod world;

pub use cell::SPACE;
pub use control::{ControlEnv, ControlTask};
pub use env::GridEnv;
pub use labels::{all_labels, class_name};
pub use levels::{Level, UnknownLevel, all_ids};
pub use render::{Film, Row};
pub use words::{WORDS, read_mission};
pub use world::Action;
