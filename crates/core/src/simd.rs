use std::sync::LazyLock;

use fearless_simd::Level;

/// The best vector instructions that this CPU has. The variable `AUXRL_NO_AVX512` holds them to AVX2.
pub static SIMD: LazyLock<Level> = LazyLock::new(|| {
    #[cfg(target_arch = "x86_64")]
    if let (Some(_), Some(avx2)) = (std::env::var_os("AUXRL_NO_AVX512"), Level::new().as_avx2()) {
        return Level::Avx2(avx2);
    }
    Level::new()
});
