//! Runs a few large pieces of work side by side, many times a second.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rayon::prelude::*;

/// The longest that a thread stays awake for the others.
const PATIENCE: Duration = Duration::from_millis(2);

/// The result of each piece, in order, and the seconds that a thread spent idle on average.
///
/// An idle thread soon sleeps, and waking it costs a tenth of a minibatch. So a thread that is done stays until
/// the others are, and all of them are awake for the next call.
pub fn map<T: Send, R: Send>(pieces: Vec<T>, work: impl Fn(T) -> R + Sync) -> (Vec<R>, f64) {
    let (count, called) = (pieces.len(), Instant::now());
    let (started, finished) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let timed = pieces.into_par_iter().with_max_len(1).map(|piece| {
        let begun = Instant::now();
        started.fetch_add(1, Relaxed);
        let (result, done) = (work(piece), Instant::now());
        finished.fetch_add(1, Relaxed);
        while started.load(Relaxed) == count && finished.load(Relaxed) < count && done.elapsed() < PATIENCE {
            std::thread::yield_now();
        }
        (result, done - begun)
    });
    let (results, busy): (Vec<R>, Vec<Duration>) = timed.unzip();
    let busy = busy.iter().sum::<Duration>() / threads_for(count) as u32;
    (results, called.elapsed().saturating_sub(busy).as_secs_f64())
}

/// How many threads share so many pieces.
pub fn threads_for(pieces: usize) -> usize {
    rayon::current_num_threads().min(pieces).max(1)
}
