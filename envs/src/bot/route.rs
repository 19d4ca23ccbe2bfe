//! Shortest paths over poses, by a breadth-first search on bits.
//!
//! A row of the search holds a row of cells for each of the four headings, in one 128-bit number.

use super::Advice;
use crate::board::{Board, MAX_SIDE};
use crate::geometry::{Heading, Pose};
use crate::world::Action;

/// Row `y` of the grid is at `y + 1`, between blank rows.
type Poses = [u128; MAX_SIDE + 2];

const fn lane(heading: Heading) -> u128 {
    (u32::MAX as u128) << (32 * heading as u32)
}

fn any_heading(row: u32) -> u128 {
    let pair = u64::from(row) << 32 | u64::from(row);
    u128::from(pair) << 64 | u128::from(pair)
}

/// The poses of row `y` that are one step forward short of `poses`.
fn behind(poses: &Poses, y: usize) -> u128 {
    (poses[y] & lane(Heading::East)) >> 1
        | (poses[y] & lane(Heading::West)) << 1
        | poses[y + 1] & lane(Heading::South)
        | poses[y - 1] & lane(Heading::North)
}

fn holds(poses: &Poses, pose: Pose) -> bool {
    poses[pose.pos.y as usize + 1] >> (32 * pose.heading as i32 + pose.pos.x) & 1 == 1
}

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
    let mut top = goals.0.iter().position(|&row| row != 0)? + 1;
    let mut bottom = goals.0.iter().rposition(|&row| row != 0)? + 1;
    // The search runs back from the goals. `layer` holds the poses at the current distance from them, and
    // `enterable` those that can be stepped into at that cost: in a closed door, the layer before.
    let (mut layer, mut enterable, mut in_doors, mut reached): (Poses, Poses, Poses, Poses) =
        Default::default();
    enterable[top..=bottom]
        .iter_mut()
        .zip(&goals.0[top - 1..])
        .for_each(|(poses, &row)| *poses = any_heading(row));
    for distance in 0.. {
        if distance > 0 && holds(&enterable, Pose { pos: from.ahead(), ..from }) {
            let action = if closed.contains(from.ahead()) { Action::Toggle } else { Action::Forward };
            return Some(Advice { action, distance });
        }
        let turns = [(Action::Right, from.heading.right()), (Action::Left, from.heading.left())];
        // Where both turns will do, the side with more room shows more.
        let room = |side: Heading| {
            (1..).take_while(|&steps| passable.contains(from.pos + side.offset() * steps)).count()
        };
        let turns = turns.into_iter().filter(|&(_, heading)| holds(&layer, Pose { heading, ..from }));
        if let Some((action, _)) = turns.max_by_key(|&(_, side)| room(side)) {
            return Some(Advice { action, distance });
        }
        top -= usize::from(top > 1 && passable.0[top - 2] != 0);
        bottom += usize::from(bottom < MAX_SIDE && passable.0[bottom] != 0);
        let allowed = if distance == 0 { stands } else { passable };
        for y in top..=bottom {
            let before = layer[y].rotate_left(32) | layer[y].rotate_right(32) | behind(&enterable, y);
            layer[y] = before & any_heading(allowed.0[y - 1]) & !reached[y];
        }
        let mut alive = 0;
        for y in top..=bottom {
            let doors = any_heading(closed.0[y - 1]);
            reached[y] |= layer[y];
            enterable[y] = layer[y] & !doors | in_doors[y];
            in_doors[y] = layer[y] & doors;
            alive |= layer[y] | enterable[y];
        }
        if alive == 0 {
            break;
        }
    }
    None
}
