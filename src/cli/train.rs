use std::io::Write;
use std::path::PathBuf;

use crate::{Config, Experiment, Layer, Measure};
use anyhow::Result;
use indicatif::HumanCount;

use super::flags::Flags;
use super::signals::stop_flag;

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
    pub fn run(self, out: &mut impl Write) -> Result<()> {
        let settings = self.flags.settings.over_file(self.config.as_deref())?;
        let settings = if IMITATES { settings.under(Layer::of(&[("algo", "imitation")])) } else { settings };
        let config = match &self.resume {
            None => settings.clone().into_config()?,
            Some(directory) => Config::of_resumed(directory, &settings)?,
        };
        let experiment = Experiment::level(&config.env)?.stop_on(stop_flag()?);
        let (summary, config) = match self.resume {
            None => {
                let config = experiment.config(settings)?;
                (experiment.train(&config)?, config)
            }
            Some(directory) => (experiment.resume_with(&directory, config.clone())?, config),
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
