//! Observations of several parts, in any units.

use std::ops::Range;

/// An observation's numbers are its measures, its flags and its images of floats. Its bytes are its other images and
/// its words.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MixedSpace {
    /// Numbers in any units.
    pub measures: usize,
    /// Numbers that are 0 or 1.
    pub flags: usize,
    pub images: [Option<ImageSpace>; Self::MAX_IMAGES],
    /// The bytes for words, which [`spell`] gives. Those left over are 0.
    pub letters: usize,
}

/// Pixels by row, by column and then by channel, in any units.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageSpace {
    pub shape: [u16; 3],
    pub in_bytes: bool,
    /// Whether each channel is standardised. Otherwise bytes are divided by 255, and floats are left as they are.
    pub is_standardized: bool,
}

impl ImageSpace {
    pub fn size(&self) -> usize {
        self.shape.iter().map(|&side| usize::from(side)).product()
    }
}

impl MixedSpace {
    pub const MAX_IMAGES: usize = 8;

    /// Each image, with its place among the bytes or the numbers.
    pub fn placed_images(&self) -> impl Iterator<Item = (ImageSpace, Range<usize>)> + use<> {
        self.images.into_iter().flatten().scan([self.measures + self.flags, 0], |ends, image| {
            let end = &mut ends[usize::from(image.in_bytes)];
            *end += image.size();
            Some((image, *end - image.size()..*end))
        })
    }

    /// How many numbers and how many bytes an observation has.
    pub fn widths(&self) -> (usize, usize) {
        let pixels = |in_bytes: bool| -> usize {
            self.images
                .iter()
                .flatten()
                .filter(|image| image.in_bytes == in_bytes)
                .map(ImageSpace::size)
                .sum()
        };
        (self.measures + self.flags + pixels(false), pixels(true) + self.letters)
    }
}

/// A text's words and marks, without its spaces. It is for the caller to fold letter case.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    let pieces = text.split_inclusive(|letter: char| !letter.is_alphanumeric());
    let parts = pieces.flat_map(|piece| {
        <[&str; 2]>::from(
            piece.split_at(piece.trim_end_matches(|letter: char| !letter.is_alphanumeric()).len()),
        )
    });
    parts.filter(|part| !part.trim().is_empty())
}

/// A few of the symbols in `alphabet`, which stand for a word. They come from its hash, so that no vocabulary has to
/// be agreed on or stored. Trained weights depend on them.
pub fn spell<const N: usize>(word: &str, alphabet: std::ops::RangeInclusive<u8>) -> [u8; N] {
    use rand::Rng;

    let mut stream = crate::seeds::stream(0, word, &[]);
    let size = alphabet.len() as u64;
    std::array::from_fn(|_| alphabet.start() + (stream.next_u64() % size) as u8)
}

#[test]
fn parts_lie_one_after_another() {
    let mut space = MixedSpace { measures: 2, flags: 3, letters: 4, ..MixedSpace::default() };
    for (slot, in_bytes) in space.images.iter_mut().zip([true, false, true]) {
        *slot = Some(ImageSpace { shape: [2, 5, 1], in_bytes, is_standardized: true });
    }
    assert_eq!(space.placed_images().map(|(_, place)| place).collect::<Vec<_>>(), [0..10, 5..15, 10..20]);
    assert_eq!(space.widths(), (15, 24));
}

#[test]
fn text_is_cut_at_spaces_and_marks() {
    assert_eq!(
        words(" go  left,then\r\nöffne 2!").collect::<Vec<_>>(),
        ["go", "left", ",", "then", "öffne", "2", "!"]
    );
}
