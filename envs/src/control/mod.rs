//! Gymnasium's pendulum and cart-pole, episode for episode, with their velocities in view or hidden.

mod cart_pole;
mod pendulum;

use auxrl_core::{
    ActionKind, Env, EnvSpec, Kind, LabelSpec, MixedSpace, Observation, ObservationSpace, Step, Value,
};

use crate::random::Random;

const VELOCITY: &str = "velocity";

/// A body that is pushed about. Its state has up to four numbers.
struct Body {
    start: fn(&mut Random) -> [f64; 4],
    /// Gives the reward, and whether the task has ended.
    push: fn(&mut [f64; 4], f32) -> (f64, bool),
    /// Gymnasium's observation, in its first `is_velocity.len()` numbers.
    measure: fn([f64; 4]) -> [f64; 4],
    is_velocity: &'static [bool],
    meaning: &'static str,
    /// Where the action is a number, what 1 stands for. Otherwise there are two actions.
    action_bound: Option<f64>,
    step_limit: u32,
    /// The least return of a success.
    success: f64,
}

pub struct ControlTask {
    pub id: &'static str,
    body: &'static Body,
    hides_velocity: bool,
    frames: u64,
}

const TASKS: [ControlTask; 4] = [
    ControlTask { id: "CartPole-v1", body: &cart_pole::BODY, hides_velocity: false, frames: 300_000 },
    ControlTask {
        id: "CartPoleNoVelocity-v1",
        body: &cart_pole::BODY,
        hides_velocity: true,
        frames: 1_000_000,
    },
    ControlTask { id: "Pendulum-v1", body: &pendulum::BODY, hides_velocity: false, frames: 300_000 },
    ControlTask {
        id: "PendulumNoVelocity-v1",
        body: &pendulum::BODY,
        hides_velocity: true,
        frames: 1_000_000,
    },
];

impl ControlTask {
    pub fn all() -> impl DoubleEndedIterator<Item = &'static Self> {
        TASKS.iter()
    }

    /// The task with this id, in any letter case.
    pub fn find(id: &str) -> Option<&'static Self> {
        Self::all().find(|task| task.id.eq_ignore_ascii_case(id.trim()))
    }

    /// Where the action is a number, what 1 stands for in Gymnasium's units.
    pub fn action_bound(&self) -> Option<f64> {
        self.body.action_bound
    }
}

#[derive(Clone)]
pub struct ControlEnv {
    task: &'static ControlTask,
    state: [f64; 4],
    steps: u32,
    observation: Vec<f32>,
}

impl ControlEnv {
    /// Starts at the episode of seed 0.
    pub fn new(task: &'static ControlTask) -> Self {
        let mut env = Self { task, state: [0.0; 4], steps: 0, observation: Vec::new() };
        env.reset(0);
        env
    }

    fn measures(&self, keep: impl Fn(bool) -> bool) -> impl Iterator<Item = f32> {
        let all = (self.task.body.measure)(self.state).into_iter().zip(self.task.body.is_velocity);
        all.filter(move |(_, is_velocity)| keep(**is_velocity)).map(|(number, _)| number as f32)
    }

    fn look(&mut self) {
        let mut observation = std::mem::take(&mut self.observation);
        observation.clear();
        observation.extend(self.measures(|is_velocity| !(is_velocity && self.task.hides_velocity)));
        self.observation = observation;
    }
}

impl Env for ControlEnv {
    fn spec(&self) -> EnvSpec {
        let space = MixedSpace { measures: self.observation.len(), ..MixedSpace::default() };
        let (actions, action_kind) = if self.task.action_bound().is_some() {
            (1, ActionKind::Numbers)
        } else {
            (2, ActionKind::Choice)
        };
        let kind = Kind::Continuous(self.measures(|is_velocity| is_velocity).count());
        let velocity = LabelSpec { meaning: self.task.body.meaning.into(), ..LabelSpec::new(VELOCITY, kind) };
        EnvSpec {
            action_kind,
            labels: vec![velocity],
            frames: self.task.frames,
            ..EnvSpec::new(ObservationSpace::Mixed(space), actions)
        }
    }

    fn reset(&mut self, seed: u64) {
        self.state = (self.task.body.start)(&mut Random::new(seed));
        self.steps = 0;
        self.look();
    }

    fn step(&mut self, action: usize) -> Step {
        self.act(&[action as f32])
    }

    fn act(&mut self, action: &[f32]) -> Step {
        let (reward, terminated) = (self.task.body.push)(&mut self.state, action[0]);
        self.steps += 1;
        self.look();
        Step { reward: reward as f32, terminated, truncated: self.steps >= self.task.body.step_limit }
    }

    fn observe(&self) -> Observation<'_> {
        Observation::Mixed { numbers: &self.observation, bytes: &[] }
    }

    fn label(&self, name: &str) -> Value {
        (name == VELOCITY).then(|| self.measures(|is_velocity| is_velocity).collect::<Vec<_>>()).into()
    }

    fn is_success(&self, episode_return: f64) -> bool {
        episode_return >= self.task.body.success
    }
}
