use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use auxrl_agent::team::Ranks;
use indicatif::HumanCount;

use super::flags::Flags;
use super::signals::stop_flag;
use crate::{Algo, Config, Experiment, Layer, Measure};

/// `train`, or `imitate`.
#[derive(clap::Args)]
pub struct Train<const IMITATES: bool> {
    #[command(flatten)]
    flags: Flags<IMITATES>,
    /// A TOML file whose keys are these flags. Flags win over it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Continue a stopped run, exactly
    #[arg(long, value_name = "DIR")]
    resume: Option<PathBuf>,
}

impl<const IMITATES: bool> Train<IMITATES> {
    pub fn run(self, out: &mut impl Write, ranks: Option<Arc<dyn Ranks>>) -> Result<()> {
        let settings = self.flags.settings.over_file(self.config.as_deref())?;
        let settings = if IMITATES { settings.under(Layer::of(&[("algo", "imitation")])) } else { settings };
        // A cluster is taken to have a rank for each core.
        let settings =
            if ranks.is_some() { Layer::of(&[("threads", "1")]).under(settings) } else { settings };
        let stored =
            self.resume.as_ref().map(|directory| Config::of_resumed(directory, &settings)).transpose()?;
        let given = stored.clone().map_or_else(|| settings.clone().into_config(), Ok)?;
        if given.algo == Algo::Imitation {
            given.demos()?;
        }
        let experiment = Experiment::level(&given.env)?.stop_on(stop_flag()?).across(ranks.clone());
        let config = stored.map_or_else(|| experiment.config(settings), Ok)?;
        let summary = match self.resume {
            _ if ranks.is_some_and(|ranks| ranks.rank() > 0) => return experiment.assist(&config),
            None => experiment.train(&config)?,
            Some(directory) => experiment.resume_with(&directory, config.clone())?,
        };
        let (title, value, confirmed) = match config.score {
            Measure::Success => ("Success", summary.success, summary.confirmed_success),
            Measure::Return => ("Return", summary.mean_return, summary.confirmed_return),
        };
        let target = match (config.target_return.or(config.target_success), confirmed) {
            (_, Some(confirmed)) => format!(" (confirmed at {})", config.score.text(confirmed)),
            (Some(target), None) => format!(" (the target of {target} was not confirmed)"),
            (None, None) => String::new(),
        };
        Ok(writeln!(
            out,
            "{title} {}{target} after {} frames in {:.1} s. The run is in {}",
            config.score.text(value),
            HumanCount(summary.frames),
            summary.seconds,
            summary.directory.display()
        )?)
    }
}
