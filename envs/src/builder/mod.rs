//! The builder that levels are written in. This part places things; `rooms` adds rooms and doors.

mod rooms;

pub use rooms::{Layout, Room};

use crate::board::Board;
use crate::cell::{Cell, Color, Thing};
use crate::geometry::{Area, Heading, Pos, Pose, at};
use crate::mission::{Description, Mission, Target, Task};
use crate::random::Random;
use crate::words::Sentence;
use crate::world::{Id, World};

/// Where Minigrid draws without a bound, so many draws mean that no cell is free.
const ENDLESS: usize = 100_000;
/// Where the agent is until it is placed, in a layout without rooms.
const NOWHERE: Pos = at(-1, -1);

/// The layout is no good. The level starts over, with the draws that follow.
#[derive(Debug)]
pub struct Rejected;

pub type Attempt<T> = Result<T, Rejected>;

pub fn require(condition: bool) -> Attempt<()> {
    condition.then_some(()).ok_or(Rejected)
}

pub struct Builder<'a> {
    pub world: &'a mut World,
    pub random: &'a mut Random,
    /// The mission's text, where a level words it itself.
    pub sentence: &'a mut Sentence,
    layout: Layout,
    rooms: [rooms::RoomState; rooms::MAX_ROOMS],
}

/// Draws cells of `area`, at most `tries` times, until one is empty and `allowed`.
pub fn draw_cell(
    world: &World,
    random: &mut Random,
    area: Area,
    tries: usize,
    allowed: impl Fn(Pos) -> bool,
) -> Attempt<Pos> {
    let from = area.corner;
    let end = area.corner + area.size;
    let to = at(end.x.min(world.size.x), end.y.min(world.size.y));
    let mut draws = (0..tries).map(|_| at(random.int(from.x, to.x), random.int(from.y, to.y)));
    draws.find(|&pos| world.empty.contains(pos) && pos != world.agent.pos && allowed(pos)).ok_or(Rejected)
}

impl Builder<'_> {
    pub fn color(&mut self) -> Color {
        self.random.pick(&Color::ALPHABETICAL)
    }

    /// Draws one of `things`, and then its colour.
    pub fn any_of(&mut self, things: &[Thing]) -> Cell {
        Cell::new(self.random.pick(things), self.color())
    }

    pub fn cell_of(&self, id: Id) -> Cell {
        self.world.objects[id].cell
    }

    /// Makes an object at `pos`, in place of whatever is there.
    pub fn put(&mut self, cell: Cell, pos: Pos) -> Id {
        if !self.world.empty.contains(pos) {
            self.world.object_at(pos).into_iter().for_each(|covered| self.world.lift(covered));
        }
        let id = self.world.create(cell);
        self.world.put(id, pos);
        id
    }

    pub fn place(&mut self, cell: Cell, area: Area) -> Attempt<Id> {
        self.place_where(cell, area, |_| true)
    }

    pub fn place_where(&mut self, cell: Cell, area: Area, allowed: impl Fn(Pos) -> bool) -> Attempt<Id> {
        let pos = draw_cell(self.world, self.random, area, ENDLESS, allowed)?;
        Ok(self.put(cell, pos))
    }

    /// Starts the agent at `pos`, facing east.
    pub fn start_at(&mut self, pos: Pos) {
        self.world.agent = Pose { pos, heading: Heading::East };
    }

    pub fn start_within(&mut self, area: Area) -> Attempt<()> {
        self.draw_agent(area, ENDLESS)
    }

    fn draw_agent(&mut self, area: Area, tries: usize) -> Attempt<()> {
        self.start_at(NOWHERE);
        let pos = draw_cell(self.world, self.random, area, tries, |_| true)?;
        self.world.agent = Pose { pos, heading: self.random.pick(&Heading::ALL) };
        Ok(())
    }

    /// Whether the agent can get to every object without moving one, were no door locked.
    pub fn all_reachable(&self) -> bool {
        let doors = self.world.places(self.world.objects_where(|object| object.cell.thing() == Thing::Door));
        let reached = Board::from(self.world.agent.pos).flood(self.world.empty | doors).neighbours();
        self.world.objects.iter().filter_map(|object| object.pos).all(|pos| reached.contains(pos))
    }

    /// What fits a description, from where the agent is now.
    pub fn target(&self, description: Description) -> Target {
        description.resolve(self.world, self.area(self.agent_room()))
    }

    /// Everything of this object's type and colour.
    pub fn like(&self, id: Id) -> Target {
        self.target(self.cell_of(id).into())
    }

    /// Everything of this type.
    pub fn every(&self, thing: Thing) -> Target {
        self.target(Description { thing: Some(thing), ..Description::default() })
    }

    /// This very object.
    pub fn only(&self, id: Id) -> Target {
        Target { description: self.cell_of(id).into(), objects: [id].into_iter().collect() }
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
