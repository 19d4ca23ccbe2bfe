//! Refuses a run that cannot fit in memory before it allocates anything.

use anyhow::{Result, ensure};
use auxrl_aux::HeadSpecs;
use auxrl_core::{EnvSpec, Observations};
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use crate::Config;

const ENV_BYTES: f64 = 4096.0;

/// Gives how many such runs fit at once.
pub fn check(config: &Config, spec: &EnvSpec, heads: &HeadSpecs) -> Result<usize> {
    let [envs, steps, width] = [config.envs, config.steps, config.width].map(|size| size as f64);
    let outputs = (heads.outputs() + spec.actions) as f64;
    let (weights, activations) = config.network().footprint(spec.observation);
    // A gradient for each shard, Adam's moments, and the copies that a checkpoint makes.
    let weights = (weights + width * outputs) * (config.shards().min(config.envs) as f64 + 10.0);
    let frames_at_once = envs.max(steps * (envs / config.minibatches as f64).ceil());
    let frame = Observations::bytes_per_row(spec.observation) as f64 + 32.0 + 8.0 * outputs;
    let needed = 4.0 * (weights + frames_at_once * (activations + 4.0 * outputs))
        + envs * (ENV_BYTES + 2.0 * steps * frame);

    let system = System::new_with_specifics(
        RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()),
    );
    let memory = system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory) as f64;
    ensure!(
        needed <= memory,
        "these sizes need about {:.0} GB of memory, and there are {:.1} GB; lower envs, steps or width, or raise minibatches",
        (needed / 1e9).ceil(),
        memory / 1e9
    );
    Ok((memory / needed) as usize)
}
