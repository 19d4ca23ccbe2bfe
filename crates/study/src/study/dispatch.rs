//! Hands a study's runs to threads, and to other ranks, as they come free.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use auxrl_distributed::Ranks;
use auxrl_train::{decode, encode};
use serde::{Deserialize, Serialize};

/// What came of a run.
#[derive(Serialize, Deserialize)]
pub enum End {
    Finished,
    Stopped,
    Failed(String),
}

/// The numbers of the runs that are left. Each is given out once, and none after a request to stop.
pub struct Queue<'a> {
    runs: Vec<usize>,
    next: AtomicUsize,
    stop: &'a AtomicBool,
}

/// A rank's last run, if it has had one, and whether it has been asked to stop.
type Call = (Option<(usize, End)>, bool);

impl<'a> Queue<'a> {
    pub fn new(runs: Vec<usize>, stop: &'a AtomicBool) -> Self {
        Self { runs, next: AtomicUsize::new(0), stop }
    }

    pub fn take(&self) -> Option<usize> {
        self.runs.get(self.next.fetch_add(1, Relaxed)).copied().filter(|_| !self.stop.load(Relaxed))
    }

    /// On rank 0, answers the other ranks until each has been told that there is no run for it.
    pub fn serve(&self, ranks: &dyn Ranks, report: impl Fn(usize, End)) {
        let mut left = ranks.count() - 1;
        while left > 0 {
            let (rank, call) = ranks.receive();
            let (last, is_stopping): Call = decode(&call);
            last.into_iter().for_each(|(run, end)| report(run, end));
            let next = if is_stopping { None } else { self.take() };
            left -= usize::from(next.is_none());
            ranks.send(rank, &encode(&next));
        }
    }
}

/// On another rank, trains whichever runs rank 0 hands it.
pub fn work(ranks: &dyn Ranks, stop: &AtomicBool, train: impl Fn(usize) -> End) {
    let mut last = None;
    loop {
        let call: Call = (last, stop.load(Relaxed));
        ranks.send(0, &encode(&call));
        let Some(run) = decode(&ranks.receive().1) else { return };
        last = Some((run, train(run)));
    }
}
