use std::io::Write;

use anyhow::{Result, anyhow};
use auxrl::envs::{Action, GridEnv, Level};
use auxrl::{Env, Kind, Step, Value, parse_count};
use serde_json::json;

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Trace {
    /// The level
    #[arg(long, value_name = "ID")]
    env: String,
    /// The episode, as in Minigrid's `reset(seed=N)`
    #[arg(long, value_name = "N", value_parser = parse_count, default_value_t = 0)]
    seed: u64,
    /// `bot`, or actions separated by commas: 0 left, 1 right, 2 forward, 3 pickup, 4 drop, 5 toggle, 6 done
    #[arg(long, value_name = "0,2,2|bot", default_value = "bot")]
    actions: String,
}

impl Trace {
    pub fn run(self, out: &mut impl Write) -> Result<()> {
        let mut env = GridEnv::new(Level::find(&self.env)?);
        let mut script = (!self.actions.trim().eq_ignore_ascii_case("bot"))
            .then(|| parse_actions(&self.actions))
            .transpose()?;
        let labels = env.spec().labels;
        env.want_labels(&labels.iter().map(|label| label.name.as_str()).collect::<Vec<_>>());
        env.reset(self.seed);
        let (mut action, mut step) = (None, Step::default());
        loop {
            let values = labels.iter().map(|label| {
                let value = match (env.label(&label.name), label.kind) {
                    (Value::Number(number), Kind::Binary | Kind::Multiclass(_)) => json!(number as u32),
                    (Value::Number(number), _) => json!(number),
                    _ => json!(null),
                };
                (label.name.clone(), value)
            });
            let line = json!({
                "action": action,
                "reward": step.reward,
                "terminated": step.terminated,
                "truncated": step.truncated,
                "mission": env.mission_text(),
                "direction": env.direction(),
                "image": env.image(),
                "labels": values.collect::<serde_json::Map<_, _>>(),
            });
            writeln!(out, "{line}")?;
            action = script
                .as_mut()
                .map_or_else(|| env.bot_action().map(|action| action as usize), Iterator::next);
            match action {
                Some(action) if !step.ends_episode() => step = env.step(action),
                _ => return Ok(()),
            }
        }
    }
}

fn parse_actions(text: &str) -> Result<std::vec::IntoIter<usize>> {
    let parse = |word: &str| {
        let action = word.parse().ok().filter(|&action: &usize| action < Action::ALL.len());
        action.ok_or_else(|| {
            anyhow!("`{word}` is not an action; give numbers from 0 to 6 separated by commas, or `bot`")
        })
    };
    let words = text.split(',').map(str::trim).filter(|word| !word.is_empty());
    Ok(words.map(parse).collect::<Result<Vec<_>>>()?.into_iter())
}
