//! Levels whose mission is to pick something up.

use super::{FIRST, MIDDLE, populate_maze};
use crate::builder::{Attempt, Builder, require};
use crate::cell::{Cell, Color, State, Thing};
use crate::geometry::{Heading, at};
use crate::levels::scenes;
use crate::mission::{Description, Mission, Stage, Task};
use crate::world::Id;

/// The mission names the object's type alone.
fn pick_up_its_type(b: &Builder, id: Id) -> Attempt<Mission> {
    Ok(Task::Pickup(b.every(b.cell_of(id).thing())).into())
}

/// With `blocked`, some object is out of reach until another is moved.
pub fn in_maze(b: &mut Builder, objects: usize, blocked: bool) -> Attempt<Mission> {
    let objects = populate_maze(b, objects)?;
    require(b.all_reachable() != blocked)?;
    let object = b.random.pick(&objects);
    Ok(Task::Pickup(b.like(object)).into())
}

/// The object is named by its type, its colour or both.
pub fn among_distractors(b: &mut Builder, strict: bool) -> Attempt<Mission> {
    let objects = b.scatter_unique(None, 5)?;
    b.start_in(FIRST)?;
    let object = b.random.pick(&objects);
    let both = Description::from(b.cell_of(object));
    let description =
        b.random.pick(&[Description { color: None, ..both }, Description { thing: None, ..both }, both]);
    Ok(Stage::from(Task::Pickup(b.target(description))).strict(strict).into())
}

pub fn in_room_above(b: &mut Builder) -> Attempt<Mission> {
    let object = b.add_any(at(1, 0), &Thing::PORTABLE)?;
    let color = b.color();
    b.add_door(MIDDLE, Heading::North, color, State::Closed);
    b.start_in(MIDDLE)?;
    b.connect_all(&Color::ALPHABETICAL)?;
    Ok(Task::Pickup(b.like(object)).into())
}

pub fn only_object(b: &mut Builder) -> Attempt<Mission> {
    let room = b.any_room();
    let object = b.add_any(room, &Thing::PORTABLE)?;
    b.start_in(MIDDLE)?;
    b.connect_all(&Color::ALPHABETICAL)?;
    pick_up_its_type(b, object)
}

pub fn only_ball(b: &mut Builder) -> Attempt<Mission> {
    let ball = b.add_any(FIRST, &[Thing::Ball])?;
    b.start_anywhere()?;
    pick_up_its_type(b, ball)
}

pub fn off_key_corridor(b: &mut Builder) -> Attempt<Mission> {
    let ball = scenes::key_corridor(b)?;
    pick_up_its_type(b, ball)
}

pub fn behind_locked_door(b: &mut Builder, distractors: usize) -> Attempt<Mission> {
    let target = scenes::locked_box(b, false, distractors)?;
    Ok(Task::Pickup(b.like(target)).into())
}

pub fn behind_blocked_door(b: &mut Builder) -> Attempt<Mission> {
    let target = scenes::locked_box(b, true, 0)?;
    pick_up_its_type(b, target)
}

/// The key to the ball's room is in another locked room.
pub fn behind_two_locks(b: &mut Builder) -> Attempt<Mission> {
    let colors: [Color; 2] = b.random.subset(&Color::ALPHABETICAL);
    for (color, (door_room, key_room)) in colors.into_iter().zip([(0, 2), (1, 1)]) {
        b.add_door(at(door_room, 0), Heading::East, color, State::Locked);
        b.add(at(key_room, 0), Cell::new(Thing::Key, color))?;
    }
    let ball = b.add_any(FIRST, &[Thing::Ball])?;
    b.start_in(at(1, 0))?;
    pick_up_its_type(b, ball)
}
