//! Finds the missions of a batch, its pairs, and the terms of each view's sum.

use auxrl_core::{SymbolicSpace, bits};
use fearless_simd::u8x64;

use super::layer::ViewLayer;
use super::modulate::{Modulate, Pair};
use super::sums::{NO_PAIR, Term, Terms};
use crate::Precision;
use crate::ops::distinct::distinct;
use crate::simd::*;

/// Each of `views` is its cells and then its mission's words.
pub fn index<'a>(
    views: &[&'a [u8]],
    space: SymbolicSpace,
    object_gain: f32,
    precision: Precision,
) -> (Vec<&'a [u8]>, Modulate, ViewLayer) {
    let cells = space.cells();
    // Frames that follow each other mostly share their mission, and comparing is quicker than hashing.
    let runs: Vec<&[&[u8]]> = views.chunk_by(|view, next| view[cells..] == next[cells..]).collect();
    let (missions, places) = distinct(runs.iter().map(|run| &run[0][cells..]));
    let mut batch = Views {
        codes: Vec::with_capacity(views.len() * cells + 128),
        missions: Vec::with_capacity(views.len()),
    };
    for (run, place) in runs.iter().zip(places) {
        batch.missions.extend(std::iter::repeat_n(place, run.len()));
        run.iter().for_each(|view| batch.codes.extend_from_slice(&view[..cells]));
    }
    // The last view is read in whole vectors.
    batch.codes.resize((batch.codes.len() + 64).next_multiple_of(64), 0);
    let (pairs, terms) = find_terms(&batch, space);
    let layer = ViewLayer::new(space.shape, precision, terms, pairs.clone(), batch);
    (missions, Modulate::new(pairs, space, object_gain), layer)
}

/// The views, one after another, and the number of each one's mission.
pub struct Views {
    pub codes: Vec<u8>,
    pub missions: Vec<u32>,
}

/// Numbers pairs from 1, as they are met.
struct Pairs {
    /// Longer than `count`, so that a pair can be written before it is known to be new.
    all: Vec<Pair>,
    count: u32,
    /// The latest pair of each code.
    latest: [u32; 256],
    /// How many pairs belong to missions before the current one.
    earlier: u32,
    mission: u32,
}

impl Pairs {
    /// Whether a pair is new cannot be predicted, so nothing here branches on it.
    #[inline(always)]
    fn of(&mut self, code: u8) -> u32 {
        let latest = &mut self.latest[usize::from(code)];
        let is_new = *latest <= self.earlier;
        self.all[self.count as usize] = Pair { mission: self.mission, code };
        self.count += u32::from(is_new);
        *latest = std::hint::select_unpredictable(is_new, self.count, *latest);
        *latest
    }
}

