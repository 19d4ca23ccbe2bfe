//! Plays the greedy action on given episodes.

use std::ops::Range;
use std::sync::Mutex;

use auxrl_core::{ActionKind, Control, Env, VecEnv};
use auxrl_nn::Matrix;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::cycle::CycleDetector;
use crate::episodes::Episodes;
use crate::{Agent, EpisodeResult, TrainError};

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

/// Each episode's seed, its result, and whether the cap truncated it.
type Played = Vec<(u64, EpisodeResult, bool)>;

/// Plays each of `seeds` once, on up to `envs` environments a thread. That number changes only the speed.
pub fn evaluate(
    agent: &Agent,
    make_env: &(impl Fn() -> Box<dyn Env> + Sync),
    seeds: impl Iterator<Item = u64> + Send,
    envs: usize,
) -> Result<Score, TrainError> {
    let count = seeds.size_hint().1.unwrap_or(usize::MAX);
    let threads = rayon::current_num_threads().min(count);
    let envs = envs.clamp(1, count.div_ceil(threads.max(1)).max(1));
    let seeds = Mutex::new(seeds);
    let next_seed = || seeds.lock().expect("taking a seed cannot panic").next();
    let results = (0..threads).into_par_iter().map(|_| {
        let mut envs: Vec<Box<dyn Env>> = (0..envs).map(|_| make_env()).collect();
        if !agent.inputs.oracle.is_empty() {
            envs.iter_mut().for_each(|env| env.want_labels(&agent.acting_labels()));
        }
        play(agent, &mut Episodes::for_acting(Box::new(envs), agent), next_seed, usize::MAX)
    });
    Ok(in_order(results.collect::<Vec<_>>().into_iter().collect::<Result<Vec<_>, _>>()?.concat()))
}

/// [`evaluate`] on this thread and on these environments, which it gives back. Also counts the episodes that it truncated
/// after `cap` steps.
pub fn evaluate_on(
    agent: &Agent,
    envs: Box<dyn VecEnv>,
    mut seeds: Range<u64>,
    cap: usize,
) -> Result<(Score, usize, Box<dyn VecEnv>), TrainError> {
    let mut episodes = Episodes::for_acting(envs, agent);
    let mut results = Vec::new();
    // Environments in lockstep play one episode each and start again, as going on would favour short episodes.
    let round =
        if matches!(episodes.control, Control::Lockstep { .. }) { episodes.each.len() } else { usize::MAX };
    while !seeds.is_empty() {
        let mut seeds = seeds.by_ref().take(round);
        results.extend(play(agent, &mut episodes, || seeds.next(), cap)?);
    }
    episodes.check_inputs()?;
    let truncated = results.iter().filter(|played| played.2).count();
    Ok((in_order(results), truncated, episodes.envs))
}

fn in_order(mut results: Played) -> Score {
    results.sort_unstable_by_key(|played| played.0);
    Score::of(&results.into_iter().map(|played| played.1).collect::<Vec<_>>())
}

/// Plays seeds until there are none left.
fn play(
    agent: &Agent,
    episodes: &mut Episodes,
    mut next_seed: impl FnMut() -> Option<u64>,
    cap: usize,
) -> Result<Played, TrainError> {
    let starts: Vec<(usize, u64)> =
        (0..episodes.each.len()).zip(std::iter::from_fn(&mut next_seed)).collect();
    episodes.reset(&starts)?;
    let mut playing: Vec<usize> = (0..starts.len()).collect();
    let size = agent.network.hidden_size();
    // With counts of repeats the input never comes round again, and an oracle's labels need not.
    let is_replayed = episodes.control == Control::Replay && agent.action_kind == ActionKind::Choice;
    let skips =
        is_replayed && agent.repeat_penalty.is_none() && agent.inputs.oracle.is_empty() && cap == usize::MAX;
    let mut cycles: Vec<CycleDetector> =
        playing.iter().filter(|_| skips).map(|_| CycleDetector::new(episodes.spec.observation)).collect();
    let mut hidden_state = Matrix::zeros(playing.len(), size);
    let mut results = Vec::new();
    while !playing.is_empty() {
        let output = agent.forward(episodes.observe(&playing)?.sequences(), &hidden_state);
        let steps = episodes.step(&playing, &agent.mode(&output))?.to_vec();
        hidden_state = Matrix::of(output.hidden_state);
        let hidden_states = hidden_state.values_mut();
        let mut starts = Vec::new();
        let mut kept = Vec::with_capacity(playing.len());
        for (row, (&env, step)) in playing.iter().zip(steps).enumerate() {
            let is_truncated = !step.ends_episode() && episodes.each[env].length >= cap;
            if step.ends_episode()
                || is_truncated
                || skips
                    && cycles[env].fast_forward(episodes, env, &mut hidden_states[row * size..][..size])?
            {
                results.push((episodes.each[env].seed, episodes.result(env), is_truncated));
                let Some(seed) = next_seed() else { continue };
                starts.push((env, seed));
            }
            kept.push(row);
        }
        episodes.advance(&starts)?;
        if kept.len() < playing.len() {
            hidden_state = hidden_state.select(&kept);
            playing = kept.iter().map(|&row| playing[row]).collect();
        }
    }
    Ok(results)
}
