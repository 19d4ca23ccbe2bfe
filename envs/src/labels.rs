//! The labels of grid levels. A new label is one row of the table.

use auxrl_core::{Kind, LabelSpec};

use crate::cell::{Cell, Color, State, Thing};
use crate::env::GridEnv;
use crate::geometry::Heading;
use crate::mission::{Description, Task};
use crate::view;
use crate::world::{Action, Id};

/// The bookkeeping that an episode must do for some labels.
#[derive(Clone, Copy, Default)]
pub struct Needs {
    pub visits: bool,
    /// The cells that have been in view.
    pub seen: bool,
    pub bot: bool,
    /// The bot's advice before every step.
    pub outcome: bool,
}

const NOTHING: Needs = Needs { visits: false, seen: false, bot: false, outcome: false };
const VISITS: Needs = Needs { visits: true, ..NOTHING };
const SEEN: Needs = Needs { seen: true, ..NOTHING };
const BOT: Needs = Needs { bot: true, ..SEEN };

impl Needs {
    pub const ALL: Self = Self { visits: true, seen: true, bot: true, outcome: true };

    pub fn of(names: &[&str]) -> Self {
        LABELS.iter().filter(|label| names.contains(&label.name)).fold(NOTHING, |all, label| Self {
            visits: all.visits || label.needs.visits,
            seen: all.seen || label.needs.seen,
            bot: all.bot || label.needs.bot,
            outcome: all.outcome || label.needs.outcome,
        })
    }
}

/// The levels that have a label.
#[derive(Clone, Copy)]
enum Scope {
    All,
    WithGoal,
    BabyAi,
}

struct Label {
    name: &'static str,
    kind: Kind,
    needs: Needs,
    scope: Scope,
    meaning: &'static str,
    read: fn(&GridEnv) -> Option<f32>,
}

/// The least distance of each class of `steps_to_go`.
const DISTANCE_BINS: [u32; 10] = [0, 1, 2, 3, 4, 5, 6, 8, 11, 16];

