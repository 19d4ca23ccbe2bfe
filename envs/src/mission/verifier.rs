//! Judges a mission after each action.

use super::{Clause, Mission, Stage, Task};
use crate::cell::Thing;
use crate::geometry::Pos;
use crate::world::{Action, Ids, World};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Continue,
    Success,
    Failure,
}

/// The state that an action has just led to.
#[derive(Clone, Copy)]
struct Evidence<'a> {
    world: &'a World,
    action: Action,
    listed: &'a [Option<Pos>],
    strict: bool,
}

impl Mission {
    /// Notes where the objects are. An episode starts with this.
    pub fn list_places(&mut self, world: &World) {
        self.listed.clear();
        self.listed.extend(world.objects.iter().map(|object| object.pos));
    }

    pub fn verify(&mut self, world: &World, action: Action) -> Verdict {
        if action == Action::Drop {
            self.list_places(world);
        }
        let evidence = Evidence { world, action, listed: &self.listed, strict: self.strict };
        let Some(second) = &mut self.second else { return self.first.verify(evidence) };
        if self.first.is_done() {
            return second.verify(evidence);
        }
        match self.first.verify(evidence) {
            // The action that ends the first stage may end the second too, but cannot fail it.
            Verdict::Success if second.verify(evidence) == Verdict::Success => Verdict::Success,
            Verdict::Success => Verdict::Continue,
            verdict => verdict,
        }
    }
}

impl Stage {
    fn verify(&mut self, evidence: Evidence) -> Verdict {
        let mut failed = false;
        for clause in self.0.iter_mut().flatten().filter(|clause| !clause.done) {
            let verdict = clause.verify(evidence);
            clause.done = verdict == Verdict::Success;
            failed |= verdict == Verdict::Failure;
        }
        match (self.is_done(), failed) {
            (true, _) => Verdict::Success,
            (false, true) => Verdict::Failure,
            (false, false) => Verdict::Continue,
        }
    }
}

impl Clause {
    fn verify(&mut self, Evidence { world, action, listed, strict }: Evidence) -> Verdict {
        let carried = std::mem::replace(&mut self.carried, world.carrying);
        let listed_at = |ids: Ids, pos: Pos, distance: i32| {
            ids.iter().filter_map(|id| listed[id]).any(|place| place.distance(pos) == distance)
        };
        let ahead = world.agent.ahead();
        let (success, mistake) = match (self.task, action) {
            (Task::GoTo(target), _) => (listed_at(target.objects, ahead, 0), false),
            (Task::Pickup(target), Action::Pickup) => {
                (carried.is_none() && target.objects.holds(world.carrying), world.carrying.is_some())
            }
            (Task::Open(target), Action::Toggle) if world.cell(ahead).thing() == Thing::Door => {
                (target.objects.holds(world.object_at(ahead)) && !world.cell(ahead).is_shut(), true)
            }
            (Task::PutNext { moved, fixed }, Action::Drop) => (
                moved.objects.holds(carried)
                    && world.carrying.is_none()
                    && listed_at(fixed.objects, ahead, 1),
                false,
            ),
            _ => (false, false),
        };
        match (success, strict && mistake) {
            (true, _) => Verdict::Success,
            (false, true) => Verdict::Failure,
            (false, false) => Verdict::Continue,
        }
    }
}
