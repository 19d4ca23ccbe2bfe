//! TensorBoard events, in one file for each launch. The step is the frame count.

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::Result;
use auxrl_core::Metrics;
use protobuf::Message;
use tensorboard_proto::event::{Event, SessionLog_SessionStatus};
use tensorboard_proto::summary::Summary_Value;
use tensorboard_rs::record_writer::RecordWriter;

use super::{LogFile, RunDirectory};

pub const PREFIX: &str = "events.out.tfevents.";

pub struct EventLog(LogFile);

impl EventLog {
    /// Starts a file that goes on after `frames`.
    pub fn open(directory: &RunDirectory, frames: u64) -> Result<Self> {
        let version = record(0, |event| event.set_file_version("brain.Event:2".into()))?;
        // This makes TensorBoard drop the points from its step on, which a resume logs again.
        let step = if frames == 0 { 0 } else { frames + 1 };
        let start =
            record(step, |event| event.mut_session_log().set_status(SessionLog_SessionStatus::START))?;
        // TensorBoard reads files in the order of their names, so they are numbered by launch, not by the clock.
        let launches = directory
            .file_names()?
            .into_iter()
            .filter_map(|name| name.strip_prefix(PREFIX)?.split('.').next()?.parse().ok());
        let launch = launches.max().map_or(0, |last: u64| last + 1);
        Ok(Self(directory.start_log(&format!("{PREFIX}{launch:010}.auxrl"), &[version, start].concat())?))
    }

    pub fn append(&mut self, frames: u64, metrics: &Metrics) -> Result<()> {
        self.0.append(&record(frames, |event| {
            for (tag, &value) in metrics {
                let mut scalar = Summary_Value::new();
                scalar.set_tag(tag.clone());
                scalar.set_simple_value(value as f32);
                event.mut_summary().mut_value().push(scalar);
            }
        })?)
    }

    pub fn file(&self) -> LogFile {
        self.0.clone()
    }
}

fn record(step: u64, fill: impl FnOnce(&mut Event)) -> Result<Vec<u8>> {
    let mut event = Event::new();
    event.set_wall_time(SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs_f64());
    event.set_step(step.try_into()?);
    fill(&mut event);
    let mut bytes = Vec::new();
    RecordWriter::new(&mut bytes).write(&event.write_to_bytes()?)?;
    Ok(bytes)
}
