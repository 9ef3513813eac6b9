//! What the diagnostic kernel must give, computed on the host.

use crate::{Digest, Source};
use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;
use tercet_backends::arithmetic;

/// What the kernel is told to do, in the order of its own numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Task {
    /// The first given word, mixed with each index times the second.
    Pattern,
    /// Flips the given bits in the words that are there.
    Flip,
    Integers,
    Floats,
    Doubles,
}

impl Task {
    /// How many of integers, f32 and f64 its kernel has. A device may lack the later ones.
    pub fn parts(self) -> u32 {
        match self {
            Self::Doubles => 3,
            Self::Floats => 2,
            _ => 1,
        }
    }
}

const TURNS: u32 = 16;

/// Fixed bits both ways, then each word's own address, then noise.
pub(super) const PATTERNS: [[u32; 2]; 5] =
    [[0x5555_5555, 0], [0xaaaa_aaaa, 0], [u32::MAX, 0], [0, 1], [u32::MAX, 0x9e37_79b9]];

/// The kernel. A `rust` lane runs the host's own code on its cores.
pub(super) fn source(parts: u32) -> Source {
    let text = [arithmetic::SOURCE, include_str!("examine.cl")].concat();
    let source = Source::portable("examine", text).closure(|call| {
        let tasks = [Task::Pattern, Task::Flip, Task::Integers, Task::Floats, Task::Doubles];
        let task = tasks.get(call.scalar::<u32>(0)? as usize).copied().unwrap_or(Task::Flip);
        let given = call.input(1)?;
        for (at, word) in call.output(2)?.iter_mut().enumerate() {
            *word = answer(task, given, at, *word);
        }
        Ok(())
    });
    source.define("FUNCTION", "static").define("PARTS", parts).define("TURNS", TURNS)
}

/// The word that belongs at `at`, where `before` stood.
pub(super) fn answer(task: Task, given: &[u32], at: usize, before: u32) -> u32 {
    let word = |at| given.get(at).copied().unwrap_or(0_u32);
    match task {
        Task::Pattern => word(0) ^ (at as u32).wrapping_mul(word(1)),
        Task::Flip => before ^ word(at),
        Task::Integers => arithmetic::integers(word(at), TURNS),
        Task::Floats => arithmetic::floats(word(at), TURNS),
        Task::Doubles => arithmetic::doubles(word(at), TURNS),
    }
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
