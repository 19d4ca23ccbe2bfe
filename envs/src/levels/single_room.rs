//! BabyAI's levels of one room.

use crate::cell::{Cell, Color, Thing};
use crate::mission::{Description, Location, Mission, Task};
use crate::rooms::{Attempt, Rejected, Rooms, require};

/// With `grey`, the red ball is the only thing of any colour.
pub fn go_to_red_ball(rooms: &mut Rooms, distractors: usize, grey: bool) -> Attempt<Mission> {
    rooms.place_agent()?;
    let ball = rooms.add(Cell::new(Thing::Ball, Color::Red))?;
    for id in rooms.scatter(distractors, false)?.into_iter().filter(|_| grey) {
        rooms.world.alter(id, Cell::new(rooms.world.objects[id].cell.thing(), Color::Grey));
    }
    require(rooms.all_reachable())?;
    Ok(Task::GoTo(rooms.like(ball)).into())
}

pub fn go_to_local(rooms: &mut Rooms, objects: usize) -> Attempt<Mission> {
    rooms.place_agent()?;
    let objects = rooms.scatter(objects, false)?;
    require(rooms.all_reachable())?;
    let object = rooms.random.pick(&objects);
    Ok(Task::GoTo(rooms.like(object)).into())
}

pub fn pickup_loc(rooms: &mut Rooms) -> Attempt<Mission> {
    rooms.random.unit();
    rooms.scatter(8, false)?;
    rooms.place_agent()?;
    require(rooms.all_reachable())?;
    for _ in 0..=100 {
        let color = rooms.random.index(7).checked_sub(1).map(|index| Color::ALPHABETICAL[index]);
        let thing = Some(rooms.random.pick(&[Thing::Box, Thing::Ball, Thing::Key]));
        let location = rooms.random.coin().then(|| rooms.random.pick(&Location::ALL));
        let target = rooms.target(Description { thing, color, location });
        if target.objects.0 != 0 {
            return Ok(Task::Pickup(target).into());
        }
    }
    Err(Rejected)
}

/// The object is named by its type, its colour or both.
pub fn pickup_dist(rooms: &mut Rooms, strict: bool) -> Attempt<Mission> {
    let objects = rooms.scatter(5, true)?;
    rooms.place_agent()?;
    let both = Description::from(rooms.world.objects[rooms.random.pick(&objects)].cell);
    let description =
        rooms.random.pick(&[Description { color: None, ..both }, Description { thing: None, ..both }, both]);
    Ok(Mission::from(Task::Pickup(rooms.target(description))).strict(strict))
}

pub fn put_next_local(rooms: &mut Rooms, objects: usize) -> Attempt<Mission> {
    rooms.place_agent()?;
    let objects = rooms.scatter(objects, true)?;
    require(rooms.all_reachable())?;
    let [moved, fixed] = rooms.random.subset(&objects).map(|id| rooms.like(id));
    Ok(Task::PutNext { moved, fixed }.into())
}
