//! Getting to cells, whatever that takes: exploring, moving objects, fetching keys and opening boxes.
//!
//! With no plan to remember, each rule must leave the reason for it standing until it is carried out. So a
//! way is cleared before the thing to be carried along it is fetched, and a locked door is never a way.

use std::cell::LazyCell;

use super::Advice;
use super::map::Map;
use crate::board::Board;
use crate::cell::Thing;
use crate::world::Action;

/// How to get at some cells.
enum Way {
    Go(Advice),
    /// No way is known, but there is more to see.
    Explore(Advice),
    /// One of these objects or locked doors is in the way.
    Blocked(Board),
    /// Nothing is left to try but the boxes.
    Stuck,
}

#[derive(Clone, Copy)]
pub struct Errands<'a> {
    map: &'a Map<'a>,
    /// Doors whose keys are being fetched, and which so cannot be on the way to those keys.
    pending: Board,
}

impl<'a> Errands<'a> {
    pub fn new(map: &'a Map<'a>) -> Self {
        Self { map, pending: Board::default() }
    }

    /// Faces one of `goals` and does `last` there. With no goals, looks for some.
    pub fn visit(&self, goals: Board, last: Action) -> Option<Advice> {
        self.follow(self.way(goals, goals, last), goals)
    }

    /// Picks up the object in one of `places`, first freeing the hands anywhere but on `keep_clear`.
    pub fn take(&self, places: Board, keep_clear: Board) -> Option<Advice> {
        match self.way(places, places, Action::Pickup) {
            Way::Go(_) if self.map.world.carrying.is_some() => {
                self.map.put_down([places, keep_clear - self.map.movable()])
            }
            way => self.follow(way, places | keep_clear),
        }
    }

    /// Brings an object to one of `spots` and does `last` there. `items` are its places, unless it is carried.
    pub fn deliver(&self, items: Option<Board>, spots: Board, last: Action) -> Option<Advice> {
        match (self.way(spots - self.map.movable(), spots, last), items) {
            (Way::Go(_) | Way::Explore(_), Some(items)) => self.take(items, spots),
            (way, _) => self.follow(way, spots),
        }
    }

    pub fn open(&self, doors: Board) -> Option<Advice> {
        let locked = doors & self.map.locked();
        if locked.is_empty() {
            return self.visit(doors, Action::Toggle);
        }
        let ready = doors - locked;
        let keyed = self.map.unlockable(locked);
        match (ready.is_empty(), keyed.is_empty()) {
            (false, _) | (true, true) => self.visit(ready, Action::Toggle),
            (true, false) => self.unlock(keyed),
        }
    }

    /// Opens one of `doors`, whose keys are all known.
    fn unlock(&self, doors: Board) -> Option<Advice> {
        let errands = Self { pending: self.pending | doors, ..*self };
        match self.map.opened_by_carried_key(doors) {
            fitting if fitting.is_empty() => {
                errands.deliver(Some(self.map.keys_for(doors)), doors, Action::Toggle)
            }
            fitting => errands.deliver(None, fitting, Action::Toggle),
        }
    }

    /// How to face one of the `ready` cells or else, by clearing a way, any of `goals`.
    fn way(&self, ready: Board, goals: Board, last: Action) -> Way {
        let map = self.map;
        let removable = LazyCell::new(|| map.removable() | map.unlockable(map.locked() - self.pending));
        let blocked = |goals: Board, removable: Board, unknown: Board| {
            map.obstacles(goals, removable, unknown).map(Way::Blocked)
        };
        (map.route(ready, last).map(Way::Go))
            .or_else(|| blocked(goals, map.removable(), Board::default()))
            .or_else(|| map.route(map.unseen(), Action::Done).map(Way::Explore))
            .or_else(|| blocked(goals, *removable, Board::default()))
            .or_else(|| blocked(goals, *removable, map.unseen()))
            .or_else(|| blocked(map.unseen(), *removable, map.unseen()))
            .unwrap_or(Way::Stuck)
    }

    /// `goals` are where the way leads, and nothing may be dropped on them.
    fn follow(&self, way: Way, goals: Board) -> Option<Advice> {
        let map = self.map;
        match way {
            Way::Go(advice) | Way::Explore(advice) => Some(advice),
            Way::Blocked(boxes) if map.strict => map.route(boxes, Action::Toggle),
            Way::Blocked(obstacles) if obstacles.meets(map.locked()) => self.unlock(obstacles & map.locked()),
            Way::Blocked(obstacles) => self.take(obstacles, goals),
            Way::Stuck if map.locked().is_empty() => None,
            Way::Stuck => match self.way(map.spare_boxes(), map.spare_boxes(), Action::Toggle) {
                Way::Stuck => {
                    (map.world.carried_cell().thing() == Thing::Box).then(|| map.put_down([goals; 2]))?
                }
                way => self.follow(way, goals),
            },
        }
    }
}
