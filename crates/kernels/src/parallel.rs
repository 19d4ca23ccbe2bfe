//! Runs a few large pieces of work side by side, many times a second.

use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rayon::prelude::*;

/// The longest that a thread stays awake for the others.
const PATIENCE: Duration = Duration::from_millis(2);

thread_local! {
    /// Whether other threads took part in the last work that this one handed out.
    static HAD_HELP: Cell<bool> = const { Cell::new(false) };
    static IS_SHARED: Cell<bool> = const { Cell::new(false) };
}

/// Whether the piece that this thread is working on probably has others running beside it.
pub(crate) fn is_shared() -> bool {
    IS_SHARED.get()
}

/// How some pieces of work were shared.
pub struct Sharing {
    /// The threads that took a piece.
    pub threads: usize,
    /// The seconds that one of them spent without work, on average.
    pub idle: f64,
}

/// The result of each piece, in order.
///
/// An idle thread soon sleeps, and waking it costs a tenth of a minibatch. So a thread that is done stays until
/// the others are, and all of them are awake for the next call.
pub fn map<T: Send, R: Send>(pieces: Vec<T>, work: impl Fn(T) -> R + Sync) -> (Vec<R>, Sharing) {
    let count = pieces.len();
    let called = Instant::now();
    let started = AtomicUsize::new(0);
    let finished = AtomicUsize::new(0);
    let is_shared = count > 1 && HAD_HELP.get();
    let timed = pieces.into_par_iter().with_max_len(1).map(|piece| {
        let begun = Instant::now();
        started.fetch_add(1, Relaxed);
        let outer = IS_SHARED.replace(is_shared);
        let result = work(piece);
        let done = Instant::now();
        IS_SHARED.set(outer);
        finished.fetch_add(1, Relaxed);
        while started.load(Relaxed) == count && finished.load(Relaxed) < count && done.elapsed() < PATIENCE {
            std::thread::yield_now();
        }
        (result, (rayon::current_thread_index(), done - begun))
    });
    let (results, (mut threads, busy)): (Vec<R>, (Vec<_>, Vec<Duration>)) = timed.unzip();
    threads.sort_unstable();
    threads.dedup();
    HAD_HELP.set(threads.len() > 1);
    let busy = busy.iter().sum::<Duration>() / threads.len().max(1) as u32;
    (results, Sharing { threads: threads.len(), idle: called.elapsed().saturating_sub(busy).as_secs_f64() })
}
