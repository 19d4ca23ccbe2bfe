//! A chain of rooms of random sizes, with the goal in the last.

use super::{GOAL, reach};
use crate::builder::{Attempt, Builder};
use crate::cell::{Cell, Color, State};
use crate::geometry::{Area, Heading, Pos, at};
use crate::mission::Mission;
use crate::random::Random;
use crate::words::Word::{Get, Goal, Rooms, The, To, Traverse};

const SMALLEST: i32 = 4;
const EXITS_TRIED: usize = 8;

pub fn chain(b: &mut Builder, length: usize, largest: i32) -> Attempt<Mission> {
    let mut chain = Chain { rooms: Vec::new(), length, largest, side: b.world.size.x };
    while chain.rooms.len() < length {
        chain.rooms.clear();
        let corner = at(b.random.int(0, chain.side - 2), b.random.int(0, chain.side - 2));
        chain.extend(b.random, corner, Heading::West);
    }
    b.world.paint(b.world.bounds(), Cell::EMPTY);
    let mut previous = None;
    for (index, &(room, entry)) in chain.rooms.iter().enumerate() {
        b.world.enclose(room);
        if index > 0 {
            let colors: Vec<Color> =
                Color::ALPHABETICAL.into_iter().filter(|&color| Some(color) != previous).collect();
            let color = *previous.insert(b.random.pick(&colors));
            b.put(Cell::door(color, State::Closed), entry);
        }
    }
    b.start_within(chain.rooms[0].0)?;
    let goal = b.place(GOAL, chain.rooms[length - 1].0)?;
    reach(b, goal, &[Traverse, The, Rooms, To, Get, To, The, Goal])
}

struct Chain {
    /// Each room, with its entry.
    rooms: Vec<(Area, Pos)>,
    length: usize,
    largest: i32,
    /// The side of the grid.
    side: i32,
}

impl Chain {
    /// Adds a room with its entry in the given wall, and as many more as fit. Tells whether the first fitted.
    fn extend(&mut self, random: &mut Random, entry: Pos, wall: Heading) -> bool {
        let size = at(random.int(SMALLEST, self.largest + 1), random.int(SMALLEST, self.largest + 1));
        let last = entry - size + at(1, 1);
        let corner = match wall {
            _ if self.rooms.is_empty() => entry,
            Heading::East => at(last.x, random.int(last.y + 1, entry.y)),
            Heading::South => at(random.int(last.x + 1, entry.x), last.y),
            Heading::West => at(entry.x, random.int(last.y + 1, entry.y)),
            Heading::North => at(random.int(last.x + 1, entry.x), entry.y),
        };
        let end = corner + size;
        let is_clear_of = |&(other, _): &(Area, Pos)| {
            let other_end = other.corner + other.size;
            end.x < other.corner.x
                || other_end.x <= corner.x
                || end.y < other.corner.y
                || other_end.y <= corner.y
        };
        let fits = corner.x >= 0 && corner.y >= 0 && end.x <= self.side && end.y < self.side;
        if !fits || !self.rooms.iter().rev().skip(1).all(is_clear_of) {
            return false;
        }
        self.rooms.push((Area { corner, size }, entry));
        for _ in 0..if self.rooms.len() < self.length { EXITS_TRIED } else { 0 } {
            let choice = random.index(3);
            let exit_wall = Heading::ALL[choice + usize::from(choice >= wall as usize)];
            let exit = match exit_wall {
                Heading::East => at(size.x - 1, random.int(1, size.y - 1)),
                Heading::South => at(random.int(1, size.x - 1), size.y - 1),
                Heading::West => at(0, random.int(1, size.y - 1)),
                Heading::North => at(random.int(1, size.x - 1), 0),
            };
            if self.extend(random, corner + exit, exit_wall.right().right()) {
                break;
            }
        }
        true
    }
}
