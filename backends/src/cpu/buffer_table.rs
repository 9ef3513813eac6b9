//! A CPU lane's buffers, by their handles.

use super::buffer::Buffer;
use super::cores::Cores;
use super::misuse::misuse;
use crate::lane::Memory;
use slab::Slab;
use tercet_core::Failure;

#[derive(Default)]
pub(super) struct BufferTable(Slab<Buffer>);

impl BufferTable {
    pub fn allocate(&mut self, len: u64) -> Result<Memory, Failure> {
        Ok(Memory(self.0.insert(Buffer::new(len, true)?)))
    }

    pub fn free(&mut self, memory: Memory) {
        self.0.try_remove(memory.0);
    }

    pub fn get_mut(&mut self, memory: Memory) -> Result<&mut Buffer, Failure> {
        self.0.get_mut(memory.0).ok_or_else(|| misuse("a buffer that it does not have"))
    }

    pub fn get(&self, memory: Memory) -> Result<&Buffer, Failure> {
        self.0.get(memory.0).ok_or_else(|| misuse("a buffer that it does not have"))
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
        let pair = (memory != from).then(|| self.0.get2_mut(memory.0, from.0)).flatten();
        let (to, from) = pair.ok_or_else(|| misuse("a copy that lacks one of its two buffers"))?;
        cores.copy(to.bytes_mut(), from.bytes())
    }

    /// The `len` bytes at `offset` in a buffer.
    pub fn span(&mut self, memory: Memory, offset: u64, len: usize) -> Result<&mut [u8], Failure> {
        let rest = self.get_mut(memory)?.bytes_mut().get_mut(offset as usize..);
        rest.and_then(|rest| rest.get_mut(..len)).ok_or_else(|| misuse("bytes past a buffer's end"))
    }
}
