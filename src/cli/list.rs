use std::io::Write;

use anyhow::Result;
use auxrl::Env;
use auxrl::envs::{GridEnv, Level, all_labels};

pub fn envs(out: &mut impl Write) -> Result<()> {
    Ok(Level::all().try_for_each(|level| writeln!(out, "{}", level.id))?)
}

#[derive(clap::Args)]
pub struct Labels {
    /// Only the labels that this level has
    #[arg(long, value_name = "ID")]
    env: Option<String>,
}

impl Labels {
    pub fn run(self, out: &mut impl Write) -> Result<()> {
        let level = self.env.as_deref().map(Level::find).transpose()?;
        for label in level.map_or_else(all_labels, |level| GridEnv::new(level).spec().labels) {
            let kind = format!("{}{}", label.kind, if label.outcome { ", outcome" } else { "" });
            writeln!(out, "{:<17} {kind:<16} {}", label.name, label.meaning)?;
        }
        Ok(())
    }
}
