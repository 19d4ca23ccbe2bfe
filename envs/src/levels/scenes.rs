//! Layouts that BabyAI and MiniGrid share, under different missions.

use crate::builder::{Attempt, Builder, Room};
use crate::cell::{Cell, Color, Thing};
use crate::geometry::{Heading, at};
use crate::world::Id;

pub const FIRST: Room = at(0, 0);
/// The middle of three rooms by three.
pub const MIDDLE: Room = at(1, 1);

/// A corridor, with a key in a room on its left and a ball in a locked room on its right. Gives the ball.
pub fn key_corridor(b: &mut Builder) -> Attempt<Id> {
    let rows = b.room_count().y;
    (0..rows - 1).for_each(|row| b.remove_wall(at(1, row), Heading::South));
    let locked = at(2, b.random.int(0, rows));
    let (_, key) = b.lock(locked, Heading::West);
    let ball = b.add_any(locked, &[Thing::Ball])?;
    let key_room = at(0, b.random.int(0, rows));
    b.add(key_room, key)?;
    b.start_in(at(1, rows / 2))?;
    b.connect_all(&Color::ALPHABETICAL)?;
    Ok(ball)
}

/// Two rooms, with a box beyond the locked door between them. Gives the box.
pub fn locked_box(b: &mut Builder, blocked: bool, distractors: usize) -> Attempt<Id> {
    let target = b.add_any(at(1, 0), &[Thing::Box])?;
    let (_, key) = b.lock(FIRST, Heading::East);
    if blocked {
        let ball = b.any_of(&[Thing::Ball]);
        block_door(b, FIRST, Heading::East, ball);
    }
    b.add(FIRST, key)?;
    b.scatter_unique(None, distractors)?;
    b.start_in(FIRST)?;
    Ok(target)
}

pub fn block_door(b: &mut Builder, room: Room, side: Heading, blocker: Cell) {
    if let Some(doorway) = b.doorway(room, side) {
        b.put(blocker, doorway - side.offset());
    }
}
