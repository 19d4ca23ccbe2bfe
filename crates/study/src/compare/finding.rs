//! Finds runs in folders and studies.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use auxrl_experiment::Config;
use auxrl_experiment::run::{holds_run, is_false_start};
use rayon::prelude::*;
use walkdir::WalkDir;

use super::Notes;
use super::record::{Record, StudyArm};
use crate::study::Manifest;

/// How deep below a given directory runs are looked for.
const DEPTH: usize = 8;

struct Found {
    /// The number of the given path that the run is in or below.
    place: usize,
    arm: Option<StudyArm>,
    path: PathBuf,
}

/// The runs in and below `paths`, each once, in the order of the paths. Within one, a study's arms come in
/// their order, and other runs without heads before those with.
pub fn find(paths: &[PathBuf], notes: &mut Notes) -> Result<Vec<Record>> {
    let mut runs = Vec::new();
    let mut seen = HashSet::new();
    let mut arms = StudyArms::default();
    for (place, path) in paths.iter().enumerate() {
        ensure!(path.is_dir(), "{} is not a directory", path.display());
        let mut walk = WalkDir::new(path).follow_links(true).max_depth(DEPTH).sort_by_file_name().into_iter();
        let mut has_any = false;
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
                if is_false_start(&folder) {
                    notes.add("Left out, as it failed at its outset", folder.display().to_string());
                } else if seen.insert(real.clone()) {
                    runs.push(Found { place, arm: arms.of_run(&real)?, path: folder });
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
    let read: Vec<_> = runs.par_iter().map(|run| Record::read(&run.path, run.arm.clone())).collect();
    let mut records = Vec::new();
    for (Found { place, path, .. }, record) in runs.iter().zip(read) {
        match record {
            Ok(record) => records.push((place, record)),
            Err(error) => notes.add("Left out, unreadable", format!("{} ({error:#})", path.display())),
        }
    }
    records.sort_by_key(|(place, record)| {
        let study_place = record.arm.as_ref().map_or(usize::MAX, |arm| arm.place);
        (**place, study_place, !record.config.aux.is_empty())
    });
    Ok(records.into_iter().map(|(_, record)| record).collect())
}

/// For each directory that has been looked at for a study, its arms by their folders.
#[derive(Default)]
struct StudyArms(HashMap<PathBuf, HashMap<PathBuf, StudyArm>>);

impl StudyArms {
    fn of_run(&mut self, run: &Path) -> Result<Option<StudyArm>> {
        let Some((folder, study)) = run.parent().zip(run.ancestors().nth(3)) else { return Ok(None) };
        if !self.0.contains_key(study) {
            let cells = Manifest::read(study)?.map_or(Vec::new(), |manifest| manifest.cells);
            let arms = cells.iter().map(|cell| {
                let place = cells.iter().take_while(|other| other.arm != cell.arm).count();
                let arm =
                    StudyArm { place, name: cell.arm.clone(), config: Config::from_toml(&cell.config)? };
                Ok((study.join(&cell.folder), arm))
            });
            self.0.insert(study.into(), arms.collect::<Result<_>>()?);
        }
        Ok(self.0[study].get(folder).cloned())
    }
}