static LABELS: &[Label] = &[
    Label {
        name: "seen_state",
        kind: Kind::Binary,
        needs: VISITS,
        scope: Scope::All,
        meaning: "The agent held this cell and heading at an earlier step of the episode",
        read: |env| truth(env.earlier_visits()? > 0),
    },
    Label {
        name: "visit_proportion",
        kind: Kind::Continuous01,
        needs: VISITS,
        scope: Scope::All,
        meaning: "The share of earlier steps with this cell and heading",
        read: |env| Some(f32::from(env.earlier_visits()?) / env.steps.max(1) as f32),
    },
    Label {
        name: "see_door",
        kind: Kind::Binary,
        needs: NOTHING,
        scope: Scope::All,
        meaning: "The view holds a door",
        read: |env| sees(env, Thing::Door, Thing::Door),
    },
    Label {
        name: "see_obj",
        kind: Kind::Binary,
        needs: NOTHING,
        scope: Scope::All,
        meaning: "The view holds a key, ball or box, a carried one included",
        read: |env| sees(env, Thing::Key, Thing::Box),
    },
    Label {
        name: "in_front_of_what",
        kind: Kind::Multiclass(9),
        needs: NOTHING,
        scope: Scope::All,
        meaning: "The cell ahead: empty, wall, floor, door, key, ball, box, goal, lava",
        read: |env| {
            Some(f32::from(env.world.cell(env.world.agent.ahead()).thing() as u8 - Thing::Empty as u8))
        },
    },
    Label {
        name: "obj_in_instr",
        kind: Kind::Binary,
        needs: NOTHING,
        scope: Scope::BabyAi,
        meaning: "An object that the mission refers to is in view or carried",
        read: |env| truth(env.mission.named().iter().any(|id| in_view(env, id).is_some())),
    },
    Label {
        name: "bot_action",
        kind: Kind::Binary,
        needs: Needs { outcome: true, ..BOT },
        scope: Scope::WithGoal,
        meaning: "The action taken is the one that the bot advised",
        read: |env| truth(env.followed_advice?),
    },
    Label {
        name: "expert_action",
        kind: Kind::Multiclass(7),
        needs: BOT,
        scope: Scope::WithGoal,
        meaning: "The bot's advice: left, right, forward, pickup, drop, toggle, done",
        read: |env| Some(f32::from(env.bot_action()? as u8)),
    },
    Label {
        name: "steps_to_go",
        kind: Kind::Multiclass(DISTANCE_BINS.len()),
        needs: BOT,
        scope: Scope::WithGoal,
        meaning: "Actions to the bot's current subgoal: 0, 1, 2, 3, 4, 5, 6-7, 8-10, 11-15, 16 or more",
        read: |env| {
            let distance = env.advice()?.distance;
            Some((DISTANCE_BINS.partition_point(|&least| least <= distance) - 1) as f32)
        },
    },
    Label {
        name: "target_cell",
        kind: Kind::Multiclass(view::CELLS + 1),
        needs: NOTHING,
        scope: Scope::WithGoal,
        meaning: "The view's cell (7 x column + row) of the nearest object wanted now, or 49 for none",
        read: |env| nearest_cell(env, wanted(env)),
    },
    Label {
        name: "target_seen",
        kind: Kind::Binary,
        needs: SEEN,
        scope: Scope::WithGoal,
        meaning: "An object wanted now has been in view in this episode",
        read: |env| {
            let seen = env.seen()?;
            truth(wanted(env).any(|id| {
                env.world.carrying == Some(id)
                    || env.world.objects[id].pos.is_some_and(|pos| seen.contains(pos))
            }))
        },
    },
    Label {
        name: "target_direction",
        kind: Kind::Multiclass(4),
        needs: SEEN,
        scope: Scope::WithGoal,
        meaning: "Where the nearest wanted object lies once it has left the view: ahead, right, behind, left",
        read: |env| {
            let seen = env.seen()?;
            let agent = env.world.agent;
            let remembered = wanted(env)
                .filter_map(|id| env.world.objects[id].pos)
                .filter(|&pos| seen.contains(pos) && pos != agent.pos);
            let nearest = remembered.min_by_key(|pos| pos.distance(agent.pos))?;
            let toward = |turns: &usize| {
                (nearest - agent.pos).dot(Heading::ALL[(agent.heading as usize + turns) % 4].offset())
            };
            // On a diagonal, ahead and behind win.
            let turns = [1, 3, 0, 2].into_iter().max_by_key(toward)?;
            wanted(env).all(|id| in_view(env, id).is_none()).then_some(turns as f32)
        },
    },
    Label {
        name: "explored",
        kind: Kind::Continuous01,
        needs: SEEN,
        scope: Scope::All,
        meaning: "The share of the grid's cells that have been in view in this episode",
        read: |env| Some(env.seen()?.count() as f32 / (env.world.size.x * env.world.size.y) as f32),
    },
    Label {
        name: "task",
        kind: Kind::Multiclass(5),
        needs: NOTHING,
        scope: Scope::BabyAi,
        meaning: "What the mission asks for now: go to, pick up, open, fetch what is to be put, put it down",
        read: |env| match env.mission.current().next()? {
            Task::GoTo(_) => Some(0.0),
            Task::Pickup(_) => Some(1.0),
            Task::Open(_) => Some(2.0),
            put => Some(3.0 + f32::from(put.is_halfway(&env.world))),
        },
    },
    Label {
        name: "target_color",
        kind: Kind::Multiclass(7),
        needs: NOTHING,
        scope: Scope::BabyAi,
        meaning: "The colour that the mission names for that task: red, green, blue, purple, yellow, grey, none",
        read: |env| Some(color_class(description(env)?.color)),
    },
    Label {
        name: "target_type",
        kind: Kind::Multiclass(5),
        needs: NOTHING,
        scope: Scope::BabyAi,
        meaning: "The type that the mission names for that task: door, key, ball, box, none",
        read: |env| Some(description(env)?.thing.map_or(4, |thing| thing as u8 - Thing::Door as u8).into()),
    },
    Label {
        name: "locked_color",
        kind: Kind::Multiclass(7),
        needs: SEEN,
        scope: Scope::All,
        meaning: "The first colour, in the order of `target_color`, of the locked doors that have been in view",
        read: |env| Some(color_class(locked_color(env)?)),
    },
    Label {
        name: "unlock_cell",
        kind: Kind::Multiclass(view::CELLS + 1),
        needs: SEEN,
        scope: Scope::All,
        meaning: "The view's cell of the nearest key of that colour or, with one in hand, of its door; 49 for none",
        read: |env| {
            let color = locked_color(env)?;
            let next = color.map(|color| match Cell::new(Thing::Key, color) {
                key if key == env.world.carried_cell() => Cell::door(color, State::Locked),
                key => key,
            });
            nearest_cell(env, env.world.objects_where(|object| Some(object.cell) == next).iter())
        },
    },
];

/// The description of the next target of the first task to work on.
fn description(env: &GridEnv) -> Option<Description> {
    Some(env.mission.current().next()?.next_target(&env.world)?.description)
}

