use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

/// Work that was asked to stop, and has saved its state.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Stopped(pub String);

/// Set by Ctrl-C, or by a request to terminate. Another one exits without waiting for the save. A hangup is
/// left alone, so that `nohup` works.
pub fn stop_flag() -> Result<Arc<AtomicBool>> {
    let (flag, mut signals) = (Arc::new(AtomicBool::new(false)), Signals::new([SIGINT, SIGTERM])?);
    let (shared, mut first) = (flag.clone(), None);
    std::thread::spawn(move || {
        for _ in &mut signals {
            // Some programs signal a process and then its group, which is one request, not two.
            if first.get_or_insert_with(Instant::now).elapsed() > Duration::from_secs(1) {
                std::process::exit(130);
            }
            shared.store(true, Ordering::Relaxed);
        }
    });
    Ok(flag)
}
