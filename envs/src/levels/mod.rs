//! The levels: what a row of their tables holds, finding one by its id, and laying out an episode.

mod babyai;
mod minigrid;
mod scenes;

use auxrl_core::names::suggest;

use crate::ControlTask;
use crate::builder::{Attempt, Builder, Layout};
use crate::mission::{Mission, Task};
use crate::random::Random;
use crate::words::Sentence;
use crate::world::World;

type Build = fn(&mut Builder) -> Attempt<Mission>;

pub struct Level {
    pub id: &'static str,
    /// The training budget of a run that names none.
    pub frames: u64,
    pub(crate) is_babyai: bool,
    /// Whether the agent sees through walls.
    pub(crate) see_through: bool,
    /// Whether balls move, and the agent can only turn and walk.
    pub(crate) dynamic: bool,
    layout: Layout,
    build: Build,
    step_limit: Option<u32>,
}

const fn babyai(id: &'static str, millions: u64, layout: Layout, build: Build) -> Level {
    let frames = millions * 1_000_000;
    Level { id, frames, is_babyai: true, see_through: false, dynamic: false, layout, build, step_limit: None }
}

const fn minigrid(id: &'static str, millions: u64, layout: Layout, build: Build) -> Level {
    Level { is_babyai: false, ..babyai(id, millions, layout, build) }
}

const fn rooms(size: i32, columns: i32, rows: i32) -> Layout {
    Layout::rooms(size, columns, rows)
}

#[derive(Debug, thiserror::Error)]
pub enum UnknownLevel {
    #[error("unknown level `{typed}`; {suggestion}")]
    Misspelt { typed: String, suggestion: String },
    #[error("there is no level `{typed}`; use its current version, {successor}")]
    OtherVersion { typed: String, successor: &'static str },
    #[error("`{0}` is a control task, and this takes only grid levels")]
    NoGrid(String),
}

/// The ids of the levels, and then those of the control tasks.
pub fn all_ids() -> impl DoubleEndedIterator<Item = &'static str> {
    Level::all().map(|level| level.id).chain(ControlTask::all().map(|task| task.id))
}

impl Level {
    const fn limit(self, steps: u32) -> Self {
        Self { step_limit: Some(steps), ..self }
    }

    const fn see_through(self) -> Self {
        Self { see_through: true, ..self }
    }

    const fn dynamic(self) -> Self {
        Self { dynamic: true, ..self.see_through() }
    }

    pub fn all() -> impl DoubleEndedIterator<Item = &'static Self> {
        babyai::LEVELS.iter().chain(minigrid::LEVELS)
    }

    /// The level with this id, in any letter case.
    pub fn find(id: &str) -> Result<&'static Self, UnknownLevel> {
        let id = id.trim();
        Self::all().find(|level| level.id.eq_ignore_ascii_case(id)).ok_or_else(|| {
            let typed = id.to_owned();
            let lower = id.to_lowercase();
            let unversioned = |id: &str| id.rsplit_once("-v").map_or(id, |(name, _)| name).to_lowercase();
            match all_ids().rfind(|known| unversioned(known) == unversioned(&lower)) {
                Some(_) if ControlTask::find(id).is_some() => UnknownLevel::NoGrid(typed),
                Some(successor) => UnknownLevel::OtherVersion { typed, successor },
                None => UnknownLevel::Misspelt { suggestion: suggest(id, all_ids()), typed },
            }
        })
    }

    /// Lays out an episode and words its mission. Gives the mission and the step limit.
    pub(crate) fn generate(
        &self,
        world: &mut World,
        random: &mut Random,
        sentence: &mut Sentence,
    ) -> (Mission, u32) {
        let mut mission = loop {
            let mut builder = Builder::new(world, random, sentence, self.layout);
            if let Ok(mission) = (self.build)(&mut builder)
                && builder.check(&mission).is_ok()
            {
                break mission;
            }
        };
        mission.begin(world);
        if self.is_babyai {
            mission.say(sentence);
        }
        // By default, a step for each cell of each room, for each trip that the mission takes.
        let trips = mission.tasks().flat_map(Task::targets).count();
        let Layout { room_size, rooms, .. } = self.layout;
        let limit =
            self.step_limit.unwrap_or(trips as u32 * (room_size.x * room_size.y * rooms.x * rooms.y) as u32);
        (mission, limit)
    }
}
