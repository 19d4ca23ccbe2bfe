use std::cell::OnceCell;

use auxrl_core::{Env, EnvSpec, Observation, ObservationSpace, Step, Value};

use crate::board::{Board, MAX_SIDE};
use crate::bot::{self, Advice};
use crate::cell::SPACE;
use crate::geometry::Pose;
use crate::labels::{self, Needs};
use crate::levels::Level;
use crate::mission::{Mission, Verdict};
use crate::view::{self, View};
use crate::words::Sentence;
use crate::world::{Action, World};

/// One of Minigrid's levels. Labels that need the bot or a history are missing unless they were named to
/// [`Env::want_labels`] before the reset.
#[derive(Clone)]
pub struct GridEnv {
    level: &'static Level,
    pub(crate) world: World,
    pub(crate) mission: Mission,
    pub(crate) view: View,
    sentence: Sentence,
    pub(crate) steps: u32,
    step_limit: u32,
    terminated: bool,
    needs: Needs,
    /// Earlier steps in each pose.
    visits: Vec<u16>,
    /// The cells that have been in view.
    seen: Board,
    advice: OnceCell<Option<Advice>>,
    /// Whether the last action was the one advised.
    pub(crate) followed_advice: Option<bool>,
}

impl GridEnv {
    /// Starts at the episode of seed 0.
    pub fn new(level: &'static Level) -> Self {
        let mut world = World::default();
        let (mission, step_limit) = level.generate(&mut world, 0);
        let mut env = Self {
            level,
            view: View::of(&world),
            world,
            mission,
            sentence: Sentence::default(),
            steps: 0,
            step_limit,
            terminated: false,
            needs: Needs::default(),
            visits: Vec::new(),
            seen: Board::default(),
            advice: OnceCell::new(),
            followed_advice: None,
        };
        env.begin();
        env
    }

    pub fn mission_text(&self) -> String {
        self.sentence.to_string()
    }

    /// The agent's heading: 0 is east, and the numbers go clockwise.
    pub fn direction(&self) -> u8 {
        self.world.agent.heading as u8
    }

    /// The view as Minigrid's `image`: by column, by row, and then type, colour and state.
    pub fn image(&self) -> [[[u8; 3]; view::SIDE]; view::SIDE] {
        let decode = |index: usize| SPACE.decode(self.view.cells[index]).map(|part| part as u8);
        std::array::from_fn(|column| std::array::from_fn(|row| decode(column * view::SIDE + row)))
    }

    /// What the bot would do, where one of its labels is wanted and it has advice.
    pub fn bot_action(&self) -> Option<Action> {
        self.advice().map(|advice| advice.action)
    }

    pub(crate) fn advice(&self) -> Option<Advice> {
        let advise = || {
            (self.needs.bot && !self.terminated)
                .then(|| bot::advise(&self.world, &self.mission, self.seen))?
        };
        *self.advice.get_or_init(advise)
    }

    /// How often the agent held its pose at earlier steps.
    pub(crate) fn earlier_visits(&self) -> Option<u16> {
        self.visits.get(pose_index(self.world.agent)).copied()
    }

    fn begin(&mut self) {
        self.mission.list_places(&self.world);
        self.sentence.clear();
        self.mission.say(&mut self.sentence);
        (self.steps, self.terminated, self.followed_advice, self.seen) = Default::default();
        self.visits.clear();
        self.visits.resize(if self.needs.visits { self.world.size.y as usize * MAX_SIDE * 4 } else { 0 }, 0);
        self.look();
    }

    fn look(&mut self) {
        self.view = View::of(&self.world);
        self.advice.take();
        if self.needs.bot {
            let bounds = self.world.bounds();
            self.view
                .visible_cells()
                .filter(|&pos| bounds.contains(pos))
                .for_each(|pos| self.seen.set(pos, true));
        }
    }
}

fn pose_index(pose: Pose) -> usize {
    (pose.pos.y as usize * MAX_SIDE + pose.pos.x as usize) * 4 + pose.heading as usize
}

impl Env for GridEnv {
    fn spec(&self) -> EnvSpec {
        EnvSpec {
            observation: ObservationSpace::Symbolic(SPACE),
            actions: Action::ALL.len(),
            labels: labels::all_labels(),
            // The reward falls with time and does not exist past the limit.
            limit_ends_task: true,
            frames: self.level.frames,
        }
    }

    fn reset(&mut self, seed: u64) {
        (self.mission, self.step_limit) = self.level.generate(&mut self.world, seed);
        self.begin();
    }

    fn step(&mut self, action: usize) -> Step {
        let action = Action::ALL[action];
        if self.needs.outcome {
            self.followed_advice = self.bot_action().map(|advised| advised == action);
        }
        if let Some(visits) = self.visits.get_mut(pose_index(self.world.agent)) {
            *visits = visits.saturating_add(1);
        }
        self.steps += 1;
        let progress = self.mission.progress();
        if self.world.act(action) {
            self.look();
        }
        let verdict = self.mission.verify(&self.world, action);
        self.terminated = verdict != Verdict::Continue;
        if self.terminated || action == Action::Drop || self.mission.progress() != progress {
            self.advice.take();
        }
        let reward = 1.0 - 0.9 * (f64::from(self.steps) / f64::from(self.step_limit));
        Step {
            reward: if verdict == Verdict::Success { reward as f32 } else { 0.0 },
            terminated: self.terminated,
            truncated: self.steps >= self.step_limit,
        }
    }

    fn observe(&self) -> Observation<'_> {
        Observation::Symbolic { cells: &self.view.cells, mission: self.sentence.numbers() }
    }

    fn label(&self, name: &str) -> Value {
        labels::read(self, name).into()
    }

    fn want_labels(&mut self, names: &[&str]) {
        self.needs = Needs::of(names);
    }
}
