//! Resets, runs and hashes large buffers piece by piece, each piece while it is in the cache.
//!
//! That gives what the three passes would only if each work-item keeps to its own item of every
//! buffer that is written. So resets and such a launch wait here until it is known what follows.

use super::{Buffer, Buffers, Cores, HostKernel, misused};
use crate::lane::{Binding, Hashing, Memory, Program, Seal};
use rayon::prelude::*;
use slab::Slab;
use smallvec::SmallVec;
use tercet_core::{Failure, Range};
use tercet_voter::subtree;

/// The bytes in one piece of the buffer with the largest items.
const PIECE: usize = 128 << 10;
/// With fewer pieces for each thread, some threads would stand idle.
const LEAST_PIECES: usize = 4;
const MOST_WRITTEN: usize = 4;

struct Launch {
    program: Program,
    range: Range,
    args: SmallVec<[Binding<'static>; 16]>,
    /// Each buffer that it writes, and the size of its items.
    written: SmallVec<[(Memory, usize); MOST_WRITTEN]>,
    /// The work-items in a piece, which is a power of two.
    piece: usize,
}

impl Launch {
    /// `None` unless it can be swept, and is large enough for that.
    fn new(
        (program, kernel): (Program, &impl HostKernel),
        range: &Range,
        args: &[Binding<'_>],
        buffers: &Buffers,
        cores: &Cores,
    ) -> Option<Self> {
        let least = LEAST_PIECES * cores.count();
        let [items, 1, 1] = range.global else { return None };
        let items = i32::try_from(items).ok()? as usize;
        (items >= least * PIECE / size_of::<u64>()).then_some(())?;
        let (mut kept, mut written) = (SmallVec::new(), SmallVec::<[_; MOST_WRITTEN]>::new());
        for (at, arg) in args.iter().enumerate() {
            kept.push(match *arg {
                Binding::Buffer { memory, element, writable, operand, padding } => {
                    if writable {
                        written.iter().all(|&(other, _)| other != memory).then_some(())?;
                        written.push((memory, kernel.own_item_size(at)?));
                    }
                    Binding::Buffer { memory, element, writable, operand, padding }
                }
                Binding::Scalar(scalar) => Binding::Scalar(scalar),
                Binding::Struct(_) | Binding::Local(_) => return None,
            });
        }
        let piece = PIECE / written.iter().map(|&(_, size)| size).max()?;
        let has_pieces = |&(memory, size): &(Memory, usize)| {
            buffers.shared(memory).is_ok_and(|buffer| buffer.len() > piece * size)
        };
        (items >= least * piece && written.len() <= MOST_WRITTEN && written.iter().all(has_pieces))
            .then(|| Self { program, range: *range, args: kept, written, piece })
    }

    fn writes(&self, memory: Memory) -> bool {
        self.written.iter().any(|&(written, _)| written == memory)
    }
}

/// What is done to each piece of one written buffer.
struct Course<'a> {
    buffer: &'a Buffer,
    piece: usize,
    /// Set if it is reset, with what it is then a copy of.
    start: Option<Option<&'a Buffer>>,
    hashing: Hashing,
}

impl Course<'_> {
    fn stretch(&self, at: usize) -> std::ops::Range<usize> {
        let edge = |at: usize| self.buffer.len().min(at * self.piece);
        edge(at)..edge(at + 1)
    }

    fn pieces(&self) -> usize {
        self.buffer.len().div_ceil(self.piece)
    }
}

/// The work that a lane has put off.
#[derive(Default)]
pub(super) struct Sweep {
    /// No buffer is in two of them, so their order does not matter. They come before the launch.
    resets: SmallVec<[(Memory, Option<Memory>); MOST_WRITTEN]>,
    launch: Option<Launch>,
    /// The hash of each piece of each written buffer.
    hashes: Vec<[subtree::Hash; MOST_WRITTEN]>,
}

impl Sweep {
    /// Takes on a reset if it can. Call it only when it has no launch.
    pub fn takes_reset(&mut self, memory: Memory, from: Option<Memory>, len: usize) -> bool {
        let involved = |&(to, source): &(Memory, Option<Memory>)| {
            [Some(to), source].into_iter().flatten().any(|it| it == memory || Some(it) == from)
        };
        let takes = len >= LEAST_PIECES * PIECE && !self.resets.iter().any(involved);
        self.resets.extend(takes.then_some((memory, from)));
        takes
    }

    pub fn has_launch(&self) -> bool {
        self.launch.is_some()
    }

