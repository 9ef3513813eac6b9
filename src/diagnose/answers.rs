//! What the diagnostic kernel must give, computed on the host.

use crate::{Digest, Source};
use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

/// What the kernel is told to do, in the order of its own numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Task {
    /// The first given word, mixed with each index times the second.
    Pattern,
    Integers,
    Floats,
    /// Flips the given bits in the words that are there.
    Flip,
}

/// Fixed bits both ways, then each word's own address, then noise.
pub(super) const PATTERNS: [[u32; 2]; 5] =
    [[0x5555_5555, 0], [0xaaaa_aaaa, 0], [u32::MAX, 0], [0, 1], [u32::MAX, 0x9e37_79b9]];

/// The kernel, with f64 if it is `wide`. A `rust` lane runs the host's own code on its cores.
pub(super) fn source(wide: bool) -> Source {
    let source = Source::portable("examine", include_str!("examine.cl")).closure(move |call| {
        let tasks = [Task::Pattern, Task::Integers, Task::Floats, Task::Flip];
        let task = tasks.get(call.scalar::<u32>(0)? as usize).copied().unwrap_or(Task::Flip);
        let given = call.input(1)?;
        for (at, word) in call.output(2)?.iter_mut().enumerate() {
            *word = answer(task, wide, given, at, *word);
        }
        Ok(())
    });
    if wide { source.define("WIDE", 1) } else { source }
}

macro_rules! floats {
    ($real:ty, $x:expr) => {{
        let (mut a, mut b) = ((($x >> 12) + 1) as $real, (($x & 4095) + 1) as $real / 7.0);
        let bits = |x: $real| u64::from(x.to_bits());
        let folded = |x| (bits(x) ^ bits(x) >> 32) as u32;
        (0..16).fold(0_u32, |all, _| {
            a = (a * b + a / b).sqrt();
            b = a.mul_add(0.375, b) - b.floor();
            all.wrapping_mul(31).wrapping_add(folded(a)).wrapping_add(folded(b))
        })
    }};
}

/// The word that belongs at `at`, where `before` stood.
pub(super) fn answer(task: Task, wide: bool, given: &[u32], at: usize, before: u32) -> u32 {
    let word = |at| given.get(at).copied().unwrap_or(0_u32);
    match task {
        Task::Pattern => word(0) ^ (at as u32).wrapping_mul(word(1)),
        Task::Integers => integers(word(at)),
        Task::Floats if wide => floats!(f64, word(at)),
        Task::Floats => floats!(f32, word(at)),
        Task::Flip => before ^ word(at),
    }
}

fn integers(mut x: u32) -> u32 {
    let mut wide = u64::from(x);
    for turn in 1..=16 {
        wide = wide.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(x.into());
        let high = ((u64::from(x) * 2_654_435_769) >> 32) as u32;
        x = (x ^ (wide >> 29) as u32)
            .rotate_left(turn)
            .wrapping_add(high)
            .wrapping_add(x.count_ones());
        x ^= x / (turn + 2) + x % 251;
    }
    x
}

pub(super) fn noise(seed: u8, count: usize) -> Vec<u32> {
    let mut words = vec![0; count];
    blake3::Hasher::new().update(&[seed]).finalize_xof().fill(bytemuck::cast_slice_mut(&mut words));
    words
}

/// The digests of right answers, by a name and a length. All lanes are asked the same.
#[derive(Default)]
pub(super) struct Digests(Mutex<BTreeMap<(String, usize), Digest>>);

impl Digests {
    /// `None` if the deadline comes first.
    pub fn of(
        &self,
        name: &str,
        count: usize,
        word: impl Fn(usize) -> u32,
        deadline: Instant,
    ) -> Option<Digest> {
        const PIECE: usize = 1 << 14;
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(digest) = known.get(&(name.into(), count)) {
            return Some(*digest);
        }
        let (mut hasher, mut piece) = (blake3::Hasher::new(), Vec::new());
        for start in (0..count).step_by(PIECE) {
            deadline.checked_duration_since(Instant::now())?;
            piece.clear();
            piece.extend((start..count.min(start + PIECE)).map(&word));
            hasher.update(bytemuck::cast_slice(&piece));
        }
        Some(*known.entry((name.into(), count)).or_insert(hasher.finalize().into()))
    }
}
