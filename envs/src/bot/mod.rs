//! An adviser for any state that a learner gets into.
//!
//! It keeps no plan. Its advice is a function of the world, the mission and the cells seen so far, and it
//! uses only those cells, so that an agent with memory could infer the same moves.

mod map;
mod route;

use crate::board::Board;
use crate::mission::{Mission, Task};
use crate::world::{Action, Ids, World};
use map::Map;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Advice {
    pub action: Action,
    /// The actions that it takes to face the current subgoal.
    pub distance: u32,
}

/// How to get at some cells.
enum Way {
    Go(Advice),
    /// No way is known, but there is more to see.
    Explore(Advice),
    /// One of these cells' objects has to be moved first.
    Blocked(Board),
}

pub fn advise(world: &World, mission: &Mission, seen: Board) -> Option<Advice> {
    let bot = Bot { world, mission, map: Map::new(world, seen) };
    mission.current().find_map(|task| bot.pursue(task))
}

struct Bot<'a> {
    world: &'a World,
    mission: &'a Mission,
    map: Map<'a>,
}

impl Bot<'_> {
    fn pursue(&self, task: Task) -> Option<Advice> {
        let carries = |ids: Ids| ids.holds(self.world.carrying);
        // An opened box is gone for good.
        let exists = |ids: Ids| carries(ids) || ids.iter().any(|id| self.world.objects[id].pos.is_some());
        match task {
            Task::GoTo(target) => {
                let places: Board = self.mission.listed_places(target.objects).collect();
                match places.is_empty() {
                    true => carries(target.objects).then(|| self.put_down(places))?,
                    false => self.follow(self.way(places & self.map.seen, Action::Done)?, places),
                }
            }
            Task::Pickup(target) if carries(target.objects) => self.put_down(Board::default()),
            Task::Pickup(target) => exists(target.objects)
                .then(|| self.take(self.map.places(target.objects), Board::default()))?,
            Task::Open(target) => {
                let doors = self.map.places(target.objects);
                self.follow(self.way(doors, Action::Toggle)?, doors)
            }
            Task::PutNext { moved, fixed } if !exists(moved.objects) || !exists(fixed.objects) => None,
            Task::PutNext { moved, fixed } => {
                let (items, anchors) = (self.map.places(moved.objects), self.map.places(fixed.objects));
                if carries(fixed.objects) && self.world.places(fixed.objects).is_empty() {
                    return self.put_down(items);
                }
                // Unseen cells may be empty, and the others can be cleared.
                let spots = anchors.neighbours() & (self.map.empty | self.map.unseen | self.map.movable);
                let way = match self.map.route(spots - self.map.movable, Action::Drop) {
                    Some(advice) => Way::Go(advice),
                    None => self.detour(spots)?,
                };
                match way {
                    Way::Go(_) | Way::Explore(_) if !carries(moved.objects) => self.take(items, spots),
                    _ => self.follow(way, spots),
                }
            }
        }
    }

    /// How to face one of `goals` and do `last` there. With no goals, how to see more.
    fn way(&self, goals: Board, last: Action) -> Option<Way> {
        self.map.route(goals, last).map(Way::Go).or_else(|| self.detour(goals))
    }

    fn detour(&self, goals: Board) -> Option<Way> {
        let explore = self.map.route(self.map.unseen, Action::Done).map(Way::Explore);
        explore.or_else(|| self.map.obstacles(goals).map(Way::Blocked))
    }

    /// `goals` are where the way leads, and nothing may be dropped on them.
    fn follow(&self, way: Way, goals: Board) -> Option<Advice> {
        match way {
            Way::Go(advice) | Way::Explore(advice) => Some(advice),
            Way::Blocked(_) if self.mission.strict => None,
            Way::Blocked(obstacles) => self.take(obstacles, goals),
        }
    }

    /// Picks up the object in one of `places`, first freeing the hands anywhere but on `keep_clear`.
    fn take(&self, places: Board, keep_clear: Board) -> Option<Advice> {
        match self.way(places, Action::Pickup)? {
            Way::Go(_) if self.world.carrying.is_some() => self.put_down(places | keep_clear),
            way => self.follow(way, keep_clear),
        }
    }

    /// Drops what is carried at the nearest cell where it is in the way of nothing or, failing that, of
    /// nothing that is `needed`.
    fn put_down(&self, needed: Board) -> Option<Advice> {
        self.map.nearest_harmless_drop(needed, true).or_else(|| self.map.nearest_harmless_drop(needed, false))
    }
}
