//! Your own environment with your own label: `cargo run --release --example own_environment`.
//!
//! A sign at the start of a corridor says which of the two doors at its end hides the reward. The label is
//! what the sign said, so its head teaches the network to remember.

use auxrl::{Config, Env, EnvSpec, Experiment, Kind, Observation, ObservationSpace, Step, Value};

const LENGTH: usize = 12;

#[derive(Default)]
struct Corridor {
    reward_is_left: bool,
    position: usize,
}

impl Env for Corridor {
    fn spec(&self) -> EnvSpec {
        EnvSpec::new(ObservationSpace::Vector(3), 2).with_label("sign", Kind::Binary)
    }

    // An episode depends on its seed and its actions alone, which is what makes a resume exact.
    fn reset(&mut self, seed: u64) {
        *self = Self { reward_is_left: seed.is_multiple_of(2), position: 0 };
    }

    // Any action walks on. At the end, action 0 opens the left door and action 1 the right one.
    fn step(&mut self, action: usize) -> Step {
        let at_doors = self.position == LENGTH;
        self.position += 1;
        let found = at_doors && (action == 0) == self.reward_is_left;
        Step { reward: f32::from(found), terminated: at_doors, truncated: false }
    }

    fn observe(&self) -> Observation<'_> {
        let at_sign = self.position == 0;
        let sights =
            [at_sign && self.reward_is_left, at_sign && !self.reward_is_left, self.position == LENGTH];
        Observation::Vector(sights.map(f32::from).into())
    }

    // Only heads see labels. The policy never gets one as input.
    fn label(&self, name: &str) -> Value {
        match name {
            "sign" => self.reward_is_left.into(),
            _ => Value::Missing,
        }
    }
}

fn main() -> anyhow::Result<()> {
    let experiment = Experiment::new("Corridor", Corridor::default);
    let config =
        Config { aux: "sign".into(), target_success: Some(0.99), eval_every: 10_000, ..Config::default() };
    let summary = experiment.train(&config)?;
    println!("Success {:.0}% after {} frames", 100.0 * summary.success, summary.frames);
    println!("See the curves with: tensorboard --logdir {}", summary.directory.display());
    Ok(())
}
