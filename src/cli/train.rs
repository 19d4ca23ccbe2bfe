use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Result, ensure};
use auxrl_distributed::Ranks;
use auxrl_distributed::cluster::is_one_of_several_tasks;
use indicatif::HumanCount;

use super::flags::Flags;
use super::signals::{Stopped, stop_flag};
use crate::source::StopRequest;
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
        self.train(out, ranks, stop_flag()?).map_err(|error| {
            // A request to stop reaches a Python environment that is still being made as an exception.
            if StopRequest::caused(&error) {
                Stopped("stopped before training began".into()).into()
            } else {
                error
            }
        })
    }

    fn train(self, out: &mut impl Write, ranks: Option<Arc<dyn Ranks>>, stop: Arc<AtomicBool>) -> Result<()> {
        let settings = self.flags.settings.over_file(self.config.as_deref())?;
        let settings = if IMITATES { settings.under(Layer::of(&[("algo", "imitation")])) } else { settings };
        // A cluster is taken to have a rank for each core.
        let settings =
            if ranks.is_some() { Layer::of(&[("threads", "1")]).under(settings) } else { settings };
        let is_own_run =
            self.resume.is_some() || ["out", "seed"].iter().any(|key| settings.get(key).is_some());
        ensure!(
            ranks.is_some() || is_own_run || !is_one_of_several_tasks(),
            "this is one of several tasks of `srun`, which would each train the same run; give each its own `--seed`, or \
             join them with `srun --mpi=pmix` and a build with MPI"
        );
        let stored =
            self.resume.as_ref().map(|directory| Config::of_resumed(directory, &settings)).transpose()?;
        let given = stored.clone().map_or_else(|| settings.clone().into_config(), Ok)?;
        if given.algo == Algo::Imitation {
            given.demos()?;
        }
        let experiment = Experiment::level(&given.env)?.stop_on(stop).across(ranks.clone());
        let config = stored.map_or_else(|| experiment.config(settings), Ok)?;
        let summary = match self.resume {
            _ if ranks.is_some_and(|ranks| ranks.rank() > 0) => {
                return experiment.assist(&config, self.resume.as_deref());
            }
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
        let oracle = if summary.oracle { " as an oracle" } else { "" };
        let fresh = match summary.final_episodes {
            0 => String::new(),
            episodes => format!(" on {} fresh episodes", HumanCount(episodes)),
        };
        Ok(writeln!(
            out,
            "{title} {}{oracle}{fresh}{target} after {} frames in {:.1} s. The run is in {}",
            config.score.text(value),
            HumanCount(summary.frames),
            summary.seconds,
            summary.directory.display()
        )?)
    }
}
