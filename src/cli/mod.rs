//! The command line.

mod compare;
mod demos;
mod eval;
mod flags;
mod list;
mod probe;
mod render;
mod script;
mod signals;
mod sweep;
mod trace;
mod train;

use std::ffi::OsString;
use std::io::{BufWriter, ErrorKind, Write, stdout};
use std::sync::Arc;

use anyhow::Result;
use auxrl_distributed::Ranks;
use auxrl_distributed::cluster::Cluster;
use clap::Parser;
use signals::Stopped;

use crate::{Interrupted, note};

/// Runs the command, whose name comes first, and gives its exit status.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let command = Command::parse_from(arguments);
    let mut cluster = None;
    let joined = if command.takes_ranks() { Cluster::join() } else { Ok(None) };
    let ran = joined.and_then(|joined| {
        cluster = joined;
        command.run(cluster.as_ref().map(|cluster| cluster.ranks.clone()))
    });
    let Err(error) = ran else { return 0 };
    let (prefix, code) = match error.downcast_ref::<std::io::Error>() {
        Some(io) if io.kind() == ErrorKind::BrokenPipe => return 0,
        _ if error.is::<Interrupted>() || error.is::<Stopped>() => ("", 130),
        _ => ("error: ", 1),
    };
    note(&format!("{prefix}{}", format!("{error:#}").trim_end()));
    match cluster {
        // The other ranks may be waiting for this one.
        Some(cluster) if code == 1 => (cluster.abort)(code),
        _ => code,
    }
}

/// Reinforcement learning with auxiliary supervision
#[derive(Parser)]
#[command(name = "auxrl", version)]
enum Command {
    /// Train a policy with PPO or RDPG, and any auxiliary heads
    Train(train::Train<false>),
    /// Record episodes of the bot or of a trained policy, with their labels
    Demos(demos::Demos),
    /// Train a policy on demonstrations by epochs, and any auxiliary heads
    Imitate(train::Train<true>),
    /// Fit heads to a frozen policy, to see what it already knows
    Probe(probe::Probe),
    /// Train every arm of a study on every level and seed
    Sweep(sweep::Sweep),
    /// Say whether each arm helps, with intervals, a test and a report
    Compare(compare::Compare),
    /// Score a trained policy's greedy actions on unseen episodes
    Eval(eval::Eval),
    /// Print one episode as JSON lines: observations, rewards and labels
    Trace(trace::Trace),
    /// Draw one episode of a trained policy, or of the bot, as a GIF
    Render(render::Render),
    /// List the levels
    Envs,
    /// List the labels that heads can predict
    Labels(list::Labels),
}

impl Command {
    /// A shard of a sweep is on its own, however it was launched.
    fn takes_ranks(&self) -> bool {
        matches!(self, Self::Train(_) | Self::Imitate(_) | Self::Sweep(sweep::Sweep { shard: None, .. }))
    }

    fn run(self, ranks: Option<Arc<dyn Ranks>>) -> Result<()> {
        let out = &mut BufWriter::new(stdout());
        match self {
            Self::Train(train) => train.run(out, ranks),
            Self::Demos(demos) => demos.run(out),
            Self::Imitate(imitate) => imitate.run(out, ranks),
            Self::Probe(probe) => probe.run(out),
            Self::Sweep(sweep) => sweep.run(out, ranks.as_deref()),
            Self::Compare(compare) => compare.run(out),
            Self::Eval(eval) => eval.run(out),
            Self::Trace(trace) => trace.run(out),
            Self::Render(render) => render.run(out),
            Self::Envs => list::envs(out),
            Self::Labels(labels) => labels.run(out),
        }?;
        Ok(out.flush()?)
    }
}
