//! Plays the most likely action on given episodes.

use std::ops::Range;

use auxrl_core::Env;
use auxrl_nn::math::argmax;
use auxrl_nn::{Matrix, Network};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::episode::{Episode, Sight};
use crate::{Agent, EpisodeResult, PpoError};

/// The episodes in one piece of parallel work.
const PIECE: usize = 250;

/// Means over some episodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Score {
    pub episodes: u64,
    pub success: f64,
    #[serde(rename = "return")]
    pub total_reward: f64,
    pub length: f64,
}

impl Score {
    /// All zero where there are no episodes.
    pub fn of(results: &[EpisodeResult]) -> Self {
        let mean = |figure: fn(&EpisodeResult) -> f64| {
            results.iter().map(figure).fold(0.0, |sum, value| sum + value) / results.len().max(1) as f64
        };
        Self {
            episodes: results.len() as u64,
            success: mean(|result| f64::from(result.success)),
            total_reward: mean(|result| result.total_reward),
            length: mean(|result| result.length as f64),
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.episodes += other.episodes;
        let share = other.episodes as f64 / self.episodes.max(1) as f64;
        self.success += share * (other.success - self.success);
        self.total_reward += share * (other.total_reward - self.total_reward);
        self.length += share * (other.length - self.length);
    }
}

/// Plays each of `seeds` once, on up to `envs` environments a thread. That number changes only the speed.
pub fn evaluate<N: Network>(
    agent: &Agent<N>,
    make_env: &(impl Fn() -> Box<dyn Env> + Sync),
    seeds: Range<u64>,
    envs: usize,
) -> Result<Score, PpoError> {
    let piece = |first: u64| first..first.saturating_add(PIECE as u64).min(seeds.end);
    let pieces: Vec<Range<u64>> = seeds.clone().step_by(PIECE).map(piece).collect();
    let results: Vec<_> =
        pieces.into_par_iter().map(|seeds| play(agent, make_env, seeds, envs.max(1))).collect();
    Ok(Score::of(&results.into_iter().collect::<Result<Vec<_>, _>>()?.concat()))
}

/// The results, in the order of their seeds.
fn play<N: Network>(
    agent: &Agent<N>,
    make_env: &(impl Fn() -> Box<dyn Env> + Sync),
    mut seeds: Range<u64>,
    envs: usize,
) -> Result<Vec<EpisodeResult>, PpoError> {
    let mut playing: Vec<Episode> =
        seeds.by_ref().take(envs).map(|seed| Episode::new(make_env(), seed)).collect();
    let (space, actions) = (playing[0].env.spec().observation, agent.actions());
    let (mut memory, mut results) = (Matrix::zeros(playing.len(), agent.network.memory_size()), Vec::new());
    while !playing.is_empty() {
        let output = agent.forward(Sight::of(playing.iter(), space)?.sequences(), &memory);
        let (outputs, mut kept) = (Matrix::of(output.actor_critic), Vec::new());
        for (row, mut episode) in std::mem::take(&mut playing).into_iter().enumerate() {
            if episode.step(argmax(&outputs.row(row)[..actions]))?.ends_episode() {
                results.push((episode.seed, episode.result()));
                let Some(seed) = seeds.next() else { continue };
                episode.restart(seed);
            }
            playing.push(episode);
            kept.push(row);
        }
        memory = Matrix::of(output.memory).select(&kept);
    }
    results.sort_unstable_by_key(|&(seed, _)| seed);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}
