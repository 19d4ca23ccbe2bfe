//! The command line.

mod eval;
mod list;
mod render;
mod script;
mod trace;
mod train;

use std::io::{BufWriter, Write, stdout};

use anyhow::Result;

/// Reinforcement learning with auxiliary supervision
#[derive(clap::Parser)]
#[command(name = "auxrl", version)]
pub enum Command {
    /// Train a policy with PPO, and any auxiliary heads
    Train(train::Train),
    /// Score a trained policy's most likely actions on unseen episodes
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
    pub fn run(self) -> Result<()> {
        let out = &mut BufWriter::new(stdout());
        match self {
            Self::Train(train) => train.run(out),
            Self::Eval(eval) => eval.run(out),
            Self::Trace(trace) => trace.run(out),
            Self::Render(render) => render.run(out),
            Self::Envs => list::envs(out),
            Self::Labels(labels) => labels.run(out),
        }?;
        Ok(out.flush()?)
    }
}
