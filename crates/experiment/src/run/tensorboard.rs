//! TensorBoard events, in one file for each launch. The step is the frame count.

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::Result;
use auxrl_core::Metrics;
use crc::{CRC_32_ISCSI, Crc};
use protobuf::Message;
use tensorboard_proto::event::{Event, SessionLog_SessionStatus};
use tensorboard_proto::summary::{Summary, Summary_Value};

use super::{LogFile, RunDirectory, hparams};
use crate::Config;

pub const PREFIX: &str = "events.out.tfevents.";

pub struct EventLog(LogFile);

impl EventLog {
    /// Starts a file that goes on from `frames`.
    pub fn open(directory: &RunDirectory, frames: u64, config: &Config, arm: &str) -> Result<Self> {
        let settings = hparams::start(config, arm)?;
        let settings = record(0, |event| event.set_summary(summary(settings)))?;
        // TensorBoard reads files in the order of their names, so they are numbered by launch, not by the clock.
        let launches = directory
            .file_names()?
            .into_iter()
            .filter_map(|name| name.strip_prefix(PREFIX)?.split('.').next()?.parse().ok());
        let launch = launches.max().map_or(0, |last: u64| last + 1);
        Ok(Self(directory.start_log(&file_name(launch), &[version()?, start(frames)?, settings].concat())?))
    }

    pub fn append(&mut self, frames: u64, metrics: &Metrics) -> Result<()> {
        self.0.append(&scalars(frames, metrics)?)
    }

    /// Marks the run as finished.
    pub fn end(&mut self, frames: u64) -> Result<()> {
        let end = hparams::end()?;
        self.0.append(&record(frames, |event| event.set_summary(summary([end])))?)
    }

    pub fn file(&self) -> LogFile {
        self.0.clone()
    }
}

/// The name and the contents of a file with these entries, by frames. A running TensorBoard shows them in place of
/// those of any earlier such file: it never reads a file again, but does go on to one with a later name.
pub fn whole_event_file(entries: &BTreeMap<u64, Metrics>) -> Result<(String, Vec<u8>)> {
    let points = entries.iter().map(|(&frames, metrics)| scalars(frames, metrics));
    let records = [version(), start(0)].into_iter().chain(points).collect::<Result<Vec<_>>>()?;
    let now = SystemTime::now().duration_since(UNIX_EPOCH)?;
    Ok((format!("{PREFIX}{}.{:09}.auxrl", now.as_secs(), now.subsec_nanos()), records.concat()))
}

/// Makes TensorBoard drop the points that it has from this step on.
fn start(step: u64) -> Result<Vec<u8>> {
    record(step, |event| event.mut_session_log().set_status(SessionLog_SessionStatus::START))
}

fn file_name(launch: u64) -> String {
    format!("{PREFIX}{launch:010}.auxrl")
}

fn version() -> Result<Vec<u8>> {
    record(0, |event| event.set_file_version("brain.Event:2".into()))
}

fn scalars(frames: u64, metrics: &Metrics) -> Result<Vec<u8>> {
    let values = metrics.iter().map(|(tag, &value)| {
        let mut scalar = Summary_Value::new();
        scalar.set_tag(tag.clone());
        scalar.set_simple_value(value as f32);
        scalar
    });
    record(frames, |event| event.set_summary(summary(values)))
}

fn summary(values: impl IntoIterator<Item = Summary_Value>) -> Summary {
    Summary { value: values.into_iter().collect(), ..Summary::default() }
}

fn record(step: u64, fill: impl FnOnce(&mut Event)) -> Result<Vec<u8>> {
    let mut event = Event::new();
    event.set_wall_time(SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs_f64());
    event.set_step(step.try_into()?);
    fill(&mut event);
    let data = event.write_to_bytes()?;
    let length = (data.len() as u64).to_le_bytes();
    Ok([length.as_slice(), &masked_crc(&length), &data, &masked_crc(&data)].concat())
}

/// The checksum of TensorFlow's record format.
fn masked_crc(bytes: &[u8]) -> [u8; 4] {
    static CASTAGNOLI: Crc<u32> = Crc::<u32>::new(&CRC_32_ISCSI);
    CASTAGNOLI.checksum(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}
