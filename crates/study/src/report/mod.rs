//! Writes a comparison as a page, figures, spreadsheets and TensorBoard runs.

mod figure;
mod page;
mod series;
mod sheets;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use auxrl_core::Metrics;
use auxrl_experiment::run::whole_event_file;
use auxrl_experiment::write_atomically;
use rayon::prelude::*;
use series::Chart;

use crate::compare::Comparison;
use crate::study::folder_name;

const PAGE: &str = "report.html";
/// Lists the files of a report, which are the only ones that the next may replace or remove.
const CONTENTS: &str = ".auxrl-report";

impl Comparison {
    /// Replaces any earlier report in `directory`, and gives the path of the page.
    pub fn write_report(&self, directory: &Path) -> Result<PathBuf> {
        let charts = series::charts(self);
        let figures: Vec<(&Chart, String)> = charts
            .par_iter()
            .filter(|chart| chart.is_drawn())
            .map(|chart| Ok((chart, figure::svg(chart)?)))
            .collect::<Result<_>>()?;
        let mut files = vec![(PAGE.to_owned(), page::html(self, &charts, &figures).into_bytes())];
        files.extend(sheets::all(self, &charts)?);
        let event_files = self.event_files(&charts)?;
        files.extend(emptied_event_files(directory, &event_files)?);
        files.extend(event_files);
        files.extend(figures.into_iter().map(|(chart, svg)| (chart.file_name(), svg.into_bytes())));
        replace_report(directory, &files)?;
        Ok(directory.join(PAGE))
    }

    /// A TensorBoard run for each arm on each level, with its aggregate curves.
    fn event_files(&self, charts: &[Chart]) -> Result<Vec<(String, Vec<u8>)>> {
        let mut runs: BTreeMap<String, BTreeMap<u64, Metrics>> = BTreeMap::new();
        for (chart, line) in charts.iter().flat_map(|chart| chart.lines.iter().map(move |line| (chart, line)))
        {
            let run = runs
                .entry(format!("tensorboard/{}/{}", folder_name(&chart.level), folder_name(&line.arm)))
                .or_default();
            for (frames, estimate) in &line.points {
                run.entry(frames.round() as u64).or_default().insert(chart.tag.clone(), estimate.value);
            }
        }
        runs.into_iter()
            .map(|(folder, entries)| {
                whole_event_file(&entries).map(|(name, bytes)| (format!("{folder}/{name}"), bytes))
            })
            .collect()
    }
}

/// The names of the files of any earlier report, a line each.
fn earlier_files(directory: &Path) -> Result<String> {
    let contents = directory.join(CONTENTS);
    Ok(if contents.exists() { std::fs::read_to_string(&contents)? } else { String::new() })
}

/// The event files that the `new` ones supersede. TensorBoard's Python reader never gets past a file that has been removed.
fn emptied_event_files(directory: &Path, new: &[(String, Vec<u8>)]) -> Result<Vec<(String, Vec<u8>)>> {
    let folders: BTreeSet<_> = new.iter().map(|(name, _)| Path::new(name).parent()).collect();
    let earlier = earlier_files(directory)?;
    let superseded = earlier.lines().filter(|name| folders.contains(&Path::new(name).parent()));
    Ok(superseded.map(|name| (name.into(), Vec::new())).collect())
}

fn replace_report(directory: &Path, files: &[(String, Vec<u8>)]) -> Result<()> {
    let contents = directory.join(CONTENTS);
    let old = earlier_files(directory)?;
    let old: Vec<&str> = old.lines().collect();
    let new: Vec<&str> = files.iter().map(|file| file.0.as_str()).collect();
    for path in new.iter().filter(|name| !old.contains(name)).map(|name| directory.join(name)) {
        ensure!(
            !path.exists(),
            "{} is not part of an earlier report; choose another `--out`",
            path.display()
        );
    }
    let write = |path: PathBuf, bytes: &[u8]| {
        let folder = path.parent().unwrap_or(directory);
        std::fs::create_dir_all(folder)
            .with_context(|| format!("cannot create the directory {}", folder.display()))?;
        write_atomically(&path, bytes)
    };
    // Listed before they are written, so that a report that is cut short can still be replaced.
    write(contents.clone(), [old.as_slice(), &new].concat().join("\n").as_bytes())?;
    files.par_iter().try_for_each(|(name, bytes)| write(directory.join(name), bytes))?;
    let is_inside =
        |name: &str| Path::new(name).components().all(|part| matches!(part, std::path::Component::Normal(_)));
    for path in old
        .iter()
        .filter(|name| !new.contains(name) && is_inside(name))
        .map(|name| directory.join(name))
        .filter(|path| path.is_file())
    {
        std::fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
    }
    write(contents, new.join("\n").as_bytes())
}
