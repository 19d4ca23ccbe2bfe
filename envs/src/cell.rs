//! What a cell holds, numbered as in Minigrid's images.

use auxrl_core::SymbolicSpace;

use crate::{view, words};

pub const SPACE: SymbolicSpace = SymbolicSpace {
    cells: view::CELLS,
    parts: [11, 6, 3],
    vocabulary: words::VOCABULARY_SIZE,
    max_words: words::MAX_WORDS,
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
    pub const WALL: Self = Self::new(Thing::Wall, Color::Grey);

    pub const fn new(thing: Thing, color: Color) -> Self {
        Self((thing as u8 * SPACE.parts[1] as u8 + color as u8) * SPACE.parts[2] as u8)
    }

    pub const fn door(color: Color, state: State) -> Self {
        Self(Self::new(Thing::Door, color).0 + state as u8)
    }

    /// The codes of a thing in every colour and state.
    pub const fn codes(thing: Thing) -> std::ops::Range<u8> {
        let first = Self::new(thing, Color::Red).0;
        first..first + (SPACE.parts[1] * SPACE.parts[2]) as u8
    }

    pub const fn thing(self) -> Thing {
        Thing::ALL[SPACE.decode(self.0)[0]]
    }

    pub const fn color(self) -> Color {
        Color::ALL[SPACE.decode(self.0)[1]]
    }

    pub const fn state(self) -> State {
        [State::Open, State::Closed, State::Locked][SPACE.decode(self.0)[2]]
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
