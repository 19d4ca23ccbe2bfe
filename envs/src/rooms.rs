//! The builder that BabyAI's levels are written in: square rooms, objects and the agent, placed at random.

use crate::board::Board;
use crate::cell::{Cell, Color, Thing};
use crate::geometry::{Area, Heading, Pos, Pose, area, at};
use crate::mission::{Description, Mission, Target, Task};
use crate::random::Random;
use crate::world::{Id, World};

/// Minigrid gives a placement up after this many draws.
const TRIES: usize = 1001;

/// The layout is no good. The level starts over, with the draws that follow.
#[derive(Debug)]
pub struct Rejected;

pub type Attempt<T> = Result<T, Rejected>;

pub fn require(condition: bool) -> Attempt<()> {
    condition.then_some(()).ok_or(Rejected)
}

pub struct Rooms<'a> {
    pub world: &'a mut World,
    pub random: &'a mut Random,
    room: Area,
}

impl<'a> Rooms<'a> {
    /// One room, with the agent in its middle until it is placed.
    pub fn new(world: &'a mut World, random: &'a mut Random, size: i32) -> Self {
        world.fill(at(size, size));
        world.clear(area(1, 1, size - 2, size - 2));
        world.agent = Pose { pos: at(size / 2, size / 2), heading: Heading::East };
        Self { world, random, room: area(0, 0, size, size) }
    }

    fn empty_cell(&mut self, allowed: impl Fn(Pos) -> bool) -> Attempt<Pos> {
        let (from, to) = (self.room.corner, self.room.corner + self.room.size);
        let mut draws = (0..TRIES).map(|_| at(self.random.int(from.x, to.x), self.random.int(from.y, to.y)));
        draws.find(|&pos| self.world.empty.contains(pos) && allowed(pos)).ok_or(Rejected)
    }

    /// Places the agent so that it faces no object.
    pub fn place_agent(&mut self) -> Attempt<()> {
        for _ in 0..TRIES {
            self.world.agent =
                Pose { pos: self.empty_cell(|_| true)?, heading: self.random.pick(&Heading::ALL) };
            if matches!(self.world.cell(self.world.agent.ahead()), Cell::EMPTY | Cell::WALL) {
                return Ok(());
            }
        }
        Err(Rejected)
    }

    /// Places an object, but not beside the agent.
    pub fn add(&mut self, cell: Cell) -> Attempt<Id> {
        let agent = self.world.agent.pos;
        let pos = self.empty_cell(|pos| pos.distance(agent) >= 2)?;
        let id = self.world.create(cell);
        self.world.put(id, pos);
        Ok(id)
    }

    /// Places random objects. With `unique`, each is unlike every other.
    pub fn scatter(&mut self, count: usize, unique: bool) -> Attempt<Vec<Id>> {
        let mut added = Vec::with_capacity(count);
        while added.len() < count {
            let color = self.random.pick(&Color::ALPHABETICAL);
            let cell = Cell::new(self.random.pick(&Thing::PORTABLE), color);
            if !unique || self.world.objects.iter().all(|object| object.cell != cell) {
                added.push(self.add(cell)?);
            }
        }
        Ok(added)
    }

    /// Whether the agent can get to every object without moving one.
    pub fn all_reachable(&self) -> bool {
        let reached = Board::from(self.world.agent.pos).flood(self.world.empty).neighbours();
        self.world.objects.iter().filter_map(|object| object.pos).all(|pos| reached.contains(pos))
    }

    pub fn target(&self, description: Description) -> Target {
        description.resolve(self.world, self.room)
    }

    /// Everything of this object's type and colour.
    pub fn like(&self, id: Id) -> Target {
        self.target(self.world.objects[id].cell.into())
    }

    /// Rejects a mission that is done before it starts, or that asks to put a thing next to itself.
    pub fn check(&self, mission: &Mission) -> Attempt<()> {
        mission.tasks().try_for_each(|task| {
            let Task::PutNext { moved, fixed } = task else { return Ok(()) };
            let beside_fixed = self.world.places(fixed.objects).neighbours();
            require(
                moved.objects.0 & fixed.objects.0 == 0
                    && !beside_fixed.meets(self.world.places(moved.objects)),
            )
        })
    }
}