vectorized! {
    fn find_terms<simd>(batch: &Views, space: SymbolicSpace) -> (Vec<Pair>, Terms) {
        let cells = space.cells();
        let side = space.shape[1];
        let rows = batch.missions.len();
        // After padding of a line and a cell.
        let mut backdrop = vec![0; side + 1 + batch.codes.len()];
        find_backdrops(simd, space.backdrops, &batch.codes, &mut backdrop[side + 1..]);
        let mut neighbours = vec![[0_u64; 2]; cells.div_ceil(64)];
        for (cell, place) in (0..side).cycle().take(cells).enumerate() {
            neighbours[cell / 64][0] |= u64::from(cell >= side) << (cell % 64);
            neighbours[cell / 64][1] |= u64::from(place > 0) << (cell % 64);
        }
        let mut pairs = Pairs { all: Vec::new(), count: 0, latest: [NO_PAIR; 256], earlier: 0, mission: 0 };
        let mut terms = Vec::with_capacity(16 * rows);
        let mut by_mission: Vec<u64> = batch.missions.iter().zip(0..).map(|(&mission, row)| u64::from(mission) << 32 | row).collect();
        by_mission.sort_unstable();
        for (mission, row) in by_mission.into_iter().map(|both| ((both >> 32) as u32, both as u32 as usize)) {
            if mission != pairs.mission {
                pairs.earlier = pairs.count;
                pairs.mission = mission;
            }
            if pairs.all.len() <= pairs.count as usize + 2 * cells {
                pairs.all.resize(2 * pairs.all.len() + 2 * cells + rows, Pair::default());
            }
            for (chunk, &[has_left, has_above]) in neighbours.iter().enumerate() {
                let first = row * cells + 64 * chunk;
                let row = row as u32;
                let codes = &batch.codes[first..][..64];
                let backdrop = &backdrop[first..][..side + 65];
                let [corners, things] = compare(simd, codes, backdrop, [has_left, has_above]);
                // The first cell has no neighbour to cancel against.
                for bit in bits(corners | u64::from(chunk == 0)) {
                    let here = pairs.of(backdrop[side + 1 + bit]);
                    // A backdrop is first met at a corner, so those of the neighbours have their pairs.
                    let pair = |exists: u64, offset: usize| {
                        pairs.latest[usize::from(backdrop[offset + bit])] * (exists >> bit & 1) as u32
                    };
                    let added = [here, pair(has_left & has_above, 0)];
                    let taken = [pair(has_left, 1), pair(has_above, side)];
                    terms.push(Term { row, slot: 2 * (64 * chunk + bit) as u32, added, taken });
                }
                for bit in bits(things & (has_left | has_above | u64::from(chunk == 0))) {
                    let under = pairs.latest[usize::from(backdrop[side + 1 + bit])];
                    let added = [pairs.of(codes[bit]), NO_PAIR];
                    let taken = [under, NO_PAIR];
                    terms.push(Term { row, slot: 2 * (64 * chunk + bit) as u32 + 1, added, taken });
                }
            }
        }
        pairs.all.truncate(pairs.count as usize);
        (pairs.all, Terms::by_slot(&terms, 2 * cells))
    }
}

#[inline(always)]
fn find_backdrops<S: Simd>(simd: S, table: &[u8; 256], codes: &[u8], backdrops: &mut [u8]) {
    let table = table.as_chunks().0;
    let first = u8x64::load_array_ref(simd, &table[0]);
    let second = u8x64::load_array_ref(simd, &table[1]);
    let third = u8x64::load_array_ref(simd, &table[2]);
    let fourth = u8x64::load_array_ref(simd, &table[3]);
    for (codes, backdrops) in codes.as_chunks().0.iter().zip(backdrops.as_chunks_mut().0) {
        let codes = u8x64::load_array_ref(simd, codes);
        let low = first.concat_swizzle_dyn(second, codes & 127);
        let high = third.concat_swizzle_dyn(fourth, codes & 127);
        codes.simd_lt(128).select(low, high).store_array(backdrops);
    }
}

/// Finds the corners of the backdrop, and the things on it, among 64 cells. The masks are of the cells with one
/// in the line before, and of those with one before them in their line.
#[inline(always)]
fn compare<S: Simd>(simd: S, codes: &[u8], backdrop: &[u8], [has_left, has_above]: [u64; 2]) -> [u64; 2] {
    let side = backdrop.len() - 65;
    let diagonal = u8x64::from_slice(simd, &backdrop[..64]);
    let left = u8x64::from_slice(simd, &backdrop[1..65]);
    let above = u8x64::from_slice(simd, &backdrop[side..][..64]);
    let here = u8x64::from_slice(simd, &backdrop[side + 1..]);
    // The four cancel where they form two equal pairs, either way round. Absent cells equal each other.
    let across =
        has_left & here.simd_eq(left).to_bitmask() & (!has_above | above.simd_eq(diagonal).to_bitmask());
    let along =
        has_above & here.simd_eq(above).to_bitmask() & (!has_left | left.simd_eq(diagonal).to_bitmask());
    [(has_left | has_above) & !(across | along), !here.simd_eq(u8x64::from_slice(simd, codes)).to_bitmask()]
}
