//! Plays the most likely action on given episodes.

use std::ops::Range;
use std::sync::Mutex;

use auxrl_core::Env;
use auxrl_nn::math::argmax;
use auxrl_nn::{Matrix, Network};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::episode::{Episode, Sight};
use crate::rut::Rut;
use crate::{Agent, EpisodeResult, PpoError};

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
    let count = seeds.end.saturating_sub(seeds.start) as usize;
    let threads = rayon::current_num_threads().min(count);
    let (envs, seeds) = (envs.clamp(1, count.div_ceil(threads.max(1)).max(1)), Mutex::new(seeds));
    let next_seed = || seeds.lock().expect("taking a seed cannot panic").next();
    let results: Vec<_> =
        (0..threads).into_par_iter().map(|_| play(agent, make_env, next_seed, envs)).collect();
    let mut results = results.into_iter().collect::<Result<Vec<_>, _>>()?.concat();
    results.sort_unstable_by_key(|&(seed, _)| seed);
    Ok(Score::of(&results.into_iter().map(|(_, result)| result).collect::<Vec<_>>()))
}

/// Plays seeds until there are none left.
fn play<N: Network>(
    agent: &Agent<N>,
    make_env: &(impl Fn() -> Box<dyn Env> + Sync),
    next_seed: impl Fn() -> Option<u64>,
    envs: usize,
) -> Result<Vec<(u64, EpisodeResult)>, PpoError> {
    let episodes: Vec<Episode> = std::iter::from_fn(&next_seed)
        .take(envs)
        .map(|seed| Episode::new(make_env(), seed, agent.repeats()))
        .collect();
    let Some(space) = episodes.first().map(|episode| episode.env.spec().observation) else {
        return Ok(Vec::new());
    };
    let mut playing: Vec<_> = episodes.into_iter().map(|episode| Some((episode, Rut::new(space)))).collect();
    let (actions, size, mut results) = (agent.actions(), agent.network.memory_size(), Vec::new());
    let mut memory = Matrix::zeros(playing.len(), size);
    while !playing.is_empty() {
        let episodes: Vec<&Episode> = playing.iter().flatten().map(|(episode, _)| episode).collect();
        let output = agent.forward(Sight::of(episodes.into_iter(), space)?.sequences(), &memory);
        let outputs = Matrix::of(output.actor_critic);
        memory = Matrix::of(output.memory);
        let (outputs, memories) = (outputs.values().chunks(actions + 1), memory.values_mut());
        for (row, (slot, outputs)) in playing.iter_mut().zip(outputs).enumerate() {
            let Some((episode, rut)) = slot else { continue };
            let ended = episode.step(argmax(&outputs[..actions]))?.ends_episode();
            // With counts of repeats, the input never comes round again.
            if ended
                || agent.repeat_penalty.is_none()
                    && rut.follow(episode, &mut memories[row * size..][..size])?
            {
                results.push((episode.seed, episode.result()));
                match next_seed() {
                    Some(seed) => episode.restart(seed),
                    None => *slot = None,
                }
            }
        }
        if playing.iter().any(Option::is_none) {
            memory =
                memory.select(&(0..playing.len()).filter(|&row| playing[row].is_some()).collect::<Vec<_>>());
            playing.retain(Option::is_some);
        }
    }
    Ok(results)
}
