use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;

use crate::{Config, Experiment, ProbedHead, parse_count};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Probe {
    /// A run directory
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// The heads to fit, separated by commas, as for `train`
    #[arg(long, value_name = "HEADS", required = true)]
    aux: Vec<String>,
    /// Other levels than those trained on, separated by commas
    #[arg(long, value_name = "ID")]
    env: Option<String>,
    /// How many episodes the policy plays; a fifth are held out. By default, about 100,000 frames' worth
    #[arg(long, value_name = "N", value_parser = parse_count)]
    episodes: Option<u64>,
    /// Changes only the speed. By default, one for each core
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Probe {
    pub fn run(self, out: &mut impl Write) -> Result<()> {
        let env = self.env.unwrap_or(Config::of_run(&self.directory)?.env);
        let probe = Experiment::level(&env)?.probe(
            &self.directory,
            &self.aux.join(","),
            self.episodes,
            self.threads,
        )?;
        if self.json {
            return Ok(writeln!(out, "{}", serde_json::to_string(&probe)?)?);
        }
        writeln!(
            out,
            "On {} held-out episodes of the {} that the policy played:",
            probe.held_out, probe.episodes
        )?;
        let width = probe.heads.iter().map(|head| head.head.chars().count()).fold(4, usize::max);
        let mut row = |[head, metric, policy, untrained, commonest]: [&str; 5]| {
            writeln!(out, "{head:<width$}  {metric:<8}  {policy:>6}  {untrained:>9}  {commonest:>15}")
        };
        row(["Head", "Score", "Policy", "Untrained", "Commonest label"])?;
        for ProbedHead { head, metric, policy, untrained, commonest } in &probe.heads {
            let [policy, untrained, commonest] = [policy, untrained, commonest].map(|score| match score {
                Some(score) if *metric == "accuracy" => format!("{:.1}%", 100.0 * score),
                Some(score) => format!("{score:.3}"),
                None => "-".into(),
            });
            row([head, metric, &policy, &untrained, &commonest])?;
        }
        Ok(())
    }
}
