//! Levels about telling objects and doors apart, where a wrong move ends the episode.

use super::name;
use crate::board::Board;
use crate::builder::{Attempt, Builder};
use crate::cell::{Cell, Color, State, Thing};
use crate::geometry::{area, at};
use crate::mission::{Mission, Stage, Task};
use crate::words::Word::{
    self, A, At, Blue, Door, End, Fetch, Get, Go, Hallway, Matching, Must, Near, Object, Of, Open, Put, Red,
    The, Then, To, You,
};
use crate::world::Id;

fn strictly(task: Task) -> Attempt<Mission> {
    Ok(Stage::from(task).strict(true).into())
}

/// Places objects that all differ, and then the agent. With `apart`, no two touch, even at a corner.
fn place_distinct(b: &mut Builder, count: usize, apart: bool) -> Attempt<Vec<Id>> {
    let mut objects = Vec::new();
    while objects.len() < count {
        let cell = b.any_of(&Thing::PORTABLE);
        if objects.iter().all(|&id| b.cell_of(id) != cell) {
            let taken = if apart {
                b.world.places(objects.iter().copied().collect()).surroundings()
            } else {
                Board::default()
            };
            objects.push(b.place_where(cell, b.world.bounds(), |pos| !taken.contains(pos))?);
        }
    }
    b.start_within(b.world.bounds())?;
    Ok(objects)
}

fn place_any(b: &mut Builder, things: &[Thing]) -> Attempt<Id> {
    let cell = b.any_of(things);
    b.place(cell, b.world.bounds())
}

pub fn fetch(b: &mut Builder, count: usize) -> Attempt<Mission> {
    let objects =
        (0..count).map(|_| place_any(b, &[Thing::Key, Thing::Ball])).collect::<Attempt<Vec<_>>>()?;
    b.start_within(b.world.bounds())?;
    let object = b.random.pick(&objects);
    let words: &[Word] =
        b.random.pick(&[&[Get, A][..], &[Go, Get, A], &[Fetch, A], &[Go, Fetch, A], &[You, Must, Fetch, A]]);
    name(b, words, object);
    strictly(Task::Pickup(b.like(object)))
}

fn stop_beside_one_of(b: &mut Builder, objects: &[Id]) -> Attempt<Mission> {
    let object = b.random.pick(objects);
    name(b, &[Go, To, The], object);
    strictly(Task::StopBeside(b.only(object)))
}

pub fn go_to_object(b: &mut Builder) -> Attempt<Mission> {
    let objects = place_distinct(b, 2, false)?;
    stop_beside_one_of(b, &objects)
}

/// A room of any size within the grid, with a door in each wall.
pub fn go_to_door(b: &mut Builder) -> Attempt<Mission> {
    let width = b.random.int(5, b.world.size.x + 1);
    let height = b.random.int(5, b.world.size.y + 1);
    b.world.paint(b.world.bounds(), Cell::EMPTY);
    b.world.enclose(area(0, 0, width, height));
    let [north, south, west, east] = [width, width, height, height].map(|length| b.random.int(2, length - 2));
    let mut doors = Vec::new();
    for doorway in [at(north, 0), at(south, height - 1), at(0, west), at(width - 1, east)] {
        let mut color = b.color();
        while doors.iter().any(|&door| b.cell_of(door).color() == color) {
            color = b.color();
        }
        doors.push(b.put(Cell::door(color, State::Closed), doorway));
    }
    b.start_within(area(0, 0, width, height))?;
    stop_beside_one_of(b, &doors)
}

pub fn put_near(b: &mut Builder, count: usize) -> Attempt<Mission> {
    let objects = place_distinct(b, count, true)?;
    let moved = b.random.pick(&objects);
    let mut fixed = moved;
    while fixed == moved {
        fixed = b.random.pick(&objects);
    }
    name(b, &[Put, The], moved);
    name(b, &[Near, The], fixed);
    strictly(Task::PutNear { moved: b.only(moved), fixed: b.only(fixed) })
}

pub fn red_blue_doors(b: &mut Builder) -> Attempt<Mission> {
    let size = b.world.size.y;
    let room = area(size / 2, 0, size, size);
    b.world.enclose(room);
    b.start_within(room)?;
    let [first, second] = [(Color::Red, 0), (Color::Blue, size - 1)].map(|(color, x)| {
        let doorway = room.corner + at(x, b.random.int(1, size - 1));
        let door = b.put(Cell::door(color, State::Closed), doorway);
        b.only(door)
    });
    b.sentence.say(&[Open, The, Red, Door, Then, The, Blue, Door]);
    strictly(Task::OpenInOrder { first, second })
}

/// A cue in a small room, and a hallway from there to a fork with an object at each end.
pub fn memory(b: &mut Builder, random_length: bool) -> Attempt<Mission> {
    let size = b.world.size.x;
    let middle = b.world.size.x / 2;
    let fork = 1 + if random_length { b.random.int(4, size - 2) } else { size - 3 };
    b.world.enclose(area(0, middle - 2, 5, 5));
    b.world.paint(area(4, middle - 1, fork - 4, 3), Cell::WALL);
    b.world.enclose(area(fork - 1, 0, 3, size));
    b.world.paint(area(4, middle, fork - 4, 1), Cell::EMPTY);
    let start = at(b.random.int(1, fork), middle);
    b.start_at(start);
    let [key, ball] = [Thing::Key, Thing::Ball].map(|thing| Cell::new(thing, Color::Green));
    let cue = b.random.pick(&[key, ball]);
    let [north, south] = b.random.pick(&[[ball, key], [key, ball]]);
    let toward_match = if cue == north { -1 } else { 1 };
    let ends = [b.put(north, at(fork, middle - 2)), b.put(south, at(fork, middle + 2))];
    let matching = b.only(ends[usize::from(cue != north)]);
    let cue = b.put(cue, at(1, middle - 1));
    b.sentence.say(&[Go, To, The, Matching, Object, At, The, End, Of, The, Hallway]);
    strictly(Task::Match {
        matching,
        cue,
        right: at(fork, middle + toward_match),
        wrong: at(fork, middle - toward_match),
    })
}

/// Nine rooms with doors and objects, and nothing to do.
pub fn playground(b: &mut Builder) -> Attempt<Mission> {
    for corner in (0..9).map(|room| at(room % 3, room / 3) * 6) {
        b.world.paint(area(corner.x + 6, corner.y, 1, 6), Cell::WALL);
        b.world.paint(area(corner.x, corner.y + 6, 6, 1), Cell::WALL);
        for (is_inner, wall, along) in
            [(corner.x < 12, at(6, 0), at(0, 1)), (corner.y < 12, at(0, 6), at(1, 0))]
        {
            if is_inner {
                let doorway = corner + wall + along * b.random.int(1, 5);
                let color = b.color();
                b.put(Cell::door(color, State::Closed), doorway);
            }
        }
    }
    b.start_within(b.world.bounds())?;
    (0..12).try_for_each(|_| place_any(b, &Thing::PORTABLE).map(drop))?;
    Ok(Task::Roam.into())
}
