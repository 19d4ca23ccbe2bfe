//! The fused operations that embed a symbolic view in the light of its mission.
//!
//! A batch holds few distinct pairs of a mission and a cell code, and each pair is embedded once. The linear
//! layer over the embedded cells is then a sparse sum. A view is a few rectangles of backdrop, so its second
//! difference is zero but at their corners; against a summed-area table of the weights, those corners give
//! the whole backdrop's share. Each thing on the backdrop adds one more term. That is about ten terms for
//! the 49 cells of a BabyAI view.

mod index;
mod layer;
mod modulate;
mod slots;
mod sums;

pub use index::index;

/// The numbers that embed a cell before the mission modulates it.
pub const PART_WIDTH: usize = 32;
/// The numbers that stand for a cell in the view.
pub const CELL_WIDTH: usize = 8;

#[cfg(test)]
mod tests {
    use auxrl_core::SymbolicSpace;
    use proptest::prelude::*;

    use super::*;
    use crate::Precision;
    use crate::fused::testing::{assert_matches_plain, assert_precisions_match_plain, seeded};

    /// Codes above 2 lie on code 1.
    static BACKDROPS: [u8; 256] = {
        let mut table = [1; 256];
        table[0] = 0;
        table[2] = 2;
        table
    };

    proptest! {
        #![proptest_config(seeded(24))]
        #[test]
        fn the_operations_match_their_definitions(
            (shape, width) in ([1..11_usize, 1..11_usize], 1..70_usize),
            codes in prop::collection::vec(prop_oneof![6 => Just(1_u8), 1 => 0..12_u8], 400),
        ) {
            let space = SymbolicSpace { shape, parts: [3, 2, 2], vocabulary: 3, max_words: 1, openers: &[], backdrops: &BACKDROPS };
            let views = codes.chunks(space.cells()).zip(&[[1], [1], [2], [1]]).map(|(cells, mission)| [cells, mission].concat());
            let views: Vec<Vec<u8>> = views.collect();
            let views: Vec<&[u8]> = views.iter().map(Vec::as_slice).collect();
            let index = |precision| index(&views, space, 3.0, precision);
            let (missions, modulate, _) = index(Precision::F32);
            prop_assert_eq!(missions, [[1], [2]]);
            assert_matches_plain(|| index(Precision::F32).1, [[7, PART_WIDTH], [2, 2 * PART_WIDTH]], 2);
            let shapes = [[modulate.pairs.len(), CELL_WIDTH], [space.cells() * CELL_WIDTH, width], [1, width]];
            assert_precisions_match_plain(|precision| index(precision).2, shapes, 3);
        }
    }
}
