//! Steps a second on one core with random actions, observations and resets included. It prints a line for
//! each level id given: the id, the speed, and the speed with every label. `benches/level_speed.py` runs it.

use std::hint::black_box;
use std::time::{Duration, Instant};

use auxrl_core::{Env, Observations, seeds};
use auxrl_envs::{GridEnv, Level};
use rand::RngExt;

const ENVS: usize = 256;
/// The steps of each environment: enough for most episodes to end, so that resets count.
const LEAST_STEPS: usize = 1000;

fn speed(env: GridEnv, labels: &[String]) -> f64 {
    let spec = env.spec();
    let mut envs = vec![env; ENVS];
    let mut observations = Observations::zeros(spec.observation, ENVS);
    let mut stream = seeds::stream(0, "benchmark", &[]);
    let mut steps = 0;
    let started = Instant::now();
    envs.iter_mut().for_each(|env| env.reset(stream.random()));
    while steps < LEAST_STEPS || started.elapsed() < Duration::from_millis(100) {
        for (row, env) in envs.iter_mut().enumerate() {
            if env.step(stream.random_range(0..spec.actions)).ends_episode() {
                env.reset(stream.random());
            }
            observations.set(row, env.observe()).expect("levels keep to their space");
            labels.iter().for_each(|label| drop(black_box(env.label(label))));
        }
        black_box(&observations);
        steps += 1;
    }
    (steps * ENVS) as f64 / started.elapsed().as_secs_f64()
}

fn main() -> Result<(), auxrl_envs::UnknownLevel> {
    for id in std::env::args().skip(1).filter(|argument| !argument.starts_with('-')) {
        let plain = GridEnv::new(Level::find(&id)?);
        let labelled = GridEnv::with_all_labels(Level::find(&id)?);
        let labels: Vec<String> = labelled.spec().labels.into_iter().map(|label| label.name).collect();
        println!("{id} {:.0} {:.0}", speed(plain, &[]), speed(labelled, &labels));
    }
    Ok(())
}
