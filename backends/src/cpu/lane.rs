//! The lane of both CPU backends.

use super::buffer_table::{BufferTable, Place};
use super::cores::Cores;
use super::fused::FusedPass;
use super::kernel::CpuKernel;
use super::misuse::misuse;
use super::{segfault, test_kernel};
use crate::compile::CompileFor;
use crate::function::CallSite;
use crate::lane::{
    Binding, Directory, Hashing, Inspection, Lane, Memory, Program, Programs, QueueOpener,
    TestKernel,
};
use crate::{Code, Image, WorkerSpec};
use slab::Slab;
use tercet_core::{Failure, Limits, Range};
use tercet_voter::Digest;

/// Opens `spec.lanes` lanes for kernels of type `K`.
pub(super) fn open<K: CpuKernel>(spec: &WorkerSpec) -> Result<Vec<Box<dyn Lane>>, Failure> {
    if spec.partitioned && spec.lanes > 1 {
        return Err(Failure::unsupported(
            "CPU lanes have cores of their own only in separate workers",
        ));
    }
    (0..spec.lanes).map(|_| open_queue::<K>(spec, Directory::default())).collect()
}

fn open_queue<K: CpuKernel>(
    spec: &WorkerSpec,
    directory: Directory<Place>,
) -> Result<Box<dyn Lane>, Failure> {
    let cores = Cores::new(spec)?;
    let (buffers, kernels) = (BufferTable::new(directory), Slab::new());
    let (fused, spec) = (FusedPass::default(), spec.clone());
    Ok(Box::new(CpuLane::<K> { buffers, kernels, cores, fused, spec }))
}

struct CpuLane<K> {
    buffers: BufferTable,
    kernels: Slab<K>,
    cores: Cores,
    fused: FusedPass,
    spec: WorkerSpec,
}

impl<K: CpuKernel> CpuLane<K> {
    /// Does the resets and the launch that the fused pass has deferred.
    fn flush(&mut self) -> Result<(), Failure> {
        self.fused.finish(&self.kernels, &mut self.buffers, &self.cores, &mut []).map(drop)
    }

    /// Pads a buffer for the code that is about to get it, and gives its address.
    fn bind(&mut self, arg: &Binding<'_>) -> Result<*mut u8, Failure> {
        let &Binding::Buffer { memory, writable, operand, padding, .. } = arg else {
            return Ok(std::ptr::null_mut());
        };
        let buffer = self.buffers.get_mut(memory)?;
        buffer.pad(padding);
        segfault::note_binding(buffer.address(writable), buffer.len(), operand);
        Ok(buffer.address(writable))
    }
}

impl<K: CpuKernel> Programs for CpuLane<K> {
    fn compile(&mut self, code: &Code, consumer: CompileFor<'_>) -> Result<Image, Failure> {
        K::compile(code, consumer, &self.spec)
    }

    fn load(&mut self, image: &Image) -> Result<(Program, Limits), Failure> {
        Ok((Program(self.kernels.insert(K::load(image)?)), K::limits(image)))
    }

    fn unload(&mut self, program: Program) {
        let _ = self.flush();
        self.kernels.try_remove(program.0);
    }

    fn test_kernels(&self) -> Vec<TestKernel> {
        vec![test_kernel::on(&self.cores)]
    }

    fn state(&mut self, program: Program) -> Option<Digest> {
        self.kernels.get(program.0)?.state()
    }
}

impl<K: CpuKernel> Lane for CpuLane<K> {
    fn programs(&mut self) -> &mut dyn Programs {
        self
    }

    fn allocate(&mut self, len: u64) -> Result<Memory, Failure> {
        self.buffers.allocate(len)
    }

    fn free(&mut self, memory: Memory) {
        let _ = self.flush();
        self.buffers.free(memory);
    }

    fn queue_opener(&self) -> Option<QueueOpener> {
        let (spec, directory) = (self.spec.clone(), self.buffers.directory().clone());
        Some(Box::new(move |index| open_queue::<K>(&spec, directory.for_queue(index))))
    }

    fn copy_from_queue(&mut self, memory: Memory, index: u8, from: Memory) -> Result<(), Failure> {
        self.flush()?;
        self.buffers.copy_from_queue(memory, index, from)
    }

    fn write(&mut self, memory: Memory, offset: u64, bytes: &[u8]) -> Result<(), Failure> {
        self.flush()?;
        self.cores.copy(self.buffers.span(memory, offset, bytes.len())?, bytes)
    }

    fn read(&mut self, memory: Memory, offset: u64, bytes: &mut [u8]) -> Result<(), Failure> {
        self.flush()?;
        self.cores.copy(bytes, self.buffers.span(memory, offset, bytes.len())?)
    }

    fn reset(&mut self, memory: Memory, from: Option<Memory>) -> Result<(), Failure> {
        let len = self.buffers.get(memory)?.len();
        let fits = |from| from != memory && self.buffers.get(from).is_ok_and(|it| it.len() == len);
        let is_valid = from.is_none_or(fits);
        if self.fused.has_launch() {
            self.flush()?;
        }
        if is_valid && self.fused.try_defer_reset(memory, from, len) {
            return Ok(());
        }
        self.flush()?;
        self.buffers.reset(memory, from, &self.cores)
    }

    fn launch(
        &mut self,
        program: Program,
        range: &Range,
        args: &[Binding<'_>],
    ) -> Result<(), Failure> {
        if program == test_kernel::PROGRAM {
            return test_kernel::launch(self, |lane| &lane.cores, args);
        }
        if self.fused.has_launch() {
            self.flush()?;
        }
        for arg in args {
            self.bind(arg)?;
        }
        let missing = || misuse("a kernel that it does not have");
        let kernel = self.kernels.get_mut(program.0).ok_or_else(missing)?;
        kernel.prepare(range, args, &self.buffers)?;
        if self.fused.try_defer_launch((program, kernel), range, args, &self.buffers, &self.cores) {
            return Ok(());
        }
        self.flush()?;
        let kernel = self.kernels.get_mut(program.0).ok_or_else(missing)?;
        kernel.run(range, args, &mut self.buffers, &self.cores)
    }

    fn begin_call(&mut self, _: &[Binding<'_>]) -> Result<CallSite, Failure> {
        Ok(self.cores.call_site())
    }

    fn address(&mut self, buffer: &Binding<'_>) -> Result<*mut u8, Failure> {
        self.flush()?;
        self.bind(buffer)
    }

    fn protects_inputs(&self) -> bool {
        true
    }

    fn inspect(&mut self, inspections: &mut [Inspection]) -> Result<(), Failure> {
        let hashed =
            self.fused.finish(&self.kernels, &mut self.buffers, &self.cores, inspections)?;
        for inspection in inspections {
            let buffer = self.buffers.get_mut(inspection.memory)?;
            inspection.guard_intact = buffer.guard_intact();
            if inspection.hashing != Hashing::Skip && !hashed.contains(&inspection.memory) {
                inspection.digest = self.cores.hash(buffer.bytes());
            }
        }
        Ok(())
    }
}
