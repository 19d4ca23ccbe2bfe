use std::ops::{Add, Mul, Sub};

/// A cell, or an offset between cells. `y` grows downwards.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pos {
    pub x: i32,
    pub y: i32,
}

pub const fn at(x: i32, y: i32) -> Pos {
    Pos { x, y }
}

impl Pos {
    pub fn distance(self, other: Self) -> i32 {
        (self.x - other.x).abs() + (self.y - other.y).abs()
    }

    pub fn dot(self, other: Self) -> i32 {
        self.x * other.x + self.y * other.y
    }
}

impl Add for Pos {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        at(self.x + other.x, self.y + other.y)
    }
}

impl Sub for Pos {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        at(self.x - other.x, self.y - other.y)
    }
}

impl Mul<i32> for Pos {
    type Output = Self;

    fn mul(self, factor: i32) -> Self {
        at(self.x * factor, self.y * factor)
    }
}

/// In the order of Minigrid's numbers for them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Heading {
    #[default]
    East,
    South,
    West,
    North,
}

impl Heading {
    pub const ALL: [Self; 4] = [Self::East, Self::South, Self::West, Self::North];

    pub const fn offset(self) -> Pos {
        [at(1, 0), at(0, 1), at(-1, 0), at(0, -1)][self as usize]
    }

    pub const fn right(self) -> Self {
        Self::ALL[(self as usize + 1) % 4]
    }

    pub const fn left(self) -> Self {
        Self::ALL[(self as usize + 3) % 4]
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pose {
    pub pos: Pos,
    pub heading: Heading,
}

impl Pose {
    pub fn ahead(self) -> Pos {
        self.pos + self.heading.offset()
    }
}

/// A rectangle of cells.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Area {
    pub corner: Pos,
    pub size: Pos,
}

pub const fn area(x: i32, y: i32, width: i32, height: i32) -> Area {
    Area { corner: at(x, y), size: at(width, height) }
}

impl Area {
    /// Without its outermost cells.
    pub fn inside(self) -> Self {
        Self { corner: self.corner + at(1, 1), size: self.size - at(2, 2) }
    }

    pub fn contains(self, pos: Pos) -> bool {
        let within = pos - self.corner;
        (0..self.size.x).contains(&within.x) && (0..self.size.y).contains(&within.y)
    }
}
