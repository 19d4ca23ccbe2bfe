//! `study.json`: the arms' names and order, and which runs there are to be.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use auxrl_experiment::config::INPUT_KEYS;
use auxrl_experiment::run::{CONFIG, Lock, WEIGHTS, holds_run, is_false_start};
use auxrl_experiment::{Config, write_atomically};
use serde::{Deserialize, Serialize};

const NAME: &str = "study.json";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    format: u32,
    pub cells: Vec<Cell>,
}

/// One arm on one level.
#[derive(Clone, Serialize, Deserialize)]
pub struct Cell {
    pub level: String,
    pub arm: String,
    /// Within the study's directory.
    pub folder: String,
    pub seeds: BTreeSet<u64>,
    /// The text of its runs' `config.toml`, at seed 0.
    pub config: String,
    /// The CRC-32 of each file that those settings name, by key. With it, the files can move.
    #[serde(default)]
    pub inputs: BTreeMap<String, u32>,
}

impl Cell {
    pub fn run(&self, study: &Path, seed: u64) -> PathBuf {
        study.join(&self.folder).join(format!("seed{seed}"))
    }

    fn has_runs(&self, study: &Path) -> bool {
        let mut runs = self.seeds.iter().map(|&seed| self.run(study, seed));
        runs.any(|run| run.join(CONFIG).exists() && !is_false_start(&run))
    }

    /// The first setting that `later` has changed, as it was.
    fn first_change(&self, later: &Self) -> Result<Option<String>> {
        let before = Config::from_toml(&self.config)?;
        let now = Config::from_toml(&later.config)?;
        if let Some(key) = now.with_inputs_of(&before).first_difference(&before) {
            return Ok(Some(format!("{key} = {}", before.text_of(key))));
        }
        for ((key, old), new) in INPUT_KEYS.into_iter().zip(before.inputs()).zip(now.inputs()) {
            let Some((old, new)) = old.zip(new) else { continue };
            let known = self.inputs.get(key).copied().or_else(|| checksum(old).ok());
            let is_same =
                known.map_or(old.file_name() == new.file_name(), |known| known == later.inputs[key]);
            if !is_same {
                return Ok(Some(format!("other contents in {key} = {}", old.display())));
            }
        }
        Ok(None)
    }
}

/// The CRC-32 of a file, or of a run's weights.
pub fn checksum(path: &Path) -> Result<u32> {
    let file = if path.is_dir() { path.join(WEIGHTS) } else { path.into() };
    let read = || -> Result<_> {
        let mut reader = BufReader::with_capacity(1 << 20, std::fs::File::open(&file)?);
        let mut hasher = crc32fast::Hasher::new();
        while let bytes @ [_, ..] = reader.fill_buf()? {
            hasher.update(bytes);
            let length = bytes.len();
            reader.consume(length);
        }
        Ok(hasher.finalize())
    };
    read().with_context(|| format!("cannot read {}", file.display()))
}

impl Manifest {
    /// `None` where `directory` holds no study.
    pub fn read(directory: &Path) -> Result<Option<Self>> {
        let path = directory.join(NAME);
        let read = || match std::fs::read(&path) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
            bytes => {
                let manifest: Self = serde_json::from_slice(&bytes?)?;
                let format = manifest.format;
                ensure!(format == FORMAT, "it has format {format}, and this version of auxrl reads {FORMAT}");
                Ok(Some(manifest))
            }
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    /// Adds `cells` to the study in `directory`, or starts one there. An arm keeps its settings once it has a run.
    pub fn extend(directory: &Path, cells: impl Iterator<Item = Cell>) -> Result<()> {
        std::fs::create_dir_all(directory)
            .with_context(|| format!("cannot create the directory {}", directory.display()))?;
        // Another sweep may be adding its own arms.
        let _lock = loop {
            ensure!(!holds_run(directory), "{} holds a run; choose another `--out`", directory.display());
            match Lock::try_take(directory)? {
                Some(lock) => break lock,
                None => std::thread::sleep(Duration::from_millis(10)),
            }
        };
        let mut manifest = Self::read(directory)?.unwrap_or(Self { format: FORMAT, cells: Vec::new() });
        for mut cell in cells {
            let is_same = |old: &&mut Cell| old.folder.eq_ignore_ascii_case(&cell.folder);
            let Some(old) = manifest.cells.iter_mut().find(is_same) else {
                manifest.cells.push(cell);
                continue;
            };
            ensure!(
                old.arm == cell.arm,
                "the study has an arm `{}`, which is too like `{}`",
                old.arm,
                cell.arm
            );
            if let Some(setting) = old.first_change(&cell)?.filter(|_| old.has_runs(directory)) {
                bail!(
                    "the arm `{}` on {} was started with {setting}; give the changed arm another name, or choose another `--out`",
                    old.arm,
                    old.level
                );
            }
            cell.seeds.append(&mut old.seeds);
            *old = cell;
        }
        write_atomically(
            &directory.join(NAME),
            format!("{}\n", serde_json::to_string_pretty(&manifest)?).as_bytes(),
        )
    }
}
