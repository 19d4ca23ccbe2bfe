//! Grids of square rooms that share their walls, and the doors between them.

use auxrl_core::bits;

use super::{Attempt, Builder, NOWHERE, Rejected, draw_cell};
use crate::cell::{Cell, Color, State, Thing};
use crate::geometry::{Area, Heading, Pos, area, at};
use crate::random::Random;
use crate::words::Sentence;
use crate::world::{Id, World};

pub const MAX_ROOMS: usize = 9;
/// Minigrid gives a placement in a room up after this many draws, and joining the rooms after this many.
const TRIES: usize = 1001;
const JOINING_TRIES: usize = 5001;

/// A room's column and row.
pub type Room = Pos;

#[derive(Clone, Copy)]
pub struct Layout {
    /// Walls included.
    pub room_size: Pos,
    pub rooms: Pos,
    agent_starts_in_middle: bool,
}

impl Layout {
    /// The agent is in the middle until it is placed, and objects keep away from it.
    pub const fn rooms(size: i32, columns: i32, rows: i32) -> Self {
        Self { room_size: at(size, size), rooms: at(columns, rows), agent_starts_in_middle: true }
    }

    /// One walled rectangle.
    pub const fn walled(width: i32, height: i32) -> Self {
        Self { room_size: at(width, height), rooms: at(1, 1), agent_starts_in_middle: false }
    }

    /// A room's top left wall cell.
    fn corner(self, room: Room) -> Pos {
        at(room.x * (self.room_size.x - 1), room.y * (self.room_size.y - 1))
    }

    fn all(self) -> impl Iterator<Item = Room> {
        (0..self.rooms.y).flat_map(move |y| (0..self.rooms.x).map(move |x| at(x, y)))
    }

    fn index(self, room: Room) -> usize {
        (room.y * self.rooms.x + room.x) as usize
    }
}

#[derive(Clone, Copy, Default)]
pub struct RoomState {
    /// For each side with a neighbour, where a door would go.
    doorways: [Option<Pos>; 4],
    /// The rooms that a door or a missing wall leads to, as bits.
    joined: u64,
    locked: bool,
}

impl<'a> Builder<'a> {
    pub fn new(
        world: &'a mut World,
        random: &'a mut Random,
        sentence: &'a mut Sentence,
        layout: Layout,
    ) -> Self {
        world.fill(layout.corner(layout.rooms) + at(1, 1));
        sentence.clear();
        let mut builder = Self { world, random, sentence, layout, rooms: Default::default() };
        for room in layout.all() {
            let near = layout.corner(room);
            let far = layout.corner(room + at(1, 1));
            builder.world.paint(builder.area(room).inside(), Cell::EMPTY);
            for side in [Heading::East, Heading::South] {
                let Some(neighbour) = builder.neighbour(room, side) else { continue };
                let doorway = match side {
                    Heading::East => at(far.x, builder.random.int(near.y + 1, far.y)),
                    _ => at(builder.random.int(near.x + 1, far.x), far.y),
                };
                builder.rooms[layout.index(room)].doorways[side as usize] = Some(doorway);
                builder.rooms[layout.index(neighbour)].doorways[side.right().right() as usize] =
                    Some(doorway);
            }
        }
        let half = |size: Pos| at(size.x / 2, size.y / 2);
        let middle = layout.corner(half(layout.rooms)) + half(layout.room_size);
        builder.start_at(if layout.agent_starts_in_middle { middle } else { NOWHERE });
        builder
    }

    pub fn room_count(&self) -> Pos {
        self.layout.rooms
    }

    /// Walls included.
    pub fn area(&self, room: Room) -> Area {
        Area { corner: self.layout.corner(room), size: self.layout.room_size }
    }

    pub fn agent_room(&self) -> Room {
        let pos = self.world.agent.pos;
        let size = self.layout.room_size;
        at(pos.x / (size.x - 1), pos.y / (size.y - 1))
    }

    pub fn any_room(&mut self) -> Room {
        at(self.random.int(0, self.layout.rooms.x), self.random.int(0, self.layout.rooms.y))
    }

    pub fn any_room_but(&mut self, excluded: Room) -> Room {
        loop {
            let room = self.any_room();
            if room != excluded {
                return room;
            }
        }
    }

    pub fn neighbour(&self, room: Room, side: Heading) -> Option<Room> {
        Some(room + side.offset())
            .filter(|&next| Area { corner: at(0, 0), size: self.layout.rooms }.contains(next))
    }

    pub fn doorway(&self, room: Room, side: Heading) -> Option<Pos> {
        self.rooms[self.layout.index(room)].doorways[side as usize]
    }

    /// Whether this side has a neighbour, and nothing leads there yet.
    fn is_free(&self, room: Room, side: Heading) -> bool {
        let joined = self.rooms[self.layout.index(room)].joined;
        self.neighbour(room, side).is_some_and(|next| joined >> self.layout.index(next) & 1 == 0)
    }

    pub fn any_free_side(&mut self, room: Room) -> Heading {
        loop {
            let side = self.random.pick(&Heading::ALL);
            if self.is_free(room, side) {
                return side;
            }
        }
    }

    fn join(&mut self, room: Room, side: Heading) {
        let here = self.layout.index(room);
        let there = self.layout.index(room + side.offset());
        self.rooms[here].joined |= 1 << there;
        self.rooms[there].joined |= 1 << here;
    }

