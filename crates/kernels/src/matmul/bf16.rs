//! AVX-512's products of bfloat16 factors, at twice the rate of 32-bit ones.

use std::arch::x86_64::{__cpuid, __m512, __m512bh, _mm512_cvtne2ps_pbh, _mm512_dpbf16_ps};
use std::mem::transmute;
use std::sync::LazyLock;

use fearless_simd::{Avx512, Level};

use super::Arithmetic;
use crate::simd::*;

/// Proof that the CPU has the instructions.
#[derive(Clone, Copy)]
pub struct Pairs(Avx512);

impl Pairs {
    /// Intel's CPUs have the instruction too, but run it slower than their two 32-bit multipliers.
    pub fn where_faster(level: Level) -> Option<Self> {
        static IS_FASTER: LazyLock<bool> = LazyLock::new(|| {
            __cpuid(0).ebx.to_le_bytes() == *b"Auth" && is_x86_feature_detected!("avx512bf16")
        });
        level.as_avx512().filter(|_| *IS_FASTER).map(Self)
    }

    #[inline(always)]
    pub fn vectorize<R>(self, kernel: impl FnOnce() -> R) -> R {
        // All that the `Avx512` token stands for is enabled too, so that its operations inline.
        #[target_feature(enable = "adx,aes,avx512bitalg,avx512bw,avx512cd,avx512dq,avx512ifma,avx512vbmi")]
        #[target_feature(enable = "avx512vbmi2,avx512vl,avx512vnni,avx512vpopcntdq,bmi1,bmi2,cmpxchg16b,fma")]
        #[target_feature(enable = "fxsr,gfni,lzcnt,movbe,pclmulqdq,popcnt,rdrand,rdseed,sha,vaes,vpclmulqdq")]
        #[target_feature(enable = "xsave,xsavec,xsaveopt,xsaves,avx512bf16")]
        fn with_bf16<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        // SAFETY: `self` proves the features.
        unsafe { with_bf16(kernel) }
    }
}

impl Arithmetic<Avx512> for Pairs {
    const FACTORS: usize = 2;

    #[inline(always)]
    fn simd(self) -> Avx512 {
        self.0
    }

    #[inline(always)]
    fn accumulate(self, left: Vector<Avx512>, right: Vector<Avx512>, sum: Vector<Avx512>) -> Vector<Avx512> {
        // SAFETY: any 512 bits are 32 bfloat16s, and `self` proves the instruction.
        unsafe {
            let (left, right) =
                (transmute::<__m512, __m512bh>(left.into()), transmute::<__m512, __m512bh>(right.into()));
            _mm512_dpbf16_ps(sum.into(), left, right).simd_into(self.0)
        }
    }

    #[inline(always)]
    fn neighbours(self, values: &[f32]) -> Vector<Avx512> {
        let low = load(self.0, values);
        let high = load(self.0, values.get(16..).unwrap_or_default());
        // SAFETY: as above.
        unsafe {
            transmute::<__m512bh, __m512>(_mm512_cvtne2ps_pbh(high.into(), low.into())).simd_into(self.0)
        }
    }
}
