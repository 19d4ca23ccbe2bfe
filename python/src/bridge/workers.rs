//! Single environments in other processes, each of which takes every Nth.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::wire::Wire;
use super::{Link, Local, Reader, Seen};
use crate::errors::refuse;
use crate::spaces::Spaces;

/// How long the workers get to close their environments.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
struct Setup {
    /// The function that makes an environment, pickled.
    make: ByteBuf,
    spaces: String,
    labels: Vec<String>,
    count: usize,
}

/// With the worker's own numbers for its environments.
#[derive(Serialize, Deserialize)]
enum Order {
    Reset(Vec<(usize, u64)>),
    Step(Vec<usize>, Vec<f32>),
}

/// What the environments of an order have seen and any keys, or else a pickled exception.
type Reply = Result<(Vec<Seen>, BTreeSet<String>), ByteBuf>;

impl Order {
    fn envs(&self) -> Vec<usize> {
        match self {
            Self::Reset(starts) => starts.iter().map(|start| start.0).collect(),
            Self::Step(envs, _) => envs.clone(),
        }
    }
}

struct Worker {
    process: Child,
    wire: Wire,
}

impl Worker {
    fn reply(&mut self) -> PyResult<(Vec<Seen>, BTreeSet<String>)> {
        let Some(reply) = self.wire.receive::<Reply>()? else {
            let status = self.process.wait()?;
            return Err(pyo3::exceptions::PyChildProcessError::new_err(format!(
                "a worker process ended with {status}"
            )));
        };
        reply.map_err(|pickled| {
            Python::attach(|py| {
                let error = py
                    .import("auxrl._worker")
                    .and_then(|worker| worker.call_method1("unpack", (PyBytes::new(py, &pickled),)));
                error.map_or_else(|error| error, PyErr::from_value)
            })
        })
    }
}

pub struct Workers {
    workers: Vec<Worker>,
    keys: BTreeSet<String>,
}

impl Workers {
    /// Starts this many processes, for `count` environments in all.
    pub fn new(
        make: &Py<PyAny>,
        spaces: &Spaces,
        labels: &[String],
        count: usize,
        processes: usize,
    ) -> PyResult<Self> {
        let (make, python, variables): (Vec<u8>, OsString, Vec<(OsString, OsString)>) =
            Python::attach(|py| py.import("auxrl._worker")?.call_method1("prepare", (make,))?.extract())?;
        let mut all = Self { workers: Vec::new(), keys: BTreeSet::new() };
        for _ in 0..processes {
            let (ours, theirs) = UnixStream::pair()?;
            // In a group of its own it misses the terminal's Ctrl-C, and ends when this process hangs up.
            let process = Command::new(&python)
                .args(["-c", "from auxrl._worker import main; main()"])
                .envs(variables.clone())
                .stdin(OwnedFd::from(theirs))
                .process_group(0)
                .spawn()?;
            all.workers.push(Worker { process, wire: Wire::new(ours)? });
        }
        let spaces = serde_json::to_string(spaces).map_err(refuse)?;
        for (index, worker) in all.workers.iter_mut().enumerate() {
            let count = (count - index).div_ceil(processes);
            worker.wire.send(&Setup {
                make: make.clone().into(),
                spaces: spaces.clone(),
                labels: labels.into(),
                count,
            });
        }
        all.workers.iter_mut().try_for_each(|worker| worker.reply().map(drop))?;
        Ok(all)
    }

    fn carry_out(&mut self, orders: Vec<Order>, seen: &mut [Seen]) -> PyResult<()> {
        let (processes, mut busy) = (self.workers.len(), Vec::new());
        for (index, (worker, order)) in self.workers.iter_mut().zip(orders).enumerate() {
            let envs = order.envs();
            if !envs.is_empty() {
                worker.wire.send(&order);
                busy.push((index, worker, envs));
            }
        }
        for (index, worker, envs) in busy {
            let (each, keys) = worker.reply()?;
            envs.into_iter().zip(each).for_each(|(env, own)| seen[env * processes + index] = own);
            self.keys.extend(keys);
        }
        Ok(())
    }

    /// The places in `envs` of those of one worker.
    fn share(&self, envs: &[usize], worker: usize) -> Vec<usize> {
        (0..envs.len()).filter(|&place| envs[place] % self.workers.len() == worker).collect()
    }
}

impl Link for Workers {
    fn reset(&mut self, starts: &[(usize, u64)], seen: &mut [Seen]) -> PyResult<()> {
        let (processes, envs): (_, Vec<usize>) =
            (self.workers.len(), starts.iter().map(|start| start.0).collect());
        let order = |worker: usize| {
            Order::Reset(
                self.share(&envs, worker)
                    .iter()
                    .map(|&place| (envs[place] / processes, starts[place].1))
                    .collect(),
            )
        };
        self.carry_out((0..processes).map(order).collect(), seen)
    }

    fn step(&mut self, envs: &[usize], actions: &[f32], seen: &mut [Seen]) -> PyResult<()> {
        let (processes, width) = (self.workers.len(), actions.len() / envs.len());
        let order = |worker: usize| {
            let places = self.share(envs, worker);
            let actions =
                places.iter().flat_map(|place| &actions[place * width..][..width]).copied().collect();
            Order::Step(places.iter().map(|&place| envs[place] / processes).collect(), actions)
        };
        self.carry_out((0..processes).map(order).collect(), seen)
    }

    fn keys(&self) -> &BTreeSet<String> {
        &self.keys
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.workers.iter().for_each(|worker| drop(worker.wire.0.shutdown(Shutdown::Both)));
        let asked = Instant::now();
        for Worker { process, .. } in &mut self.workers {
            while matches!(process.try_wait(), Ok(None)) && asked.elapsed() < GRACE {
                std::thread::sleep(Duration::from_millis(5));
            }
            process.kill().and_then(|()| process.wait()).ok();
        }
    }
}

/// A worker's life: it carries out the orders on its standard input until that is closed. `load` unpickles the function
/// that makes an environment, and `pack` pickles an exception.
#[pyfunction]
pub fn serve(py: Python, load: &Bound<PyAny>, pack: &Bound<PyAny>) -> PyResult<()> {
    let mut wire = Wire::new(std::io::stdin().as_fd().try_clone_to_owned()?.into())?;
    let mut work = || -> PyResult<()> {
        let Some(Setup { make, spaces, labels, count }) = wire.receive()? else { return Ok(()) };
        let reader = Reader::new(py, serde_json::from_str(&spaces).map_err(refuse)?, &labels)?;
        let mut local = Local::new(&load.call1((PyBytes::new(py, &make),))?, count, reader)?;
        let (mut seen, mut reported) = (vec![Seen::default(); count], 0);
        wire.send(&Reply::Ok(Default::default()));
        while let Some(order) = py.detach(|| wire.receive::<Order>())? {
            match &order {
                Order::Reset(starts) => local.reset(starts, &mut seen),
                Order::Step(envs, actions) => local.step(envs, actions, &mut seen),
            }?;
            let has_news = std::mem::replace(&mut reported, local.keys().len()) < reported;
            let keys = if has_news { local.keys().clone() } else { BTreeSet::new() };
            wire.send(&Ok::<_, ByteBuf>((
                order.envs().iter().map(|&env| &seen[env]).collect::<Vec<_>>(),
                keys,
            )));
        }
        Ok(())
    };
    if let Err(error) = work() {
        wire.send(&Reply::Err(pack.call1((error.into_value(py),))?.extract::<Vec<u8>>()?.into()));
    }
    Ok(())
}
