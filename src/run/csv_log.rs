//! `log.csv`: a row for each log entry, with `frames` and then a column for each tag.

use std::io::ErrorKind;

use anyhow::{Context, Result, ensure};
use auxrl_core::Metrics;

use super::{LogFile, RunDirectory};

pub const NAME: &str = "log.csv";

pub struct CsvLog {
    file: LogFile,
    columns: Vec<String>,
}

impl CsvLog {
    /// Opens the log to go on after `frames`. Later rows are of work that a resume does again, and go.
    pub fn open(directory: &RunDirectory, frames: u64) -> Result<Self> {
        Self::rewrite(directory, frames, &Metrics::new())
    }

    pub fn append(&mut self, directory: &RunDirectory, frames: u64, metrics: &Metrics) -> Result<()> {
        if metrics.keys().any(|tag| !self.columns.contains(tag)) {
            *self = Self::rewrite(directory, frames, metrics)?;
        }
        // Single precision, as in TensorBoard.
        let values = self.columns[1..]
            .iter()
            .map(|tag| metrics.get(tag).map_or(String::new(), |&value| (value as f32).to_string()));
        let mut row = csv::Writer::from_writer(Vec::new());
        row.write_record([frames.to_string()].into_iter().chain(values))?;
        self.file.append(&row.into_inner()?)
    }

    pub fn file(&self) -> LogFile {
        self.file.clone()
    }

    /// Keeps the rows up to `frames`, and adds any columns that `metrics` needs.
    fn rewrite(directory: &RunDirectory, frames: u64, metrics: &Metrics) -> Result<Self> {
        let path = directory.path.join(NAME);
        let old = match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(b"frames\n".into()),
            read => read,
        };
        let rewritten = old.map_err(Into::into).and_then(|old| widen(&old, frames, metrics));
        let (columns, contents) = rewritten.with_context(|| format!("cannot continue {}", path.display()))?;
        Ok(Self { file: directory.start_log(NAME, &contents)?, columns })
    }
}

fn widen(old: &[u8], frames: u64, metrics: &Metrics) -> Result<(Vec<String>, Vec<u8>)> {
    let mut reader = csv::ReaderBuilder::new().flexible(true).trim(csv::Trim::All).from_reader(old);
    let mut columns: Vec<String> = reader.headers()?.iter().map(String::from).collect();
    ensure!(columns.first().is_some_and(|first| first == "frames"), "its first column is not `frames`");
    let old_width = columns.len();
    columns.extend(metrics.keys().filter(|&tag| !columns.contains(tag)).cloned().collect::<Vec<_>>());
    let mut rows = reader.records().collect::<Result<Vec<_>, _>>()?;
    // A kill can cut the last row short, even inside its frame count.
    rows.pop_if(|row| !old.ends_with(b"\n") && row.len() < old_width);
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(&columns)?;
    for row in rows.iter().filter(|row| row.iter().any(|field| !field.is_empty())) {
        ensure!(row.len() == old_width, "the row for {} has {} fields, not {old_width}", &row[0], row.len());
        if crate::config::parse_count(&row[0])? <= frames {
            writer.write_record(row.iter().chain(std::iter::repeat_n("", columns.len() - old_width)))?;
        }
    }
    Ok((columns, writer.into_inner()?))
}
