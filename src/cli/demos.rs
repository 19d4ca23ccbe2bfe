use std::io::Write;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use indicatif::{DecimalBytes, HumanCount};

use super::signals::stop_flag;
use crate::{Config, Experiment, Recorded, Recording, parse_count};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Demos {
    /// The level, or several separated by commas, which take turns. By default, those of the policy
    #[arg(long, value_name = "ID", required_unless_present = "policy")]
    env: Option<String>,
    /// How many episodes the file gets
    #[arg(long, value_name = "N", value_parser = parse_count)]
    episodes: u64,
    /// A new file, for `auxrl imitate` and `numpy.load`
    #[arg(long, value_name = "FILE.npz")]
    out: PathBuf,
    /// A run whose greedy actions are recorded. By default the bot plays, and its failures are left out
    #[arg(long, value_name = "DIR")]
    policy: Option<PathBuf>,
    /// The labels to keep, separated by commas, each NAME[:KIND]. By default, all that the level has
    #[arg(long, visible_alias = "aux", value_name = "LABELS")]
    labels: Option<String>,
    /// Decides the episodes, none of which validation or `eval` plays
    #[arg(long, value_name = "N", value_parser = parse_count, default_value_t = 1)]
    seed: u64,
    /// Changes only the speed. By default, one for each core
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
}

impl Demos {
    pub fn run(self, out: &mut impl Write) -> Result<()> {
        let Self { env, episodes, out: path, policy, labels, seed, threads } = self;
        let started = Instant::now();
        let config = policy.as_ref().map(Config::of_run).transpose()?;
        let experiment =
            Experiment::level(&env.unwrap_or(config.unwrap_or_default().env))?.stop_on(stop_flag()?);
        let Recorded { frames, successes, left_out } =
            experiment.record(&Recording { episodes, policy, labels, seed, threads }, &path)?;
        let left_out =
            if left_out == 0 { String::new() } else { format!(", without {left_out} that the bot failed") };
        Ok(writeln!(
            out,
            "Recorded {} episodes{left_out}: {} frames and {:.1}% success, in {:.1} s. Wrote {} to {}",
            HumanCount(episodes),
            HumanCount(frames as u64),
            100.0 * successes as f64 / episodes as f64,
            started.elapsed().as_secs_f64(),
            DecimalBytes(path.metadata()?.len()),
            path.display()
        )?)
    }
}
