//! The latest named architecture whose instructions this processor has.

#[cfg(target_arch = "x86_64")]
pub(crate) fn architecture() -> &'static str {
    macro_rules! has {
        ($($feature:tt)+) => { $(is_x86_feature_detected!($feature))&&+ };
    }
    // The levels of the x86-64 psABI.
    let levels = [
        ("x86-64-v2", has!("cmpxchg16b" "popcnt" "sse3" "sse4.1" "sse4.2" "ssse3")),
        ("x86-64-v3", has!("avx" "avx2" "bmi1" "bmi2" "f16c" "fma" "lzcnt" "movbe" "xsave")),
        ("x86-64-v4", has!("avx512f" "avx512bw" "avx512cd" "avx512dq" "avx512vl")),
    ];
    levels.into_iter().take_while(|level| level.1).last().map_or("x86-64", |level| level.0)
}

#[cfg(not(target_arch = "x86_64"))]
pub(crate) fn architecture() -> &'static str {
    std::env::consts::ARCH
}
