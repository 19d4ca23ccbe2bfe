//! `checkpoint.bin`: a signature, the format's version, a CRC-32 of the rest, and MessagePack with named fields.

use std::collections::{BTreeMap, VecDeque};
use std::io::ErrorKind;

use anyhow::{Context, Result, bail, ensure};
use auxrl_core::Metrics;
use auxrl_train::TimeSpent;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{RunDirectory, Skill};
use crate::Scores;

pub const NAME: &str = "checkpoint.bin";
const SIGNATURE: &[u8; 8] = b"auxrl-ck";
const FORMAT: u32 = 2;

#[derive(Serialize, Deserialize)]
pub struct Checkpoint<S> {
    /// The text of `config.toml`, to notice if that has been edited.
    pub config: String,
    pub totals: RunTotals,
    /// The algorithm's. Some stored runs name it after theirs.
    #[serde(alias = "ppo")]
    pub state: S,
}

/// What a run has counted and measured, over all of its launches.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RunTotals {
    pub episodes: u64,
    /// The training episodes since the last log entry.
    pub unlogged: Scores,
    pub validation: Scores,
    /// The further episodes that confirmed the target, once they have.
    pub confirmation: Option<Scores>,
    pub seconds: f64,
    pub collecting_seconds: f64,
    pub learning_seconds: f64,
    #[serde(default)]
    pub spent: TimeSpent,
    #[serde(default)]
    pub validating_seconds: f64,
    #[serde(default)]
    pub latest: LatestEpisodes,
    /// The metrics of the last update, while the validation that is due after it has not been completed.
    #[serde(default)]
    pub unvalidated: Option<Metrics>,
    /// The final evaluation, once the run has ended.
    #[serde(default)]
    pub evaluation: Option<Scores>,
    /// The frames of the last log entry.
    #[serde(default)]
    pub last_logged: Option<u64>,
    /// By the key of each head that has had a label.
    #[serde(default)]
    pub skills: BTreeMap<String, Skill>,
}

/// Whether each of the latest training episodes was a success.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct LatestEpisodes(VecDeque<bool>);

impl LatestEpisodes {
    const COUNT: usize = 1000;

    pub fn push(&mut self, success: bool) {
        if self.0.len() == Self::COUNT {
            self.0.pop_front();
        }
        self.0.push_back(success);
    }

    /// `None` until there are enough of them, since the first to end are the lucky ones.
    pub fn success(&self) -> Option<f64> {
        let successes = self.0.iter().filter(|&&success| success).count();
        (self.0.len() == Self::COUNT).then(|| successes as f64 / Self::COUNT as f64)
    }
}

impl RunTotals {
    /// The seconds of the whole run, by what they went on.
    pub fn time_by_part(&self) -> impl Iterator<Item = (&'static str, f64)> {
        let known = self.spent.parts().into_iter().chain([("validating", self.validating_seconds)]);
        let other = self.seconds - known.clone().map(|(_, seconds)| seconds).sum::<f64>();
        // Learners go on during validations, so the parts can add up to more.
        known.chain([("other", other.max(0.0))])
    }
}

impl RunDirectory {
    pub fn write_checkpoint(&self, checkpoint: &Checkpoint<impl Serialize>) -> Result<()> {
        let body = rmp_serde::to_vec_named(checkpoint)?;
        self.write(
            NAME,
            &[SIGNATURE.as_slice(), &FORMAT.to_le_bytes(), &crc32fast::hash(&body).to_le_bytes(), &body]
                .concat(),
        )
    }

    /// `None` where the run was stopped before it had saved or logged anything.
    pub fn read_checkpoint<S: DeserializeOwned>(&self) -> Result<Option<Checkpoint<S>>> {
        let path = self.path.join(NAME);
        let has_results = || {
            [super::csv_log::NAME, super::weights_file::NAME].iter().any(|name| self.path.join(name).exists())
        };
        match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound && !has_results() => Ok(None),
            bytes => {
                bytes.map_err(Into::into).and_then(|bytes| decode(&bytes)).map(Some).with_context(|| {
                    format!(
                        "cannot resume from {} (`--init {}` starts a new run from the weights)",
                        path.display(),
                        self.path.display()
                    )
                })
            }
        }
    }
}

fn decode<S: DeserializeOwned>(bytes: &[u8]) -> Result<Checkpoint<S>> {
    let Some((header, body)) = bytes.strip_prefix(SIGNATURE).and_then(<[u8]>::split_first_chunk::<8>) else {
        bail!("the file is damaged, or is not a checkpoint");
    };
    let [format, checksum] = [0, 1].map(|field| u32::from_le_bytes(header.as_chunks().0[field]));
    ensure!(
        (1..=FORMAT).contains(&format),
        "it is damaged or newer: it has format {format}, and this version of auxrl reads up to {FORMAT}"
    );
    ensure!(crc32fast::hash(body) == checksum, "the file is damaged: its checksum does not match");
    rmp_serde::from_slice(body).context("the file is damaged")
}
