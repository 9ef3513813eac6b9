//! Writes, launches and reads that commit wholly or not at all.

use crate::error::tercet_status;
use crate::handle::{Handle, tercet_buffer, tercet_receipt};
use crate::launch::{run_with_receipt, tercet_sequence};
use crate::pointer::{non_null, slice, start};
use smallvec::SmallVec;
use std::ffi::c_void;
use tercet::dynamic::AnyBuffer;
use tercet::{Cycle, Digest, Error, Result};

/// One write of a transaction. Its fields are as for `tercet_cycle_write`.
#[repr(C)]
pub struct tercet_write_item {
    buffer: tercet_buffer,
    data: *const c_void,
    size: usize,
    digest: *const u8,
}

/// One read of a transaction. Its fields are as for `tercet_read`.
#[repr(C)]
pub struct tercet_read_item {
    buffer: tercet_buffer,
    data: *mut c_void,
    size: usize,
}

impl tercet_read_item {
    fn overlaps(&self, other: &Self) -> bool {
        let end = |it: &Self| it.data.addr().saturating_add(it.size);
        self.data.addr().max(other.data.addr()) < end(self).min(end(other))
    }
}

/// As many as a transaction takes without allocating.
type Buffers = SmallVec<[AnyBuffer; 4]>;

/// Does the writes, then the sequence, then the reads, within the sequence's cycle. After any error
/// but `TERCET_INTERNAL`, every buffer and every read's `data` is as it was, so the same call can be
/// made again. Two reads may not overlap in memory. `receipt` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tercet_transact(
    sequence: Option<&tercet_sequence>,
    writes: *const tercet_write_item,
    write_count: usize,
    reads: *const tercet_read_item,
    read_count: usize,
    receipt: Option<&mut tercet_receipt>,
) -> tercet_status {
    run_with_receipt(receipt, || {
        // SAFETY: the C caller promises valid pointers.
        let (resolved, writes, reads) = unsafe {
            (
                non_null("sequence", sequence)?.resolve()?,
                slice("writes", writes, write_count)?,
                slice("reads", reads, read_count)?,
            )
        };
        let to_write = writes.iter().map(|it| it.buffer.get()).collect::<Result<Buffers>>()?;
        let to_read = reads.iter().map(|it| it.buffer.get()).collect::<Result<Buffers>>()?;
        // The sequence has its cycle's deadline and priority already.
        let mut transaction = Cycle::default().transaction(resolved.sequence()?);
        for (write, buffer) in writes.iter().zip(&to_write) {
            // SAFETY: the C caller promises valid pointers.
            let (bytes, digest) = unsafe {
                let digest = write.digest.cast::<[u8; 32]>().as_ref();
                (slice("data", write.data.cast(), write.size)?, digest)
            };
            transaction =
                transaction.write_bytes(buffer.voted()?, bytes, digest.copied().map(Digest));
        }
        for (at, (read, buffer)) in reads.iter().zip(&to_read).enumerate() {
            let to = start("data", read.data.cast::<u8>(), read.size)?.cast_mut();
            if reads.iter().take(at).any(|earlier| earlier.overlaps(read)) {
                return Err(Error::invalid(format!("read {at} overlaps an earlier one in memory")));
            }
            // SAFETY: the caller promises room for `size` bytes, which are only ever written. No
            // other read has them, and the writes have been copied.
            let to = unsafe { std::slice::from_raw_parts_mut(to, read.size) };
            transaction = transaction.read_bytes_into(buffer.voted()?, to);
        }
        transaction.run()
    })
}