    pub fn add_door(&mut self, room: Room, side: Heading, color: Color, state: State) -> Id {
        let doorway = self.doorway(room, side).expect("a door leads to another room");
        self.join(room, side);
        self.rooms[self.layout.index(room)].locked = state == State::Locked;
        let door = self.world.create(Cell::door(color, state));
        self.world.put(door, doorway);
        door
    }

    /// Adds a locked door of any colour, and gives the key that it needs.
    pub fn lock(&mut self, room: Room, side: Heading) -> (Id, Cell) {
        let color = self.color();
        (self.add_door(room, side, color, State::Locked), Cell::new(Thing::Key, color))
    }

    /// Removes the wall to the east or to the south.
    pub fn remove_wall(&mut self, room: Room, side: Heading) {
        let Area { corner, size } = self.area(room).inside();
        let wall = match side {
            Heading::East => area(corner.x + size.x, corner.y, 1, size.y),
            _ => area(corner.x, corner.y + size.y, size.x, 1),
        };
        self.world.paint(wall, Cell::EMPTY);
        self.join(room, side);
    }

    /// Adds closed doors at random until every room can be reached. A locked room gets no other door.
    pub fn connect_all(&mut self, colors: &[Color]) -> Attempt<()> {
        let mut connected = self.is_connected();
        for _ in 0..JOINING_TRIES {
            if connected {
                return Ok(());
            }
            let room = self.any_room();
            let side = self.random.pick(&Heading::ALL);
            let is_locked = |room: Room| self.rooms[self.layout.index(room)].locked;
            if self.is_free(room, side) && !is_locked(room) && !is_locked(room + side.offset()) {
                let color = self.random.pick(colors);
                self.add_door(room, side, color, State::Closed);
                connected = self.is_connected();
            }
        }
        Err(Rejected)
    }

    fn is_connected(&self) -> bool {
        let grow = |&reached: &u64| {
            Some(bits(reached).fold(reached, |all, room| all | self.rooms[room].joined))
                .filter(|&all| all != reached)
        };
        std::iter::successors(Some(1), grow)
            .any(|reached| reached.count_ones() as i32 == self.layout.rooms.x * self.layout.rooms.y)
    }

    /// Places the agent in a room, so that it faces no object.
    pub fn start_in(&mut self, room: Room) -> Attempt<()> {
        for _ in 0..TRIES {
            self.draw_agent(self.area(room), TRIES)?;
            if matches!(self.world.cell(self.world.agent.ahead()), Cell::EMPTY | Cell::WALL) {
                return Ok(());
            }
        }
        Err(Rejected)
    }

    pub fn start_anywhere(&mut self) -> Attempt<()> {
        let room = self.any_room();
        self.start_in(room)
    }

    pub fn start_outside(&mut self, excluded: Option<Room>) -> Attempt<()> {
        self.start_anywhere()?;
        while Some(self.agent_room()) == excluded {
            self.start_anywhere()?;
        }
        Ok(())
    }

    /// Places an object in a room, but not beside the agent.
    pub fn add(&mut self, room: Room, cell: Cell) -> Attempt<Id> {
        let agent = self.world.agent.pos;
        let area = self.area(room);
        let pos = draw_cell(self.world, self.random, area, TRIES, |pos| pos.distance(agent) >= 2)?;
        Ok(self.put(cell, pos))
    }

    /// Adds one of `things`, in any colour.
    pub fn add_any(&mut self, room: Room, things: &[Thing]) -> Attempt<Id> {
        let cell = self.any_of(things);
        self.add(room, cell)
    }

    /// Adds a box that holds `contents`.
    pub fn add_boxed(&mut self, room: Room, color: Color, contents: Cell) -> Attempt<()> {
        let container = self.add(room, Cell::new(Thing::Box, color))?;
        self.world.objects[container].contents = Some(self.world.create(contents));
        Ok(())
    }

    /// Adds random objects to one room, or each to any room.
    pub fn scatter(&mut self, room: Option<Room>, count: usize) -> Attempt<Vec<Id>> {
        self.scatter_where(room, count, |_, _| true)
    }

    /// As [`Builder::scatter`], with each object unlike every other.
    pub fn scatter_unique(&mut self, room: Option<Room>, count: usize) -> Attempt<Vec<Id>> {
        self.scatter_where(room, count, |world, cell| world.objects.iter().all(|object| object.cell != cell))
    }

    fn scatter_where(
        &mut self,
        room: Option<Room>,
        count: usize,
        allowed: impl Fn(&World, Cell) -> bool,
    ) -> Attempt<Vec<Id>> {
        let mut added = Vec::with_capacity(count);
        while added.len() < count {
            let color = self.color();
            let cell = Cell::new(self.random.pick(&Thing::PORTABLE), color);
            if allowed(self.world, cell) {
                let room = room.unwrap_or_else(|| self.any_room());
                added.push(self.add(room, cell)?);
            }
        }
        Ok(added)
    }

    /// Column by column.
    pub fn rooms_by_column(&self) -> impl Iterator<Item = Room> + use<> {
        let rooms = self.layout.rooms;
        (0..rooms.x).flat_map(move |x| (0..rooms.y).map(move |y| at(x, y)))
    }
}