/// The outer `None` is for an episode that does not keep its seen cells.
fn locked_color(env: &GridEnv) -> Option<Option<Color>> {
    let seen = env.seen()?;
    let locked = env.world.objects.iter().filter(|object| object.cell.state() == State::Locked);
    let known = locked.filter(|door| door.pos.is_some_and(|pos| seen.contains(pos)));
    Some(known.map(|door| door.cell.color()).min_by_key(|&color| color as u8))
}

fn nearest_cell(env: &GridEnv, objects: impl Iterator<Item = Id>) -> Option<f32> {
    Some(objects.filter_map(|id| in_view(env, id)).min().map_or(view::CELLS, |(_, index)| index) as f32)
}

fn color_class(color: Option<Color>) -> f32 {
    color.map_or(6, |color| color as u8).into()
}

fn wanted(env: &GridEnv) -> impl Iterator<Item = Id> {
    env.mission.current().flat_map(|task| task.wanted(&env.world).iter())
}

fn truth(holds: bool) -> Option<f32> {
    Some(f32::from(holds))
}

/// Whether the view holds anything from `first` to `last`, whose codes are one range.
fn sees(env: &GridEnv, first: Thing, last: Thing) -> Option<f32> {
    let codes = Cell::codes(first).start..Cell::codes(last).end;
    truth(env.view.cells.iter().fold(false, |any, code| any | codes.contains(code)))
}

/// An object's distance from the agent and its index in the view, if it shows there.
fn in_view(env: &GridEnv, id: Id) -> Option<(i32, usize)> {
    if env.world.carrying == Some(id) {
        return Some((0, view::AGENT));
    }
    // The agent's cell shows what it carries, not the door that it stands in.
    let pos = env.world.objects[id].pos.filter(|&pos| pos != env.world.agent.pos)?;
    Some((pos.distance(env.world.agent.pos), env.view.index_of(pos)?))
}

impl Label {
    fn is_offered_by(&self, env: &GridEnv) -> bool {
        match self.scope {
            Scope::All => true,
            Scope::WithGoal => {
                env.level.is_babyai || env.mission.tasks().all(|task| !matches!(task, Task::Roam))
            }
            Scope::BabyAi => env.level.is_babyai,
        }
    }

    fn spec(&self) -> LabelSpec {
        LabelSpec {
            outcome: self.needs.outcome,
            meaning: self.meaning.into(),
            ..LabelSpec::new(self.name, self.kind)
        }
    }
}

pub fn read(env: &GridEnv, name: &str) -> Option<f32> {
    (LABELS.iter().find(|label| label.name == name).filter(|label| label.is_offered_by(env))?.read)(env)
}

pub fn offered_by(env: &GridEnv) -> Vec<LabelSpec> {
    LABELS.iter().filter(|label| label.is_offered_by(env)).map(Label::spec).collect()
}

/// What a class of a label stands for.
pub fn class_name(label: &str, class: usize) -> String {
    let listed = |names: &[&str]| names.get(class).map(|&name| name.into());
    let is_binary = LABELS.iter().any(|known| known.name == label && known.kind == Kind::Binary);
    let name = match label {
        _ if is_binary => listed(&["no", "yes"]),
        "in_front_of_what" => {
            listed(&["empty", "wall", "floor", "door", "key", "ball", "box", "goal", "lava"])
        }
        "expert_action" => listed(&Action::NAMES),
        "target_direction" => listed(&["ahead", "right", "behind", "left"]),
        "task" => listed(&["go to", "pick up", "open", "fetch", "put down"]),
        "target_color" | "locked_color" => {
            listed(&["red", "green", "blue", "purple", "yellow", "grey", "none"])
        }
        "target_type" => listed(&["door", "key", "ball", "box", "none"]),
        "target_cell" | "unlock_cell" if class < view::CELLS => {
            Some(format!("({}, {})", class / view::SIDE, class % view::SIDE))
        }
        "target_cell" | "unlock_cell" => Some("none".into()),
        "steps_to_go" => DISTANCE_BINS.get(class).map(|&least| match DISTANCE_BINS.get(class + 1) {
            Some(next) if next - least == 1 => least.to_string(),
            Some(next) => format!("{least}-{}", next - 1),
            None => format!("{least}+"),
        }),
        _ => None,
    };
    name.unwrap_or_else(|| class.to_string())
}

/// Every label that any level has.
pub fn all_labels() -> Vec<LabelSpec> {
    LABELS.iter().map(Label::spec).collect()
}
