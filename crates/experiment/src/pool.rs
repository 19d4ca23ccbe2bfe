//! The threads that work is shared among.

use anyhow::Result;

use crate::config::{MAX_THREADS, check_range};

pub fn pool(threads: Option<usize>) -> Result<rayon::ThreadPool> {
    check_range("threads", threads, 1..=MAX_THREADS)?;
    Ok(rayon::ThreadPoolBuilder::new().num_threads(threads.unwrap_or(0)).build()?)
}
