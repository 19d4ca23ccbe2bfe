//! Finds runs, and reads what they have logged.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use walkdir::WalkDir;

use super::{Curve, Notes};
use crate::run::{FAILURE, SUMMARY, holds_run, read_log};
use crate::study::Manifest;
use crate::{Config, Measure, Summary};

/// How deep below a given directory runs are looked for.
const DEPTH: usize = 8;

pub struct Record {
    pub path: PathBuf,
    pub config: Config,
    /// Its arm's place and name, where it is part of a study.
    pub arm: Option<(usize, String)>,
    pub state: State,
    /// Success, and then the return.
    validations: [Validations; 2],
    /// By tag.
    pub heads: BTreeMap<String, Curve>,
}

pub struct Validations {
    pub curve: Curve,
    /// By frames, the score on the further episodes that a target was to be confirmed on.
    pub confirmations: Curve,
}

#[derive(PartialEq)]
pub enum State {
    Finished,
    Unfinished,
    Failed(String),
}

impl Record {
    /// The frames that it can stand for. A run that has ended early stands for its whole budget.
    pub fn reach(&self) -> f64 {
        match self.state {
            State::Unfinished => self.last_frames(),
            _ => self.config.budget() as f64,
        }
    }

    pub fn last_frames(&self) -> f64 {
        self.validations[0].curve.0.last().map_or(0.0, |point| point.0)
    }

    pub fn validations(&self, measure: Measure) -> &Validations {
        &self.validations[measure as usize]
    }

    /// Also tells whether the last line of its log is torn.
    fn read(path: &Path, arm: Option<(usize, String)>) -> Result<(Self, bool)> {
        let config = Config::of_run(path)?;
        let text = |name: &str| {
            Some(path.join(name)).filter(|file| file.exists()).map(std::fs::read_to_string).transpose()
        };
        let summary =
            text(SUMMARY)?.map(|text| serde_json::from_str::<Summary>(&text)).transpose().context(SUMMARY)?;
        let (mut curves, torn) = read_log(path, summary.as_ref().map(|summary| summary.frames), |tag| {
            tag.starts_with("eval/") || tag.starts_with("aux/")
        })?;
        let mut take = |tag: &str| Curve(curves.remove(tag).unwrap_or_default());
        let mut validations = ["success_rate", "return"].map(|tag| Validations {
            curve: take(&format!("eval/{tag}")),
            confirmations: take(&format!("eval/confirmation_{tag}")),
        });
        let state = match (&summary, text(FAILURE)?) {
            (Some(_), _) => State::Finished,
            (None, Some(error)) => State::Failed(error.trim().into()),
            (None, None) => State::Unfinished,
        };
        if let Some(Summary { frames, success, mean_return, .. }) = summary {
            for (Validations { curve, .. }, last) in validations.iter_mut().zip([success, mean_return]) {
                let is_unlogged = curve.0.last().is_none_or(|point| point.0 < frames as f64);
                curve.0.extend(is_unlogged.then_some((frames as f64, last)));
            }
        }
        let heads = curves.into_iter().filter(|(tag, points)| tag.starts_with("aux/") && !points.is_empty());
        let heads = heads.map(|(tag, points)| (tag, Curve(points))).collect();
        Ok((Self { path: path.into(), config, arm, state, validations, heads }, torn))
    }
}

/// The runs in and below `paths`, each once, in the order of the paths. Within one, a study's arms come in
/// their order, and other runs without heads before those with.
pub fn find(paths: &[PathBuf], notes: &mut Notes) -> Result<Vec<Record>> {
    let (mut runs, mut seen, mut arms) = (Vec::new(), HashSet::new(), Arms::default());
    for (place, path) in paths.iter().enumerate() {
        ensure!(path.is_dir(), "{} is not a directory", path.display());
        let (mut walk, mut has_any) =
            (WalkDir::new(path).follow_links(true).max_depth(DEPTH).sort_by_file_name().into_iter(), false);
        while let Some(entry) = walk.next() {
            let folder = match entry {
                Ok(entry) if entry.file_type().is_dir() => entry.into_path(),
                Ok(_) => continue,
                Err(error) => {
                    notes.add("Not searched", error.to_string());
                    continue;
                }
            };
            if holds_run(&folder) {
                walk.skip_current_dir();
                has_any = true;
                let real = folder.canonicalize()?;
                if seen.insert(real.clone()) {
                    runs.push((place, arms.of_run(&real)?, folder));
                }
            } else if let Some(manifest) = Manifest::read(&folder)? {
                has_any = true;
                let due = manifest
                    .cells
                    .iter()
                    .flat_map(|cell| cell.seeds.iter().map(|&seed| cell.run(&folder, seed)));
                due.filter(|run| !holds_run(run))
                    .for_each(|run| notes.add("Left out, not started", run.display().to_string()));
            }
        }
        ensure!(has_any, "{} holds no run and no study", path.display());
    }
    let records: Vec<_> =
        runs.into_par_iter().map(|(place, arm, path)| (place, Record::read(&path, arm), path)).collect();
    let readable = records.into_iter().filter_map(|(place, record, path)| {
        let complain = |error: &anyhow::Error| {
            notes.add("Left out, unreadable", format!("{} ({error:#})", path.display()))
        };
        let (record, torn) = record.inspect_err(complain).ok()?;
        if torn {
            notes.add("The torn last line of the log was ignored", path.display().to_string());
        }
        Some((place, record))
    });
    let mut records: Vec<_> = readable.collect();
    records.sort_by_key(|(place, record)| {
        (
            *place,
            record.arm.as_ref().map_or((1, usize::from(!record.config.aux.is_empty())), |arm| (0, arm.0)),
        )
    });
    Ok(records.into_iter().map(|(_, record)| record).collect())
}

/// The manifests that have been looked for, by directory.
#[derive(Default)]
struct Arms(HashMap<PathBuf, Option<Manifest>>);

impl Arms {
    fn of_run(&mut self, run: &Path) -> Result<Option<(usize, String)>> {
        let Some(study) = run.ancestors().nth(3) else { return Ok(None) };
        if !self.0.contains_key(study) {
            self.0.insert(study.into(), Manifest::read(study)?);
        }
        let cells = self.0[study].iter().flat_map(|manifest| &manifest.cells);
        let own = cells.clone().find(|cell| run.parent() == Some(&study.join(&cell.folder)));
        Ok(own.and_then(|own| Some((cells.clone().position(|cell| cell.arm == own.arm)?, own.arm.clone()))))
    }
}
