//! What a cell holds, numbered as in Minigrid's images.

use auxrl_core::SymbolicSpace;

use crate::{view, words};

const TYPES: u8 = 11;
const COLORS: u8 = 6;
const STATES: u8 = 3;

pub const SPACE: SymbolicSpace = SymbolicSpace {
    shape: [view::SIDE; 2],
    parts: [TYPES as usize, COLORS as usize, STATES as usize],
    vocabulary: words::VOCABULARY_SIZE,
    max_words: words::MAX_WORDS,
    openers: &words::OPENERS,
    backdrops: &BACKDROPS,
};

/// Doors stand in walls, and other objects on empty cells.
const BACKDROPS: [u8; 256] = {
    let mut table = SymbolicSpace::NO_BACKDROPS;
    let mut code = Cell::codes(Thing::Floor).start;
    while code < Cell::codes(Thing::Lava).end {
        table[code as usize] =
            if matches!(Cell(code).thing(), Thing::Door) { Cell::WALL.0 } else { Cell::EMPTY.0 };
        code += 1;
    }
    table
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Thing {
    Unseen,
    Empty,
    Wall,
    Floor,
    Door,
    Key,
    Ball,
    Box,
    Goal,
    Lava,
}

impl Thing {
    const ALL: [Self; 10] = {
        use Thing::*;
        [Unseen, Empty, Wall, Floor, Door, Key, Ball, Box, Goal, Lava]
    };
    /// In the order in which levels draw them.
    pub const PORTABLE: [Self; 3] = [Self::Key, Self::Ball, Self::Box];

    pub const fn is_portable(self) -> bool {
        matches!(self, Self::Key | Self::Ball | Self::Box)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Color {
    Red,
    Green,
    Blue,
    Purple,
    Yellow,
    Grey,
}

impl Color {
    const ALL: [Self; 6] = [Self::Red, Self::Green, Self::Blue, Self::Purple, Self::Yellow, Self::Grey];
    /// The order in which levels draw them.
    pub const ALPHABETICAL: [Self; 6] =
        [Self::Blue, Self::Green, Self::Grey, Self::Purple, Self::Red, Self::Yellow];
}

/// A door's state. Everything else counts as `Open`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Open,
    Closed,
    Locked,
}

/// A thing, its colour and its state, as the code that observations hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell(pub u8);

impl Cell {
    pub const UNSEEN: Self = Self::new(Thing::Unseen, Color::Red);
    pub const EMPTY: Self = Self::new(Thing::Empty, Color::Red);
    pub const LAVA: Self = Self::new(Thing::Lava, Color::Red);
    pub const WALL: Self = Self::new(Thing::Wall, Color::Grey);

    pub const fn new(thing: Thing, color: Color) -> Self {
        Self((thing as u8 * COLORS + color as u8) * STATES)
    }

    pub const fn door(color: Color, state: State) -> Self {
        Self(Self::new(Thing::Door, color).0 + state as u8)
    }

    /// The codes of a thing in every colour and state.
    pub const fn codes(thing: Thing) -> std::ops::Range<u8> {
        let first = Self::new(thing, Color::Red).0;
        first..first + COLORS * STATES
    }

    pub const fn thing(self) -> Thing {
        Thing::ALL[(self.0 / (COLORS * STATES)) as usize]
    }

    pub const fn color(self) -> Color {
        Color::ALL[(self.0 / STATES % COLORS) as usize]
    }

    pub const fn state(self) -> State {
        [State::Open, State::Closed, State::Locked][(self.0 % STATES) as usize]
    }

    pub const fn is_shut(self) -> bool {
        !matches!(self.state(), State::Open)
    }

    pub const fn can_be_entered(self) -> bool {
        matches!(self.thing(), Thing::Empty | Thing::Floor | Thing::Goal | Thing::Lava | Thing::Door)
            && !self.is_shut()
    }

    pub const fn is_opaque(self) -> bool {
        matches!(self.thing(), Thing::Wall) || self.is_shut()
    }
}
