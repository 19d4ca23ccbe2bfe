//! Where to put down what is carried, so that it gets in the way of nothing.

use super::Advice;
use super::map::Map;
use crate::board::Board;
use crate::world::Action;

impl Map<'_> {
    /// Drops what is carried where it cuts off nothing or, in a crowded room, not all of either `needed` set.
    /// With no such cell, looks for more room, or opens a box to make some.
    pub fn put_down(&self, needed: [Board; 2]) -> Option<Advice> {
        let reachable = self.reachable();
        (self.drop_harmlessly(reachable, needed[0] | needed[1]))
            .or_else(|| self.drop_in_a_crowd(reachable, needed))
            .or_else(|| self.route(self.unseen(), Action::Done))
            .or_else(|| self.route(self.spare_boxes(), Action::Toggle).filter(|_| !self.strict))
    }

    fn drop_harmlessly(&self, reachable: Board, needed: Board) -> Option<Advice> {
        let agent = self.world.agent;
        let interesting = (self.movable() | self.doors() | self.unseen()) & reachable.neighbours();
        let is_harmless = |spot: Board| {
            let rest = reachable - spot;
            let sides = spot.neighbours() & rest;
            let joins_sides = |open: Board| {
                sides.cells().next().is_some_and(|side| (sides - Board::from(side).flood(open)).is_empty())
            };
            // A way round the spot itself is the common case, and is quick to find.
            (interesting - rest - rest.neighbours()).is_empty()
                && (joins_sides(spot.surroundings() & rest) || joins_sides(rest))
        };
        let mut untested = (reachable & self.empty()) - needed - self.doors().neighbours();
        if untested.contains(agent.ahead()) && is_harmless(agent.ahead().into()) {
            return Some(Advice::now(Action::Drop));
        }
        // Testing a cell is costly, so near cells come first. A cell beyond the radius takes at least that
        // many actions to face.
        let mut spots = Board::default();
        let mut near = Board::from(agent.pos);
        for radius in 1.. {
            near = near | near.neighbours();
            spots = spots | (untested & near).cells().filter(|&pos| is_harmless(pos.into())).collect();
            untested = untested - near;
            let advice = self.route(spots, Action::Drop);
            if untested.is_empty() || advice.is_some_and(|advice| advice.distance <= radius) {
                return advice;
            }
        }
        None
    }

    /// A drop may split the room, if the agent stands on the side that touches what is needed, and what is
    /// left to explore.
    fn drop_in_a_crowd(&self, reachable: Board, needed: [Board; 2]) -> Option<Advice> {
        let drops = (reachable & self.empty()).cells().map(Board::from).filter_map(|spot| {
            let rest = reachable - spot;
            let keeps_needed = |&side: &_| {
                let touched = Board::from(side).flood(rest).neighbours() - spot;
                needed
                    .iter()
                    .chain([&self.unseen()])
                    .all(|cells| cells.meets(touched) || !cells.meets(reachable.neighbours()))
            };
            self.route_from(
                (spot.neighbours() & rest).cells().filter(keeps_needed).collect(),
                spot,
                Action::Drop,
            )
        });
        drops.min_by_key(|advice| advice.distance)
    }
}
