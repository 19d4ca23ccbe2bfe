//! Writes checkpoints on a thread of their own, so that training does not wait for the disk.

use std::thread::{Scope, ScopedJoinHandle};

use anyhow::Result;
use auxrl_nn::Weights;
use serde::Serialize;

use super::{Checkpoint, LogFile, RunDirectory};

pub struct Saver<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    directory: &'env RunDirectory,
    writing: Option<ScopedJoinHandle<'scope, Result<()>>>,
}

impl<'scope, 'env> Saver<'scope, 'env> {
    pub fn new(scope: &'scope Scope<'scope, 'env>, directory: &'env RunDirectory) -> Self {
        Self { scope, directory, writing: None }
    }

    /// Starts to write, once the checkpoint before is on disk. The `logs` go first, since they must reach as far
    /// as any checkpoint that a resume can start from.
    pub fn save(
        &mut self,
        (checkpoint, weights): (Checkpoint<impl Serialize + Send + 'scope>, Weights),
        logs: Vec<LogFile>,
    ) -> Result<()> {
        self.wait()?;
        let directory = self.directory;
        self.writing = Some(self.scope.spawn(move || {
            logs.iter().try_for_each(LogFile::sync)?;
            directory.write_checkpoint(&checkpoint)?;
            directory.write_weights(&weights)
        }));
        Ok(())
    }

    /// Reports a write that has failed, without waiting for one that goes on.
    pub fn check(&mut self) -> Result<()> {
        if self.writing.as_ref().is_some_and(ScopedJoinHandle::is_finished) { self.wait() } else { Ok(()) }
    }

    pub fn wait(&mut self) -> Result<()> {
        let join = |writing: ScopedJoinHandle<_>| {
            writing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        };
        self.writing.take().map_or(Ok(()), join)
    }
}
