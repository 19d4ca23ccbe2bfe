//! Single environments in other processes, each of which takes every Nth.

use std::ffi::OsString;
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use pyo3::exceptions::{PyChildProcessError, PyKeyboardInterrupt};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::reader::Findings;
use super::wire::Wire;
use super::worker::{Order, Reply, Report, Setup, kill_group};
use super::{Link, Seen};
use crate::errors::refuse;
use crate::spaces::Spaces;

/// How long the workers get to close their environments.
const GRACE: Duration = Duration::from_secs(5);

struct Worker {
    process: Child,
    wire: Wire,
}

impl Worker {
    fn reply(&mut self, stop: &AtomicBool) -> PyResult<Report<Seen>> {
        let has_gone = || match stop.load(Relaxed) {
            true => Err(PyKeyboardInterrupt::new_err(())),
            false => Ok(self.process.try_wait()?.is_some()),
        };
        let Some(reply) = self.wire.receive::<Reply>(has_gone)? else {
            self.end_by(Instant::now() + GRACE);
            return Err(PyChildProcessError::new_err(format!(
                "a worker process ended with {}",
                self.process.wait()?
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

    /// Waits for it to exit, and then leaves none of its processes.
    fn end_by(&mut self, deadline: Instant) {
        while matches!(self.process.try_wait(), Ok(None)) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(5));
        }
        kill_group(self.process.id());
        self.process.wait().ok();
    }
}

pub struct Workers {
    workers: Vec<Worker>,
    findings: Findings,
    stop: Arc<AtomicBool>,
}

impl Workers {
    /// Starts this many processes, for an environment from each of the `seeds`.
    pub fn new(
        make: &Py<PyAny>,
        spaces: &Spaces,
        labels: &[String],
        seeds: &[u32],
        processes: usize,
        stop: Arc<AtomicBool>,
    ) -> PyResult<Self> {
        let (make, python, variables): (Vec<u8>, OsString, Vec<(OsString, OsString)>) =
            Python::attach(|py| py.import("auxrl._worker")?.call_method1("prepare", (make,))?.extract())?;
        let mut all = Self { workers: Vec::new(), findings: Findings::default(), stop };
        for _ in 0..processes {
            let (ours, theirs) = UnixStream::pair()?;
            // In a group of its own it misses the terminal's Ctrl-C, and can be ended with all that it has started.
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
            worker.wire.send(&Setup {
                parent: std::process::id(),
                make: make.clone().into(),
                spaces: spaces.clone(),
                labels: labels.into(),
                seeds: seeds[index..].iter().step_by(processes).copied().collect(),
            });
        }
        all.workers.iter_mut().try_for_each(|worker| worker.reply(&all.stop).map(drop))?;
        Ok(all)
    }

    fn carry_out(&mut self, orders: Vec<Order>, seen: &mut [Seen]) -> PyResult<()> {
        let processes = self.workers.len();
        let mut busy = Vec::new();
        for (index, (worker, order)) in self.workers.iter_mut().zip(orders).enumerate() {
            let envs = order.envs();
            if !envs.is_empty() {
                worker.wire.send(&order);
                busy.push((index, worker, envs));
            }
        }
        for (index, worker, envs) in busy {
            let Report { seen: each, findings } = worker.reply(&self.stop)?;
            envs.into_iter().zip(each).for_each(|(env, own)| seen[env * processes + index] = own);
            if let Some(Findings { keys, stray }) = findings {
                self.findings.keys.extend(keys);
                self.findings.stray = self.findings.stray.take().or(stray);
            }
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
        let processes = self.workers.len();
        let envs: Vec<usize> = starts.iter().map(|start| start.0).collect();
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
        let processes = self.workers.len();
        let width = actions.len() / envs.len();
        let order = |worker: usize| {
            let places = self.share(envs, worker);
            let actions =
                places.iter().flat_map(|place| &actions[place * width..][..width]).copied().collect();
            Order::Step(places.iter().map(|&place| envs[place] / processes).collect(), actions)
        };
        self.carry_out((0..processes).map(order).collect(), seen)
    }

    fn findings(&self) -> &Findings {
        &self.findings
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        for Worker { wire, .. } in &mut self.workers {
            wire.send(&Order::Close);
            // This frees one that is still writing a reply.
            wire.0.shutdown(Shutdown::Both).ok();
        }
        let deadline = Instant::now() + GRACE;
        self.workers.iter_mut().for_each(|worker| worker.end_by(deadline));
    }
}
