//! A lane's device memory. Where the driver allows, each slab is mapped twice, and a kernel gets
//! its inputs at the read-only address. Wide gaps that fault lie around each mapping. A slab that
//! one buffer has to itself can outlive the process.

use super::device::Device;
use super::driver::{Error, call, fetch};
use super::free_list::FreeList;
use super::pause::{paused, spaced};
use crate::offload::{MIN_PADDING, wide_padding};
use cudarc::driver::sys::{
    self, CUdevice_attribute as Attribute, CUmemAccess_flags as Access,
    CUmemAllocationHandleType as HandleType,
};
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

/// As `cuMemAlloc` aligns, which kernels may count on.
const ALIGNMENT: u64 = 256;
/// The size of a slab that buffers share. A buffer of over half this gets a slab to itself.
const SHARED_SLAB_LEN: u64 = 8 << 20;

/// The least gap beside a mapping.
const GAP: u64 = 64 << 20;

const DESCRIPTOR: HandleType = HandleType::CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

/// A buffer's two addresses. They are equal where there is no read-only mapping.
#[derive(Clone, Copy, Debug)]
pub(super) struct Block {
    pub writable: u64,
    pub readable: u64,
    pub len: u64,
    /// Bytes before the addresses that belong to the block too. A block with any has its own slab.
    pub padding_before: u64,
}

impl Block {
    pub fn at(address: u64, len: u64) -> Self {
        Self { writable: address, readable: address, len, padding_before: 0 }
    }
}

/// What mapping needs to know about a device.
struct Mapper {
    location: sys::CUmemLocation,
    granule: u64,
    /// What the device's memory can be exported as, if anything.
    exports: HandleType,
}

fn properties(location: sys::CUmemLocation) -> sys::CUmemAllocationProp {
    let type_ = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
    // SAFETY: all zeros is each field's valid default.
    sys::CUmemAllocationProp { type_, location, ..unsafe { std::mem::zeroed() } }
}

impl Mapper {
    fn new(device: Device) -> Option<Self> {
        let supported = Attribute::CU_DEVICE_ATTRIBUTE_VIRTUAL_ADDRESS_MANAGEMENT_SUPPORTED;
        device.attribute(supported).ok().filter(|supported| *supported != 0)?;
        let type_ = sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
        let location = sys::CUmemLocation { type_, id: device.ordinal };
        let least = sys::CUmemAllocationGranularity_flags::CU_MEM_ALLOC_GRANULARITY_MINIMUM;
        // SAFETY: the call only reads the properties.
        let granule =
            unsafe { fetch!(cuMemGetAllocationGranularity(&properties(location), least)) };
        let granule = granule.ok().filter(|granule| *granule != 0)? as u64;
        let exports = match device
            .attribute(Attribute::CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED)
        {
            Ok(1..) => DESCRIPTOR,
            _ => HandleType::CU_MEM_HANDLE_TYPE_NONE,
        };
        Some(Self { location, granule, exports })
    }

    fn create(&self, len: u64) -> Result<Block, Error> {
        let len = len.next_multiple_of(self.granule);
        let create = |handle_types| {
            let properties = sys::CUmemAllocationProp {
                requestedHandleTypes: handle_types,
                ..properties(self.location)
            };
            // SAFETY: the call only reads the properties.
            let memory = spaced(|| unsafe { fetch!(cuMemCreate(len as usize, &properties, 0)) })?;
            self.map(memory, len, true)
        };
        // A driver may offer exportable memory and then refuse it, with any code. Plain memory
        // serves as well, but its values do not outlive the worker.
        create(self.exports).or_else(|error| match self.exports {
            DESCRIPTOR => create(HandleType::CU_MEM_HANDLE_TYPE_NONE),
            _ => Err(error),
        })
    }

    /// Maps `memory` as a slab, and releases its handle.
    fn map(
        &self,
        memory: sys::CUmemGenericAllocationHandle,
        len: u64,
        writable: bool,
    ) -> Result<Block, Error> {
        // Random, so that the distances between buffers differ from lane to lane.
        let gap = (GAP + fastrand::u64(..GAP)).next_multiple_of(self.granule);
        let (size, reserved) = (len as usize, 2 * len + 3 * gap);
        // SAFETY: the memory goes to fresh addresses. The mappings keep it alive once the handle
        // is released, and a slab that is half made is undone before anything can use it.
        unsafe {
            let map = |at, flags| {
                call!(cuMemMap(at, size, 0, memory, 0))?;
                let access = sys::CUmemAccessDesc { location: self.location, flags };
                spaced(|| call!(cuMemSetAccess(at, size, &access, 1)))
            };
            let slab = fetch!(cuMemAddressReserve(reserved as usize, 0, 0, 0)).and_then(|start| {
                let slab = Block { readable: start + 2 * gap + len, ..Block::at(start + gap, len) };
                let read_write = || map(slab.writable, Access::CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
                map(slab.readable, Access::CU_MEM_ACCESS_FLAGS_PROT_READ)
                    .and_then(|()| if writable { read_write() } else { Ok(()) })
                    .inspect_err(|_| self.unmap(slab))?;
                Ok(slab)
            });
            call!(cuMemRelease(memory)).and(slab)
        }
    }

    /// # Safety
    /// No queued work may use the slab.
    unsafe fn unmap(&self, slab: Block) {
        // SAFETY: these are the ranges that `map` reserved. A call fails for one that is not
        // mapped, and after a fault, when the process's exit frees the memory.
        unsafe {
            for at in [slab.writable, slab.readable] {
                let _ = spaced(|| call!(cuMemUnmap(at, slab.len as usize)));
            }
            let gap = slab.readable - slab.writable - slab.len;
            let _ = call!(cuMemAddressFree(slab.writable - gap, (2 * slab.len + 3 * gap) as usize));
        }
    }
}

pub(super) struct Heap {
    mapper: Option<Mapper>,
    /// By writable address.
    slabs: BTreeMap<u64, Block>,
    unused: FreeList,
}

impl Heap {
    pub fn new(device: Device) -> Self {
        Self { mapper: Mapper::new(device), slabs: BTreeMap::new(), unused: FreeList::default() }
    }

