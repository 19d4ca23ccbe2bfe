//! Pictures of an episode, as an animated GIF: the grid, the agent's view, the mission, and a table.

mod canvas;
mod tiles;

use canvas::{CHARACTER, Canvas, Ink, PALETTE};
use gif::{Encoder, EncodingError, Repeat};

use crate::cell::Cell;
use crate::geometry::{Heading, Pos, at};
use crate::{GridEnv, view};

const MARGIN: i32 = 12;
/// The pixels across the grid's panel, and across a cell of the view.
const GRID: i32 = 400;
const VIEW_TILE: i32 = 26;
const PANEL_COLUMNS: usize = 54;
/// Enough for the longest mission.
const MISSION_LINES: i32 = 3;
/// In hundredths of a second.
const STEP_DELAY: u16 = 35;
const END_DELAY: u16 = 200;

/// One line of the table.
pub struct Row {
    pub name: String,
    pub label: String,
    pub prediction: String,
    /// Whether the prediction names the label's class, where both are classes.
    pub agrees: Option<bool>,
}

pub struct Film {
    encoder: Encoder<Vec<u8>>,
    shown: Canvas,
}

impl Film {
    /// A film with room for this many rows in its table.
    pub fn new(rows: usize) -> Result<Self, EncodingError> {
        let panel = view::SIDE as i32 * VIEW_TILE + (rows as i32 + 2) * CHARACTER.y;
        let width = 3 * MARGIN + GRID + PANEL_COLUMNS as i32 * CHARACTER.x;
        let size = at(width, 3 * MARGIN + MISSION_LINES * CHARACTER.y + GRID.max(panel));
        let mut encoder = Encoder::new(Vec::new(), size.x as u16, size.y as u16, PALETTE)?;
        encoder.set_repeat(Repeat::Infinite)?;
        Ok(Self { encoder, shown: Canvas::new(size, Ink::Unused) })
    }

    /// Adds a picture of `env`, with some short lines beside its view. An episode's `last` is held longer.
    pub fn add(
        &mut self,
        env: &GridEnv,
        status: &[String],
        rows: &[Row],
        last: bool,
    ) -> Result<(), EncodingError> {
        let mut canvas = Canvas::new(self.shown.size, Ink::Page);
        let mission =
            textwrap::fill(&env.mission_text(), ((canvas.size.x - 2 * MARGIN) / CHARACTER.x) as usize);
        canvas.text(at(MARGIN, MARGIN), &mission, Ink::Text);
        let top = 2 * MARGIN + MISSION_LINES * CHARACTER.y;
        let panel = at(2 * MARGIN + GRID, top);
        let view_size = view::SIDE as i32 * VIEW_TILE;
        draw_grid(&mut canvas, at(MARGIN, top), env);
        draw_view(&mut canvas, panel, env);
        canvas.text(panel + at(view_size + MARGIN, 0), &status.join("\n"), Ink::Text);
        draw_table(&mut canvas, panel + at(0, view_size + CHARACTER.y), rows);
        let frame = gif::Frame {
            delay: if last { END_DELAY } else { STEP_DELAY },
            ..canvas.changes_from(&self.shown)
        };
        self.shown = canvas;
        self.encoder.write_frame(&frame)
    }

    /// The bytes of the GIF.
    pub fn finish(self) -> Result<Vec<u8>, EncodingError> {
        self.encoder.into_inner()
    }
}

fn draw_grid(canvas: &mut Canvas, corner: Pos, env: &GridEnv) {
    let world = &env.world;
    let size = env.world.size;
    let side = GRID / size.x.max(size.y);
    for pos in (0..size.y).flat_map(|y| (0..size.x).map(move |x| at(x, y))) {
        tiles::cell(canvas, corner + pos * side, side, world.cell(pos), env.view.index_of(pos).is_some());
    }
    tiles::agent(canvas, corner + world.agent.pos * side, side, world.agent.heading, world.carried_cell());
}

fn draw_view(canvas: &mut Canvas, corner: Pos, env: &GridEnv) {
    let place =
        |index: usize| corner + at((index / view::SIDE) as i32, (index % view::SIDE) as i32) * VIEW_TILE;
    for (index, &code) in env.view.cells.iter().enumerate() {
        tiles::cell(
            canvas,
            place(index),
            VIEW_TILE,
            if index == view::AGENT { Cell::EMPTY } else { Cell(code) },
            true,
        );
    }
    tiles::agent(canvas, place(view::AGENT), VIEW_TILE, Heading::North, env.world.carried_cell());
}

fn draw_table(canvas: &mut Canvas, corner: Pos, rows: &[Row]) {
    let line = |name: &str, label: &str, prediction: &str| format!("{name:<22.21}{label:<13.12}{prediction}");
    if !rows.is_empty() {
        let has_heads = rows.iter().any(|row| !row.prediction.is_empty());
        canvas.text(corner, &line("", "label", if has_heads { "prediction" } else { "" }), Ink::Faint);
    }
    for (index, row) in (1..).zip(rows) {
        let ink = row.agrees.map_or(Ink::Text, |agrees| if agrees { Ink::Right } else { Ink::Wrong });
        canvas.text(corner + at(0, index * CHARACTER.y), &line(&row.name, &row.label, ""), Ink::Text);
        canvas.text(corner + at(0, index * CHARACTER.y), &line("", "", &row.prediction), ink);
    }
}
