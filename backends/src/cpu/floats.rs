//! The floating-point environment of the thread that runs a kernel.

/// Runs `kernel` with rounding to nearest, denormals kept and no traps, and sets those again
/// afterwards. A thread inherits its parent's settings, and a kernel or a library may change them.
pub fn with_strict_floats<T>(kernel: impl FnOnce() -> T) -> T {
    reset();
    #[cfg(test)]
    super::tests::apply_stuck_bits();
    let result = kernel();
    reset();
    result
}

#[cfg(target_arch = "x86_64")]
fn reset() {
    const DEFAULT_MXCSR: u32 = 0x1f80;
    // SAFETY: this sets the environment that Rust code assumes.
    unsafe { std::arch::asm!("ldmxcsr [{}]", in(reg) &DEFAULT_MXCSR, options(nostack)) };
}

#[cfg(target_arch = "aarch64")]
fn reset() {
    // SAFETY: this sets the environment that Rust code assumes.
    unsafe { std::arch::asm!("msr fpcr, xzr", options(nostack)) };
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
compile_error!("Tercet's CPU lanes support x86-64 and aarch64");
