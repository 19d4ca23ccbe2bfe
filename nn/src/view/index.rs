//! Finds the missions of a batch, its pairs, and the terms of each view's sum.

use auxrl_core::{Observations, SymbolicSpace, bits};
use fearless_simd::{Simd, dispatch, prelude::*, u8x64};

use super::layer::{NO_PAIR, Term, ViewLayer};
use super::modulate::{Modulate, Pair};
use crate::math::LEVEL;

pub fn index(
    observations: &Observations,
    space: SymbolicSpace,
    object_gain: f32,
) -> (Vec<&[u8]>, Modulate, ViewLayer) {
    let (rows, cells, side) = (observations.rows(), space.cells(), space.shape[1]);
    let mut pairs = Pairs {
        space,
        object_gain,
        all: Vec::with_capacity(8 * rows),
        latest: [0; 256],
        earlier: 0,
        mission: 0,
    };
    let (mut missions, mut row_missions) = (Vec::new(), Vec::with_capacity(rows));
    let (mut all_cells, mut terms) = (Vec::with_capacity(rows * cells), Vec::with_capacity(16 * rows));
    let mut scan = Scan::new(space);
    for row in 0..rows {
        let (codes, mission) = observations.symbols(row);
        if missions.last() != Some(&mission) {
            (pairs.earlier, pairs.mission) = (pairs.all.len() as u32, missions.len() as u32);
            missions.push(mission);
        }
        row_missions.push(pairs.mission);
        all_cells.extend_from_slice(codes);
        scan.read(codes);
        for (chunk, &[corners, things]) in scan.found.iter().enumerate() {
            for bit in bits(corners) {
                let (cell, [has_left, has_above]) =
                    (64 * chunk + bit, scan.neighbours[chunk].map(|has| has >> bit & 1 == 1));
                let mut pair = |exists: bool, back: usize| {
                    if exists { pairs.of(scan.backdrop[side + 1 + cell - back]) } else { NO_PAIR }
                };
                let (added, taken) = (
                    [pair(true, 0), pair(has_left && has_above, side + 1)],
                    [pair(has_left, side), pair(has_above, 1)],
                );
                terms.push(Term { row: row as u32, slot: cell as u32, added, taken });
            }
            for cell in bits(things).map(|bit| 64 * chunk + bit) {
                let (thing, under) = (pairs.of(codes[cell]), pairs.of(scan.backdrop[side + 1 + cell]));
                terms.push(Term {
                    row: row as u32,
                    slot: (cells + cell) as u32,
                    added: [thing, NO_PAIR],
                    taken: [under, NO_PAIR],
                });
            }
        }
    }
    let layer = ViewLayer::new(space.shape, &terms, pairs.all.clone(), row_missions, all_cells);
    (missions, Modulate { pairs: pairs.all }, layer)
}

struct Pairs {
    space: SymbolicSpace,
    object_gain: f32,
    all: Vec<Pair>,
    /// One more than the latest pair of each code.
    latest: [u32; 256],
    /// How many pairs belong to missions before the current one.
    earlier: u32,
    mission: u32,
}

impl Pairs {
    #[inline]
    fn of(&mut self, code: u8) -> u32 {
        let latest = &mut self.latest[usize::from(code)];
        if *latest <= self.earlier {
            let parts = match latest.checked_sub(1) {
                Some(last) => self.all[last as usize].parts,
                None => {
                    let ([first, second, third], sizes) = (self.space.decode(code), self.space.parts);
                    [first, sizes[0] + second, sizes[0] + sizes[1] + third].map(|row| row as u16)
                }
            };
            let gain = if self.space.backdrops[usize::from(code)] == code { 1.0 } else { self.object_gain };
            self.all.push(Pair { mission: self.mission, code, gain, parts });
            *latest = self.all.len() as u32;
        }
        *latest - 1
    }
}

/// Compares a view with itself shifted, 64 cells at a time. Each mask has a bit for each of those.
struct Scan {
    space: SymbolicSpace,
    codes: Vec<u8>,
    /// The view's backdrop, after padding of a line and a cell.
    backdrop: Vec<u8>,
    /// The cells with one in the line before, and those with one before them in their line.
    neighbours: Vec<[u64; 2]>,
    /// The corners of the backdrop, and the things on it.
    found: Vec<[u64; 2]>,
}

impl Scan {
    fn new(space: SymbolicSpace) -> Self {
        let (chunks, side) = (space.cells().div_ceil(64), space.shape[1]);
        let mut neighbours = vec![[0; 2]; chunks];
        for cell in 0..space.cells() {
            neighbours[cell / 64][0] |= u64::from(cell >= side) << (cell % 64);
            neighbours[cell / 64][1] |= u64::from(cell % side > 0) << (cell % 64);
        }
        let (codes, backdrop) = (vec![0; 64 * chunks], vec![0; side + 1 + 64 * chunks]);
        Self { space, codes, backdrop, neighbours, found: vec![[0; 2]; chunks] }
    }

    fn read(&mut self, codes: &[u8]) {
        self.codes[..codes.len()].copy_from_slice(codes);
        for (backdrop, &code) in self.backdrop[self.space.shape[1] + 1..].iter_mut().zip(codes) {
            *backdrop = self.space.backdrops[usize::from(code)];
        }
        dispatch!(*LEVEL, simd => self.compare(simd));
        // The first cell has no neighbour to cancel against.
        self.found[0][0] |= 1;
    }

    #[inline(always)]
    fn compare<S: Simd>(&mut self, simd: S) {
        let side = self.space.shape[1];
        for (chunk, &[has_left, has_above]) in self.neighbours.iter().enumerate() {
            let backdrop = &self.backdrop[64 * chunk..];
            let (diagonal, left) =
                (u8x64::from_slice(simd, &backdrop[..64]), u8x64::from_slice(simd, &backdrop[1..65]));
            let (above, here) = (
                u8x64::from_slice(simd, &backdrop[side..][..64]),
                u8x64::from_slice(simd, &backdrop[side + 1..][..64]),
            );
            // The four cancel where they form two equal pairs, either way round. Absent cells equal each other.
            let across = has_left
                & here.simd_eq(left).to_bitmask()
                & (!has_above | above.simd_eq(diagonal).to_bitmask());
            let along = has_above
                & here.simd_eq(above).to_bitmask()
                & (!has_left | left.simd_eq(diagonal).to_bitmask());
            let things = !here.simd_eq(u8x64::from_slice(simd, &self.codes[64 * chunk..][..64])).to_bitmask();
            self.found[chunk] = [(has_left | has_above) & !(across | along), things];
        }
    }
}
