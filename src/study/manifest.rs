//! `study.json`: the arms' names and order, and which runs there are to be.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::{Config, write_atomically};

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
}

impl Cell {
    pub fn run(&self, study: &Path, seed: u64) -> PathBuf {
        study.join(&self.folder).join(format!("seed{seed}"))
    }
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
        ensure!(
            !crate::run::holds_run(directory),
            "{} holds a run; choose another `--out`",
            directory.display()
        );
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
            let (before, now) = (Config::from_toml(&old.config)?, Config::from_toml(&cell.config)?);
            if let Some(key) = now.first_difference(&before).filter(|_| directory.join(&old.folder).exists())
            {
                bail!(
                    "the arm `{}` on {} was started with {key} = {}; give the changed arm another name, or choose another `--out`",
                    old.arm,
                    old.level,
                    before.text_of(key)
                );
            }
            cell.seeds.append(&mut old.seeds);
            *old = cell;
        }
        std::fs::create_dir_all(directory)
            .with_context(|| format!("cannot create the directory {}", directory.display()))?;
        write_atomically(
            &directory.join(NAME),
            format!("{}\n", serde_json::to_string_pretty(&manifest)?).as_bytes(),
        )
    }
}
