use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use auxrl::{Config, Experiment, Layer};
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches};
use indicatif::HumanCount;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

#[derive(clap::Args)]
pub struct Train {
    #[command(flatten)]
    flags: Flags,
    /// A TOML file whose keys are these flags. Flags win over it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Named settings, under those of the file and the flags: recipe
    #[arg(long, value_name = "NAME")]
    preset: Option<String>,
    /// Continue a stopped run, exactly
    #[arg(long, value_name = "DIR")]
    resume: Option<PathBuf>,
}

impl Train {
    pub fn run(self, out: &mut impl Write) -> Result<()> {
        let Flags(mut flags) = self.flags;
        self.preset.map(|preset| flags.insert("preset", preset)).transpose()?;
        let settings =
            self.config.as_deref().map(Layer::from_file).transpose()?.unwrap_or_default().under(flags);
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

/// Set by Ctrl-C, or by a request to terminate. Another one exits without waiting for the save. A hangup is
/// left alone, so that `nohup` works.
fn stop_flag() -> Result<Arc<AtomicBool>> {
    let (flag, mut signals) = (Arc::new(AtomicBool::new(false)), Signals::new([SIGINT, SIGTERM])?);
    let (shared, mut first) = (flag.clone(), None);
    std::thread::spawn(move || {
        for _ in &mut signals {
            // Some programs signal a process and then its group, which is one request, not two.
            if first.get_or_insert_with(Instant::now).elapsed() > Duration::from_secs(1) {
                std::process::exit(130);
            }
            shared.store(true, Ordering::Relaxed);
        }
    });
    Ok(flag)
}

/// A flag for each key of [`Config`].
struct Flags(Layer);

impl clap::Args for Flags {
    fn augment_args(command: clap::Command) -> clap::Command {
        let defaults = Config::default().to_table();
        command.args(Config::KEYS.iter().map(|key| {
            let default = defaults
                .get(key.name)
                .map(|value| value.as_str().map_or_else(|| value.to_string(), String::from));
            let default = default.filter(|text| !text.is_empty()).map(|text| format!(" [default: {text}]"));
            let (hint, action) = match key.name {
                "env" => ("ID[,ID...]", ArgAction::Set),
                "aux" => ("HEADS", ArgAction::Append),
                _ => (key.hint, ArgAction::Set),
            };
            let flag = Arg::new(key.name).long(key.name.replace('_', "-")).value_name(hint).action(action);
            flag.allow_negative_numbers(true).help(format!(
                "{}{}",
                key.help.trim(),
                default.unwrap_or_default()
            ))
        }))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut flags = Self(Layer::default());
        flags.update_from_arg_matches(matches).map(|()| flags)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        for key in Config::KEYS {
            if let Some(values) = matches.get_many::<String>(key.name) {
                let text = values.cloned().collect::<Vec<_>>().join(",");
                self.0
                    .insert(key.name, text)
                    .map_err(|error| clap::Error::raw(ErrorKind::ArgumentConflict, error))?;
            }
        }
        Ok(())
    }
}
