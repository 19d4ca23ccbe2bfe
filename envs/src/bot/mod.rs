//! An adviser for any state that a learner gets into.
//!
//! It keeps no plan. Its advice is a function of the world, the mission and the cells seen so far, and it
//! uses only those cells, so that an agent with memory could infer the same moves. This file turns tasks into
//! errands; `errands` carries those out.

mod dropping;
mod errands;
mod map;
mod memo;
mod route;

use errands::Errands;
use map::Map;
pub use memo::Memo;
use route::route;

use crate::board::Board;
use crate::mission::{Mission, Task};
use crate::world::{Action, Ids, World};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Advice {
    pub action: Action,
    /// The actions that it takes to face the current subgoal.
    pub distance: u32,
}

impl Advice {
    fn now(action: Action) -> Self {
        Self { action, distance: 0 }
    }
}

pub fn advise(world: &World, mission: &Mission, seen: &Board) -> Option<Advice> {
    pursue(mission.current().next()?, mission, &Map::new(world, mission, seen))
}

fn pursue(task: Task, mission: &Mission, map: &Map) -> Option<Advice> {
    let world = map.world;
    let errands = Errands::new(map);
    let nowhere = Board::default();
    let carries = |ids: Ids| ids.holds(world.carrying);
    // An opened box is gone for good.
    let exists = |ids: Ids| carries(ids) || ids.iter().any(|id| world.objects[id].pos.is_some());
    match task {
        Task::GoTo(target) => {
            let places: Board = mission.listed_places(target.objects).collect();
            match places.is_empty() {
                true => carries(target.objects).then(|| map.put_down([nowhere; 2]))?,
                false => errands.visit(places & *map.seen, Action::Done),
            }
        }
        _ if !task.targets().all(|target| exists(target.objects)) => None,
        Task::Pickup(target) | Task::StopBeside(target) if carries(target.objects) => {
            map.put_down([nowhere; 2])
        }
        Task::Pickup(target) => errands.take(map.places(target.objects), nowhere),
        Task::Open(_) | Task::OpenInOrder { .. } => errands.open(map.places(task.wanted(world))),
        Task::PutNext { moved, fixed } | Task::PutNear { moved, fixed } => {
            let items = map.places(moved.objects);
            let anchors = map.places(fixed.objects);
            if carries(fixed.objects) && world.places(fixed.objects).is_empty() {
                return map.put_down([items, nowhere]);
            }
            let around = if matches!(task, Task::PutNext { .. }) {
                anchors.neighbours()
            } else {
                anchors.surroundings()
            };
            // Unseen cells may be empty, and the others can be cleared.
            let spots = around & (map.empty() | map.unseen() | map.movable());
            errands.deliver((!carries(moved.objects)).then_some(items), spots, Action::Drop)
        }
        Task::Reach(goal) => {
            // Where nothing may be moved, whatever is in the way moves by itself.
            let wait = map.strict.then_some(Advice::now(Action::Left));
            errands.visit(map.places(goal.objects), Action::Forward).or(wait)
        }
        Task::StopBeside(target) => match map.places(target.objects) {
            places if places.neighbours().contains(world.agent.pos) => Some(Advice::now(Action::Done)),
            places => errands.visit(places, Action::Done),
        },
        Task::Match { cue, right, wrong, .. } => {
            // The cue is always in the same place, and the two ways part only where both objects show.
            let next = world.objects[cue].pos.filter(|&cue| !map.seen.contains(cue)).unwrap_or(right);
            let open = world.empty - right.into() - wrong.into();
            route(world.agent, &open, &nowhere, &open, &next.into(), Action::Forward)
        }
        Task::Roam => None,
    }
}
