//! Judges a mission after each action.

use super::{Clause, Mission, Stage, Task};
use crate::cell::{Cell, Thing};
use crate::geometry::Pos;
use crate::world::{Action, Ids, World};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Continue,
    /// The mission goes on, but its state has changed: a task is done, or listed places have moved.
    Progress,
    Success,
    Failure,
}

/// The state that an action has just led to.
#[derive(Clone, Copy)]
struct Evidence<'a> {
    world: &'a World,
    action: Action,
    listed: &'a [Option<Pos>],
}

impl Mission {
    pub fn begin(&mut self, world: &World) {
        self.list_places(world);
        self.first.0.iter_mut().flatten().for_each(|clause| clause.carried = world.carrying);
    }

    fn list_places(&mut self, world: &World) {
        self.listed.clear();
        self.listed.extend(world.objects.iter().map(|object| object.pos));
    }

    pub fn verify(&mut self, world: &World, action: Action) -> Verdict {
        let relisted =
            action == Action::Drop && !self.listed.iter().eq(world.objects.iter().map(|object| &object.pos));
        if relisted {
            self.list_places(world);
        }
        match self.verify_stages(world, action) {
            Verdict::Continue if relisted => Verdict::Progress,
            verdict => verdict,
        }
    }

    fn verify_stages(&mut self, world: &World, action: Action) -> Verdict {
        let evidence = Evidence { world, action, listed: &self.listed };
        let Some(second) = &mut self.second else { return self.first.verify(evidence) };
        if self.first.is_done() {
            return second.verify(evidence);
        }
        match self.first.verify(evidence) {
            // The action that ends the first stage may end the second too, but cannot fail it.
            Verdict::Success if second.verify(evidence) == Verdict::Success => Verdict::Success,
            Verdict::Success => Verdict::Progress,
            verdict => verdict,
        }
    }
}

impl Stage {
    fn verify(&mut self, evidence: Evidence) -> Verdict {
        let mut outcome = Verdict::Continue;
        for clause in self.0.iter_mut().flatten().filter(|clause| !clause.done) {
            match clause.verify(evidence) {
                Verdict::Success => (clause.done, outcome) = (true, Verdict::Progress),
                Verdict::Failure => return Verdict::Failure,
                _ => {}
            }
        }
        if outcome == Verdict::Progress && self.is_done() { Verdict::Success } else { outcome }
    }
}

impl Clause {
    fn verify(&mut self, Evidence { world, action, listed }: Evidence) -> Verdict {
        let carried = std::mem::replace(&mut self.carried, world.carrying);
        let listed_at = |ids: Ids, pos: Pos, distance: i32| {
            ids.iter().filter_map(|id| listed[id]).any(|place| place.distance(pos) == distance)
        };
        let here = world.agent.pos;
        let ahead = world.agent.ahead();
        let (success, failure) = match (self.task, action) {
            (Task::GoTo(target), _) => (listed_at(target.objects, ahead, 0), false),
            (Task::Pickup(target), Action::Pickup) => (
                carried.is_none() && target.objects.holds(world.carrying),
                self.strict && world.carrying.is_some(),
            ),
            (Task::Open(target), Action::Toggle) if world.cell(ahead).thing() == Thing::Door => {
                (target.objects.holds(world.object_at(ahead)) && !world.cell(ahead).is_shut(), self.strict)
            }
            (Task::PutNext { moved, fixed }, Action::Drop) => (
                moved.objects.holds(carried)
                    && world.carrying.is_none()
                    && listed_at(fixed.objects, ahead, 1),
                false,
            ),
            (Task::Reach(_), Action::Forward) => {
                (world.cell(here).thing() == Thing::Goal, world.cell(here) == Cell::LAVA)
            }
            (Task::StopBeside(target), Action::Done) => {
                (world.places(target.objects).neighbours().contains(here), true)
            }
            (Task::StopBeside(_), Action::Toggle) => (false, true),
            (Task::PutNear { moved, .. }, Action::Pickup) => {
                (false, world.carrying.is_some() && !moved.objects.holds(world.carrying))
            }
            (Task::PutNear { fixed, .. }, Action::Drop) if carried.is_some() => {
                (world.carrying.is_none() && world.places(fixed.objects).surroundings().contains(ahead), true)
            }
            (Task::OpenInOrder { first, second }, Action::Toggle) if second.is_open(world) => {
                (first.is_open(world), true)
            }
            (Task::Match { right, wrong, .. }, _) => (here == right, here == wrong),
            _ => (false, false),
        };
        match (success, failure) {
            (true, _) => Verdict::Success,
            (false, true) => Verdict::Failure,
            (false, false) => Verdict::Continue,
        }
    }
}
