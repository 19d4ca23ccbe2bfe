use std::io::Write;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use auxrl_distributed::Ranks;
use clap::Parser;

use super::flags::Flags;
use super::signals::{Stopped, stop_flag};
use crate::{Arm, Layer, Outcome, Shard, Study, parse_count};

#[derive(clap::Args)]
#[command(
    mut_arg("env", |flag| flag.action(clap::ArgAction::Append).help("A level; repeat it for more. With commas, several levels for one policy")),
    mut_arg("seed", |flag| flag.help("The first seed [default: 1]")),
    mut_arg("out", |flag| flag.help("The study's directory. Run the same command again to continue it")),
    next_help_heading = "The study",
)]
pub struct Sweep {
    /// A TOML file that holds the study. Flags win over it
    #[arg(value_name = "FILE", help_heading = "Arguments")]
    file: Option<PathBuf>,
    /// Another way to give FILE
    #[arg(long, value_name = "FILE", conflicts_with = "file")]
    config: Option<PathBuf>,
    /// An arm, with the flags of `train` that are its own: expert="--aux expert_action". The first is the baseline
    #[arg(long = "arm", value_name = "NAME=FLAGS", allow_hyphen_values = true)]
    arms: Vec<String>,
    /// How many seeds each arm gets on each level [default: 10]
    #[arg(long, value_name = "N", value_parser = parse_count)]
    seeds: Option<u64>,
    /// Train only this part of the study, as one job of an array. I runs from 0 to N-1, or from 1 to N
    #[arg(long, value_name = "I/N")]
    pub shard: Option<Shard>,
    #[command(flatten, next_help_heading = "Settings that the arms share")]
    flags: Flags,
}

/// What follows an arm's name.
#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct ArmFlags {
    #[command(flatten)]
    flags: Flags,
    #[arg(long)]
    config: Option<PathBuf>,
}

impl Sweep {
    pub fn run(self, out: &mut impl Write, ranks: Option<&dyn Ranks>) -> Result<()> {
        let mut study =
            self.file.or(self.config).as_deref().map(Study::from_file).transpose()?.unwrap_or_default();
        study.set(self.flags.settings);
        study.seeds = self.seeds.or(study.seeds);
        if !self.flags.levels.is_empty() {
            study.levels = self.flags.levels;
        }
        if !self.arms.is_empty() {
            study.arms = self.arms.iter().map(|text| arm(text)).collect::<Result<_>>()?;
        }
        let started = Instant::now();
        let outcome = study.sweep_across(ranks, self.shard.unwrap_or_default(), stop_flag()?)?;
        let Some(Outcome { directory, runs, finished, failed }) = outcome else { return Ok(()) };
        let failures: String =
            failed.iter().map(|(path, error)| format!("\n  {}: {error}", path.display())).collect();
        let status = format!("{finished} of {runs} runs are finished");
        ensure!(
            finished + failed.len() == runs,
            Stopped(format!("stopped and saved: {status}; run the same command to continue{failures}"))
        );
        ensure!(failed.is_empty(), "{status}, and {} failed:{failures}", failed.len());
        let directory = directory.to_string_lossy();
        let seconds = started.elapsed().as_secs_f64();
        let directory = shlex::try_quote(&directory)?;
        Ok(writeln!(out, "{status}, after {seconds:.0} s. Next: auxrl compare {directory}")?)
    }
}

/// The name ends at the first `=` that flags or nothing follow, so it can hold others.
fn arm(text: &str) -> Result<Arm> {
    let mut splits = text.match_indices('=').map(|(at, _)| (&text[..at], text[at + 1..].trim()));
    let (name, flags) = splits.find(|(_, flags)| flags.is_empty() || flags.starts_with("--")).with_context(|| {
        format!("cannot read the arm `{text}`; write NAME=FLAGS, as in none= or expert=\"--aux expert_action\"")
    })?;
    let settings = || -> Result<Layer> {
        let words = shlex::split(flags).context("a quote is not closed")?;
        let complain = |error: clap::Error| {
            let text = error.to_string();
            let lines = text
                .trim_start_matches("error: ")
                .lines()
                .take_while(|line| !line.starts_with("Usage"))
                .map(str::trim);
            anyhow::anyhow!("{}", lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("; "))
        };
        let ArmFlags { flags, config } = ArmFlags::try_parse_from(words).map_err(complain)?;
        flags.settings.over_file(config.as_deref())
    };
    Ok(Arm {
        name: name.into(),
        settings: settings().with_context(|| format!("in the arm `{name}`"))?,
        axes: Vec::new(),
    })
}
