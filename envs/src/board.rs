use std::ops::{BitAnd, BitOr, Sub};

use auxrl_core::bits;

use crate::geometry::{Area, Pos, at};

/// The most cells that a grid has across or down.
pub const MAX_SIDE: usize = 25;
/// A whole number of vectors, with at least one blank row at the end.
const ROWS: usize = 32;

/// A set of cells, as one bit for each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Board(pub [u32; ROWS]);

impl Board {
    pub fn of_area(area: Area) -> Self {
        let mut board = Self::default();
        board.0[area.corner.y as usize..][..area.size.y as usize]
            .fill(((1 << area.size.x) - 1) << area.corner.x);
        board
    }

    pub fn contains(&self, pos: Pos) -> bool {
        self.0[pos.y as usize] >> pos.x & 1 == 1
    }

    pub fn set(&mut self, pos: Pos, member: bool) {
        let row = &mut self.0[pos.y as usize];
        *row = *row & !(1 << pos.x) | u32::from(member) << pos.x;
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().fold(0, |any, row| any | row) == 0
    }

    pub fn count(&self) -> u32 {
        self.0.iter().map(|row| row.count_ones()).sum()
    }

    pub fn meets(&self, other: Self) -> bool {
        !(*self & other).is_empty()
    }

    /// The cells that share a side with one of these.
    pub fn neighbours(&self) -> Self {
        self.beside() | self.above_and_below()
    }

    /// These cells, and those that touch one, even at a corner.
    pub fn surroundings(&self) -> Self {
        let wide = *self | self.beside();
        wide | wide.above_and_below()
    }

    fn beside(&self) -> Self {
        Self(self.0.map(|row| row << 1 | row >> 1))
    }

    fn above_and_below(&self) -> Self {
        let mut above = Self::default();
        let mut below = Self::default();
        above.0[..ROWS - 1].copy_from_slice(&self.0[1..]);
        below.0[1..].copy_from_slice(&self.0[..ROWS - 1]);
        above | below
    }

    /// These cells, and those that a path from them reaches within `open`.
    pub fn flood(mut self, open: Self) -> Self {
        loop {
            let grown = self | (self.neighbours() & open);
            if (grown - self).is_empty() {
                return self;
            }
            self = grown;
        }
    }

    pub fn cells(self) -> impl Iterator<Item = Pos> {
        let occupied = (0..ROWS).fold(0, |rows, y| rows | u32::from(self.0[y] != 0) << y);
        bits(occupied.into()).flat_map(move |y| bits(self.0[y].into()).map(move |x| at(x as i32, y as i32)))
    }
}

impl FromIterator<Pos> for Board {
    fn from_iter<I: IntoIterator<Item = Pos>>(cells: I) -> Self {
        let mut board = Self::default();
        cells.into_iter().for_each(|pos| board.set(pos, true));
        board
    }
}

impl From<Pos> for Board {
    fn from(pos: Pos) -> Self {
        Self::from_iter([pos])
    }
}

macro_rules! set_operation {
    ($operator:ident, $method:ident, |$left:ident, $right:ident| $row:expr) => {
        impl $operator for Board {
            type Output = Self;

            #[inline]
            fn $method(mut self, other: Self) -> Self {
                for y in 0..ROWS {
                    let $left = self.0[y];
                    let $right = other.0[y];
                    self.0[y] = $row;
                }
                self
            }
        }
    };
}
set_operation!(BitOr, bitor, |left, right| left | right);
set_operation!(BitAnd, bitand, |left, right| left & right);
set_operation!(Sub, sub, |left, right| left & !right);
