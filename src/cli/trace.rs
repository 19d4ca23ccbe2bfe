use std::io::Write;

use anyhow::Result;
use serde_json::json;

use super::script::{ACTIONS_HELP, Script, episode};
use crate::{Env, Kind, Step, Value, parse_count};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Trace {
    /// The level
    #[arg(long, value_name = "ID")]
    env: String,
    /// The episode, as in Minigrid's `reset(seed=N)`
    #[arg(long, value_name = "N", value_parser = parse_count, default_value_t = 0)]
    seed: u64,
    #[arg(long, value_name = "0,2,2|bot", default_value = "bot", help = ACTIONS_HELP)]
    actions: String,
}

impl Trace {
    pub fn run(self, out: &mut impl Write) -> Result<()> {
        let mut env = episode(&self.env, self.seed)?;
        let mut script = Script::parse(&self.actions)?;
        let labels = env.spec().labels;
        let mut action = None;
        let mut step = Step::default();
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
            action = script.next(&env);
            match action {
                Some(action) if !step.ends_episode() => step = env.step(action),
                _ => return Ok(()),
            }
        }
    }
}
