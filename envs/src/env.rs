use auxrl_core::{Env, EnvSpec, Observation, ObservationSpace, Step, Value};

use crate::board::Board;
use crate::bot::{self, Advice, Memo};
use crate::builder::draw_cell;
use crate::cell::{SPACE, Thing};
use crate::geometry::area;
use crate::labels::{self, Needs};
use crate::levels::Level;
use crate::mission::{Mission, Task, Verdict};
use crate::random::Random;
use crate::view::{self, View};
use crate::words::Sentence;
use crate::world::{Action, World};

/// Left, right and forward.
const WALKING_ACTIONS: usize = 3;

/// One of Minigrid's levels. Labels that need the bot or a history are missing unless they were named to
/// [`Env::want_labels`] before the reset.
#[derive(Clone)]
pub struct GridEnv {
    pub(crate) level: &'static Level,
    random: Random,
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
    advice: Memo,
    /// Whether the last action was the one advised.
    pub(crate) followed_advice: Option<bool>,
}

impl GridEnv {
    /// Starts at the episode of seed 0.
    pub fn new(level: &'static Level) -> Self {
        let world = World::default();
        let mut env = Self {
            level,
            view: View::of(&world, false),
            world,
            random: Random::new(0),
            mission: Task::Roam.into(),
            sentence: Sentence::default(),
            steps: 0,
            step_limit: 0,
            terminated: false,
            needs: Needs::default(),
            visits: Vec::new(),
            seen: Board::default(),
            advice: Memo::default(),
            followed_advice: None,
        };
        env.reset(0);
        env
    }

    /// Starts at the episode of seed 0, with every label that the level has.
    pub fn with_all_labels(level: &'static Level) -> Self {
        let mut env = Self { needs: Needs::ALL, ..Self::new(level) };
        env.reset(0);
        env
    }

    /// Starts an episode with the random numbers that follow, as Gymnasium's `reset` does without a seed.
    pub fn reset_unseeded(&mut self) {
        (self.mission, self.step_limit) =
            self.level.generate(&mut self.world, &mut self.random, &mut self.sentence);
        (self.steps, self.terminated, self.followed_advice, self.seen) = Default::default();
        self.advice.forget();
        self.visits.clear();
        self.visits.resize(
            if self.needs.visits { (self.world.size.x * self.world.size.y) as usize * 4 } else { 0 },
            0,
        );
        self.look();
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
        const PARTS: [[u8; 3]; 256] = {
            let mut table = [[0; 3]; 256];
            let mut code = 0;
            while code < 256 {
                let [thing, color, state] = SPACE.decode(code as u8);
                table[code] = [thing as u8, color as u8, state as u8];
                code += 1;
            }
            table
        };
        let mut image = [[[0; 3]; view::SIDE]; view::SIDE];
        for (parts, &code) in image.as_flattened_mut().iter_mut().zip(&self.view.cells) {
            *parts = PARTS[usize::from(code)];
        }
        image
    }

    /// What the bot would do, where one of its labels is wanted and it has advice.
    pub fn bot_action(&self) -> Option<Action> {
        self.advice().map(|advice| advice.action)
    }

    pub(crate) fn advice(&self) -> Option<Advice> {
        let advise = || bot::advise(&self.world, &self.mission, &self.seen);
        (self.needs.bot && !self.terminated).then(|| self.advice.get(self.world.agent, advise))?
    }

    /// How often the agent held its pose at earlier steps.
    pub(crate) fn earlier_visits(&self) -> Option<u16> {
        self.visits.get(pose_index(&self.world)).copied()
    }

    /// The cells that have been in view, where a label that needs them is wanted.
    pub(crate) fn seen(&self) -> Option<&Board> {
        self.needs.seen.then_some(&self.seen)
    }

    fn look(&mut self) {
        self.view = View::of(&self.world, self.level.see_through);
        if self.needs.seen && self.view.reveal(self.world.size, &mut self.seen) {
            self.advice.forget();
        }
    }

