use crate::cell::{Cell, Color, Thing};
use crate::geometry::Area;
use crate::words::{Sentence, Word};
use crate::world::{Ids, World};

/// Relative to the agent's first pose, and only within its first room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    Left,
    Right,
    Front,
    Behind,
}

impl Location {
    pub const ALL: [Self; 4] = [Self::Left, Self::Right, Self::Front, Self::Behind];
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Description {
    pub thing: Option<Thing>,
    pub color: Option<Color>,
    pub location: Option<Location>,
}

impl From<Cell> for Description {
    fn from(cell: Cell) -> Self {
        Self { thing: Some(cell.thing()), color: Some(cell.color()), location: None }
    }
}

impl Description {
    /// Finds the objects that fit, where `room` is the agent's.
    pub fn resolve(self, world: &World, room: Area) -> Target {
        let heading = world.agent.heading;
        let direction = self.location.map(|location| match location {
            Location::Left => heading.left().offset(),
            Location::Right => heading.right().offset(),
            Location::Front => heading.offset(),
            Location::Behind => heading.offset() * -1,
        });
        let objects = world.objects_where(|object| {
            let Some(pos) = object.pos else { return false };
            self.thing.is_none_or(|thing| thing == object.cell.thing())
                && self.color.is_none_or(|color| color == object.cell.color())
                && direction
                    .is_none_or(|direction| room.contains(pos) && direction.dot(pos - world.agent.pos) > 0)
        });
        Target { description: self, objects }
    }
}

/// A description, and the objects that fitted it when the episode began.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub description: Description,
    pub objects: Ids,
}

impl Target {
    pub fn is_open(self, world: &World) -> bool {
        self.objects.iter().all(|id| !world.objects[id].cell.is_shut())
    }

    pub(super) fn say(self, sentence: &mut Sentence) {
        let Description { thing, color, location } = self.description;
        // To Minigrid, walls are grey objects too.
        let fits_walls = thing.is_none() && color.is_none_or(|color| color == Color::Grey);
        sentence.say(&[if self.objects.0.count_ones() > 1 || fits_walls { Word::A } else { Word::The }]);
        sentence.say(color.map(Word::from).as_slice());
        sentence.say(&[thing.map_or(Word::Object, Word::from)]);
        sentence.say(match location {
            None => &[],
            Some(Location::Left) => &[Word::On, Word::Your, Word::Left],
            Some(Location::Right) => &[Word::On, Word::Your, Word::Right],
            Some(Location::Front) => &[Word::In, Word::Front, Word::Of, Word::You],
            Some(Location::Behind) => &[Word::Behind, Word::You],
        });
    }
}
