//! MiniGrid's levels. Each words its own mission.

mod locks;
mod multi_room;
mod navigation;
mod objects;
mod table;

pub use table::LEVELS;

use crate::builder::{Attempt, Builder};
use crate::cell::{Cell, Color, Thing};
use crate::geometry::at;
use crate::mission::{Mission, Task};
use crate::words::Word;
use crate::world::Id;

const GOAL: Cell = Cell::new(Thing::Goal, Color::Green);

fn put_goal_in_far_corner(b: &mut Builder) -> Id {
    b.put(GOAL, b.world.size - at(2, 2))
}

fn reach(b: &mut Builder, goal: Id, words: &[Word]) -> Attempt<Mission> {
    b.sentence.say(words);
    Ok(Task::Reach(b.only(goal)).into())
}

/// Says `words`, and then an object's colour and type.
fn name(b: &mut Builder, words: &[Word], id: Id) {
    b.sentence.say(words);
    b.sentence.say(&[b.cell_of(id).color().into(), b.cell_of(id).thing().into()]);
}
