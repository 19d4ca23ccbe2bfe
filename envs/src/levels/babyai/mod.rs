//! BabyAI's levels, and the steps that several of them share.

mod go_to;
mod open;
mod pickup;
mod put_next;
mod synth;
mod table;

pub use table::LEVELS;

use super::scenes::{FIRST, MIDDLE};
use crate::builder::{Attempt, Builder, Room, require};
use crate::cell::{Color, State};
use crate::world::Id;

/// Places the agent, joins the rooms, and scatters objects over them.
fn populate_maze(b: &mut Builder, objects: usize) -> Attempt<Vec<Id>> {
    b.start_anywhere()?;
    b.connect_all(&Color::ALPHABETICAL)?;
    b.scatter(None, objects)
}

/// A door on each side of the middle room.
fn add_random_doors(b: &mut Builder, may_be_locked: bool) -> [Id; 4] {
    std::array::from_fn(|_| {
        let side = b.any_free_side(MIDDLE);
        let color = b.color();
        let state = if may_be_locked && b.random.coin() { State::Locked } else { State::Closed };
        b.add_door(MIDDLE, side, color, state)
    })
}

/// Locks a room, and leaves the key in another. Gives the room and its door.
fn lock_any_room(b: &mut Builder) -> Attempt<(Room, Id)> {
    let room = b.any_room();
    let side = b.any_free_side(room);
    let (door, key) = b.lock(room, side);
    let key_room = b.any_room_but(room);
    b.add(key_room, key)?;
    Ok((room, door))
}

/// Gives each room but the `locked` one some objects, and one of them the agent.
fn scatter_outside(b: &mut Builder, locked: Room, objects: usize) -> Attempt<()> {
    for room in b.rooms_by_column().filter(|&room| room != locked) {
        b.scatter(Some(room), objects)?;
    }
    b.start_outside(Some(locked))?;
    require(b.all_reachable())
}
