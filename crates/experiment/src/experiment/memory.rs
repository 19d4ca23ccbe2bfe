//! Refuses a run that cannot fit in memory before it allocates anything.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use auxrl_aux::HeadSpec;
use auxrl_core::{EnvSpec, Observations};
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use super::Signals;
use crate::{Algo, Config};

const ENV_BYTES: f64 = 4096.0;
/// Replay itself, and the copies that a checkpoint makes.
const REPLAY_COPIES: f64 = 4.5;

/// Gives how many such runs fit at once. `lengths` are those of any demonstrations.
pub fn check(config: &Config, spec: &EnvSpec, signals: &Signals, lengths: &[u32]) -> Result<usize> {
    let [envs, steps, width] = [config.envs, config.steps, config.width].map(|size| size as f64);
    let labels = signals.heads.all().iter().chain(signals.inputs.iter());
    let outputs = (labels.map(HeadSpec::outputs).sum::<usize>() + spec.actions) as f64;
    let (weights, activations) = config.network().footprint(spec.observation);
    // A gradient for each shard, Adam's moments, and the copies that a checkpoint makes.
    let weights = (weights + width * outputs)
        * (config.shards().min(config.envs) as f64 + 10.0)
        * config.learners as f64;
    let frame = Observations::bytes_per_row(spec.observation) as f64 + 32.0 + 8.0 * outputs;
    let rollout = envs * (ENV_BYTES + 2.0 * steps * frame);
    let stored = auxrl_rdpg::bytes_per_frame(spec, signals.heads.values() + signals.inputs.values()) as f64;
    let (networks, frames_at_once, kept, advice) = match config.algo {
        Algo::Ppo => {
            let minibatch = steps * (envs / config.ppo.minibatches as f64).ceil();
            (1.0, envs.max(minibatch), rollout, "lower envs, steps or width, or raise minibatches")
        }
        Algo::Rdpg => {
            let replay = REPLAY_COPIES * stored * envs * config.rdpg().replay_depth as f64;
            (
                3.0,
                envs.max(config.rdpg.batch as f64 * steps),
                rollout + replay,
                "lower replay_frames, batch, steps or width",
            )
        }
        Algo::Imitation => {
            let frames = lengths.iter().map(|&length| f64::from(length)).sum::<f64>();
            (
                1.0,
                2.0 * config.imitation.batch as f64 * frames / lengths.len() as f64,
                stored * frames,
                "lower batch or width",
            )
        }
    };
    fitting(4.0 * networks * (weights + frames_at_once * (activations + 4.0 * outputs)) + kept, advice)
}

/// How many times these bytes fit in memory. Less than once is an error, which ends in the `advice`.
pub fn fitting(needed: f64, advice: &str) -> Result<usize> {
    let system = System::new_with_specifics(
        RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()),
    )
    .context("cannot read the size of the memory")?;
    let membership = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limit = cgroup_limit(Path::new("/sys/fs/cgroup"), &membership);
    let memory = system.total_memory().min(limit.unwrap_or(u64::MAX)) as f64;
    ensure!(
        needed <= memory,
        "these sizes need about {:.0} GB of memory, and there are {:.1} GB; {advice}",
        (needed / 1e9).ceil(),
        memory / 1e9
    );
    Ok((memory / needed) as usize)
}

/// The lowest limit on the cgroups that this process is in, or on any above them. `membership` has a line for each
/// hierarchy: its number, its controllers, and the group. In cgroup v2 there are no controllers.
fn cgroup_limit(root: &Path, membership: &str) -> Option<u64> {
    let limit_in_hierarchy = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let file = match controllers {
            "" => "memory.max",
            _ if controllers.split(',').any(|name| name == "memory") => "memory.limit_in_bytes",
            _ => return None,
        };
        let limit =
            |group: &Path| std::fs::read_to_string(root.join(controllers).join(group).join(file)).ok();
        Path::new(group).ancestors().filter_map(|group| limit(group)?.trim().parse().ok()).min()
    };
    membership.lines().filter_map(limit_in_hierarchy).min()
}

#[test]
fn a_job_gets_the_limit_of_its_own_cgroup() {
    let root = tempfile::tempdir().unwrap();
    for (file, limit) in [
        ("slurm/job_7/memory.max", "4000\n"),
        ("slurm/job_7/step_0/memory.max", "max\n"),
        ("slurm/job_8/memory.max", "10\n"),
        ("memory/memory.limit_in_bytes", "9223372036854771712\n"),
        ("memory/slurm/job_9/memory.limit_in_bytes", "3000\n"),
    ] {
        let path = root.path().join(file);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, limit).unwrap();
    }
    assert_eq!(cgroup_limit(root.path(), "0::/slurm/job_7/step_0\n"), Some(4000));
    assert_eq!(
        cgroup_limit(root.path(), "5:cpu,cpuacct:/\n4:memory:/slurm/job_9/step_0\n0::/\n"),
        Some(3000)
    );
    assert_eq!(cgroup_limit(root.path(), "0::/user.slice\n"), None);
}
