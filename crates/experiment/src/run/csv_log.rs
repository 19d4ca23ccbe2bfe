//! `log.csv`: a row for each log entry, with `frames` and then a column for each tag.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use auxrl_core::Metrics;

use super::{LogFile, RunDirectory};

pub const NAME: &str = "log.csv";

pub struct CsvLog {
    file: LogFile,
    columns: Vec<String>,
    /// The frames of the last row that was kept when it was opened.
    pub reach: Option<u64>,
}

impl CsvLog {
    /// Opens the log to go on from `frames`. The rows from there on are of work that a resume does again, and go.
    pub fn open(directory: &RunDirectory, frames: u64) -> Result<Self> {
        Self::rewrite(directory, frames, &Metrics::new())
    }

    /// Whether the file is absent, or has not even a header.
    pub fn is_blank(directory: &Path) -> bool {
        contents(&directory.join(NAME)).is_ok_and(|log| log.is_empty())
    }

    pub fn append(&mut self, directory: &RunDirectory, frames: u64, metrics: &Metrics) -> Result<()> {
        if metrics.keys().any(|tag| !self.columns.contains(tag)) {
            *self = Self::rewrite(directory, u64::MAX, metrics)?;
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

    /// Keeps the rows before `frames`, and adds any columns that `metrics` needs.
    fn rewrite(directory: &RunDirectory, frames: u64, metrics: &Metrics) -> Result<Self> {
        let path = directory.path.join(NAME);
        let old = contents(&path).map_err(Into::into).and_then(|old| Rows::of(&old));
        let Rows { mut columns, mut rows, .. } =
            old.with_context(|| format!("cannot continue {}", path.display()))?;
        rows.retain(|row| row.0 < frames);
        let new: Vec<String> = metrics.keys().filter(|&tag| !columns.contains(tag)).cloned().collect();
        let blanks = std::iter::repeat_n("", new.len());
        columns.extend(new);
        let mut writer = csv::Writer::from_writer(Vec::new());
        writer.write_record(&columns)?;
        rows.iter().try_for_each(|(_, row)| writer.write_record(row.iter().chain(blanks.clone())))?;
        let file = directory.start_log(NAME, &writer.into_inner()?)?;
        Ok(Self { file, columns, reach: rows.last().map(|row| row.0) })
    }
}

/// The points of the tags that are `wanted`, as frames and values, and whether the last line is torn. `end` is the
/// frames of a run that has finished.
pub fn read_log(directory: &Path, end: Option<u64>, wanted: impl Fn(&str) -> bool) -> Result<(Points, bool)> {
    let read = || -> Result<_> {
        let log = contents(&directory.join(NAME))?;
        ensure!(!log.is_empty(), "it is missing or empty");
        let Rows { columns, mut rows, mut torn, unended } = Rows::of(&log)?;
        // A kill can also cut a line inside its last number, while an editor may only drop the line end.
        torn |= rows.pop_if(|(frames, _)| unended && Some(*frames) != end).is_some();
        ensure!(
            rows.is_sorted_by(|row, next| row.0 < next.0),
            "its rows are not in the order of their frames"
        );
        let curve = |(column, tag): (usize, &String)| {
            let points = rows.iter().filter(|(_, row)| !row[column].is_empty()).map(|(frames, row)| {
                let value = row[column].parse::<f64>().ok();
                Ok((
                    *frames as f64,
                    value.with_context(|| {
                        format!("`{}` is not a number, at {frames} frames of {tag}", &row[column])
                    })?,
                ))
            });
            Ok((tag.clone(), points.collect::<Result<_>>()?))
        };
        Ok((
            columns.iter().enumerate().filter(|(_, tag)| wanted(tag)).map(curve).collect::<Result<_>>()?,
            torn,
        ))
    };
    read().context(NAME)
}

type Points = BTreeMap<String, Vec<(f64, f64)>>;

/// Empty for a file that is absent or blank.
fn contents(path: &Path) -> std::io::Result<Vec<u8>> {
    match std::fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        Ok(log) if log.trim_ascii().is_empty() => Ok(Vec::new()),
        read => read,
    }
}

struct Rows {
    columns: Vec<String>,
    /// Each with its frames.
    rows: Vec<(u64, csv::StringRecord)>,
    /// Whether a last row that was cut short has been left out.
    torn: bool,
    /// Whether the last row kept has no line end.
    unended: bool,
}

impl Rows {
    fn of(log: &[u8]) -> Result<Self> {
        let log = if log.is_empty() { b"frames\n" } else { log };
        let mut reader = csv::ReaderBuilder::new().flexible(true).trim(csv::Trim::All).from_reader(log);
        let columns: Vec<String> = reader.headers()?.iter().map(String::from).collect();
        let first = columns.first().map_or("", String::as_str);
        for (separator, name) in [(';', "semicolons"), ('\t', "tabs")] {
            ensure!(
                !first.contains(separator),
                "its columns are separated by {name}, as a spreadsheet may save them; save it with commas between them, \
                 and with decimal points"
            );
        }
        ensure!(first == "frames", "its first column is `{first}`, not `frames`");
        let mut rows = reader.records().collect::<Result<Vec<_>, _>>()?;
        rows.retain(|row| row.iter().any(|field| !field.is_empty()));
        // A kill can cut the last row short, even inside its frame count.
        let torn = rows.pop_if(|row| row.len() < columns.len()).is_some();
        let rows = rows.into_iter().map(|row| {
            ensure!(
                row.len() == columns.len(),
                "the row for {} has {} fields, not {}",
                &row[0],
                row.len(),
                columns.len()
            );
            Ok((crate::config::parse_count(&row[0])?, row))
        });
        Ok(Self {
            rows: rows.collect::<Result<_>>()?,
            columns,
            torn,
            unended: !torn && !log.ends_with(b"\n"),
        })
    }
}
