//! Shortest paths over poses, by a breadth-first search on bits. A vector holds sixteen rows of the grid.

use auxrl_core::SIMD;
use fearless_simd::prelude::*;
use fearless_simd::{Simd, dispatch, u32x16};

use super::Advice;
use crate::board::Board;
use crate::geometry::{Heading, Pose};
use crate::world::Action;

/// The first action of a shortest way to face one of `goals`, which is `last` if the agent already does.
/// The way keeps to `passable` cells, of which the `closed` ones are doors that take an action to open,
/// and it ends on one of `stands`.
pub fn route(
    from: Pose,
    passable: &Board,
    closed: &Board,
    stands: &Board,
    goals: &Board,
    last: Action,
) -> Option<Advice> {
    if goals.contains(from.ahead()) && stands.contains(from.pos) {
        return Some(Advice { action: last, distance: 0 });
    }
    let boards = [passable, closed, stands, goals];
    dispatch!(*SIMD, simd => {
        let low_rows = rows(simd, passable, 1) | rows(simd, stands, 1) | rows(simd, goals, 1);
        match from.pos.y < 15 && low_rows.simd_eq(0).all_true() {
            true => search::<_, 1>(simd, from, boards),
            false => search::<_, 2>(simd, from, boards),
        }
    })
}

#[inline(always)]
fn rows<S: Simd>(simd: S, board: &Board, part: usize) -> u32x16<S> {
    u32x16::load_array_ref(simd, &board.0.as_chunks().0[part])
}

/// For each part of the grid, its cells under each heading.
type Poses<S, const PARTS: usize> = [[u32x16<S>; 4]; PARTS];

#[inline(always)]
fn holds<S: Simd, const PARTS: usize>(poses: &Poses<S, PARTS>, pose: Pose) -> bool {
    let row = pose.pos.y as usize;
    poses[row / 16][pose.heading as usize][row % 16] >> pose.pos.x & 1 == 1
}

/// The poses of one part that are a step forward short of `poses`.
#[inline(always)]
fn behind<S: Simd, const PARTS: usize>(
    none: u32x16<S>,
    poses: &Poses<S, PARTS>,
    part: usize,
) -> [u32x16<S>; 4] {
    let [east, south, west, north] = poses[part];
    let above = if part > 0 { poses[part - 1][Heading::North as usize] } else { none };
    let below = if part + 1 < PARTS { poses[part + 1][Heading::South as usize] } else { none };
    [east >> 1, south.slide::<1>(below), west << 1, above.slide::<15>(north)]
}

#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn search<S: Simd, const PARTS: usize>(
    simd: S,
    from: Pose,
    [passable, closed, stands, goals]: [&Board; 4],
) -> Option<Advice> {
    // The search runs back from the goals. `layer` holds the poses at the current distance from them, and
    // `enterable` those that can be stepped into at that cost: in a closed door, the layer before.
    let none = u32x16::splat(simd, 0);
    let [mut layer, mut enterable, mut in_doors, mut reached] = [[[none; 4]; PARTS]; 4];
    for part in 0..PARTS {
        enterable[part] = [rows(simd, goals, part); 4];
    }
    for distance in 1.. {
        let allowed = if distance == 1 { stands } else { passable };
        let mut alive = none;
        let ahead = enterable;
        for part in 0..PARTS {
            let allowed = rows(simd, allowed, part);
            let doors = rows(simd, closed, part);
            let behind = behind(none, &ahead, part);
            let turned = layer[part];
            for heading in 0..4 {
                let before = turned[(heading + 1) % 4] | turned[(heading + 3) % 4] | behind[heading];
                let new = before & allowed & !reached[part][heading];
                reached[part][heading] |= new;
                alive |= new | in_doors[part][heading];
                enterable[part][heading] = new & !doors | in_doors[part][heading];
                layer[part][heading] = new;
                in_doors[part][heading] = new & doors;
            }
        }
        if holds(&enterable, Pose { pos: from.ahead(), ..from }) {
            let action = if closed.contains(from.ahead()) { Action::Toggle } else { Action::Forward };
            return Some(Advice { action, distance });
        }
        let right = from.heading.right();
        let left = from.heading.left();
        let action = match (
            holds(&layer, Pose { heading: right, ..from }),
            holds(&layer, Pose { heading: left, ..from }),
        ) {
            (false, false) if alive.simd_eq(0).all_true() => break,
            (false, false) => continue,
            // Where both turns will do, the side with more room shows more.
            (true, true) if room(passable, from, right) > room(passable, from, left) => Action::Right,
            (true, false) => Action::Right,
            (_, true) => Action::Left,
        };
        return Some(Advice { action, distance });
    }
    None
}

fn room(passable: &Board, from: Pose, side: Heading) -> usize {
    (1..).take_while(|&steps| passable.contains(from.pos + side.offset() * steps)).count()
}
