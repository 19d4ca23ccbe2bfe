//! What the agent sees: seven cells across, seven deep, with the agent in the middle of the nearest row.

use crate::board::Board;
use crate::cell::{Cell, Thing};
use crate::geometry::{Heading, Pos, Pose, at};
use crate::world::{STRIDE, World};

pub const SIDE: usize = 7;
pub const CELLS: usize = SIDE * SIDE;
/// The index of the agent's own cell, which shows what it carries.
pub const AGENT: usize = SIDE / 2 * SIDE + SIDE - 1;

const CLEAR: [bool; 256] = {
    let mut table = [false; 256];
    let mut code = 0;
    while code < Cell::codes(Thing::Lava).end {
        table[code as usize] = !Cell(code).is_opaque();
        code += 1;
    }
    table
};

#[derive(Clone)]
pub struct View {
    /// Cell codes, column by column from the left, each from far to near: the order of Minigrid's images.
    pub cells: [u8; CELLS],
    /// Bit `8 * depth + column` for each visible cell.
    visible: u64,
    from: Pose,
}

impl View {
    pub fn of(world: &World, see_through: bool) -> Self {
        let stride = |offset: Pos| offset.y as isize * STRIDE as isize + offset.x as isize;
        let forward = stride(world.agent.heading.offset());
        let right = stride(world.agent.heading.right().offset());
        let near_left = World::slot(world.agent.pos) as isize - right * (SIDE / 2) as isize;
        let mut view = Self { cells: [Cell::UNSEEN.0; CELLS], visible: 0, from: world.agent };
        let mut lit = 1 << (SIDE / 2);
        let transparent = if see_through { (1 << SIDE) - 1 } else { 0 };
        for depth in 0..SIDE {
            let first = near_left + forward * depth as isize;
            let row: [u8; SIDE] =
                std::array::from_fn(|column| world.codes()[(first + right * column as isize) as usize]);
            let clear = (0..SIDE).fold(transparent, |clear, column| {
                clear | u32::from(CLEAR[usize::from(row[column])]) << column
            });
            // Light runs sideways through clear cells, and from each of those to its three cells in the next row.
            let passing = spread(lit & clear, clear);
            let onward = (passing | passing << 1 | passing >> 1) & ((1 << SIDE) - 1);
            let shown = lit | onward;
            for (column, code) in row.into_iter().enumerate() {
                view.cells[index(column, depth)] = code * (shown >> column & 1) as u8;
            }
            view.visible |= u64::from(shown) << (8 * depth);
            lit = onward;
            if lit == 0 {
                break;
            }
        }
        view.cells[AGENT] = world.carried_cell().0;
        view
    }

    /// The index in [`View::cells`] of a cell of the grid, if it is visible.
    pub fn index_of(&self, pos: Pos) -> Option<usize> {
        let offset = pos - self.from.pos;
        let heading = self.from.heading;
        let column = (offset.dot(heading.right().offset()) + SIDE as i32 / 2) as usize;
        let depth = offset.dot(heading.offset()) as usize;
        (column < SIDE && depth < SIDE && self.visible >> (8 * depth + column) & 1 == 1)
            .then(|| index(column, depth))
    }

    /// Adds the visible cells of a grid of this size to `seen`, and tells whether any was new.
    pub fn reveal(&self, size: Pos, seen: &mut Board) -> bool {
        // The view as a square of bytes, one for each row of the grid, and that square's top left cell.
        let across = SIDE as i32 / 2;
        let far = 7;
        let (square, corner) = match self.from.heading {
            Heading::East => (transpose(self.visible), at(0, -across)),
            Heading::South => (self.visible.reverse_bits().swap_bytes(), at(across - far, 0)),
            Heading::West => (transpose(self.visible).reverse_bits(), at(-far, across - far)),
            Heading::North => (self.visible.swap_bytes(), at(-across, -far)),
        };
        let corner = self.from.pos + corner;
        let mut new = 0;
        for (y, cells) in (corner.y..).zip(square.to_le_bytes()) {
            let cells = (u64::from(cells) << (corner.x + far) >> far) as u32 & ((1 << size.x) - 1);
            let cells = cells * u32::from((0..size.y).contains(&y));
            let row = &mut seen.0[y as usize % seen.0.len()];
            new |= cells & !*row;
            *row |= cells;
        }
        new != 0
    }

    #[cfg(test)]
    pub fn visible_cells(&self) -> impl Iterator<Item = Pos> {
        let forward = self.from.heading.offset();
        let right = self.from.heading.right().offset();
        let near_left = self.from.pos - right * (SIDE as i32 / 2);
        auxrl_core::bits(self.visible)
            .map(move |bit| near_left + forward * (bit / 8) as i32 + right * (bit % 8) as i32)
    }
}

/// Mirrors a square of eight bytes in its diagonal, by swapping ever larger blocks.
fn transpose(mut square: u64) -> u64 {
    for (shift, mask) in
        [(7, 0x00aa_00aa_00aa_00aa), (14, 0x0000_cccc_0000_cccc), (28, 0x0000_0000_f0f0_f0f0)]
    {
        let differing = (square ^ square >> shift) & mask;
        square ^= differing | differing << shift;
    }
    square
}

const fn index(column: usize, depth: usize) -> usize {
    column * SIDE + SIDE - 1 - depth
}

/// Widens `seeds` both ways within their runs of `clear` bits, doubling the reach each time.
fn spread(seeds: u32, clear: u32) -> u32 {
    let mut up = seeds;
    let mut down = seeds;
    let mut clear_up = clear;
    let mut clear_down = clear;
    for reach in [1, 2, 4] {
        up |= clear_up & up << reach;
        down |= clear_down & down >> reach;
        clear_up &= clear_up << reach;
        clear_down &= clear_down >> reach;
    }
    up | down
}
