//! Levels whose mission is to open a door.

use super::{FIRST, MIDDLE, add_random_doors, lock_any_room, populate_maze, scatter_outside};
use crate::builder::{Attempt, Builder, require};
use crate::cell::{Color, State, Thing};
use crate::geometry::Heading;
use crate::mission::{Description, Location, Mission, Stage, Task};
use crate::world::Id;

#[derive(Clone, Copy, PartialEq)]
pub enum NamedBy {
    Color,
    Location,
}

fn open(b: &Builder, door: Id, strict: bool) -> Stage {
    Stage::from(Task::Open(b.like(door))).strict(strict)
}

pub fn in_maze(b: &mut Builder) -> Attempt<Mission> {
    populate_maze(b, 18)?;
    require(b.all_reachable())?;
    // Each door is listed from both of its rooms.
    let doorways = b.rooms_by_column().flat_map(|room| Heading::ALL.map(|side| b.doorway(room, side)));
    let doors: Vec<Id> = doorways.filter_map(|doorway| b.world.object_at(doorway?)).collect();
    let door = b.random.pick(&doors);
    Ok(open(b, door, false).into())
}

pub fn red_door(b: &mut Builder) -> Attempt<Mission> {
    let door = b.add_door(FIRST, Heading::East, Color::Red, State::Closed);
    b.start_in(FIRST)?;
    Ok(open(b, door, false).into())
}

pub fn one_of_four(b: &mut Builder, namings: &[NamedBy], strict: bool) -> Attempt<Mission> {
    let colors: [Color; 4] = b.random.subset(&Color::ALPHABETICAL);
    for (side, color) in Heading::ALL.into_iter().zip(colors) {
        b.add_door(MIDDLE, side, color, State::Closed);
    }
    let (color, location) = match b.random.pick(namings) {
        NamedBy::Color => (Some(colors[0]), None),
        NamedBy::Location => (None, Some(b.random.pick(&Location::ALL))),
    };
    b.start_in(MIDDLE)?;
    let doors = b.target(Description { thing: Some(Thing::Door), color, location });
    Ok(Stage::from(Task::Open(doors)).strict(strict).into())
}

/// The western door, and then the eastern one.
pub fn two_doors(b: &mut Builder, colors: Option<[Color; 2]>, strict: bool) -> Attempt<Mission> {
    // Colours are drawn even where they are given.
    let [west, east] = colors.unwrap_or(b.random.subset(&Color::ALPHABETICAL));
    let west = b.add_door(MIDDLE, Heading::West, west, State::Closed);
    let east = b.add_door(MIDDLE, Heading::East, east, State::Closed);
    b.start_in(MIDDLE)?;
    Ok(open(b, west, strict).then(open(b, east, false)))
}

pub fn in_order<const DOORS: usize>(b: &mut Builder, strict: bool) -> Attempt<Mission> {
    let doors = b.random.subset::<_, DOORS>(&Color::ALPHABETICAL).map(|color| {
        let side = b.any_free_side(MIDDLE);
        b.add_door(MIDDLE, side, color, State::Closed)
    });
    b.start_in(MIDDLE)?;
    let [one, other] = b.random.subset(&doors).map(|door| open(b, door, strict));
    Ok(match b.random.int(0, 3) {
        0 => one.into(),
        1 => one.then(other),
        _ => one.after(other),
    })
}

pub fn locked_in_maze(b: &mut Builder) -> Attempt<Mission> {
    let (locked, door) = lock_any_room(b)?;
    let mut colors = Color::ALPHABETICAL.to_vec();
    if b.random.coin() {
        colors.retain(|&color| color != b.cell_of(door).color());
    }
    b.connect_all(&colors)?;
    scatter_outside(b, locked, 3)?;
    Ok(open(b, door, false).into())
}

pub fn locked_nearby(b: &mut Builder, distractors: usize, key_in_box: bool) -> Attempt<Mission> {
    let side = b.any_free_side(MIDDLE);
    let (_, key) = b.lock(MIDDLE, side);
    if key_in_box {
        let color = b.color();
        b.add_boxed(MIDDLE, color, key)?;
    } else {
        b.add(MIDDLE, key)?;
    }
    b.scatter_unique(Some(MIDDLE), distractors)?;
    b.start_in(MIDDLE)?;
    Ok(Task::Open(b.every(Thing::Door)).into())
}

/// Go to a door or an object, or else open the one or pick up the other.
pub fn or_other_action(b: &mut Builder) -> Attempt<Mission> {
    let mut objects = b.scatter_unique(Some(MIDDLE), 5)?;
    objects.extend(add_random_doors(b, false));
    b.start_in(MIDDLE)?;
    let object = b.random.pick(&objects);
    let task = match (b.random.coin(), b.cell_of(object).thing()) {
        (true, _) => Task::GoTo,
        (false, Thing::Door) => Task::Open,
        (false, _) => Task::Pickup,
    };
    Ok(task(b.like(object)).into())
}
