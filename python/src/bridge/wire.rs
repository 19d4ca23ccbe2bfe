//! Messages between this process and a worker, over a pair of sockets.

use std::io::{ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use pyo3::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The longest that Ctrl-C, or the end of a process, goes unnoticed while the other side is silent.
const POLL: Duration = Duration::from_millis(100);

pub struct Wire(pub UnixStream);

impl Wire {
    pub fn new(socket: UnixStream) -> PyResult<Self> {
        socket.set_read_timeout(Some(POLL))?;
        Ok(Self(socket))
    }

    /// If the other side has gone, the next [`Wire::receive`] says so.
    pub fn send(&mut self, message: &impl Serialize) {
        let body = rmp_serde::to_vec_named(message).expect("messages are plain data");
        self.0.write_all(&[&body.len().to_le_bytes(), body.as_slice()].concat()).ok();
    }

    /// `None` once the other side has gone. Its children can keep its socket open, so silences also ask `has_gone`.
    pub fn receive<T: DeserializeOwned>(
        &mut self,
        mut has_gone: impl FnMut() -> PyResult<bool>,
    ) -> PyResult<Option<T>> {
        let mut length = [0; size_of::<usize>()];
        if !self.fill(&mut length, &mut has_gone)? {
            return Ok(None);
        }
        let mut body = vec![0; usize::from_le_bytes(length)];
        Ok(self
            .fill(&mut body, &mut has_gone)?
            .then(|| rmp_serde::from_slice(&body).expect("both sides are this program")))
    }

    fn fill(
        &mut self,
        mut buffer: &mut [u8],
        has_gone: &mut impl FnMut() -> PyResult<bool>,
    ) -> PyResult<bool> {
        // One more read follows its end, for what it sent just before.
        let mut is_last_read = false;
        while !buffer.is_empty() {
            match self.0.read(buffer) {
                Ok(count @ 1..) => buffer = &mut buffer[count..],
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
                        && !is_last_read =>
                {
                    Python::attach(|py| py.check_signals())?;
                    is_last_read = has_gone()?;
                }
                _ => return Ok(false),
            }
        }
        Ok(true)
    }
}
