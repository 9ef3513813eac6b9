//! A lane for tests, whose buffers are files.

use std::fs::File;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use tercet_backends::{Binding, Inspection, Lane, Memory, Program, Programs};
use tercet_core::{Failure, Range};
use tercet_voter::Digest;

/// Its buffers, and the bytes that it and its siblings have allocated.
#[derive(Default)]
pub(super) struct Files(pub Vec<File>, Arc<AtomicU64>);

impl Files {
    pub const CAPACITY: u64 = 1000;

    /// Another queue on the same device.
    pub fn sibling(&self) -> Self {
        Self(Vec::new(), Arc::clone(&self.1))
    }
}

pub(super) fn contents(file: &File) -> Vec<u8> {
    let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
    file.read_exact_at(&mut bytes, 0).map(|()| bytes).unwrap()
}

impl Lane for Files {
    fn allocate(&mut self, len: u64) -> Result<Memory, Failure> {
        if self.1.load(SeqCst) + len > Self::CAPACITY {
            return Err(Failure::resources("full"));
        }
        self.1.fetch_add(len, SeqCst);
        let file = tempfile::tempfile().unwrap();
        file.set_len(len).unwrap();
        self.0.push(file);
        Ok(Memory(self.0.len() - 1))
    }

    fn import(&mut self, memory: Memory, from: BorrowedFd<'_>) -> Result<(), Failure> {
        self.write(memory, 0, &contents(&from.try_clone_to_owned().unwrap().into()))
    }

    fn write(&mut self, memory: Memory, offset: u64, bytes: &[u8]) -> Result<(), Failure> {
        self.0[memory.0].write_all_at(bytes, offset).unwrap();
        Ok(())
    }

    fn inspect(&mut self, inspections: &mut [Inspection]) -> Result<(), Failure> {
        for inspection in inspections {
            inspection.digest = Digest::of(&contents(&self.0[inspection.memory.0]));
            inspection.guard_intact = true;
        }
        Ok(())
    }

    fn free(&mut self, memory: Memory) {
        self.1.fetch_sub(self.0[memory.0].metadata().unwrap().len(), SeqCst);
    }

    fn protects_inputs(&self) -> bool {
        false
    }

    fn programs(&mut self) -> &mut dyn Programs {
        panic!("these tests need no kernel")
    }

    fn read(&mut self, _: Memory, _: u64, _: &mut [u8]) -> Result<(), Failure> {
        panic!("nothing must leave the device")
    }

    fn reset(&mut self, _: Memory, _: Option<Memory>) -> Result<(), Failure> {
        panic!("these tests need no reset")
    }

    fn launch(&mut self, _: Program, _: &Range, _: &[Binding<'_>]) -> Result<(), Failure> {
        panic!("these tests need no kernel")
    }
}
