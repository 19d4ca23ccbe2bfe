//! What the bot knows of the grid, as sets of cells, and the questions that it asks of them.

use super::Advice;
use super::route::route;
use crate::board::Board;
use crate::cell::State;
use crate::world::{Action, Ids, World};

pub struct Map<'a> {
    world: &'a World,
    pub seen: Board,
    pub unseen: Board,
    pub empty: Board,
    /// Keys, balls and boxes.
    pub movable: Board,
    doors: Board,
    closed: Board,
    /// Empty cells, and doors that are not locked.
    passable: Board,
}

impl<'a> Map<'a> {
    pub fn new(world: &'a World, seen: Board) -> Self {
        let [mut movable, mut open, mut closed, mut locked] = [Board::default(); 4];
        for object in &world.objects {
            let Some(pos) = object.pos.filter(|&pos| seen.contains(pos)) else { continue };
            let board = match object.cell.state() {
                _ if object.cell.thing().is_portable() => &mut movable,
                State::Open => &mut open,
                State::Closed => &mut closed,
                State::Locked => &mut locked,
            };
            board.set(pos, true);
        }
        let (empty, unseen) = (world.empty & seen, Board::of_area(world.bounds()) - seen);
        Self {
            world,
            seen,
            unseen,
            empty,
            movable,
            doors: open | closed | locked,
            closed,
            passable: empty | open | closed,
        }
    }

    /// Where these objects are known to be.
    pub fn places(&self, ids: Ids) -> Board {
        self.world.places(ids) & self.seen
    }

    pub fn route(&self, goals: Board, last: Action) -> Option<Advice> {
        route(self.world.agent, self.passable, self.closed, goals, last)
    }

    fn reachable(&self) -> Board {
        Board::from(self.world.agent.pos).flood(self.passable)
    }

    /// The objects within reach that start a way to `goals` past the fewest objects. With no goals, a way
    /// to unseen cells.
    pub fn obstacles(&self, goals: Board) -> Option<Board> {
        let reachable = self.reachable();
        let (within_reach, beyond) = (reachable.neighbours(), (self.passable | self.unseen) - reachable);
        let mut region = if goals.is_empty() { self.unseen } else { goals };
        let mut obstacles = region & self.movable;
        while !obstacles.meets(within_reach) {
            region = (region | obstacles).flood(beyond);
            obstacles = (region.neighbours() & self.movable) - region;
            if obstacles.is_empty() {
                return None;
            }
        }
        Some(obstacles & within_reach)
    }

    /// The way to the nearest empty cell where an object leaves some of what is `needed` within reach and,
    /// if `careful`, cuts off nothing at all.
    pub fn nearest_harmless_drop(&self, needed: Board, careful: bool) -> Option<Advice> {
        let (reachable, agent) = (self.reachable(), self.world.agent);
        let interesting = (self.movable | self.doors | self.unseen) & reachable.neighbours();
        let harmless = |spot: Board| {
            let rest = reachable - spot;
            let Some(beside) = (spot.neighbours() & rest).cells().next() else { return false };
            let still_touched = rest.neighbours() | rest;
            let keeps =
                |cells: Board| !cells.meets(reachable.neighbours()) || (cells - spot).meets(still_touched);
            keeps(needed & self.movable)
                && keeps(needed - self.movable)
                && (!careful
                    || (interesting - still_touched).is_empty()
                        && !spot.meets(needed | self.doors.neighbours()))
                && Board::from(beside).flood(rest) == rest
        };
        let candidates = reachable & self.empty;
        if candidates.contains(agent.ahead()) && harmless(agent.ahead().into()) {
            return Some(Advice { action: Action::Drop, distance: 0 });
        }
        // Testing a cell takes a flood, so near cells come first. Those outside `radius` take at least
        // that many actions to face.
        let (mut spots, mut tested) = (Board::default(), Board::default());
        for radius in [1, 2, 4, 8, 64] {
            let near = candidates.cells().filter(|pos| pos.distance(agent.pos) <= radius).collect::<Board>();
            spots = spots | (near - tested).cells().filter(|&pos| harmless(pos.into())).collect();
            tested = near;
            let advice = self.route(spots, Action::Drop);
            if near == candidates || advice.is_some_and(|advice| advice.distance <= radius as u32) {
                return advice;
            }
        }
        None
    }
}
