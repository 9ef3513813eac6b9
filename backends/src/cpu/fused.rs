//! Resets, runs and hashes a large launch in one pass: piece by piece, each while it is in the
//! cache.
//!
//! The result equals that of three separate passes only if each work-item touches just its own item
//! of every output. A lane gets the three steps as separate calls, so it defers resets and such a
//! launch here until the next call shows whether they can be fused.

use super::buffer::Buffer;
use super::buffer_table::BufferTable;
use super::cores::Cores;
use super::kernel::CpuKernel;
use super::misuse::misuse;
use crate::lane::{Binding, Hashing, Inspection, Memory, Program};
use rayon::prelude::*;
use slab::Slab;
use smallvec::SmallVec;
use tercet_core::{Failure, Range};
use tercet_voter::subtree;

/// The bytes in one piece of the buffer with the largest items.
const MAX_PIECE_BYTES: usize = 128 << 10;
/// With fewer pieces for each thread, some threads would stand idle.
const MIN_PIECES_PER_THREAD: usize = 4;
const MAX_OUTPUTS: usize = 4;

struct DeferredLaunch {
    program: Program,
    range: Range,
    args: SmallVec<[Binding<'static>; 16]>,
    /// Each buffer that the launch writes, and the size of its items.
    written: SmallVec<[(Memory, usize); MAX_OUTPUTS]>,
    /// The work-items in a piece, which is a power of two.
    piece_items: usize,
}

impl DeferredLaunch {
    /// `None` unless the launch can be fused, and is large enough to gain from that.
    fn new(
        (program, kernel): (Program, &impl CpuKernel),
        range: &Range,
        args: &[Binding<'_>],
        buffers: &BufferTable,
        cores: &Cores,
    ) -> Option<Self> {
        let least = MIN_PIECES_PER_THREAD * cores.count();
        let [items, 1, 1] = range.global else { return None };
        let items = i32::try_from(items).ok()? as usize;
        (items >= least * MAX_PIECE_BYTES / size_of::<u64>()).then_some(())?;
        let (mut kept, mut written) = (SmallVec::new(), SmallVec::<[_; MAX_OUTPUTS]>::new());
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
        let piece_items = MAX_PIECE_BYTES / written.iter().map(|&(_, size)| size).max()?;
        let has_pieces = |&(memory, size): &(Memory, usize)| {
            buffers.get(memory).is_ok_and(|buffer| buffer.len() > piece_items * size)
        };
        (items >= least * piece_items
            && written.len() <= MAX_OUTPUTS
            && written.iter().all(has_pieces))
        .then(|| Self { program, range: *range, args: kept, written, piece_items })
    }

    fn writes(&self, memory: Memory) -> bool {
        self.written.iter().any(|&(written, _)| written == memory)
    }
}

/// One buffer that the launch writes, and what is done to each piece of it.
struct Output<'a> {
    buffer: &'a Buffer,
    piece_bytes: usize,
    /// `Some` if the buffer is reset first: to a copy of the inner buffer, or else to zeros.
    start: Option<Option<&'a Buffer>>,
    hashing: Hashing,
}

impl Output<'_> {
    fn span(&self, at: usize) -> std::ops::Range<usize> {
        let start_of = |at: usize| self.buffer.len().min(at * self.piece_bytes);
        start_of(at)..start_of(at + 1)
    }

    fn pieces(&self) -> usize {
        self.buffer.len().div_ceil(self.piece_bytes)
    }
}

/// The resets and the launch that a lane has deferred.
#[derive(Default)]
pub(super) struct FusedPass {
    /// Each target, and its source if it is a copy. No buffer is in two resets, so their order does
    /// not matter. All come before the launch.
    resets: SmallVec<[(Memory, Option<Memory>); MAX_OUTPUTS]>,
    launch: Option<DeferredLaunch>,
    /// The hash of each piece of each written buffer.
    hashes: Vec<[subtree::Hash; MAX_OUTPUTS]>,
}

impl FusedPass {
    /// Defers a reset if it can be fused, and says whether it did. No launch may be deferred yet.
    pub fn try_defer_reset(&mut self, memory: Memory, from: Option<Memory>, len: usize) -> bool {
        let involved = |&(to, source): &(Memory, Option<Memory>)| {
            [Some(to), source].into_iter().flatten().any(|it| it == memory || Some(it) == from)
        };
        let defers =
            len >= MIN_PIECES_PER_THREAD * MAX_PIECE_BYTES && !self.resets.iter().any(involved);
        self.resets.extend(defers.then_some((memory, from)));
        defers
    }

    pub fn has_launch(&self) -> bool {
        self.launch.is_some()
    }