    /// The same for a launch.
    pub fn takes_launch(
        &mut self,
        kernel: (Program, &impl HostKernel),
        range: &Range,
        args: &[Binding<'_>],
        buffers: &Buffers,
        cores: &Cores,
    ) -> bool {
        self.launch = Launch::new(kernel, range, args, buffers, cores);
        self.has_launch()
    }

    /// Does all that was put off. It sets the digests of those seals that it can, and gives their
    /// buffers.
    pub fn finish(
        &mut self,
        kernels: &Slab<impl HostKernel>,
        buffers: &mut Buffers,
        cores: &Cores,
        seals: &mut [Seal],
    ) -> Result<SmallVec<[Memory; MOST_WRITTEN]>, Failure> {
        let (launch, mut fused) = (self.launch.take(), SmallVec::<[_; MOST_WRITTEN]>::new());
        for (memory, from) in self.resets.drain(..) {
            let writes = |memory| launch.as_ref().is_some_and(|launch| launch.writes(memory));
            match writes(memory) && !from.is_some_and(writes) {
                true => fused.push((memory, from)),
                false => buffers.reset(memory, from, cores)?,
            }
        }
        let Some(launch) = launch else { return Ok(SmallVec::new()) };
        let (buffers, mut courses) = (&*buffers, SmallVec::<[_; MOST_WRITTEN]>::new());
        for &(memory, size) in &launch.written {
            let reset = fused.iter().find(|reset| reset.0 == memory);
            let start = reset.map(|reset| reset.1.map(|from| buffers.shared(from)).transpose());
            let seal = seals.iter().find(|seal| seal.memory == memory);
            courses.push(Course {
                buffer: buffers.shared(memory)?,
                piece: launch.piece * size,
                start: start.transpose()?,
                hashing: seal.map_or(Hashing::Skip, |seal| seal.hashing),
            });
        }
        let kernel = kernels.get(launch.program.0).ok_or_else(|| misused("a lost kernel"))?;
        let [items, ..] = launch.range.global;
        let pieces = (items as usize).div_ceil(launch.piece);
        self.hashes
            .resize(courses.iter().map(Course::pieces).fold(pieces, usize::max), <_>::default());
        let sweep = |(at, hashes): (usize, &mut [subtree::Hash; MOST_WRITTEN])| {
            let edge = |at: usize| items.min((at * launch.piece) as u64);
            let run =
                || kernel.run_items(&launch.range, &launch.args, buffers, edge(at)..edge(at + 1));
            // SAFETY: `buffers` is borrowed exclusively, each piece is visited once, and the
            // work-items of a piece touch no other piece of what is written.
            unsafe { visit(&courses, at, hashes, run) }
        };
        match cores.pool() {
            Some(pool) => {
                pool.install(|| self.hashes.par_iter_mut().enumerate().try_for_each(sweep))
            }
            None => self.hashes.iter_mut().enumerate().try_for_each(sweep),
        }?;

        let mut hashed = SmallVec::new();
        for (column, (course, &(memory, _))) in courses.iter().zip(&launch.written).enumerate() {
            let wants = |seal: &&mut Seal| seal.memory == memory && seal.hashing != Hashing::Skip;
            let hash = |at: usize| self.hashes.get(at).and_then(|row| row.get(column)).copied();
            if let Some(seal) = seals.iter_mut().find(wants)
                && let Some(digest) =
                    subtree::merge(course.pieces(), |at| hash(at).unwrap_or_default())
            {
                seal.digest = digest;
                hashed.push(memory);
            }
        }
        Ok(hashed)
    }
}

/// # Safety
/// Nothing but `run` touches this piece of the courses' buffers meanwhile.
unsafe fn visit(
    courses: &[Course<'_>],
    at: usize,
    hashes: &mut [subtree::Hash; MOST_WRITTEN],
    run: impl FnOnce() -> Result<(), Failure>,
) -> Result<(), Failure> {
    for course in courses {
        // SAFETY: as required.
        let bytes = unsafe { course.buffer.stretch(course.stretch(at)) };
        match course.start.map(|from| from.and_then(|from| from.bytes().get(course.stretch(at)))) {
            Some(Some(from)) => bytes.copy_from_slice(from),
            Some(None) => bytes.fill(0),
            None => {}
        }
    }
    run()?;
    for (course, hash) in courses.iter().zip(hashes) {
        if at < course.pieces() && course.hashing != Hashing::Skip {
            // SAFETY: as required.
            let bytes = unsafe { course.buffer.stretch(course.stretch(at)) };
            *hash = subtree::hash(bytes, at * course.piece);
        }
    }
    Ok(())
}
