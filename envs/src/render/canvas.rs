//! A picture in a fixed palette, which a GIF takes as it is.

use std::convert::Infallible;

use embedded_graphics::mono_font::MonoTextStyle;
use embedded_graphics::mono_font::ascii::FONT_9X18;
use embedded_graphics::prelude::*;
use embedded_graphics::primitives::{PrimitiveStyle, Rectangle, StyledDrawable};
use embedded_graphics::text::{Baseline, Text};

use crate::geometry::{Pos, at};

/// The size of a character.
pub const CHARACTER: Pos = at(FONT_9X18.character_size.width as i32, FONT_9X18.character_size.height as i32);

macro_rules! palette {
    ($($ink:ident $red:literal $green:literal $blue:literal,)*) => {
        #[derive(Clone, Copy, PartialEq)]
        pub enum Ink { $($ink),* }
        pub const PALETTE: &[u8] = &[$($red, $green, $blue),*];
    };
}
palette! {
    Unused 255 0 255,
    Page 24 26 31,
    Text 232 234 238,
    Faint 140 146 158,
    Right 110 214 130,
    Wrong 255 150 90,
    Floor 8 8 10,
    LitFloor 52 56 66,
    Line 70 74 84,
    Wall 92 94 100,
    LitWall 128 131 139,
    Lava 255 122 20,
    Red 240 62 62,
    Green 58 200 84,
    Blue 66 120 255,
    Purple 164 88 236,
    Yellow 250 224 50,
    Grey 168 168 168,
}

impl PixelColor for Ink {
    type Raw = ();
}

pub struct Canvas {
    pub size: Pos,
    pixels: Vec<u8>,
}

impl Canvas {
    pub fn new(size: Pos, ink: Ink) -> Self {
        Self { size, pixels: vec![ink as u8; (size.x * size.y) as usize] }
    }

    pub fn shape(&mut self, shape: impl StyledDrawable<PrimitiveStyle<Ink>, Color = Ink>, ink: Ink) {
        let Ok(_) = shape.draw_styled(&PrimitiveStyle::with_fill(ink), self);
    }

    pub fn text(&mut self, corner: Pos, text: &str, ink: Ink) {
        let Ok(_) = Text::with_baseline(
            text,
            Point::new(corner.x, corner.y),
            MonoTextStyle::new(&FONT_9X18, ink),
            Baseline::Top,
        )
        .draw(self);
    }

    /// A frame that covers only the rectangle in which `before` differs, and is transparent where it does not.
    /// That keeps a long episode's file small and quick to make.
    pub fn changes_from(&self, before: &Self) -> gif::Frame<'static> {
        let width = self.size.x as usize;
        let rows = || self.pixels.chunks(width).zip(before.pixels.chunks(width));
        let mut top = None;
        let mut bottom = 0;
        let mut differences = vec![0; width];
        for (y, (now, before)) in rows().enumerate().filter(|(_, (now, before))| now != before) {
            top = top.or(Some(y));
            bottom = y;
            differences
                .iter_mut()
                .zip(now.iter().zip(before))
                .for_each(|(any, (now, before))| *any |= now ^ before);
        }
        let top = top.unwrap_or(0);
        let left = differences.iter().position(|&any| any != 0).unwrap_or(0);
        let right = differences.iter().rposition(|&any| any != 0).unwrap_or(0);
        let mut pixels = Vec::new();
        for (now, before) in rows().take(bottom + 1).skip(top) {
            let pairs = now[left..=right].iter().zip(&before[left..]);
            pixels.extend(pairs.map(|(&now, &before)| if now == before { Ink::Unused as u8 } else { now }));
        }
        let [width, height] = [right + 1 - left, bottom + 1 - top].map(|size| size as u16);
        let frame = gif::Frame::from_indexed_pixels(width, height, pixels, Some(Ink::Unused as u8));
        gif::Frame { left: left as u16, top: top as u16, ..frame }
    }
}

impl OriginDimensions for Canvas {
    fn size(&self) -> Size {
        Size::new(self.size.x as u32, self.size.y as u32)
    }
}

impl DrawTarget for Canvas {
    type Color = Ink;
    type Error = Infallible;

    fn draw_iter<I: IntoIterator<Item = Pixel<Ink>>>(&mut self, pixels: I) -> Result<(), Infallible> {
        let bounds = self.bounding_box();
        for Pixel(point, ink) in pixels.into_iter().filter(|pixel| bounds.contains(pixel.0)) {
            self.pixels[(point.y * self.size.x + point.x) as usize] = ink as u8;
        }
        Ok(())
    }

    fn fill_solid(&mut self, area: &Rectangle, ink: Ink) -> Result<(), Infallible> {
        let area = area.intersection(&self.bounding_box());
        for y in area.rows() {
            self.pixels[(y * self.size.x + area.top_left.x) as usize..][..area.size.width as usize]
                .fill(ink as u8);
        }
        Ok(())
    }
}
