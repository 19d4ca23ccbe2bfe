//! Levels about getting to the goal square past walls, lava and moving balls.

use super::{GOAL, put_goal_in_far_corner, reach};
use crate::board::Board;
use crate::builder::{Attempt, Builder, require};
use crate::cell::{Cell, Color, Thing};
use crate::geometry::{Heading, Pos, area, at};
use crate::mission::{Mission, Stage, Task};
use crate::words::Word::{self, And, Avoid, Find, Get, Goal, Green, Lava, Opening, Reach, Square, The, To};

const GET_TO_GOAL: &[Word] = &[Get, To, The, Green, Goal, Square];
const CORNER: Pos = at(1, 1);

fn warn_of(b: &mut Builder, obstacle: Cell) {
    b.sentence.say(if obstacle == Cell::LAVA {
        &[Avoid, The, Lava, And]
    } else {
        &[Find, The, Opening, And]
    });
}

pub fn empty(b: &mut Builder, random_start: bool) -> Attempt<Mission> {
    let goal = put_goal_in_far_corner(b);
    b.start_at(CORNER);
    if random_start {
        b.start_within(b.world.bounds())?;
    }
    reach(b, goal, GET_TO_GOAL)
}

pub fn moving_balls(b: &mut Builder, balls: usize, random_start: bool) -> Attempt<Mission> {
    empty(b, random_start)?;
    for _ in 0..balls {
        b.place(Cell::new(Thing::Ball, Color::Blue), b.world.bounds())?;
    }
    Ok(Stage::from(Task::Reach(b.every(Thing::Goal))).strict(true).into())
}

/// Two strips of lava, of which the second's row is given.
pub fn lava_strips(b: &mut Builder, second_row: i32) -> Attempt<Mission> {
    let goal = b.put(GOAL, at(7, 1));
    [1, second_row].into_iter().for_each(|row| b.world.paint(area(3, row, 3, 1), Cell::LAVA));
    b.start_at(CORNER);
    reach(b, goal, GET_TO_GOAL)
}

pub fn lava_gap(b: &mut Builder) -> Attempt<Mission> {
    let goal = put_goal_in_far_corner(b);
    let size = b.world.size.x;
    let gap = at(b.random.int(2, size - 2), b.random.int(1, size - 1));
    b.world.paint(area(gap.x, 1, 1, size - 2), Cell::LAVA);
    b.world.write(gap, Cell::EMPTY);
    b.start_at(CORNER);
    warn_of(b, Cell::LAVA);
    reach(b, goal, GET_TO_GOAL)
}

pub fn four_rooms(b: &mut Builder) -> Attempt<Mission> {
    for room in b.rooms_by_column() {
        for side in Heading::ALL {
            b.doorway(room, side).into_iter().for_each(|gap| b.world.write(gap, Cell::EMPTY));
        }
    }
    b.start_within(b.world.bounds())?;
    let goal = b.place(GOAL, b.world.bounds())?;
    reach(b, goal, &[Reach, The, Goal])
}

/// Rivers of `obstacle` run right across the grid, each with one opening on a path to the goal.
pub fn crossing(b: &mut Builder, rivers: usize, obstacle: Cell) -> Attempt<Mission> {
    let goal = put_goal_in_far_corner(b);
    let size = b.world.size.x;
    // Axis 0 is x: its rivers are columns.
    let mut chosen: Vec<(usize, i32)> =
        (0..2).flat_map(|axis| (2..size - 2).step_by(2).map(move |line| (axis, line))).collect();
    b.random.shuffle(&mut chosen);
    chosen.truncate(rivers);
    chosen.sort_unstable();
    for &(axis, line) in &chosen {
        b.world
            .paint(if axis == 0 { area(line, 1, 1, size - 2) } else { area(1, line, size - 2, 1) }, obstacle);
    }
    let mut path: Vec<usize> = chosen.iter().map(|&(axis, _)| axis).collect();
    b.random.shuffle(&mut path);
    let mut crossed = [0, 0];
    for axis in path {
        let next = |axis: usize| {
            chosen
                .iter()
                .find(|river| river.0 == axis && river.1 > crossed[axis])
                .map_or(size - 1, |river| river.1)
        };
        let line = next(axis);
        let along = b.random.int(crossed[1 - axis] + 1, next(1 - axis));
        b.world.write(if axis == 0 { at(line, along) } else { at(along, line) }, Cell::EMPTY);
        crossed[axis] = line;
    }
    b.start_at(CORNER);
    warn_of(b, obstacle);
    reach(b, goal, GET_TO_GOAL)
}

/// Passages grown by Prim's algorithm, from the western side to the goal on the eastern.
pub fn maze(b: &mut Builder, obstacle: Cell) -> Attempt<Mission> {
    use Heading::{East, North, South, West};
    let inside = b.world.bounds().inside();
    let size = b.world.size.x;
    b.world.paint(inside, obstacle);
    let mut frontier = Vec::new();
    let mut listed = Board::default();
    let mut dig =
        Some((at(b.random.int(1, size - 1), b.random.int(1, size - 1)), [West, North, South, East]));
    loop {
        if let Some((pos, order)) = dig {
            b.world.write(pos, Cell::EMPTY);
            for next in order.map(|side| pos + side.offset()) {
                if inside.contains(next) && !b.world.empty.contains(next) && !listed.contains(next) {
                    frontier.push(next);
                    listed.set(next, true);
                }
            }
        }
        if frontier.is_empty() {
            break;
        }
        let pos = frontier.remove(b.random.index(frontier.len()));
        listed.set(pos, false);
        let mut passages =
            Heading::ALL.into_iter().filter(|side| b.world.empty.contains(pos + side.offset()));
        // The order in which neighbours are listed depends on the side that the passage comes from.
        dig = match (passages.next(), passages.next()) {
            (Some(West), None) => Some((pos, [East, South, North, West])),
            (Some(_), None) => Some((pos, [North, South, West, East])),
            _ => None,
        };
    }
    let open = |x: i32| (1..size - 1).map(move |y| at(x, y)).filter(|&pos| b.world.empty.contains(pos));
    let starts: Vec<Pos> = open(1).collect();
    let ends: Vec<Pos> = open(size - 2).rev().collect();
    require(!starts.is_empty() && !ends.is_empty())?;
    let start = b.random.pick(&starts);
    let end = b.random.pick(&ends);
    b.start_at(start);
    let goal = b.put(GOAL, end);
    warn_of(b, obstacle);
    reach(b, goal, GET_TO_GOAL)
}
