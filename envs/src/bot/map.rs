//! What the bot knows of the grid, as sets of cells, and the questions that it asks of them.

use super::Advice;
use super::route::route;
use crate::board::Board;
use crate::cell::{State, Thing};
use crate::mission::Mission;
use crate::world::{Action, Ids, World};

/// It holds only what every piece of advice needs, since it is made anew at nearly every step.
pub struct Map<'a> {
    pub world: &'a World,
    mission: &'a Mission,
    /// Whether touching the wrong door or object fails the mission.
    pub strict: bool,
    pub seen: &'a Board,
    closed: Board,
    /// Empty cells, and doors that are open or may be opened.
    passable: Board,
}

impl<'a> Map<'a> {
    #[inline]
    pub fn new(world: &'a World, mission: &'a Mission, seen: &'a Board) -> Self {
        let strict = mission.is_strict();
        let closed = Board::default();
        let passable = world.empty & *seen;
        let mut map = Self { world, mission, strict, seen, closed, passable };
        for door in world.objects.iter().filter(|object| object.cell.thing() == Thing::Door) {
            let (Some(pos), state) = (door.pos.filter(|&pos| seen.contains(pos)), door.cell.state()) else {
                continue;
            };
            map.closed.set(pos, state == State::Closed);
            map.passable.set(pos, state == State::Open || (state == State::Closed && !strict));
        }
        map
    }

    pub fn unseen(&self) -> Board {
        Board::of_area(self.world.bounds()) - *self.seen
    }

    pub fn empty(&self) -> Board {
        self.world.empty & *self.seen
    }

    /// Keys, balls and boxes.
    pub fn movable(&self) -> Board {
        self.places(self.world.objects_where(|object| object.cell.thing().is_portable()))
    }

    /// Boxes that the mission does not name, which may be opened.
    pub fn spare_boxes(&self) -> Board {
        self.places(Ids(self.every(Thing::Box).0 & !self.mission.named().0))
    }

    /// What can be got out of the way: by lifting it or, in a strict mission, by opening it.
    pub fn removable(&self) -> Board {
        if self.strict { self.spare_boxes() } else { self.movable() }
    }

    pub fn doors(&self) -> Board {
        self.places(self.every(Thing::Door))
    }

    pub fn locked(&self) -> Board {
        self.places(self.world.objects_where(|object| object.cell.state() == State::Locked))
    }

    fn keys(&self) -> Board {
        self.places(self.every(Thing::Key))
    }

    fn every(&self, thing: Thing) -> Ids {
        self.world.objects_where(|object| object.cell.thing() == thing)
    }

    /// Where these objects are known to be.
    pub fn places(&self, ids: Ids) -> Board {
        self.world.places(ids) & *self.seen
    }

    pub fn route(&self, goals: Board, last: Action) -> Option<Advice> {
        self.route_from(self.passable, goals, last)
    }

    /// The way to face one of `goals` from one of `stands`.
    pub fn route_from(&self, stands: Board, goals: Board, last: Action) -> Option<Advice> {
        route(self.world.agent, &self.passable, &self.closed, &stands, &goals, last)
    }

    pub fn reachable(&self) -> Board {
        Board::from(self.world.agent.pos).flood(self.passable)
    }

    /// The colours of the objects in these cells, as bits.
    fn colors(&self, cells: Board) -> u8 {
        cells.cells().fold(0, |colors, pos| colors | 1 << self.world.cell(pos).color() as u8)
    }

    fn of_colors(&self, cells: Board, colors: u8) -> Board {
        cells.cells().filter(|&pos| colors >> self.world.cell(pos).color() as u8 & 1 == 1).collect()
    }

    fn carried_key_color(&self) -> u8 {
        let carried = self.world.carried_cell();
        u8::from(carried.thing() == Thing::Key) << carried.color() as u8
    }

    /// The known keys on the grid that fit any of `doors`.
    pub fn keys_for(&self, doors: Board) -> Board {
        self.of_colors(self.keys(), self.colors(doors))
    }

    pub fn opened_by_carried_key(&self, doors: Board) -> Board {
        self.of_colors(doors, self.carried_key_color())
    }

    /// The `doors` whose key is carried or has been seen.
    pub fn unlockable(&self, doors: Board) -> Board {
        self.of_colors(doors, self.carried_key_color() | self.colors(self.keys()))
    }

    /// The `removable` objects within reach that start a way to `goals` past the fewest of them. The way may
    /// also lead through `unknown` cells.
    pub fn obstacles(&self, goals: Board, removable: Board, unknown: Board) -> Option<Board> {
        if goals.is_empty() || removable.is_empty() {
            return None;
        }
        let reachable = self.reachable();
        let within_reach = reachable.neighbours();
        let beyond = (self.passable | unknown) - reachable;
        let mut region = goals;
        let mut obstacles = goals & removable;
        while !obstacles.meets(within_reach) {
            region = (region | obstacles).flood(beyond);
            obstacles = (region.neighbours() & removable) - region;
            if obstacles.is_empty() {
                return None;
            }
        }
        Some(obstacles & within_reach)
    }
}
