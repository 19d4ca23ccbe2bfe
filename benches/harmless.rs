//! What useless heads cost on PendulumNoVelocity: `cargo bench --bench harmless`. The runs are kept in `runs/harmless-pendulum`.

use std::path::PathBuf;

use anyhow::Result;
use auxrl::envs::{ControlEnv, ControlTask};
use auxrl::{
    CompareOptions, Config, Env, EnvSpec, Experiment, Kind, Layer, Observation, Step, Value, compare, seeds,
};
use rand::RngExt;
use rayon::prelude::*;

const ID: &str = "PendulumNoVelocity-v1";
const ARMS: [&str; 4] = ["", "constant", "noise", "easy"];

/// The pendulum, with labels that tell nothing new. `easy` is whether the rod is on the left, which the observation shows.
struct WithUselessLabels {
    env: ControlEnv,
    noise: seeds::Stream,
    coin: bool,
}

impl WithUselessLabels {
    fn new() -> Self {
        Self {
            env: ControlEnv::new(ControlTask::find(ID).expect("it is built in")),
            noise: seeds::stream(0, "noise", &[]),
            coin: false,
        }
    }
}

impl Env for WithUselessLabels {
    fn spec(&self) -> EnvSpec {
        ARMS[1..].iter().fold(self.env.spec(), |spec, name| spec.with_label(name, Kind::Binary))
    }

    fn reset(&mut self, seed: u64) {
        self.noise = seeds::stream(seed, "noise", &[]);
        self.coin = self.noise.random();
        self.env.reset(seed);
    }

    fn step(&mut self, _: usize) -> Step {
        unreachable!("its actions are continuous")
    }

    fn act(&mut self, action: &[f32]) -> Step {
        self.coin = self.noise.random();
        self.env.act(action)
    }

    fn observe(&self) -> Observation<'_> {
        self.env.observe()
    }

    fn label(&self, name: &str) -> Value {
        match name {
            "noise" => self.coin,
            "easy" => matches!(self.observe(), Observation::Mixed { numbers: &[_, sine], .. } if sine > 0.0),
            _ => false,
        }
        .into()
    }
}

/// The budget ends soon after the task is learnt, so that a delay shows in the area.
fn study(algo: &str, frames: u64, seeds: u64) -> Result<()> {
    let folder = PathBuf::from("runs/harmless-pendulum").join(algo);
    let defaults = Experiment::level(ID)?.config(Layer::of(&[("algo", algo)]))?;
    let defaults = Config {
        frames: Some(frames),
        eval_every: frames / 15,
        eval_spacing: 0.0,
        eval_episodes: 20,
        threads: Some(1),
        ..defaults
    };
    let runs: Vec<(usize, u64)> =
        (0..ARMS.len()).flat_map(|arm| (1..=seeds).map(move |seed| (arm, seed))).collect();
    runs.into_par_iter().try_for_each(|(arm, seed)| {
        let out = folder.join(format!("arm{arm}-seed{seed}"));
        let experiment = Experiment::new(ID, WithUselessLabels::new);
        // A thread of its own keeps this one from starting further runs while it waits.
        let train = || match auxrl::holds_run(&out) {
            true => experiment.resume(&out, Some(1)),
            false => experiment.train(&Config {
                aux: ARMS[arm].into(),
                seed,
                out: Some(out.clone()),
                ..defaults.clone()
            }),
        };
        std::thread::scope(|scope| scope.spawn(train).join().expect("training does not panic")).map(drop)
    })?;
    println!("{algo}\n{}", compare(&[folder], &CompareOptions::default())?);
    Ok(())
}

fn main() -> Result<()> {
    study("ppo", 300_000, 20)?;
    study("rdpg", 30_000, 10)
}
