//! One launch, recorded until its batch is submitted.

use super::context::LaneContext;
use super::driver::{Error, call};
use super::kernel::Function;
use cudarc::driver::sys;
use smallvec::SmallVec;
use std::ptr;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Launch {
    pub function: Function,
    grid: [u32; 3],
    block: [u32; 3],
    /// Bytes of dynamic shared memory.
    pub shared: u32,
    /// The driver starts all the blocks at once, or none.
    pub cooperative: bool,
    /// The arguments, each padded to whole words.
    words: SmallVec<[u64; 64]>,
    /// The word at which each argument starts.
    starts: SmallVec<[u32; 16]>,
    /// A hash of the buffers' addresses.
    pub buffers: u64,
}

/// Mixes a word into a hash. A collision costs time, never a wrong launch.
pub(super) fn mix(hash: u64, word: u64) -> u64 {
    (hash.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl Launch {
    pub fn new(function: Function, grid: [u32; 3], block: [u32; 3]) -> Self {
        let (words, starts) = Default::default();
        Self { function, grid, block, shared: 0, cooperative: false, words, starts, buffers: 0 }
    }

    pub fn push_value(&mut self, bytes: &[u8]) {
        let start = self.words.len();
        self.starts.push(start as u32);
        self.words.resize(start + bytes.len().div_ceil(8), 0);
        let room: &mut [u8] =
            bytemuck::cast_slice_mut(self.words.get_mut(start..).unwrap_or_default());
        room.iter_mut().zip(bytes).for_each(|(to, from)| *to = *from);
    }

    pub fn push_buffer(&mut self, address: u64) {
        self.buffers = mix(self.buffers, address);
        self.push_value(&address.to_ne_bytes());
    }

    /// Calls `use_it` with the launch in the form of a graph's node.
    pub fn as_node<T>(
        &self,
        context: &LaneContext,
        use_it: impl FnOnce(&sys::CUDA_KERNEL_NODE_PARAMS) -> T,
    ) -> T {
        let arg = |&start: &u32| self.words.as_ptr().wrapping_add(start as usize).cast_mut().cast();
        let mut args: SmallVec<[_; 16]> = self.starts.iter().map(arg).collect();
        let ([x, y, z], [width, height, depth]) = (self.grid, self.block);
        use_it(&sys::CUDA_KERNEL_NODE_PARAMS {
            func: self.function.raw(),
            gridDimX: x,
            gridDimY: y,
            gridDimZ: z,
            blockDimX: width,
            blockDimY: height,
            blockDimZ: depth,
            sharedMemBytes: self.shared,
            kernelParams: args.as_mut_ptr(),
            extra: ptr::null_mut(),
            kern: ptr::null_mut(),
            ctx: context.handle.0,
        })
    }

    /// Puts the launch on the stream, without a graph.
    pub fn start(&self, context: &LaneContext) -> Result<(), Error> {
        let ([x, y, z], [width, height, depth]) = (self.grid, self.block);
        // SAFETY: the arguments were checked against the kernel's signature, and the driver copies
        // them before it returns.
        self.as_node(context, |node| unsafe {
            let (stream, args) = (context.stream.0, node.kernelParams);
            if self.cooperative {
                let (function, shared) = (node.func, self.shared);
                return call!(cuLaunchCooperativeKernel(
                    function, x, y, z, width, height, depth, shared, stream, args
                ));
            }
            call!(cuLaunchKernel(
                node.func,
                x,
                y,
                z,
                width,
                height,
                depth,
                self.shared,
                stream,
                args,
                node.extra
            ))
        })
    }
}
