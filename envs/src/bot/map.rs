//! What the bot knows of the grid, as sets of cells, and the questions that it asks of them.

use super::Advice;
use super::route::route;
use crate::board::Board;
use crate::cell::{State, Thing};
use crate::mission::{Mission, Task};
use crate::world::{Action, Ids, World};

pub struct Map<'a> {
    pub world: &'a World,
    /// Whether touching the wrong door or object fails the mission.
    pub strict: bool,
    pub seen: Board,
    pub unseen: Board,
    pub empty: Board,
    /// Keys, balls and boxes.
    pub movable: Board,
    /// Boxes that the mission does not name, which may be opened.
    pub spare_boxes: Board,
    /// What can be got out of the way: by lifting it or, in a strict mission, by opening it.
    pub removable: Board,
    pub doors: Board,
    pub locked: Board,
    closed: Board,
    keys: Board,
    /// Empty cells, and doors that are open or may be opened.
    passable: Board,
}

impl<'a> Map<'a> {
    pub fn new(world: &'a World, mission: &Mission, seen: Board) -> Self {
        let [mut movable, mut spare_boxes, mut open, mut closed, mut locked, mut keys] =
            [Board::default(); 6];
        let named =
            Ids(mission.tasks().flat_map(Task::targets).fold(0, |all, target| all | target.objects.0));
        for (id, object) in world.objects.iter().enumerate() {
            let Some(pos) = object.pos.filter(|&pos| seen.contains(pos)) else { continue };
            let board = match (object.cell.thing(), object.cell.state()) {
                (Thing::Goal, _) => continue,
                (Thing::Door, State::Open) => &mut open,
                (Thing::Door, State::Closed) => &mut closed,
                (Thing::Door, State::Locked) => &mut locked,
                (thing, _) => {
                    spare_boxes.set(pos, thing == Thing::Box && !named.holds(Some(id)));
                    keys.set(pos, thing == Thing::Key);
                    &mut movable
                }
            };
            board.set(pos, true);
        }
        let (strict, empty) = (mission.is_strict(), world.empty & seen);
        Self {
            world,
            strict,
            seen,
            unseen: Board::of_area(world.bounds()) - seen,
            empty,
            movable,
            spare_boxes,
            removable: if strict { spare_boxes } else { movable },
            doors: open | closed | locked,
            locked,
            closed,
            keys,
            passable: if strict { empty | open } else { empty | open | closed },
        }
    }

    /// Where these objects are known to be.
    pub fn places(&self, ids: Ids) -> Board {
        self.world.places(ids) & self.seen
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
        self.of_colors(self.keys, self.colors(doors))
    }

    pub fn opened_by_carried_key(&self, doors: Board) -> Board {
        self.of_colors(doors, self.carried_key_color())
    }

    /// Those of `doors` whose key is carried or has been seen.
    pub fn unlockable(&self, doors: Board) -> Board {
        self.of_colors(doors, self.carried_key_color() | self.colors(self.keys))
    }

    /// Those of the `removable` within reach that start a way to `goals` past the fewest of them. The way may
    /// also lead through `unknown` cells.
    pub fn obstacles(&self, goals: Board, removable: Board, unknown: Board) -> Option<Board> {
        if goals.is_empty() || removable.is_empty() {
            return None;
        }
        let reachable = self.reachable();
        let (within_reach, beyond) = (reachable.neighbours(), (self.passable | unknown) - reachable);
        let (mut region, mut obstacles) = (goals, goals & removable);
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
