use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, bail};
use auxrl::{Config, Experiment};
use indicatif::HumanCount;

use super::flags::Flags;
use super::signals::stop_flag;

#[derive(clap::Args)]
pub struct Train {
    #[command(flatten)]
    flags: Flags,
    /// A TOML file whose keys are these flags. Flags win over it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Continue a stopped run, exactly
    #[arg(long, value_name = "DIR")]
    resume: Option<PathBuf>,
}

impl Train {
    pub fn run(self, out: &mut impl Write) -> Result<()> {
        let settings = self.flags.over(self.config.as_deref())?;
        let (summary, config) = match self.resume {
            None => {
                let config = settings.into_config()?;
                (Experiment::level(&config.env)?.stop_on(stop_flag()?).train(&config)?, config)
            }
            Some(directory) => {
                let stored = Config::of_run(&directory)?;
                let mut config = stored.clone();
                settings.apply(&mut config)?;
                let moved = config
                    .out
                    .as_ref()
                    .is_some_and(|out| out.canonicalize().ok() != directory.canonicalize().ok());
                if let Some(key) = config.first_difference(&stored).or(moved.then_some("out")) {
                    bail!(
                        "`--resume` cannot change {key}; `--init {}` starts a new run from the weights",
                        directory.display()
                    );
                }
                (
                    Experiment::level(&config.env)?
                        .stop_on(stop_flag()?)
                        .resume(directory, config.threads)?,
                    config,
                )
            }
        };
        let target = match (config.target_success, summary.confirmed_success) {
            (_, Some(confirmed)) => format!(" (confirmed at {:.2}%)", 100.0 * confirmed),
            (Some(target), None) => format!(" (the target of {target} was not confirmed)"),
            (None, None) => String::new(),
        };
        Ok(writeln!(
            out,
            "Success {:.1}%{target} after {} frames in {:.1} s. The run is in {}",
            100.0 * summary.success,
            HumanCount(summary.frames),
            summary.seconds,
            summary.directory.display()
        )?)
    }
}
