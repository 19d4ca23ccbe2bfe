use std::io::Write;

use anyhow::Result;
use rand::RngExt;

use crate::envs::{ControlEnv, ControlTask, GridEnv, Level, all_ids, all_labels, class_name};
use crate::{Env, Kind, LabelSpec, Value, seeds};

/// The steps that a prevalence is measured on, in whole episodes from seed 0.
const SAMPLED_STEPS: usize = 50_000;

pub fn envs(out: &mut impl Write) -> Result<()> {
    Ok(all_ids().try_for_each(|id| writeln!(out, "{id}"))?)
}

#[derive(clap::Args)]
pub struct Labels {
    /// Only this level's labels, each with its prevalence under a random policy and under the bot
    #[arg(long, value_name = "ID")]
    env: Option<String>,
}

impl Labels {
    pub fn run(self, out: &mut impl Write) -> Result<()> {
        let task = self.env.as_deref().and_then(ControlTask::find).map(ControlEnv::new);
        let level = self.env.as_deref().filter(|_| task.is_none()).map(Level::find).transpose()?;
        let mut env = level.map(GridEnv::with_all_labels);
        let spec = env.as_ref().map(Env::spec).or(task.as_ref().map(Env::spec));
        let labels = spec.map_or_else(all_labels, |spec| spec.labels);
        let samples = env.as_mut().map(|env| {
            let actions = env.spec().actions;
            let mut stream = seeds::stream(0, "prevalence", &[]);
            let random = sample(env, &labels, |_| Some(stream.random_range(0..actions)));
            [("random", random), ("bot", sample(env, &labels, |env| Some(env.bot_action()? as usize)))]
        });
        for (index, label) in labels.iter().enumerate() {
            let kind = format!("{}{}", label.kind, if label.outcome { ", outcome" } else { "" });
            writeln!(out, "{:<17} {kind:<16} {}", label.name, label.meaning)?;
            for (policy, samples) in samples.iter().flatten() {
                writeln!(
                    out,
                    "{:<17} {:<16} {}",
                    "",
                    format!("  {policy}:"),
                    describe(label, &samples[index])
                )?;
            }
        }
        Ok(())
    }
}

/// Each label's value for each observation acted on.
fn sample(
    env: &mut GridEnv,
    labels: &[LabelSpec],
    mut policy: impl FnMut(&GridEnv) -> Option<usize>,
) -> Vec<Vec<Value>> {
    let mut samples = vec![Vec::new(); labels.len()];
    let mut record = |env: &GridEnv, outcome: bool| {
        let due = labels.iter().zip(&mut samples).filter(|(label, _)| label.outcome == outcome);
        due.for_each(|(label, values)| values.push(env.label(&label.name)));
    };
    let mut seed = 0;
    let mut steps = 0;
    while steps < SAMPLED_STEPS {
        env.reset(seed);
        // A reset counts too, so that this ends where the bot never has advice.
        seed += 1;
        steps += 1;
        while let Some(action) = policy(env) {
            record(env, false);
            let ended = env.step(action).ends_episode();
            record(env, true);
            steps += 1;
            if ended {
                break;
            }
        }
    }
    samples
}

fn describe(label: &LabelSpec, values: &[Value]) -> String {
    let present: Vec<f32> = values.iter().filter_map(Value::number).collect();
    let percent = |count: usize, of: usize| format!("{:.1}%", 100.0 * count as f64 / of as f64);
    let count = |class: usize| present.iter().filter(|&&value| value == class as f32).count();
    let figure = match label.kind {
        _ if present.is_empty() => return "never present".into(),
        Kind::Binary => format!("true on {}", percent(count(1), present.len())),
        Kind::Multiclass(classes) => {
            let mut ranked: Vec<_> =
                (0..classes).map(|class| (count(class), class)).filter(|&(count, _)| count > 0).collect();
            ranked.sort_by_key(|&(count, _)| std::cmp::Reverse(count));
            let share = |&(count, class): &(usize, usize)| {
                format!("{} on {}", class_name(&label.name, class), percent(count, present.len()))
            };
            ranked.iter().take(3).map(share).collect::<Vec<_>>().join(", ")
        }
        _ => format!(
            "mean {:.3}",
            present.iter().map(|&value| f64::from(value)).sum::<f64>() / present.len() as f64
        ),
    };
    match present.len() == values.len() {
        true => figure,
        false => format!("{figure}; present on {} of steps", percent(present.len(), values.len())),
    }
}
