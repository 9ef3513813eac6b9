//! A queue's [`Programs`]: its kernels, and the part of the device that they run on.

use super::{CudaQueue, TEST_KERNEL, no_kernel};
use crate::compile::CompileFor;
use crate::cuda::kernel::LoadedKernel;
use crate::cuda::stream::Stream;
use crate::cuda::variables;
use crate::lane::{CopyDirection, Program, Programs, TestKernel, VariableCopy, no_half};
use crate::test_kernel::PARTS;
use crate::{Code, Image, Prebuilt};
use tercet_core::{Failure, Limits, Variable};

impl Programs for CudaQueue {
    fn variables_of(&self, prebuilt: &Prebuilt) -> Vec<Variable> {
        variables::of_image(prebuilt.format, &prebuilt.image)
    }

    fn compile(&mut self, code: &Code, consumer: CompileFor<'_>) -> Result<Image, Failure> {
        self.worker.compiler.compile(code, consumer)
    }

    fn load(&mut self, image: &Image) -> Result<(Program, Limits), Failure> {
        self.stream.context.make_current()?;
        // The limits must hold on both streams.
        let own = self.other_stream.as_ref().filter(|_| self.on_half).unwrap_or(&self.stream);
        let loaded = (&*self.modules, self.kernels.values());
        let (kernel, limits) =
            LoadedKernel::load(image, loaded, self.worker.device, own.context.multiprocessors)?;
        self.last_handle += 1;
        self.kernels.insert(self.last_handle, kernel);
        Ok((Program(self.last_handle), limits))
    }

    fn unload(&mut self, program: Program) {
        if let Some(LoadedKernel { module, .. }) = self.kernels.remove(&program.0)
            && self.stream.try_drain()
        {
            self.stream.forget_graphs();
            self.other_stream.iter_mut().for_each(Stream::forget_graphs);
            // SAFETY: the streams are idle, no graph is left, and the function's handle is gone.
            unsafe { self.modules.release(module) };
        }
    }

    fn test_kernels(&self) -> Vec<TestKernel> {
        vec![TestKernel::for_units(TEST_KERNEL, PARTS, self.stream.context.multiprocessors)]
    }

    fn copy_variable(&mut self, copy: VariableCopy<'_>) -> Result<(), Failure> {
        self.stream.submit()?;
        let LoadedKernel { module, .. } =
            self.kernels.get(&copy.program.0).ok_or_else(no_kernel)?;
        let (variable, buffer) =
            (module.address(copy.variable)?, self.block(copy.memory)?.writable);
        let (to, from) = match copy.way {
            CopyDirection::ToVariable => (variable, buffer),
            CopyDirection::ToBuffer => (buffer, variable),
        };
        // SAFETY: the variable and the buffer were both checked to have that many bytes.
        Ok(unsafe { self.stream.context.copy(to, from, copy.variable.size) }?)
    }

    fn run_on_half(&mut self, on_half: bool) -> Result<(), Failure> {
        if on_half != self.on_half {
            let other = self.other_stream.as_mut().ok_or_else(no_half)?;
            self.stream.drain()?;
            std::mem::swap(&mut self.stream, other);
            self.on_half = on_half;
        }
        Ok(())
    }
}
