//! A CPU lane's buffers, by their handles.

use super::buffer::Buffer;
use super::cores::Cores;
use super::misuse::misuse;
use crate::lane::{Directory, Memory};
use slab::Slab;
use tercet_core::Failure;

/// The address and the length of a buffer.
pub(super) type Place = (usize, usize);

#[derive(Default)]
pub(super) struct BufferTable {
    buffers: Slab<Buffer>,
    directory: Directory<Place>,
}

impl Drop for BufferTable {
    fn drop(&mut self) {
        self.buffers.iter().for_each(|(at, _)| self.directory.remove(Memory(at)));
        self.directory.await_copies();
    }
}

impl BufferTable {
    pub fn new(directory: Directory<Place>) -> Self {
        Self { buffers: Slab::new(), directory }
    }

    pub fn directory(&self) -> &Directory<Place> {
        &self.directory
    }

    pub fn allocate(&mut self, len: u64) -> Result<Memory, Failure> {
        let buffer = Buffer::new(len, true)?;
        let place = (buffer.address(false).expose_provenance(), buffer.len());
        let memory = Memory(self.buffers.insert(buffer));
        self.directory.insert(memory, place);
        Ok(memory)
    }

    pub fn free(&mut self, memory: Memory) {
        self.directory.remove(memory);
        self.directory.await_copies();
        self.buffers.try_remove(memory.0);
    }

    /// Makes `memory` a copy of a buffer of the lane's queue with this index.
    pub fn copy_from_queue(
        &mut self,
        memory: Memory,
        index: u8,
        from: Memory,
    ) -> Result<(), Failure> {
        let directory = self.directory.clone();
        let to = self.get_mut(memory)?.bytes_mut();
        directory.copy_from(index, from, |(address, len)| {
            let from = std::ptr::with_exposed_provenance::<u8>(address);
            // SAFETY: both buffers hold that many bytes, and the directory keeps the other mapped.
            // No reference to it is made: if its queue writes to it meanwhile, that only changes
            // which bytes arrive, and the copy is what gets hashed.
            unsafe { from.copy_to_nonoverlapping(to.as_mut_ptr(), len.min(to.len())) };
            Ok(())
        })
    }

    pub fn get_mut(&mut self, memory: Memory) -> Result<&mut Buffer, Failure> {
        self.buffers.get_mut(memory.0).ok_or_else(|| misuse("a buffer that it does not have"))
    }

    pub fn get(&self, memory: Memory) -> Result<&Buffer, Failure> {
        self.buffers.get(memory.0).ok_or_else(|| misuse("a buffer that it does not have"))
    }

    /// Makes `memory` a copy of `from`, or zeros.
    pub fn reset(
        &mut self,
        memory: Memory,
        from: Option<Memory>,
        cores: &Cores,
    ) -> Result<(), Failure> {
        let Some(from) = from else {
            cores.zero(self.get_mut(memory)?.bytes_mut());
            return Ok(());
        };
        let pair = (memory != from).then(|| self.buffers.get2_mut(memory.0, from.0)).flatten();
        let (to, from) = pair.ok_or_else(|| misuse("a copy that lacks one of its two buffers"))?;
        cores.copy(to.bytes_mut(), from.bytes())
    }

    /// The `len` bytes at `offset` in a buffer.
    pub fn span(&mut self, memory: Memory, offset: u64, len: usize) -> Result<&mut [u8], Failure> {
        let rest = self.get_mut(memory)?.bytes_mut().get_mut(offset as usize..);
        rest.and_then(|rest| rest.get_mut(..len)).ok_or_else(|| misuse("bytes past a buffer's end"))
    }
}
