//! What `trace` and `render` share: a level with all its labels, and the actions to play in it.

use anyhow::{Result, anyhow};

use crate::Env;
use crate::envs::{Action, GridEnv, Level};

pub const ACTIONS_HELP: &str =
    "`bot`, or actions separated by commas: 0 left, 1 right, 2 forward, 3 pickup, 4 drop, 5 toggle, 6 done";

pub fn episode(level: &str, seed: u64) -> Result<GridEnv> {
    let mut env = GridEnv::with_all_labels(Level::find(level)?);
    env.reset(seed);
    Ok(env)
}

pub enum Script {
    Bot,
    Actions(std::vec::IntoIter<usize>),
}

impl Script {
    pub fn parse(text: &str) -> Result<Self> {
        if text.trim().eq_ignore_ascii_case("bot") {
            return Ok(Self::Bot);
        }
        let parse = |word: &str| {
            let action = word.parse().ok().filter(|&action: &usize| action < Action::ALL.len());
            action.ok_or_else(|| {
                anyhow!("`{word}` is not an action; give numbers from 0 to 6 separated by commas, or `bot`")
            })
        };
        let words = text.split(',').map(str::trim).filter(|word| !word.is_empty());
        Ok(Self::Actions(words.map(parse).collect::<Result<Vec<_>>>()?.into_iter()))
    }

    /// `None` once the actions have run out, or the bot has no advice.
    pub fn next(&mut self, env: &GridEnv) -> Option<usize> {
        match self {
            Self::Bot => env.bot_action().map(|action| action as usize),
            Self::Actions(actions) => actions.next(),
        }
    }
}