    /// Moves each ball to a free cell around it.
    fn move_balls(&mut self) {
        // Minigrid leaves a ball where it is after this many draws.
        const TRIES: usize = 101;
        for id in self.world.objects_where(|object| object.cell.thing() == Thing::Ball).iter() {
            let around = self.world.objects[id].pos.map(|pos| area(pos.x - 1, pos.y - 1, 3, 3));
            if let Some(Ok(pos)) =
                around.map(|around| draw_cell(&self.world, &mut self.random, around, TRIES, |_| true))
            {
                self.world.lift(id);
                self.world.put(id, pos);
            }
        }
    }

    /// What an action's number means in this level.
    fn interpret(&self, action: usize) -> Action {
        match Action::ALL[action] {
            _ if self.level.dynamic && action >= WALKING_ACTIONS => Action::Left,
            Action::Pickup if self.mission.tasks().any(|task| matches!(task, Task::Match { .. })) => {
                Action::Toggle
            }
            action => action,
        }
    }
}

fn pose_index(world: &World) -> usize {
    (world.agent.pos.y * world.size.x + world.agent.pos.x) as usize * 4 + world.agent.heading as usize
}

impl Env for GridEnv {
    fn spec(&self) -> EnvSpec {
        let actions = if self.level.dynamic { WALKING_ACTIONS } else { Action::ALL.len() };
        EnvSpec {
            labels: labels::offered_by(self),
            // The reward falls with time and does not exist past the limit.
            limit_ends_task: true,
            frames: self.level.frames,
            ..EnvSpec::new(ObservationSpace::Symbolic(SPACE), actions)
        }
    }

    fn reset(&mut self, seed: u64) {
        self.random = Random::new(seed);
        self.reset_unseeded();
    }

    fn step(&mut self, action: usize) -> Step {
        let action = self.interpret(action);
        if self.needs.outcome {
            self.followed_advice = self.bot_action().map(|advised| advised == action);
        }
        if let Some(visits) = self.visits.get_mut(pose_index(&self.world)) {
            *visits = visits.saturating_add(1);
        }
        self.steps += 1;
        // Walking into anything counts as a crash, even if it moves away in time.
        let crashed = self.level.dynamic
            && action == Action::Forward
            && !self.world.cell(self.world.agent.ahead()).can_be_entered();
        if self.level.dynamic {
            self.move_balls();
        }
        let changed = self.world.act(action);
        if changed || self.level.dynamic {
            self.look();
        }
        let verdict = self.mission.verify(&self.world, action);
        self.terminated = crashed || matches!(verdict, Verdict::Success | Verdict::Failure);
        let handled = changed && action as usize >= WALKING_ACTIONS;
        if handled || self.level.dynamic || verdict == Verdict::Progress {
            self.advice.forget();
        }
        let reward = match verdict {
            _ if crashed => -1.0,
            Verdict::Success => 1.0 - 0.9 * (f64::from(self.steps) / f64::from(self.step_limit)),
            _ => 0.0,
        };
        Step { reward: reward as f32, terminated: self.terminated, truncated: self.steps >= self.step_limit }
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

#[test]
fn seen_cells_and_remembered_advice_are_what_would_be_worked_out_afresh() {
    use rand::RngExt;

    for level in Level::all() {
        let mut env = GridEnv::with_all_labels(level);
        let mut stream = auxrl_core::seeds::stream(0, level.id, &[]);
        let mut seen = Board::default();
        for _ in 0..2000 {
            let advice = env.advice();
            seen = seen | env.view.visible_cells().filter(|&pos| env.world.bounds().contains(pos)).collect();
            assert_eq!(seen, env.seen, "{}", level.id);
            assert_eq!(advice, bot::advise(&env.world, &env.mission, &env.seen), "{}", level.id);
            let advised = advice.filter(|_| stream.random_bool(0.3)).map(|advice| advice.action as usize);
            if env.step(advised.unwrap_or_else(|| stream.random_range(0..7))).ends_episode() {
                env.reset(stream.random());
                seen = Board::default();
            }
        }
    }
}
