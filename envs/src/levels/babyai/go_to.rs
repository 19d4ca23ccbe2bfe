//! Levels whose mission is to face something.

use super::{FIRST, MIDDLE, add_random_doors, lock_any_room, populate_maze, scatter_outside};
use crate::builder::{Attempt, Builder, require};
use crate::cell::{Cell, Color, State, Thing};
use crate::mission::{Mission, Task};
use crate::world::Id;

fn go_to_one_of(b: &mut Builder, objects: &[Id]) -> Attempt<Mission> {
    let object = b.random.pick(objects);
    Ok(Task::GoTo(b.like(object)).into())
}

/// With `grey`, the red ball is the only thing of any colour.
pub fn red_ball(b: &mut Builder, distractors: usize, grey: bool) -> Attempt<Mission> {
    b.start_anywhere()?;
    let ball = b.add(FIRST, Cell::new(Thing::Ball, Color::Red))?;
    for id in b.scatter(None, distractors)?.into_iter().filter(|_| grey) {
        b.world.alter(id, Cell::new(b.cell_of(id).thing(), Color::Grey));
    }
    require(b.all_reachable())?;
    go_to_one_of(b, &[ball])
}

pub fn red_or_blue_ball(b: &mut Builder) -> Attempt<Mission> {
    let balls = [Color::Red, Color::Blue].map(|color| Cell::new(Thing::Ball, color));
    b.start_anywhere()?;
    require(b.scatter(None, 7)?.into_iter().all(|id| !balls.contains(&b.cell_of(id))))?;
    let ball = b.random.pick(&balls);
    let ball = b.add(FIRST, ball)?;
    require(b.all_reachable())?;
    go_to_one_of(b, &[ball])
}

/// In one room or in a maze.
pub fn object(b: &mut Builder, objects: usize) -> Attempt<Mission> {
    let objects = populate_maze(b, objects)?;
    require(b.all_reachable())?;
    go_to_one_of(b, &objects)
}

pub fn object_with_open_doors(b: &mut Builder, objects: usize) -> Attempt<Mission> {
    let mission = object(b, objects)?;
    for door in b.every(Thing::Door).objects.iter() {
        b.world.alter(door, Cell::door(b.cell_of(door).color(), State::Open));
    }
    Ok(mission)
}

pub fn object_in_locked_room(b: &mut Builder) -> Attempt<Mission> {
    let (locked, _) = lock_any_room(b)?;
    b.connect_all(&Color::ALPHABETICAL)?;
    scatter_outside(b, locked, 2)?;
    let objects = b.scatter(Some(locked), 1)?;
    go_to_one_of(b, &objects)
}

pub fn door(b: &mut Builder) -> Attempt<Mission> {
    let doors = add_random_doors(b, true);
    b.start_in(MIDDLE)?;
    go_to_one_of(b, &doors)
}

pub fn object_or_door(b: &mut Builder) -> Attempt<Mission> {
    b.start_in(MIDDLE)?;
    let mut objects = b.scatter(Some(MIDDLE), 8)?;
    objects.extend(add_random_doors(b, true));
    require(b.all_reachable())?;
    go_to_one_of(b, &objects)
}
