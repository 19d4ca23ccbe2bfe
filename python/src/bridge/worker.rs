//! A worker process, and the messages that it gets and sends.

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::parent_id;
use std::time::Duration;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::reader::Findings;
use super::wire::Wire;
use super::{Link, Local, Reader, Seen};
use crate::errors::refuse;

/// How often a worker looks for its parent, and how long it then has to close its environments.
const WATCH: Duration = Duration::from_millis(200);
const ORPHAN_GRACE: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub parent: u32,
    /// The function that makes an environment from a seed, pickled.
    pub make: ByteBuf,
    pub spaces: String,
    pub labels: Vec<String>,
    /// For each of its environments.
    pub seeds: Vec<u32>,
}

/// With the worker's own numbers for its environments.
#[derive(Serialize, Deserialize)]
pub enum Order {
    Reset(Vec<(usize, u64)>),
    Step(Vec<usize>, Vec<f32>),
    Close,
}

#[derive(Serialize, Deserialize)]
pub struct Report<S> {
    /// By the environments of the order.
    pub seen: Vec<S>,
    /// `None` unless there is news.
    pub findings: Option<Findings>,
}

/// A failure is a pickled exception.
pub type Reply<S = Seen> = Result<Report<S>, ByteBuf>;

impl Order {
    pub fn envs(&self) -> Vec<usize> {
        match self {
            Self::Reset(starts) => starts.iter().map(|start| start.0).collect(),
            Self::Step(envs, _) => envs.clone(),
            Self::Close => Vec::new(),
        }
    }
}

/// Ends a worker and the programs that its environments have started, which are in its process group.
pub fn kill_group(worker: u32) {
    // SAFETY: the call takes two numbers, and touches no memory of this process.
    unsafe { libc::killpg(worker as libc::pid_t, libc::SIGKILL) };
}

/// Ends this worker once its parent has gone, even while an environment is stuck and holds Python's lock.
fn watch(parent: u32) {
    std::thread::spawn(move || {
        while parent_id() == parent {
            std::thread::sleep(WATCH);
        }
        std::thread::sleep(ORPHAN_GRACE);
        kill_group(std::process::id());
    });
}

/// A worker's life: it carries out the orders that come on its standard input. `load` unpickles the function that makes an
/// environment, and `pack` pickles an exception.
#[pyfunction]
pub fn serve(py: Python, load: &Bound<PyAny>, pack: &Bound<PyAny>) -> PyResult<()> {
    let mut wire = Wire::new(std::io::stdin().as_fd().try_clone_to_owned()?.into())?;
    // Else an environment or its children could read the orders.
    let nothing = File::open("/dev/null")?;
    py.import("os")?.call_method1("dup2", (nothing.as_raw_fd(), 0))?;
    match obey(py, &mut wire, load) {
        Ok(true) => {}
        // No parent is left to clear up.
        Ok(false) => kill_group(std::process::id()),
        Err(error) => {
            wire.send(&Reply::<Seen>::Err(pack.call1((error.into_value(py),))?.extract::<Vec<u8>>()?.into()))
        }
    }
    Ok(())
}

/// Tells whether the parent was still there at the end.
fn obey(py: Python, wire: &mut Wire, load: &Bound<PyAny>) -> PyResult<bool> {
    let Some(Setup { parent, make, spaces, labels, seeds }) = wire.receive(|| Ok(false))? else {
        return Ok(false);
    };
    watch(parent);
    let reader = Reader::new(py, serde_json::from_str(&spaces).map_err(refuse)?, &labels)?;
    let mut local = Local::new(&load.call1((PyBytes::new(py, &make), seeds[0]))?, &seeds, reader)?;
    let mut seen = vec![Seen::default(); seeds.len()];
    let mut reported = Findings::default();
    wire.send(&Reply::<Seen>::Ok(Report { seen: Vec::new(), findings: None }));
    while let Some(order) = py.detach(|| wire.receive::<Order>(|| Ok(parent_id() != parent)))? {
        match &order {
            Order::Reset(starts) => local.reset(starts, &mut seen)?,
            Order::Step(envs, actions) => local.step(envs, actions, &mut seen)?,
            Order::Close => return Ok(true),
        }
        let findings = (*local.findings() != reported).then(|| local.findings().clone());
        findings.iter().for_each(|news| reported = news.clone());
        wire.send(&Reply::Ok(Report {
            seen: order.envs().iter().map(|&env| &seen[env]).collect(),
            findings,
        }));
    }
    Ok(false)
}
