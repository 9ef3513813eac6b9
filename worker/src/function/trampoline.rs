//! Calls a C function whose signature is known only at run time.
//!
//! On both supported processors, integers and pointers go in one set of registers and floats in
//! another, and the rest go on the stack in order, eight bytes each. A function ignores what it has
//! no parameter for, so one layout serves for every signature of such types.
//!
//! The assembly has no unwind table, on purpose. A C++ exception that reaches it finds no handler,
//! so the C++ runtime prints its text and ends the worker, and no Rust frame is ever unwound.

use std::ffi::{c_int, c_void};
use tercet_core::Failure;

/// The most parameters that a function can have.
pub const MOST_PARAMS: usize = 32;
const INTEGER_REGISTERS: usize = if cfg!(target_arch = "x86_64") { 6 } else { 8 };

/// The arguments of one call. The assembly below knows the offsets of the first three fields.
#[derive(Default)]
#[repr(C)]
pub(super) struct Frame {
    integers: [u64; 8],
    floats: [u64; 8],
    stack: [u64; MOST_PARAMS],
    /// How many of each of those are in use.
    counts: [usize; 3],
}

impl Frame {
    /// Adds the next argument. An integer must be extended to 64 bits as its type says.
    pub fn push(&mut self, bits: u64, is_float: bool) -> Result<(), Failure> {
        let [integers, floats, stacked] = &mut self.counts;
        let (slots, count) = match is_float {
            false if *integers < INTEGER_REGISTERS => (&mut self.integers[..], integers),
            true if *floats < self.floats.len() => (&mut self.floats[..], floats),
            _ => (&mut self.stack[..], stacked),
        };
        *slots.get_mut(*count).ok_or_else(|| Failure::invalid("it has too many parameters"))? =
            bits;
        *count += 1;
        Ok(())
    }
}

cfg_select! {
    target_arch = "x86_64" => {
        /// # Safety
        /// `function` is a C function whose parameters are those that were pushed.
        #[unsafe(naked)]
        pub(super) unsafe extern "C" fn call(function: *const c_void, frame: &Frame) -> c_int {
            std::arch::naked_asm!(
                "push rbp; mov rbp, rsp; mov r11, rdi; mov r10, rsi; mov ecx, {slots}",
                "2: push qword ptr [r10 + 120 + 8 * rcx]; dec ecx; jnz 2b",
                "movq xmm0, [r10 + 64]; movq xmm1, [r10 + 72]; movq xmm2, [r10 + 80]",
                "movq xmm3, [r10 + 88]; movq xmm4, [r10 + 96]; movq xmm5, [r10 + 104]",
                "movq xmm6, [r10 + 112]; movq xmm7, [r10 + 120]",
                "mov rdi, [r10]; mov rsi, [r10 + 8]; mov rdx, [r10 + 16]",
                "mov rcx, [r10 + 24]; mov r8, [r10 + 32]; mov r9, [r10 + 40]",
                "mov eax, 8; call r11; leave; ret",
                slots = const MOST_PARAMS,
            )
        }
    }
    target_arch = "aarch64" => {
        /// # Safety
        /// `function` is a C function whose parameters are those that were pushed.
        #[unsafe(naked)]
        pub(super) unsafe extern "C" fn call(function: *const c_void, frame: &Frame) -> c_int {
            std::arch::naked_asm!(
                "stp x29, x30, [sp, #-16]!; mov x29, sp; mov x16, x0; mov x9, x1",
                "add x10, x9, #128; add x11, x10, #{bytes}",
                "2: ldp x12, x13, [x11, #-16]!; stp x12, x13, [sp, #-16]!; cmp x11, x10; b.ne 2b",
                "ldp d0, d1, [x9, #64]; ldp d2, d3, [x9, #80]",
                "ldp d4, d5, [x9, #96]; ldp d6, d7, [x9, #112]",
                "ldp x0, x1, [x9]; ldp x2, x3, [x9, #16]",
                "ldp x4, x5, [x9, #32]; ldp x6, x7, [x9, #48]",
                "blr x16; mov sp, x29; ldp x29, x30, [sp], #16; ret",
                bytes = const 8 * MOST_PARAMS,
            )
        }
    }
    _ => {
        compile_error!("Tercet runs on x86-64 and AArch64");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_arrive_in_registers_and_on_the_stack() {
        #[rustfmt::skip]
        extern "C" fn many(
            a: i8, b: f32, c: u16, d: f64, e: i64, f: u8, g: i32, h: u32, i: i16, j: u64, k: i8,
            l: f32, m: f32, n: f32, o: f32, p: f32, q: f32, r: f32, s: f64, t: i32,
        ) -> c_int {
            let integers = (a, c, e, f, g, h, i, j, k, t) == (-1, 3, -5, 6, -7, 8, -9, 10, -11, -20);
            let floats = [b, l, m, n, o, p, q, r] == [2.0, 12.0, 13.0, 14.0, 15.0, 16.0, 17.0, 18.0];
            if integers && floats && (d, s) == (4.0, 19.0) { 42 } else { -1 }
        }
        let mut frame = Frame::default();
        for (value, kind) in (1..).zip("ifudiuiuiuifffffffdi".chars()) {
            let (bits, is_float) = match kind {
                'i' => (-i64::from(value) as u64, false),
                'u' => (value as u64, false),
                'f' => ((value as f32).to_bits().into(), true),
                _ => (f64::from(value).to_bits(), true),
            };
            frame.push(bits, is_float).unwrap();
        }
        // SAFETY: those are the function's parameters.
        assert_eq!(unsafe { call(many as *const c_void, &frame) }, 42);
    }
}
