use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;

use crate::{Config, Experiment, parse_count, seeds};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Eval {
    /// A run directory
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// Other levels than those trained on, separated by commas
    #[arg(long, value_name = "ID")]
    env: Option<String>,
    /// How many episodes to play of each level [default: 10000, or 1000 of a Python environment]
    #[arg(long, value_name = "N", value_parser = parse_count)]
    episodes: Option<u64>,
    /// The first episode's seed. The default is beyond those of validation
    #[arg(long, value_name = "FIRST", value_parser = parse_count, default_value_t = seeds::EVALUATION)]
    seed: u64,
    /// Changes only the speed. By default, one for each core
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Eval {
    pub fn run(self, out: &mut impl Write) -> Result<()> {
        let config = Config::of_run(&self.directory)?;
        let experiment = Experiment::level(self.env.as_ref().unwrap_or(&config.env))?;
        let seeds = experiment.scoring_seeds(Some(self.seed), self.episodes);
        let scores = experiment.evaluate(&self.directory, seeds, self.threads)?;
        if self.json {
            return Ok(writeln!(out, "{}", scores.to_json(config.is_oracle()))?);
        }
        let oracle = if config.is_oracle() { ", as an oracle that is given labels" } else { "" };
        for (level, score) in &scores.0 {
            writeln!(
                out,
                "Success {:.2}%, mean return {:.3} and mean length {:.1}, on {} episodes of {level} from seed {}{oracle}",
                100.0 * score.success,
                score.total_reward,
                score.length,
                score.episodes,
                self.seed
            )?;
        }
        Ok(())
    }
}
