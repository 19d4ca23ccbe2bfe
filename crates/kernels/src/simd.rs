//! Chooses vector instructions at run time, and walks rows of any length with them.

use auxrl_core::SIMD;
use fearless_simd::Level;
pub use fearless_simd::Simd;
pub use fearless_simd::prelude::*;

pub type Vector<S> = <S as Simd>::f32s;
/// The most floats in any vector.
pub const MAX_LANES: usize = 16;

#[inline]
pub fn level() -> Level {
    #[cfg(test)]
    if let Some(level) = testing::FORCED.get() {
        return level;
    }
    *SIMD
}

/// Compiles a function once for each instruction set, and picks the best at run time. The name in angle
/// brackets is that set's token.
macro_rules! vectorized {
    ($(#[$meta:meta])* $vis:vis fn $name:ident<$simd:ident>($($arg:ident: $type:ty),* $(,)?) $(-> $result:ty)? $body:block) => {
        $(#[$meta])*
        $vis fn $name($($arg: $type),*) $(-> $result)? {
            #[inline(always)]
            fn kernel<S: $crate::simd::Simd>($simd: S, $($arg: $type),*) $(-> $result)? $body
            fearless_simd::dispatch!($crate::simd::level(), simd => kernel(simd, $($arg),*))
        }
    };
}
pub(crate) use vectorized;

/// Runs a block for each vector's worth of a row. The last, short one gets a copy of the block to itself.
macro_rules! for_lanes {
    ($simd:expr, $length:expr, |$at:ident| $body:block) => {{
        let length = $length;
        let full = $crate::simd::lanes($simd);
        for vector in 0..length / full {
            let $at = $crate::simd::Lanes { simd: $simd, start: vector * full, count: full };
            $body
        }
        if length % full > 0 {
            let $at =
                $crate::simd::Lanes { simd: $simd, start: length - length % full, count: length % full };
            $body
        }
    }};
}
pub(crate) use for_lanes;

#[inline(always)]
pub fn lanes<S: Simd>(_: S) -> usize {
    S::f32s::LEN
}

#[inline(always)]
pub fn splat<S: Simd>(simd: S, value: f32) -> Vector<S> {
    S::f32s::splat(simd, value)
}

/// A stretch of a row that one vector holds.
#[derive(Clone, Copy)]
pub struct Lanes<S> {
    pub simd: S,
    pub start: usize,
    pub count: usize,
}

impl<S: Simd> Lanes<S> {
    /// Lanes past the stretch are 0.
    #[inline(always)]
    pub fn load(self, row: &[f32]) -> Vector<S> {
        load(self.simd, &row[self.start..self.start + self.count])
    }

    #[inline(always)]
    pub fn store(self, row: &mut [f32], value: Vector<S>) {
        store::<S>(&mut row[self.start..self.start + self.count], value);
    }

    #[inline(always)]
    pub fn add_to(self, row: &mut [f32], value: Vector<S>) {
        self.store(row, self.load(row) + value);
    }

    /// The same stretch, further along the row.
    #[inline(always)]
    pub fn after(self, offset: usize) -> Self {
        Self { start: self.start + offset, ..self }
    }

    /// `value`, with 0 in the lanes past the stretch.
    #[inline(always)]
    pub fn clip(self, value: Vector<S>) -> Vector<S> {
        if self.count == S::f32s::LEN { value } else { load(self.simd, &value.as_slice()[..self.count]) }
    }
}

/// The first floats of `values`, and 0 where those run out.
#[inline(always)]
pub fn load<S: Simd>(simd: S, values: &[f32]) -> Vector<S> {
    if let Some(full) = values.get(..S::f32s::LEN) {
        return S::f32s::from_slice(simd, full);
    }
    let mut padded = [0.0; MAX_LANES];
    copy_short(&mut padded, values, values.len());
    S::f32s::from_slice(simd, &padded[..S::f32s::LEN])
}

/// Writes as many lanes as there is room for.
#[inline(always)]
pub fn store<S: Simd>(values: &mut [f32], vector: Vector<S>) {
    match values.get_mut(..S::f32s::LEN) {
        Some(full) => vector.store_slice(full),
        None => copy_short(values, vector.as_slice(), values.len()),
    }
}

/// Copies fewer than [`MAX_LANES`] floats, in pieces of fixed sizes that need no call to `memcpy`.
#[inline(always)]
fn copy_short(to: &mut [f32], from: &[f32], count: usize) {
    #[inline(always)]
    fn piece<const SIZE: usize>(to: &mut [f32], from: &[f32], count: usize) {
        if count & SIZE != 0 {
            let start = count & !(2 * SIZE - 1);
            to[start..start + SIZE].copy_from_slice(&from[start..start + SIZE]);
        }
    }
    piece::<8>(to, from, count);
    piece::<4>(to, from, count);
    piece::<2>(to, from, count);
    piece::<1>(to, from, count);
}

/// Transposes the square that the first vectors form.
#[inline(always)]
pub fn transpose<S: Simd>(square: &mut [Vector<S>; MAX_LANES]) {
    let half = S::f32s::LEN / 2;
    for _ in 0..S::f32s::LEN.ilog2() {
        let before = *square;
        for row in 0..half {
            (square[2 * row], square[2 * row + 1]) = before[row].interleave(before[row + half]);
        }
    }
}

#[cfg(test)]
pub mod testing {
    use std::cell::Cell;

    use super::*;

    thread_local! {
        pub(super) static FORCED: Cell<Option<Level>> = const { Cell::new(None) };
    }

    /// Runs `test` on the best instruction set here, and on the narrower ones.
    pub fn on_every_level(mut test: impl FnMut()) {
        let mut levels = vec![Level::baseline()];
        #[cfg(target_arch = "x86_64")]
        levels.extend(SIMD.as_avx2().map(Level::Avx2));
        for level in levels.into_iter().map(Some).chain([None]) {
            FORCED.set(level);
            test();
        }
    }
}
