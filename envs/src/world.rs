//! The grid, its objects and the agent, and what actions do to them. It knows no mission.

use auxrl_core::bits;

use crate::board::{Board, MAX_SIDE};
use crate::cell::{Cell, State, Thing};
use crate::geometry::{Area, Pos, Pose, area, at};
use crate::view;

/// Walls lie this far around the grid, so that a view never needs a bounds check.
const MARGIN: usize = view::SIDE - 1;
/// The margin between two rows serves both.
pub const STRIDE: usize = 32;
const SLOTS: usize = (MAX_SIDE + 2 * MARGIN + 1) * STRIDE;
const _: () = assert!(MAX_SIDE + MARGIN <= STRIDE);

/// In the order of Minigrid's numbers for them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Left,
    Right,
    Forward,
    Pickup,
    Drop,
    Toggle,
    Done,
}

impl Action {
    pub const ALL: [Self; 7] =
        [Self::Left, Self::Right, Self::Forward, Self::Pickup, Self::Drop, Self::Toggle, Self::Done];
    pub const NAMES: [&str; 7] = ["left", "right", "forward", "pickup", "drop", "toggle", "done"];
}

/// An object's index in [`World::objects`].
pub type Id = usize;

/// A set of objects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ids(pub u64);

impl Ids {
    pub fn holds(self, id: Option<Id>) -> bool {
        id.is_some_and(|id| self.0 >> id & 1 == 1)
    }

    pub fn iter(self) -> impl Iterator<Item = Id> + Clone {
        bits(self.0)
    }
}

impl FromIterator<Id> for Ids {
    fn from_iter<I: IntoIterator<Item = Id>>(ids: I) -> Self {
        Self(ids.into_iter().fold(0, |set, id| set | 1 << id))
    }
}

/// A door, key, ball, box or goal. Missions tell these apart even where they look alike.
#[derive(Clone, Copy, Debug)]
pub struct Object {
    pub cell: Cell,
    /// `None` while it is carried or in a box, and once a box is opened.
    pub pos: Option<Pos>,
    pub contents: Option<Id>,
}

#[derive(Clone)]
pub struct World {
    pub size: Pos,
    pub agent: Pose,
    pub carrying: Option<Id>,
    pub objects: Vec<Object>,
    /// The cells that hold nothing.
    pub empty: Board,
    cells: [u8; SLOTS],
}

impl Default for World {
    fn default() -> Self {
        let (size, agent, empty) = Default::default();
        Self { size, agent, carrying: None, objects: Vec::new(), empty, cells: [Cell::WALL.0; SLOTS] }
    }
}

impl World {
    /// Starts over with a grid that is all wall.
    pub fn fill(&mut self, size: Pos) {
        let old_rows = Self::slot(at(0, 0))..Self::slot(at(0, self.size.y));
        self.cells[old_rows].fill(Cell::WALL.0);
        self.objects.clear();
        self.size = size;
        self.carrying = None;
        self.empty = Board::default();
    }

    /// Fills an area with something that is no object.
    pub fn paint(&mut self, area: Area, cell: Cell) {
        for y in 0..area.size.y {
            self.cells[Self::slot(area.corner + at(0, y))..][..area.size.x as usize].fill(cell.0);
        }
        self.empty = if cell == Cell::EMPTY {
            self.empty | Board::of_area(area)
        } else {
            self.empty - Board::of_area(area)
        };
    }

    /// Makes an area an empty room, whose outermost cells are its walls.
    pub fn enclose(&mut self, area: Area) {
        self.paint(area, Cell::WALL);
        self.paint(area.inside(), Cell::EMPTY);
    }

    pub fn bounds(&self) -> Area {
        area(0, 0, self.size.x, self.size.y)
    }

    /// Where a cell lies in [`World::codes`].
    pub fn slot(pos: Pos) -> usize {
        (pos.y + MARGIN as i32) as usize * STRIDE + (pos.x + MARGIN as i32) as usize
    }

    pub fn codes(&self) -> &[u8] {
        &self.cells
    }

    pub fn cell(&self, pos: Pos) -> Cell {
        Cell(self.cells[Self::slot(pos)])
    }

    pub fn write(&mut self, pos: Pos, cell: Cell) {
        self.cells[Self::slot(pos)] = cell.0;
        self.empty.set(pos, cell == Cell::EMPTY);
    }

    /// Makes an object that is not yet on the grid.
    pub fn create(&mut self, cell: Cell) -> Id {
        self.objects.push(Object { cell, pos: None, contents: None });
        self.objects.len() - 1
    }

    pub fn put(&mut self, id: Id, pos: Pos) {
        self.objects[id].pos = Some(pos);
        self.write(pos, self.objects[id].cell);
    }

    pub fn lift(&mut self, id: Id) {
        if let Some(pos) = self.objects[id].pos.take() {
            self.write(pos, Cell::EMPTY);
        }
    }

    /// Changes how an object looks, wherever it is.
    pub fn alter(&mut self, id: Id, cell: Cell) {
        self.objects[id].cell = cell;
        if let Some(pos) = self.objects[id].pos {
            self.write(pos, cell);
        }
    }

    pub fn object_at(&self, pos: Pos) -> Option<Id> {
        self.objects.iter().position(|object| object.pos == Some(pos))
    }

    pub fn objects_where(&self, test: impl Fn(&Object) -> bool) -> Ids {
        self.objects.iter().enumerate().filter(|(_, object)| test(object)).map(|(id, _)| id).collect()
    }

    /// The cells of those of `ids` that are on the grid.
    pub fn places(&self, ids: Ids) -> Board {
        ids.iter().filter_map(|id| self.objects[id].pos).collect()
    }

    pub fn carried_cell(&self) -> Cell {
        self.carrying.map_or(Cell::EMPTY, |id| self.objects[id].cell)
    }

    /// Carries out an action, and tells whether it changed anything.
    pub fn act(&mut self, action: Action) -> bool {
        let ahead = self.agent.ahead();
        let cell = self.cell(ahead);
        match (action, self.carrying) {
            (Action::Left, _) => self.agent.heading = self.agent.heading.left(),
            (Action::Right, _) => self.agent.heading = self.agent.heading.right(),
            (Action::Forward, _) if cell.can_be_entered() => self.agent.pos = ahead,
            (Action::Pickup, None) if cell.thing().is_portable() => {
                self.carrying = self.object_at(ahead);
                self.carrying.into_iter().for_each(|id| self.lift(id));
            }
            (Action::Drop, Some(id)) if cell == Cell::EMPTY => {
                self.put(id, ahead);
                self.carrying = None;
            }
            (Action::Toggle, _) if matches!(cell.thing(), Thing::Door | Thing::Box) => {
                return self.toggle(ahead);
            }
            _ => return false,
        }
        true
    }

    fn toggle(&mut self, pos: Pos) -> bool {
        let Some(id) = self.object_at(pos) else { return false };
        let Object { cell, contents, .. } = self.objects[id];
        match (cell.thing(), cell.state()) {
            (Thing::Box, _) => {
                self.lift(id);
                contents.into_iter().for_each(|inside| self.put(inside, pos));
            }
            (_, State::Locked) if self.carried_cell() != Cell::new(Thing::Key, cell.color()) => return false,
            (_, State::Open) => self.alter(id, Cell::door(cell.color(), State::Closed)),
            _ => self.alter(id, Cell::door(cell.color(), State::Open)),
        }
        true
    }
}
