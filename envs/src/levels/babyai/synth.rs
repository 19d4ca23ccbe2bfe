//! Levels whose missions are drawn from BabyAI's grammar.

use crate::builder::{Attempt, Builder, Rejected, Room, require};
use crate::cell::{Cell, Color, State, Thing};
use crate::geometry::Heading;
use crate::mission::{Description, Location, Mission, Stage, Target, Task};

/// Minigrid gives a description up after this many draws.
const TRIES: usize = 101;
/// In the order in which descriptions draw them.
const THINGS: [Thing; 4] = [Thing::Box, Thing::Ball, Thing::Key, Thing::Door];

#[derive(Clone, Copy)]
pub enum Verb {
    GoTo,
    Pickup,
    Open,
    PutNext,
}

#[derive(Clone, Copy)]
pub struct Grammar {
    pub objects: usize,
    pub locked_room_chance: f64,
    pub verbs: &'static [Verb],
    /// Whether missions may join tasks with "and", "then" and "after".
    pub sequences: bool,
    pub locations: bool,
    /// Whether objects may stand in the way.
    pub blocking: bool,
    /// Whether a mission may name what is only in the locked room.
    pub names_locked_away: bool,
}

pub const BOSS: Grammar = Grammar {
    objects: 18,
    locked_room_chance: 0.5,
    verbs: &[Verb::GoTo, Verb::Pickup, Verb::Open, Verb::PutNext],
    sequences: true,
    locations: true,
    blocking: true,
    names_locked_away: true,
};
pub const MINI_BOSS: Grammar = Grammar { objects: 7, locked_room_chance: 0.25, ..BOSS };
pub const BOSS_NO_UNLOCK: Grammar = Grammar { locked_room_chance: 0.0, ..BOSS };
pub const SYNTH_SEQ: Grammar = Grammar { names_locked_away: false, ..BOSS };
pub const SYNTH_LOC: Grammar = Grammar { sequences: false, ..SYNTH_SEQ };
pub const SYNTH: Grammar = Grammar { locations: false, ..SYNTH_LOC };
pub const GO_TO_SEQ: Grammar =
    Grammar { verbs: &[Verb::GoTo], locked_room_chance: 0.0, locations: false, blocking: false, ..BOSS };
pub const PICKUP_LOC: Grammar =
    Grammar { objects: 8, verbs: &[Verb::Pickup], sequences: false, locations: true, ..GO_TO_SEQ };

impl Grammar {
    pub fn build(self, b: &mut Builder) -> Attempt<Mission> {
        let locked = (b.random.unit() < self.locked_room_chance).then(|| lock_room(b)).transpose()?;
        b.connect_all(&Color::ALPHABETICAL)?;
        b.scatter(None, self.objects)?;
        b.start_outside(locked)?;
        require(self.blocking || b.all_reachable())?;
        let mission =
            Speaker { grammar: self, off_limits: locked.filter(|_| !self.names_locked_away), b }.mission()?;
        let names_needed_key = |Target { description, .. }: Target| {
            let is_locked =
                |color| b.world.objects.iter().any(|door| door.cell == Cell::door(color, State::Locked));
            description.thing == Some(Thing::Key) && description.color.is_some_and(is_locked)
        };
        require(!mission.tasks().flat_map(Task::targets).any(names_needed_key))?;
        Ok(mission)
    }
}

fn lock_room(b: &mut Builder) -> Attempt<Room> {
    loop {
        let room = b.any_room();
        let side = b.random.pick(&Heading::ALL);
        if b.neighbour(room, side).is_some() {
            let (_, key) = b.lock(room, side);
            let key_room = b.any_room_but(room);
            return b.add(key_room, key).map(|_| room);
        }
    }
}

struct Speaker<'a, 'b> {
    grammar: Grammar,
    /// A description must fit something outside this room.
    off_limits: Option<Room>,
    b: &'a mut Builder<'b>,
}

impl Speaker<'_, '_> {
    fn mission(&mut self) -> Attempt<Mission> {
        let shape = self.b.random.index(if self.grammar.sequences { 3 } else { 1 });
        if shape < 2 {
            return Ok(self.stage(shape == 1)?.into());
        }
        let mut either_stage = || {
            let two_tasks = !self.b.random.coin();
            self.stage(two_tasks)
        };
        let one = either_stage()?;
        let other = either_stage()?;
        Ok(if self.b.random.coin() { one.then(other) } else { one.after(other) })
    }

    fn stage(&mut self, two_tasks: bool) -> Attempt<Stage> {
        Ok(Stage::new(self.task()?, two_tasks.then(|| self.task()).transpose()?))
    }

    fn task(&mut self) -> Attempt<Task> {
        let (portable, doors) = THINGS.split_at(3);
        Ok(match self.b.random.pick(self.grammar.verbs) {
            Verb::GoTo => Task::GoTo(self.target(&THINGS)?),
            Verb::Pickup => Task::Pickup(self.target(portable)?),
            Verb::Open => Task::Open(self.target(doors)?),
            Verb::PutNext => Task::PutNext { moved: self.target(portable)?, fixed: self.target(&THINGS)? },
        })
    }

    fn target(&mut self, things: &[Thing]) -> Attempt<Target> {
        let b = &mut *self.b;
        let off_limits = self.off_limits.map(|room| b.area(room));
        for _ in 0..TRIES {
            let color = b
                .random
                .index(1 + Color::ALPHABETICAL.len())
                .checked_sub(1)
                .map(|index| Color::ALPHABETICAL[index]);
            let thing = Some(b.random.pick(things));
            let location = (self.grammar.locations && b.random.coin()).then(|| b.random.pick(&Location::ALL));
            let target = b.target(Description { thing, color, location });
            let mut places = target.objects.iter().filter_map(|id| b.world.objects[id].pos);
            if places.any(|pos| off_limits.is_none_or(|room| !room.contains(pos))) {
                return Ok(target);
            }
        }
        Err(Rejected)
    }
}
