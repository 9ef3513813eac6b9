//! The arithmetic that tests a lane, as source for a device and as the host's own code.
//!
//! Every function is inlined, so that it uses whatever vector units its caller is built for.

/// The source of these functions. Define `FUNCTION`, their qualifiers, and `PARTS` before it.
pub const SOURCE: &str = include_str!("arithmetic.cl");

/// Multiplies, divides, rotations and bit counts, in 32 and 64 bits.
#[inline(always)]
pub fn integers(mut x: u32, steps: u32) -> u32 {
    let mut wide = u64::from(x);
    for nth in 1..=steps {
        wide = wide.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(x.into());
        let high = ((u64::from(x) * 2_654_435_769) >> 32) as u32;
        x = (x ^ (wide >> 29) as u32)
            .rotate_left(nth)
            .wrapping_add(high)
            .wrapping_add(x.count_ones());
        x ^= (x / ((wide >> 48) as u32 + 1)).wrapping_add(x % 251);
    }
    x
}

macro_rules! floats {
    ($name:ident, $real:ty) => {
        /// Add, multiply, divide, square root, `fma`, conversions and a denormal.
        #[inline(always)]
        pub fn $name(x: u32, steps: u32) -> u32 {
            let bits = |x: $real| {
                let bits = u64::from(x.to_bits());
                (bits ^ bits >> 32) as u32
            };
            let (mut a, mut b) = (((x >> 12) + 1) as $real, ((x & 4095) + 1) as $real / 7.0);
            let mut all = bits(<$real>::from_bits((x >> 12).into()) * b);
            for _ in 0..steps {
                a = (a * b + a / b).sqrt();
                b = a.mul_add(0.375, b) - b.floor();
                all = all.wrapping_mul(31).wrapping_add(bits(a)).wrapping_add(bits(b));
            }
            all.wrapping_add((a * 256.0) as i32 as u32).wrapping_add((b as f32).to_bits())
        }
    };
}

floats!(floats, f32);
floats!(doubles, f64);
