//! The table of levels.

mod single_room;

use auxrl_core::names::suggest;

use crate::mission::Mission;
use crate::random::Random;
use crate::rooms::{Attempt, Rooms};
use crate::world::World;
use single_room::{go_to_local, go_to_red_ball, pickup_dist, pickup_loc, put_next_local};

pub struct Level {
    pub id: &'static str,
    /// The training budget of a run that names none.
    pub frames: u64,
    room_size: i32,
    build: fn(&mut Rooms) -> Attempt<Mission>,
}

const fn level(
    id: &'static str,
    millions: u64,
    room_size: i32,
    build: fn(&mut Rooms) -> Attempt<Mission>,
) -> Level {
    Level { id, frames: millions * 1_000_000, room_size, build }
}

static LEVELS: &[Level] = &[
    level("BabyAI-GoToRedBallGrey-v0", 1, 8, |r| go_to_red_ball(r, 7, true)),
    level("BabyAI-GoToRedBall-v0", 1, 8, |r| go_to_red_ball(r, 7, false)),
    level("BabyAI-GoToRedBallNoDists-v0", 1, 8, |r| go_to_red_ball(r, 0, false)),
    level("BabyAI-GoToObj-v0", 1, 8, |r| go_to_local(r, 1)),
    level("BabyAI-GoToObjS4-v0", 1, 4, |r| go_to_local(r, 1)),
    level("BabyAI-GoToObjS6-v1", 1, 6, |r| go_to_local(r, 1)),
    level("BabyAI-GoToLocal-v0", 1, 8, |r| go_to_local(r, 8)),
    level("BabyAI-GoToLocalS5N2-v0", 1, 5, |r| go_to_local(r, 2)),
    level("BabyAI-GoToLocalS6N2-v0", 1, 6, |r| go_to_local(r, 2)),
    level("BabyAI-GoToLocalS6N3-v0", 1, 6, |r| go_to_local(r, 3)),
    level("BabyAI-GoToLocalS6N4-v0", 1, 6, |r| go_to_local(r, 4)),
    level("BabyAI-GoToLocalS7N4-v0", 1, 7, |r| go_to_local(r, 4)),
    level("BabyAI-GoToLocalS7N5-v0", 1, 7, |r| go_to_local(r, 5)),
    level("BabyAI-GoToLocalS8N2-v0", 1, 8, |r| go_to_local(r, 2)),
    level("BabyAI-GoToLocalS8N3-v0", 1, 8, |r| go_to_local(r, 3)),
    level("BabyAI-GoToLocalS8N4-v0", 1, 8, |r| go_to_local(r, 4)),
    level("BabyAI-GoToLocalS8N5-v0", 1, 8, |r| go_to_local(r, 5)),
    level("BabyAI-GoToLocalS8N6-v0", 1, 8, |r| go_to_local(r, 6)),
    level("BabyAI-GoToLocalS8N7-v0", 1, 8, |r| go_to_local(r, 7)),
    level("BabyAI-PickupLoc-v0", 5, 8, pickup_loc),
    level("BabyAI-PickupDist-v0", 2, 7, |r| pickup_dist(r, false)),
    level("BabyAI-PickupDistDebug-v0", 2, 7, |r| pickup_dist(r, true)),
    level("BabyAI-PutNextLocal-v0", 3, 8, |r| put_next_local(r, 8)),
    level("BabyAI-PutNextLocalS5N3-v0", 3, 5, |r| put_next_local(r, 3)),
    level("BabyAI-PutNextLocalS6N4-v0", 3, 6, |r| put_next_local(r, 4)),
];

#[derive(Debug, thiserror::Error)]
pub enum UnknownLevel {
    #[error("unknown level `{typed}`; {suggestion}")]
    Misspelt { typed: String, suggestion: String },
    #[error("there is no level `{typed}`; use its current version, {successor}")]
    OtherVersion { typed: String, successor: &'static str },
}

impl Level {
    pub fn all() -> &'static [Self] {
        LEVELS
    }

    /// The level with this id, in any letter case.
    pub fn find(id: &str) -> Result<&'static Self, UnknownLevel> {
        let id = id.trim();
        LEVELS.iter().find(|level| level.id.eq_ignore_ascii_case(id)).ok_or_else(|| {
            let (typed, lower) = (id.to_owned(), id.to_lowercase());
            let unversioned = |id: &str| id.rsplit_once("-v").map_or(id, |(name, _)| name).to_lowercase();
            match LEVELS.iter().rfind(|level| unversioned(level.id) == unversioned(&lower)) {
                Some(level) => UnknownLevel::OtherVersion { typed, successor: level.id },
                None => UnknownLevel::Misspelt {
                    suggestion: suggest(id, LEVELS.iter().map(|level| level.id)),
                    typed,
                },
            }
        })
    }

    /// Lays out the episode of `seed`, and gives its mission and its step limit.
    pub(crate) fn generate(&self, world: &mut World, seed: u64) -> (Mission, u32) {
        let mut random = Random::new(seed);
        loop {
            let mut rooms = Rooms::new(world, &mut random, self.room_size);
            if let Ok(mission) =
                (self.build)(&mut rooms).and_then(|mission| rooms.check(&mission).map(|()| mission))
            {
                let trips = mission.tasks().flat_map(|task| task.targets()).count() as i32;
                return (mission, (trips * self.room_size * self.room_size) as u32);
            }
        }
    }
}
