//! Levels whose mission is to put one object next to another.

use super::{FIRST, populate_maze};
use crate::builder::{Attempt, Builder, require};
use crate::geometry::{Heading, at};
use crate::mission::{Mission, Stage, Task};
use crate::world::Id;

fn put_next(b: &Builder, moved: Id, fixed: Id) -> Stage {
    Task::PutNext { moved: b.like(moved), fixed: b.like(fixed) }.into()
}

pub fn local(b: &mut Builder, objects: usize) -> Attempt<Mission> {
    b.start_anywhere()?;
    let objects = b.scatter_unique(None, objects)?;
    any_two(b, &objects)
}

/// The BabyAI paper's PutNext, which Minigrid lacks.
pub fn in_maze(b: &mut Builder, objects: usize) -> Attempt<Mission> {
    let objects = populate_maze(b, objects)?;
    any_two(b, &objects)
}

fn any_two(b: &mut Builder, objects: &[Id]) -> Attempt<Mission> {
    require(b.all_reachable())?;
    let [moved, fixed] = b.random.subset(objects);
    Ok(put_next(b, moved, fixed).into())
}

/// Two rooms with no wall between them, and the objects of each.
fn hall(b: &mut Builder, objects: usize) -> Attempt<[Vec<Id>; 2]> {
    b.start_in(FIRST)?;
    let halves = [b.scatter_unique(Some(FIRST), objects)?, b.scatter_unique(Some(at(1, 0)), objects)?];
    b.remove_wall(FIRST, Heading::East);
    Ok(halves)
}

pub fn across(b: &mut Builder, objects: usize, carrying: bool) -> Attempt<Mission> {
    let [left, right] = hall(b, objects)?.map(|half| b.random.pick(&half));
    let (moved, fixed) = if b.random.coin() { (right, left) } else { (left, right) };
    let mission = put_next(b, moved, fixed).into();
    if carrying {
        b.world.lift(moved);
        b.world.carrying = Some(moved);
    }
    Ok(mission)
}

pub fn two_across(b: &mut Builder, objects: usize) -> Attempt<Mission> {
    let [left, right]: [[Id; 2]; 2] = hall(b, objects)?.map(|half| b.random.subset(&half));
    Ok(put_next(b, left[0], right[0]).then(put_next(b, right[1], left[1])))
}
