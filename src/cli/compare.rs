use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::{CompareOptions, compare};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Compare {
    /// Studies, runs, or folders of runs. Runs are grouped into arms by their settings
    #[arg(value_name = "DIR", required = true)]
    directories: Vec<PathBuf>,
    #[command(flatten)]
    options: CompareOptions,
    /// Where the report goes. By default `report`, inside DIR if that is one study or folder of runs
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Write no report
    #[arg(long, conflicts_with = "out")]
    no_report: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Compare {
    pub fn run(self, out: &mut impl Write) -> Result<()> {
        let comparison = compare(&self.directories, &self.options)?;
        let directory = self.out.unwrap_or_else(|| match self.directories.as_slice() {
            [only] if !crate::holds_run(only) => only.join("report"),
            _ => "report".into(),
        });
        let page = (!self.no_report).then(|| comparison.write_report(&directory)).transpose();
        if let Ok(Some(page)) = &page {
            writeln!(std::io::stderr(), "The report is {}", page.display()).ok();
        }
        match self.json {
            true => writeln!(out, "{}", serde_json::to_string(&comparison)?)?,
            false => write!(out, "{comparison}")?,
        }
        page.map(drop).context("the report was not written")
    }
}
