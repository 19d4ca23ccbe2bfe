use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU};
use signal_hook::iterator::Signals;

/// What a closed terminal and job schedulers send. They stop a run only where they would otherwise kill it.
const WARNINGS: [i32; 4] = [SIGHUP, SIGUSR1, SIGUSR2, SIGXCPU];

/// Work that was asked to stop, and has saved its state.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Stopped(pub String);

/// Set by Ctrl-C, or by a request to terminate. Another one exits without waiting for the save.
pub fn stop_flag() -> Result<Arc<AtomicBool>> {
    let taken = ignored_or_caught().unwrap_or(u64::MAX);
    let warnings = WARNINGS.into_iter().filter(|signal| taken >> (signal - 1) & 1 == 0);
    let mut signals = Signals::new([SIGINT, SIGTERM].into_iter().chain(warnings))?;
    let flag = Arc::new(AtomicBool::new(false));
    let shared = flag.clone();
    let mut first = None;
    std::thread::spawn(move || {
        for signal in &mut signals {
            // Some programs signal a process and then its group, which is one request, not two.
            let is_another = first.get_or_insert_with(Instant::now).elapsed() > Duration::from_secs(1);
            if is_another && !WARNINGS.contains(&signal) {
                std::process::exit(130);
            }
            shared.store(true, Ordering::Relaxed);
        }
    });
    Ok(flag)
}

/// A bit for each signal that this process ignores, as under `nohup`, or already handles. `None` outside Linux.
fn ignored_or_caught() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let mask = |field: &str| {
        let digits = status.lines().find_map(|line| line.strip_prefix(field))?;
        u64::from_str_radix(digits.trim(), 16).ok()
    };
    Some(mask("SigIgn:")? | mask("SigCgt:")?)
}
