use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::script::{ACTIONS_HELP, Script, episode};
use crate::aux::{HeadSpec, HeadSpecs, Timing};
use crate::envs::{Action, Film, GridEnv, Level, Row, class_name};
use crate::nn::Softmax;
use crate::nn::math::{argmax, sigmoid};
use crate::{Config, Env, Experiment, Kind, Step, Value, parse_count, seeds, write_atomically};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Render {
    /// A run whose policy plays, with its heads' predictions beside their labels
    #[arg(value_name = "DIR", required_unless_present = "env")]
    directory: Option<PathBuf>,
    /// The level. By default, the run's first
    #[arg(long, value_name = "ID")]
    env: Option<String>,
    /// The episode. By default 0, or for a run the first that `eval` plays
    #[arg(long, value_name = "N", value_parser = parse_count)]
    seed: Option<u64>,
    #[arg(long, value_name = "0,2,2|bot", default_value = "bot", conflicts_with = "directory", help = ACTIONS_HELP)]
    actions: String,
    /// By default LEVEL_seedN.gif, in the run's directory if there is one
    #[arg(long, value_name = "FILE.gif")]
    out: Option<PathBuf>,
}

impl Render {
    pub fn run(self, out: &mut impl Write) -> Result<()> {
        let config = self.directory.as_ref().map(Config::of_run).transpose()?.unwrap_or_default();
        let level = Level::find(self.env.as_deref().or(config.env.split(',').next()).unwrap_or_default())?.id;
        let seed = self.seed.unwrap_or(if self.directory.is_some() { seeds::EVALUATION } else { 0 });
        let path = self.out.unwrap_or_else(|| {
            self.directory.clone().unwrap_or_default().join(format!("{level}_seed{seed}.gif"))
        });
        ensure!(
            path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gif")),
            "`--out` must end in .gif"
        );

        let mut env = episode(level, seed)?;
        let (gif, steps) = match &self.directory {
            Some(directory) => {
                let mut player = Experiment::level(&config.env)?.player(directory)?;
                film(&mut env, &player.agent.aux.specs().clone(), |env| {
                    let decision = player.act_with_labels(env.observe(), |name| Some(env.label(name)))?;
                    Ok((Some(decision.action), decision.predictions))
                })
            }
            None => {
                let labels = env.spec().labels;
                let mut script = Script::parse(&self.actions)?;
                let names: Vec<&str> = labels.iter().map(|label| label.name.as_str()).collect();
                film(&mut env, &HeadSpecs::for_labels(&names.join(","), &labels)?, |env| {
                    Ok((script.next(env), Vec::new()))
                })
            }
        }?;
        write_atomically(&path, &gif)?;
        Ok(writeln!(out, "Wrote {}: {steps} steps of {level}, seed {seed}", path.display())?)
    }
}

/// Plays the episode, where `decide` gives the next action and any predictions. Gives the GIF and its steps.
fn film(
    env: &mut GridEnv,
    heads: &HeadSpecs,
    mut decide: impl FnMut(&GridEnv) -> Result<(Option<usize>, Vec<f32>)>,
) -> Result<(Vec<u8>, usize)> {
    let mut film = Film::new(heads.len())?;
    let mut result = Step::default();
    let mut steps = 0;
    loop {
        let (action, predictions) = decide(env)?;
        let before = env.clone();
        let action = action.filter(|_| !result.ends_episode());
        let status = match action {
            Some(action) => format!("takes: {}", Action::NAMES[action]),
            None if result.ends_episode() => format!("ends with reward {:.3}", result.reward),
            None => "no further action".into(),
        };
        result = action.map_or(result, |action| env.step(action));
        let rows = heads.with_columns().map(|(head, columns)| {
            let label = match head.timing {
                Timing::Now => before.label(&head.name),
                _ => action.map_or(Value::Missing, |_| env.label(&head.name)),
            };
            row(head, label, predictions.get(columns))
        });
        let status = [format!("step {steps}"), status];
        film.add(&before, &status, &rows.collect::<Vec<_>>(), action.is_none())
            .context("cannot make the GIF")?;
        if action.is_none() {
            return Ok((film.finish()?, steps));
        }
        steps += 1;
    }
}

fn row(head: &HeadSpec, label: Value, outputs: Option<&[f32]>) -> Row {
    let label = label.number();
    let is_class = matches!(head.kind, Kind::Binary | Kind::Multiclass(_));
    let show =
        |value: f32| if is_class { class_name(&head.name, value as usize) } else { format!("{value:.2}") };
    // The predicted value, and how sure the head is of a class.
    let predicted = outputs.map(|outputs| match head.kind {
        Kind::Binary => (f32::from(outputs[0] > 0.0), Some(sigmoid(outputs[0].abs()))),
        Kind::Multiclass(_) => {
            let class = argmax(outputs);
            (class as f32, Some(Softmax::of(outputs, 1).probabilities()[class]))
        }
        Kind::Continuous01 | Kind::Continuous(_) => (outputs[0], None),
        Kind::Angle => (outputs[1].atan2(outputs[0]), None),
    });
    let with_confidence = |(value, confidence): (f32, Option<f32>)| {
        format!(
            "{:<13}{}",
            show(value),
            confidence.map_or(String::new(), |share| format!("{:>3.0}%", 100.0 * share))
        )
    };
    Row {
        name: head.full_name(),
        label: label.map_or("-".into(), show),
        prediction: predicted.map(with_confidence).unwrap_or_default(),
        agrees: label.zip(predicted).filter(|_| is_class).map(|(label, (value, _))| label == value),
    }
}
