//! Writes from, and reads into, arrays that the caller has on a CUDA device.

use super::buffer::{RawBuffer, check_digest, contents};
use super::cycle::Cycle;
use super::operation::{CallOptions, Operation};
use super::runtime::Runtime;
use crate::devices::LaneLayout;
use crate::driver::{Given, SharedDriver, Submission};
use crate::error::{Error, Result};
use std::sync::Arc;
use std::time::Instant;
use tercet_backends::{AddressSpace, CallerGpu, CallerSlab, DeviceArray, Offer};
use tercet_core::{Element, Lane, SharedDevice};
use tercet_policies::{Blame, ErrorKind};
use tercet_voter::Digest;

fn cuda_lanes(layout: &LaneLayout) -> impl Iterator<Item = (&Lane, &Offer)> {
    let own = layout.topology.lanes.iter().filter(|lane| lane.host == 0);
    own.filter_map(|lane| Some((lane, layout.offer(lane.id)?)))
        .filter(|(_, offer)| offer.capabilities.functions == Some(AddressSpace::Cuda))
}

/// One transfer between a buffer and an array.
struct Transfer<'a> {
    shared: &'a Arc<SharedDriver>,
    array: &'a DeviceArray,
    gpu: CallerGpu,
    /// The lanes on the array's GPU.
    lanes: SharedDevice,
    memory: u64,
    by: Instant,
    options: CallOptions,
}

impl<'a> Transfer<'a> {
    /// Waits for the array's stream. `None` unless the runtime has CUDA lanes on the array's GPU.
    fn new(cycle: &Cycle, buffer: &'a RawBuffer, array: &'a DeviceArray) -> Result<Option<Self>> {
        let (given, held) = (array.len(), buffer.byte_len());
        if given != held {
            return Err(Error::invalid(format!(
                "the array has {given} bytes, and the buffer {held}"
            )));
        }
        let shared = &buffer.0.runtime.shared;
        let own = Instant::now().checked_add(shared.policy().rules.deadline.launch);
        let Some(by) = own.into_iter().chain(cycle.options.by).min() else { return Ok(None) };
        let may_stay = buffer.may_lie_on_gpu() && !array.is_empty() && !shared.has_forked();
        let Some(gpu) = may_stay.then(|| CallerGpu::of(array).ok()).flatten() else {
            return Ok(None);
        };
        gpu.wait_for(array, by, shared.interrupt)?;
        let (layout, options) = (shared.layout(), CallOptions { by: Some(by), ..cycle.options });
        Ok(cuda_lanes(&layout).find(|(_, offer)| offer.id == gpu.id()).map(|(lane, offer)| {
            let lanes = SharedDevice { instance: lane.instance, backend: lane.backend };
            Self { shared, array, gpu, lanes, memory: offer.memory, by, options }
        }))
    }

    fn slab(&self, is_outbound: bool) -> Option<Arc<CallerSlab>> {
        self.shared.slabs.take(&self.gpu, self.memory, self.array.len(), is_outbound)
    }

    fn submit(&self, submission: Submission) -> Result<Given> {
        let allowed = self.shared.policy().rules.deadline.launch;
        Ok(Operation::new(self.shared, submission, self.shared.now(), allowed, self.options)
            .wait()?
            .given)
    }

    /// Fills the array straight from a lane. False if that did not give it the right bytes.
    fn read_directly(&self, buffer: &RawBuffer) -> Result<bool> {
        let Some(slab) = self.slab(true) else { return Ok(false) };
        match self.submit(Submission::Share(buffer.id(), self.lanes, Arc::clone(&slab)))? {
            Given::Shared(digest) => Ok(slab.transfer(self.array, self.by)? == digest),
            _ => Ok(false),
        }
    }
}

impl RawBuffer {
    /// Whether its runtime has CUDA lanes on this host.
    pub fn may_lie_on_gpu(&self) -> bool {
        cuda_lanes(&self.0.runtime.shared.layout()).next().is_some()
    }
}

impl Runtime {
    /// A buffer that holds a copy of an array on a GPU. It is `None` where
    /// [`Cycle::write_device`] gives false.
    pub fn upload_device(
        &self,
        name: &str,
        element: Element,
        array: &DeviceArray,
    ) -> Result<Option<RawBuffer>> {
        let count = array.len().checked_div(element.size().into()).unwrap_or(0);
        let buffer = RawBuffer::register(&self.0, Some(name), element, count)?;
        Ok(Cycle::default().write_device(&buffer, array, None)?.then_some(buffer))
    }
}

impl Cycle {
    /// Replaces a buffer's contents with those of an array on a GPU, once the array's stream has made
    /// them. With a `digest`, it is as [`RawBuffer::write_bytes_checked`].
    ///
    /// If the bytes cannot stay on that GPU, this does nothing and gives false. Write them from the
    /// host then.
    pub fn write_device(
        &self,
        buffer: &RawBuffer,
        array: &DeviceArray,
        digest: Option<Digest>,
    ) -> Result<bool> {
        let len = buffer.fixed_len()?;
        let Some(transfer) = Transfer::new(self, buffer, array)? else { return Ok(false) };
        let Some(slab) = transfer.slab(false) else { return Ok(false) };
        let found = slab.transfer(array, transfer.by)?;
        digest.map_or(Ok(()), |produced| check_digest(found, produced))?;
        let (buffer, on) = (buffer.id(), transfer.lanes);
        transfer
            .submit(Submission::WriteShared { buffer, slab, len, digest: found, on })
            .map(|_| true)
    }

    /// Fills an array on a GPU with a buffer's contents, and verifies them there. After an error the
    /// array may hold anything.
    ///
    /// If the runtime has no CUDA lanes on that GPU, this does nothing and gives false.
    pub fn read_device(&self, buffer: &RawBuffer, array: &DeviceArray) -> Result<bool> {
        let Some(transfer) = Transfer::new(self, buffer, array)? else { return Ok(false) };
        if !transfer.read_directly(buffer)? {
            let bytes = contents(buffer.reading(transfer.options).wait())?;
            if transfer.gpu.upload(&bytes, array, transfer.by)? != bytes.digest() {
                let message = "a buffer's contents were damaged on their way to the caller's array";
                return Err(Error::of(ErrorKind::Mismatch, Blame::Hardware, message));
            }
        }
        Ok(true)
    }
}
