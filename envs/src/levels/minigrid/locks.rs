//! Levels with locked doors.

use super::{GOAL, name, put_goal_in_far_corner, reach};
use crate::builder::{Attempt, Builder, Room};
use crate::cell::{Cell, Color, State, Thing};
use crate::geometry::{Area, Heading, area, at};
use crate::levels::scenes::{self, FIRST, MIDDLE};
use crate::mission::{Mission, Task};
use crate::words::Word::{
    self, And, Comma, Door, From, Get, Go, Goal, Key, Open, Pick, The, Then, To, Unlock, Up, Use,
};
use crate::world::Id;

const PRIZE: Cell = Cell::new(Thing::Ball, Color::Blue);

fn pick_up(b: &mut Builder, id: Id) -> Attempt<Mission> {
    name(b, &[Pick, Up, The], id);
    Ok(Task::Pickup(b.only(id)).into())
}

pub fn door_key(b: &mut Builder) -> Attempt<Mission> {
    let goal = put_goal_in_far_corner(b);
    let size = b.world.size.x;
    let wall = b.random.int(2, size - 2);
    b.world.paint(area(wall, 0, 1, size), Cell::WALL);
    b.start_within(area(0, 0, wall, size))?;
    let doorway = at(wall, b.random.int(1, size - 2));
    b.put(Cell::door(Color::Yellow, State::Locked), doorway);
    b.place(Cell::new(Thing::Key, Color::Yellow), area(0, 0, wall, size))?;
    reach(b, goal, &[Use, The, Key, To, Open, The, Door, And, Then, Get, To, The, Goal])
}

pub fn unlock(b: &mut Builder) -> Attempt<Mission> {
    let (door, key) = b.lock(FIRST, Heading::East);
    b.add(FIRST, key)?;
    b.start_in(FIRST)?;
    b.sentence.say(&[Open, The, Door]);
    Ok(Task::Open(b.only(door)).into())
}

pub fn unlock_pickup(b: &mut Builder, blocked: bool) -> Attempt<Mission> {
    let target = scenes::locked_box(b, blocked, 0)?;
    pick_up(b, target)
}

pub fn key_corridor(b: &mut Builder) -> Attempt<Mission> {
    let ball = scenes::key_corridor(b)?;
    pick_up(b, ball)
}

/// Six rooms off a hallway: the goal is in the locked one, and the mission says which has the key.
pub fn locked_room(b: &mut Builder) -> Attempt<Mission> {
    let rooms: [Area; 6] =
        std::array::from_fn(|index| area([0, 11][index % 2], 6 * (index / 2) as i32, 8, 7));
    let put_within = |b: &mut Builder, cell: Cell, room: usize| {
        let Area { corner, size } = rooms[room].inside();
        let pos = corner + at(b.random.int(0, size.x), b.random.int(0, size.y));
        b.put(cell, pos)
    };
    rooms.into_iter().for_each(|room| b.world.enclose(room));
    let locked = b.random.index(rooms.len());
    let goal = put_within(b, GOAL, locked);
    let colors: [Color; 6] = b.random.subset(&Color::ALPHABETICAL);
    for (index, room) in rooms.into_iter().enumerate() {
        let state = if index == locked { State::Locked } else { State::Closed };
        b.put(Cell::door(colors[index], state), at([7, 11][index % 2], room.corner.y + 3));
    }
    let mut with_key = locked;
    while with_key == locked {
        with_key = b.random.index(rooms.len());
    }
    put_within(b, Cell::new(Thing::Key, colors[locked]), with_key);
    b.start_within(area(7, 0, 4, 19))?;
    let lock = colors[locked].into();
    let room = colors[with_key].into();
    reach(
        b,
        goal,
        &[
            Get,
            The,
            lock,
            Key,
            From,
            The,
            room,
            Word::Room,
            Comma,
            Unlock,
            The,
            lock,
            Door,
            And,
            Go,
            To,
            The,
            Goal,
        ],
    )
}

/// What stands between the agent and each locked door of an obstructed maze, each with all before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Hindrance {
    Lock,
    KeyInBox,
    /// A ball before the door, which can land on a key and leave the maze without a solution.
    Ball,
    /// The balls come first, so that they cover no key.
    BallFirst,
}

fn obstruct(b: &mut Builder, room: Room, doors: &[(Heading, Color)], hindrance: Hindrance) -> Attempt<()> {
    for group in doors.chunks(if hindrance == Hindrance::BallFirst { doors.len() } else { 1 }) {
        for &(side, color) in group {
            b.add_door(room, side, color, State::Locked);
            if hindrance >= Hindrance::Ball {
                scenes::block_door(b, room, side, Cell::new(Thing::Ball, Color::Green));
            }
        }
        for key in group.iter().map(|&(_, color)| Cell::new(Thing::Key, color)) {
            match hindrance {
                Hindrance::Lock => b.add(room, key).map(drop)?,
                _ => b.add_boxed(room, Color::Grey, key)?,
            }
        }
    }
    Ok(())
}

pub fn obstructed_door(b: &mut Builder, hindrance: Hindrance) -> Attempt<Mission> {
    let colors: [Color; 6] = b.random.subset(&Color::ALPHABETICAL);
    obstruct(b, FIRST, &[(Heading::East, colors[0])], hindrance)?;
    let ball = b.add(at(1, 0), PRIZE)?;
    b.start_in(FIRST)?;
    pick_up(b, ball)
}

/// Some rooms beside the middle one, each with locked doors to its two corners. The ball is in a corner.
pub fn obstructed_maze(
    b: &mut Builder,
    quarters: usize,
    start: Room,
    hindrance: Hindrance,
) -> Attempt<Mission> {
    let colors: [Color; 6] = b.random.subset(&Color::ALPHABETICAL);
    for (index, side) in Heading::ALL.into_iter().enumerate().take(quarters) {
        b.add_door(MIDDLE, side, colors[index], State::Closed);
        let doors = [(side.left(), colors[(index + 5) % 6]), (side.right(), colors[index + 1])];
        obstruct(b, MIDDLE + side.offset(), &doors, hindrance)?;
    }
    let side = b.random.pick(&Heading::ALL[..quarters]);
    let ball = b.add(MIDDLE + side.offset() + side.left().offset(), PRIZE)?;
    b.start_in(start)?;
    pick_up(b, ball)
}
