use crate::simd::*;

/// Writes what other threads will read: weights and their gradients.
///
/// Where cores share no cache, overwriting a line that another has read costs a hundred cycles, and writing past
/// the caches costs ten. So that is done while threads do share the work, and for whole lines only.
pub struct Publisher {
    past_caches: bool,
}

impl Publisher {
    /// `stride` is that of the rows that will be written, in floats.
    ///
    /// # Safety
    ///
    /// Non-temporal stores are ordered only by the fence in `drop`. So the publisher must be dropped on the thread that
    /// stored through it, before anything reads or writes that memory in another way.
    #[inline(always)]
    pub unsafe fn new(out: &[f32], stride: usize) -> Self {
        let has_whole_lines = out.as_ptr().addr().is_multiple_of(64) && stride.is_multiple_of(MAX_LANES);
        Self { past_caches: cfg!(target_arch = "x86_64") && has_whole_lines && crate::parallel::is_shared() }
    }

    /// One that writes as usual.
    pub const NONE: Self = Self { past_caches: false };

    #[inline(always)]
    pub fn is_past_caches(&self) -> bool {
        self.past_caches
    }

    #[inline(always)]
    pub fn store<S: Simd>(&self, values: &mut [f32], vector: Vector<S>) {
        #[cfg(target_arch = "x86_64")]
        if self.past_caches
            && values.len() >= S::f32s::LEN
            && values.as_ptr().addr().is_multiple_of(S::f32s::LEN * size_of::<f32>())
        {
            use std::arch::x86_64::{_mm_stream_ps, _mm256_stream_ps, _mm512_stream_ps};
            use std::mem::transmute_copy;
            // SAFETY: there is aligned room, a vector's width proves its instruction, and the caller of `new` answers for the fence.
            return unsafe {
                match S::f32s::LEN {
                    16 => _mm512_stream_ps(values.as_mut_ptr(), transmute_copy(&vector)),
                    8 => _mm256_stream_ps(values.as_mut_ptr(), transmute_copy(&vector)),
                    _ => _mm_stream_ps(values.as_mut_ptr(), transmute_copy(&vector)),
                }
            };
        }
        store::<S>(values, vector);
    }
}

impl Drop for Publisher {
    #[inline(always)]
    fn drop(&mut self) {
        #[cfg(target_arch = "x86_64")]
        if self.past_caches {
            // SAFETY: every x86-64 CPU has the instruction.
            unsafe { std::arch::x86_64::_mm_sfence() };
        }
    }
}