    pub fn maps_read_only(&self) -> bool {
        self.mapper.is_some()
    }

    fn add_slab(&mut self, len: u64) -> Result<Block, Error> {
        let slab = match &self.mapper {
            Some(mapper) => mapper.create(len)?,
            None => {
                // The extra bytes keep slabs from touching, as the holes do between mapped ones.
                // SAFETY: the call takes and gives plain numbers.
                let start = unsafe { fetch!(cuMemAlloc_v2((len + ALIGNMENT) as usize)) }?;
                Block::at(start, len)
            }
        };
        self.slabs.insert(slab.writable, slab);
        Ok(slab)
    }

    pub fn allocate(&mut self, len: u64) -> Result<Block, Error> {
        let len = len.next_multiple_of(ALIGNMENT);
        if len > SHARED_SLAB_LEN / 2 {
            return self.add_slab(len);
        }
        loop {
            if let Some(start) = self.unused.take(len)
                && let Some((_, slab)) = self.slabs.range(..=start).next_back()
            {
                let readable = slab.readable + (start - slab.writable);
                return Ok(Block { readable, ..Block::at(start, len) });
            }
            let slab = self.add_slab(SHARED_SLAB_LEN)?;
            self.unused.give(slab.writable, slab.len);
        }
    }

    /// A block in the middle of a slab of its own.
    pub fn allocate_isolated(&mut self, len: u64) -> Result<Block, Error> {
        let padding_before = if self.mapper.is_some() { MIN_PADDING } else { wide_padding() };
        let Block { writable, readable, len, .. } = self.add_slab(len + 2 * padding_before)?;
        Ok(Block {
            writable: writable + padding_before,
            readable: readable + padding_before,
            len: len - padding_before,
            padding_before,
        })
    }

    /// Takes a block back. Returns its slab if that is now empty, for [`Self::release`].
    pub fn free(&mut self, block: Block) -> Option<Block> {
        let (start, len) = self
            .unused
            .give(block.writable - block.padding_before, block.padding_before + block.len);
        self.slabs.get(&start).filter(|slab| slab.len == len)?;
        self.unused.remove(start);
        self.slabs.remove(&start)
    }

    /// A descriptor of the block's slab, if the block has one to itself.
    pub fn export(&self, block: Block) -> Option<OwnedFd> {
        (block.len > SHARED_SLAB_LEN / 2).then(|| self.descriptor(block))?
    }

    /// A slab that other processes can map, with its descriptor.
    pub fn allocate_exported(&self, len: u64) -> Option<(Block, OwnedFd)> {
        let slab = self.mapper.as_ref()?.create(len).ok()?;
        let descriptor = self.descriptor(slab);
        if descriptor.is_none() {
            // SAFETY: nothing has seen the slab.
            unsafe { self.release(slab) };
        }
        Some((slab, descriptor?))
    }

    fn descriptor(&self, block: Block) -> Option<OwnedFd> {
        self.mapper.as_ref().filter(|it| it.exports == DESCRIPTOR)?;
        let mut descriptor: c_int = -1;
        // SAFETY: the block is mapped, the driver writes one `int`, and that is a new descriptor.
        unsafe {
            let memory = fetch!(cuMemRetainAllocationHandle(block.writable as *mut _)).ok()?;
            let out = (&raw mut descriptor).cast();
            let exported = call!(cuMemExportToShareableHandle(out, memory, DESCRIPTOR, 0));
            let _ = call!(cuMemRelease(memory));
            exported.ok().map(|()| OwnedFd::from_raw_fd(descriptor))
        }
    }

    /// Maps an exported slab, which must have this length.
    pub fn import(&self, descriptor: BorrowedFd<'_>, len: u64, writable: bool) -> Option<Block> {
        let (mapper, number) = (self.mapper.as_ref()?, descriptor.as_raw_fd() as usize);
        // SAFETY: the driver takes the descriptor's number as a pointer, and leaves it open.
        let memory =
            unsafe { fetch!(cuMemImportFromShareableHandle(number as *mut _, DESCRIPTOR)) };
        mapper.map(memory.ok()?, len, writable).ok()
    }

    /// # Safety
    /// The slab must come from [`Self::free`], [`Self::import`] or [`Self::allocate_exported`], and
    /// no queued work may use it.
    pub unsafe fn release(&self, slab: Block) {
        // SAFETY: the caller's promise.
        unsafe {
            match &self.mapper {
                Some(mapper) => mapper.unmap(slab),
                // This call waits for every kernel, as a load of code does.
                None => _ = paused(|| call!(cuMemFree_v2(slab.writable))),
            }
        }
    }
}
