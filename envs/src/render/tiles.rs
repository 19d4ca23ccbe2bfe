//! How each thing looks. Shapes are given in sixteenths of a tile.

use embedded_graphics::prelude::{Point, Size};
use embedded_graphics::primitives::{Circle, Rectangle, Triangle};

use super::canvas::{Canvas, Ink};
use crate::cell::{Cell, State, Thing};
use crate::geometry::{Heading, Pos, at};

struct Tile<'a> {
    canvas: &'a mut Canvas,
    corner: Pos,
    side: i32,
}

impl Tile<'_> {
    fn point(&self, pos: Pos) -> Point {
        Point::new(self.corner.x + pos.x * self.side / 16, self.corner.y + pos.y * self.side / 16)
    }

    fn rectangle(&mut self, [left, top, right, bottom]: [i32; 4], ink: Ink) {
        let from = self.point(at(left, top));
        let to = self.point(at(right, bottom));
        self.canvas
            .shape(Rectangle::new(from, Size::new((to.x - from.x) as u32, (to.y - from.y) as u32)), ink);
    }

    fn circle(&mut self, centre: Pos, diameter: i32, ink: Ink) {
        self.canvas.shape(Circle::with_center(self.point(centre), (diameter * self.side / 16) as u32), ink);
    }

    fn thing(&mut self, cell: Cell, floor: Ink) {
        let ink =
            [Ink::Red, Ink::Green, Ink::Blue, Ink::Purple, Ink::Yellow, Ink::Grey][cell.color() as usize];
        match (cell.thing(), cell.state()) {
            (Thing::Ball, _) => self.circle(at(8, 8), 10, ink),
            (Thing::Key, _) => {
                [[7, 7, 9, 14], [9, 10, 11, 11], [9, 12, 12, 14]]
                    .into_iter()
                    .for_each(|part| self.rectangle(part, ink));
                self.circle(at(8, 5), 7, ink);
                self.circle(at(8, 5), 3, floor);
            }
            (Thing::Box, _) => {
                self.rectangle([3, 3, 14, 14], ink);
                [[4, 4, 13, 6], [4, 7, 13, 13]].into_iter().for_each(|part| self.rectangle(part, floor));
            }
            (Thing::Door, State::Open) => self.rectangle([13, 0, 16, 16], ink),
            (Thing::Door, State::Closed) => {
                self.rectangle([0, 0, 16, 16], ink);
                self.rectangle([2, 2, 14, 14], floor);
                self.circle(at(11, 8), 3, ink);
            }
            (Thing::Door, State::Locked) => {
                self.rectangle([0, 0, 16, 16], ink);
                self.circle(at(8, 6), 5, Ink::Floor);
                self.rectangle([7, 6, 9, 12], Ink::Floor);
            }
            (Thing::Goal | Thing::Floor, _) => self.rectangle([0, 0, 16, 16], ink),
            (Thing::Lava, _) => {
                self.rectangle([0, 0, 16, 16], Ink::Lava);
                [[2, 4, 8, 5], [7, 8, 14, 9], [3, 12, 10, 13]]
                    .into_iter()
                    .for_each(|wave| self.rectangle(wave, Ink::Yellow));
            }
            (Thing::Unseen | Thing::Empty | Thing::Wall, _) => {}
        }
    }
}

/// A cell that is `lit` is in the agent's view.
pub fn cell(canvas: &mut Canvas, corner: Pos, side: i32, cell: Cell, lit: bool) {
    let floor = match (cell.thing(), lit) {
        (Thing::Wall, true) => Ink::LitWall,
        (Thing::Wall, false) => Ink::Wall,
        (Thing::Unseen, _) | (_, false) => Ink::Floor,
        (_, true) => Ink::LitFloor,
    };
    Tile { canvas, corner, side }.rectangle([0, 0, 16, 16], Ink::Line);
    Tile { canvas, corner: corner + at(1, 1), side: side - 1 }.rectangle([0, 0, 16, 16], floor);
    Tile { canvas, corner, side }.thing(cell, floor);
}

/// An arrow, with what it carries drawn small in a corner.
pub fn agent(canvas: &mut Canvas, corner: Pos, side: i32, heading: Heading, carried: Cell) {
    let tile = Tile { canvas, corner, side };
    let forward = heading.offset();
    let right = heading.right().offset();
    let [tip, one, other] = [forward * 6, right * 5 - forward * 5, right * -5 - forward * 5]
        .map(|pos| tile.point(at(8, 8) + pos));
    tile.canvas.shape(Triangle::new(tip, one, other), Ink::Text);
    if carried != Cell::EMPTY {
        let mut badge = Tile { corner: corner + at(1, 1) * (side * 3 / 8), side: side * 5 / 8, ..tile };
        badge.circle(at(8, 8), 16, Ink::Floor);
        badge.thing(carried, Ink::Floor);
    }
}
