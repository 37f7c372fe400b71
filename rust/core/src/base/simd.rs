//! The instruction set in use, chosen once at run time.

use std::sync::LazyLock;

use fearless_simd::Level;

use super::{Result, require};

static LEVEL: LazyLock<Level> = LazyLock::new(|| capped(&requested()));

#[inline]
pub fn level() -> Level {
    *LEVEL
}

/// Evaluates an expression with the token of the level in use. Costs a predictable branch.
macro_rules! with_simd {
    ($simd:pat => $body:expr) => {
        fearless_simd::dispatch!($crate::base::simd::level(), $simd => $body)
    };
}
pub(crate) use with_simd;

/// A closure that is always inlined, and so compiled for the instruction set of its caller.
macro_rules! inlined {
    ($closure:expr) => {
        std::convert::identity(
            #[inline(always)]
            $closure,
        )
    };
}
pub(crate) use inlined;

/// A hint to bring an address into the cache.
#[inline(always)]
#[allow(unsafe_code, unused_variables)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, and it faults on no address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
}

/// The name of the level in use. Fails if `SHOAL_SIMD` names none.
pub fn name() -> Result<&'static str> {
    let cap = requested();
    require!(
        ["", "baseline", "avx2", "avx512"].contains(&cap.as_str()),
        "SHOAL_SIMD must be baseline, avx2 or avx512, not {cap:?}"
    );
    Ok(match level() {
        #[cfg(target_arch = "x86_64")]
        Level::Avx512(_) => "avx512",
        #[cfg(target_arch = "x86_64")]
        Level::Avx2(_) => "avx2",
        #[cfg(target_arch = "aarch64")]
        Level::Neon(_) => "neon",
        _ => "baseline",
    })
}

fn requested() -> String {
    std::env::var("SHOAL_SIMD").unwrap_or_default()
}

/// The best level that both the processor and `cap` allow.
fn capped(cap: &str) -> Level {
    let best = Level::new();
    match cap {
        "baseline" => Level::baseline(),
        #[cfg(target_arch = "x86_64")]
        "avx2" => best.as_avx2().map_or(best, Level::Avx2),
        _ => best,
    }
}
