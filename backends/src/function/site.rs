//! What a function may use of its lane.

use crate::capability::AddressSpace;
#[cfg(feature = "cuda")]
use crate::cuda::host_calls;
use tercet_core::Failure;

/// What a function may use of its lane.
#[derive(Clone, Copy, Debug)]
pub struct CallSite {
    /// Where the buffers lie.
    pub space: AddressSpace,
    /// The lane's CUDA stream, or null.
    pub stream: *mut std::ffi::c_void,
    /// How many of the host's threads the lane has.
    pub threads: usize,
    /// CUDA's number for the lane's GPU, or 0.
    pub device: i32,
}

impl CallSite {
    /// Copies bytes, each address being the lane's or the host's. A GPU only queues the copy.
    ///
    /// # Safety
    /// Both must have `len` bytes, which do not overlap, until the copy is done.
    pub unsafe fn copy(&self, to: usize, from: usize, len: usize) -> Result<(), Failure> {
        use std::ptr::{copy_nonoverlapping, with_exposed_provenance_mut as at};
        // SAFETY: the caller's promise.
        unsafe {
            match self.space {
                _ if len == 0 => {}
                #[cfg(feature = "cuda")]
                AddressSpace::Cuda => host_calls::copy(self.stream, to, from, len)?,
                _ => copy_nonoverlapping::<u8>(at(from), at(to), len),
            }
        }
        Ok(())
    }

    /// Queues a CUDA graph on the lane's stream.
    ///
    /// # Safety
    /// `graph` must be a `CUgraphExec`, and all that it uses must last until it has run.
    pub unsafe fn launch_graph(&self, graph: usize) -> Result<(), Failure> {
        match self.space {
            // SAFETY: the caller's promise.
            #[cfg(feature = "cuda")]
            AddressSpace::Cuda => unsafe { host_calls::launch_graph(self.stream, graph) },
            _ => Err(Failure::unsupported(format!("only a GPU can run the graph at {graph:#x}"))),
        }
    }

    /// Waits for what is queued on the lane's stream.
    pub fn wait(&self) -> Result<(), Failure> {
        match self.space {
            #[cfg(feature = "cuda")]
            AddressSpace::Cuda => host_calls::wait(self.stream),
            _ => Ok(()),
        }
    }

    /// Runs code that may capture a graph, while no other lane of the GPU does what would spoil it.
    pub fn alone<T>(&self, code: impl FnOnce() -> T) -> T {
        match self.space {
            #[cfg(feature = "cuda")]
            AddressSpace::Cuda => host_calls::alone(code),
            _ => code(),
        }
    }
}