    /// Defers a launch if it can be fused, and says whether it did. No other may be deferred yet.
    pub fn try_defer_launch(
        &mut self,
        kernel: (Program, &impl CpuKernel),
        range: &Range,
        args: &[Binding<'_>],
        buffers: &BufferTable,
        cores: &Cores,
    ) -> bool {
        self.launch = DeferredLaunch::new(kernel, range, args, buffers, cores);
        self.has_launch()
    }

    /// Does all deferred work. Sets the digest in each inspection whose buffer the launch writes,
    /// and returns those buffers.
    pub fn finish(
        &mut self,
        kernels: &Slab<impl CpuKernel>,
        buffers: &mut BufferTable,
        cores: &Cores,
        inspections: &mut [Inspection],
    ) -> Result<SmallVec<[Memory; MAX_OUTPUTS]>, Failure> {
        let (launch, mut fused) = (self.launch.take(), SmallVec::<[_; MAX_OUTPUTS]>::new());
        for (memory, from) in self.resets.drain(..) {
            let writes = |memory| launch.as_ref().is_some_and(|launch| launch.writes(memory));
            match writes(memory) && !from.is_some_and(writes) {
                true => fused.push((memory, from)),
                false => buffers.reset(memory, from, cores)?,
            }
        }
        let Some(launch) = launch else { return Ok(SmallVec::new()) };
        let (buffers, mut outputs) = (&*buffers, SmallVec::<[_; MAX_OUTPUTS]>::new());
        for &(memory, size) in &launch.written {
            let reset = fused.iter().find(|reset| reset.0 == memory);
            let start = reset.map(|reset| reset.1.map(|from| buffers.get(from)).transpose());
            let inspection = inspections.iter().find(|inspection| inspection.memory == memory);
            outputs.push(Output {
                buffer: buffers.get(memory)?,
                piece_bytes: launch.piece_items * size,
                start: start.transpose()?,
                hashing: inspection.map_or(Hashing::Skip, |inspection| inspection.hashing),
            });
        }
        let kernel = kernels.get(launch.program.0).ok_or_else(|| misuse("a lost kernel"))?;
        let [items, ..] = launch.range.global;
        let pieces = (items as usize).div_ceil(launch.piece_items);
        self.hashes
            .resize(outputs.iter().map(Output::pieces).fold(pieces, usize::max), <_>::default());
        let process = |(at, hashes): (usize, &mut [subtree::Hash; MAX_OUTPUTS])| {
            let start_of = |at: usize| items.min((at * launch.piece_items) as u64);
            let run = || {
                kernel.run_items(
                    &launch.range,
                    &launch.args,
                    buffers,
                    start_of(at)..start_of(at + 1),
                )
            };
            // SAFETY: `buffers` is borrowed exclusively, each piece is visited once, and the
            // work-items of a piece touch no other piece of what is written. That is the guarantee
            // of lang/src/analysis/footprint.rs, which `own_item_size` reports.
            unsafe { process_piece(&outputs, at, hashes, run) }
        };
        match cores.pool() {
            Some(pool) => {
                pool.install(|| self.hashes.par_iter_mut().enumerate().try_for_each(process))
            }
            None => self.hashes.iter_mut().enumerate().try_for_each(process),
        }?;

        let mut hashed = SmallVec::new();
        for (column, (output, &(memory, _))) in outputs.iter().zip(&launch.written).enumerate() {
            let wants = |inspection: &&mut Inspection| {
                inspection.memory == memory && inspection.hashing != Hashing::Skip
            };
            let hash = |at: usize| self.hashes.get(at).and_then(|row| row.get(column)).copied();
            if let Some(inspection) = inspections.iter_mut().find(wants)
                && let Some(digest) =
                    subtree::merge(output.pieces(), |at| hash(at).unwrap_or_default())
            {
                inspection.digest = digest;
                hashed.push(memory);
            }
        }
        Ok(hashed)
    }
}

/// Resets piece `at` of each output, runs its work-items with `run`, and hashes it.
///
/// # Safety
/// Nothing but `run` touches this piece of the outputs meanwhile.
unsafe fn process_piece(
    outputs: &[Output<'_>],
    at: usize,
    hashes: &mut [subtree::Hash; MAX_OUTPUTS],
    run: impl FnOnce() -> Result<(), Failure>,
) -> Result<(), Failure> {
    for output in outputs {
        // SAFETY: by the caller's promise, and `run` is not running.
        let bytes = unsafe { output.buffer.span(output.span(at)) };
        match output.start.map(|from| from.and_then(|from| from.bytes().get(output.span(at)))) {
            Some(Some(from)) => bytes.copy_from_slice(from),
            Some(None) => bytes.fill(0),
            None => {}
        }
    }
    run()?;
    for (output, hash) in outputs.iter().zip(hashes) {
        if at < output.pieces() && output.hashing != Hashing::Skip {
            // SAFETY: by the caller's promise, and `run` is not running.
            let bytes = unsafe { output.buffer.span(output.span(at)) };
            *hash = subtree::hash(bytes, at * output.piece_bytes);
        }
    }
    Ok(())
}
