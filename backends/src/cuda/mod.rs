//! The `cuda` backend: NVIDIA GPUs through the driver API, with kernels compiled by NVRTC.
//!
//! No part of a lane calls the driver when it is dropped, since such a call can block behind a hung
//! kernel. What a lane still holds is released when its worker exits.
//!
//! | File | Job |
//! |---|---|
//! | **Running** | |
//! | `queue/` | One lane's buffers and kernels. [`Offload`](crate::offload::Offload) makes a lane of it |
//! | `stream`, `launch`, `graphs` | Batches launches, replays them as graphs, and waits for them |
//! | `transfers`, `pinned` | Copies to and from the host |
//! | `heap`, `free_list` | Device memory |
//! | `kernel`, `modules`, `occupancy` | Loaded code, its sharing among queues, and its limits |
//! | `pause` | Keeps a load of code from holding up urgent launches |
//! | `device`, `context`, `capabilities` | A GPU, its partitions, and what it can do |
//! | `host_calls` | What the adapter of a function can do on its lane |
//! | `caller` | Copies and hashes arrays in the calling process |
//! | `driver`, `symbols` | Calls into the driver, which is loaded at run time |
//! | **Compiling** | |
//! | `compiler` | From source to an image |
//! | `tool` | Which compiler and which architecture build an unedited file |
//! | `nvrtc`, `nvcc`, `toolkit` | NVIDIA's two compilers, and where they are installed |
//! | `c_library.cuh` | The C library's headers, for NVRTC |
//! | `host_code` | Recognises source that only nvcc can build |
//! | `signature`, `names`, `layout` | A kernel's parameter types, their names, and struct members |
//! | `variables/`, `ptx` | A kernel's global variables, and how it uses them |
//! | `helpers.ptx` | The helper kernels, generated, for a machine with no NVRTC |

pub(crate) mod caller;
mod capabilities;
mod compiler;
mod context;
mod device;
mod driver;
mod free_list;
mod graphs;
mod heap;
pub(crate) mod host_calls;
mod host_code;
mod kernel;
mod launch;
mod layout;
mod modules;
mod names;
mod nvcc;
mod nvrtc;
mod occupancy;
mod pause;
mod pinned;
mod ptx;
mod queue;
mod signature;
mod stream;
mod symbols;
#[cfg(test)]
mod tests;
mod tool;
mod toolkit;
mod transfers;
pub(crate) mod variables;

use crate::compile::CompileFor;
use crate::lane::{Backend, Directory, Lane};
use crate::prebuilt::compute_capability;
use crate::{Cache, Code, DeviceKind, Division, Format, Image, Language, Offer, Slot, WorkerSpec};
use compiler::Compiler;
use cudarc::driver::sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_INTEGRATED;
use device::Device;
use queue::{CudaQueue, WorkerResources};
use std::sync::Arc;
use tercet_core::Failure;
use tercet_policies::{Blame, ErrorKind};

const LANGUAGES: &[Language] = &[Language::Cuda, Language::Portable];

pub(crate) struct Cuda;

fn offer(device: Device) -> Result<Offer, Failure> {
    let compiler = Compiler::new(device.target()?, Cache::default(), 1).version();
    Ok(Offer {
        id: device.id()?,
        native: device.native_ids()?,
        identity: device.identity(),
        name: device.name()?,
        kind: DeviceKind::Gpu,
        memory: device.memory()?,
        host_memory: device.attribute(CU_DEVICE_ATTRIBUTE_INTEGRATED)? != 0,
        division: Division::Queues { most_partitions: device.most_partitions() },
        languages: LANGUAGES.into(),
        capabilities: capabilities::of(device)?,
        driver: device.driver_name(),
        compiler,
        locator: String::new(),
    })
}

impl Backend for Cuda {
    fn name(&self) -> &'static str {
        "cuda"
    }

    fn has_queues(&self) -> bool {
        true
    }

    fn probe(&self) -> Result<Vec<Offer>, String> {
        let mut reason = String::from("the NVIDIA driver lists no device");
        // One card that does not answer must not hide the others.
        let offers = Device::all().map_err(|failure| failure.message)?.into_iter().map(offer);
        let mut offers: Vec<_> =
            offers.filter_map(|offer| offer.map_err(|why| reason = why.message).ok()).collect();
        // Only an integrated GPU has no PCI address, so several devices without one are instances
        // of that GPU.
        let built_in: Vec<_> = offers.iter_mut().filter(|it| it.identity.slot.is_none()).collect();
        if built_in.len() > 1 {
            built_in.into_iter().for_each(|it| it.identity.card = Some(Slot::at([0; 4]).id()));
        }
        if offers.is_empty() { Err(reason) } else { Ok(offers) }
    }

    fn environment(&self, spec: &WorkerSpec) -> Vec<(&'static str, String)> {
        // A context's streams beyond this number, 8 by default, share hardware queues and wait for
        // each other. On a partition each queue has a context of its own, and more hardware queues
        // for every one of those would make a worker take four times as long to start.
        let connections = ("CUDA_DEVICE_MAX_CONNECTIONS", "32".into());
        let shares_a_context = !spec.partitioned || spec.lanes < 2;
        (spec.queues > 1 && shares_a_context).then_some(connections).into_iter().collect()
    }

    fn languages_for(&self, architecture: &str) -> &'static [Language] {
        match compute_capability(architecture).map(|(chip, suffix)| (chip.major, suffix)) {
            Some((_, "") | (9.., "a") | (10.., "f")) => LANGUAGES,
            _ => &[],
        }
    }

    fn prebuild(
        &self,
        code: &Code,
        architecture: &str,
        present: Option<&WorkerSpec>,
    ) -> Result<(Format, Image), Failure> {
        let (chip, suffix) = compute_capability(architecture)
            .map_or((0, ""), |(it, suffix)| (it.major * 10 + it.minor, suffix));
        let driver =
            present.and_then(|it| it.offer.capabilities.versions.get(&crate::Standard::Cuda));
        let cuda_major = driver.map_or(i32::MAX, |driver| driver.major as i32);
        let compiler = Compiler::new(
            nvrtc::Target { capability: chip as i32, cuda_major },
            Cache::default(),
            1,
        )
        .with_suffix(suffix);
        compiler.version().map_err(Failure::unsupported)?;
        Ok(match architecture.starts_with("sm_") {
            true => (Format::Cubin, compiler.compile(code, CompileFor::Image)?),
            false => (Format::Ptx, compiler.for_ptx().compile(code, CompileFor::Image)?),
        })
    }

    fn open(&self, spec: &WorkerSpec) -> Result<Vec<Box<dyn Lane>>, Failure> {
        let id = &spec.offer.id;
        let device = Device::all()?.into_iter().find(|device| device.id().as_ref() == Ok(id));
        let device = device.ok_or_else(|| {
            let message = format!("the driver no longer lists {id}");
            Failure::fatal(ErrorKind::DeviceLost, Blame::Unknown, message)
        })?;
        let compiler = Arc::new(Compiler::new(device.target()?, spec.cache.clone(), spec.lanes));
        // Compiling the helpers and making the contexts each take some hundreds of milliseconds,
        // so they run at once if a thread can be started.
        let (contexts, helpers) = std::thread::scope(|scope| {
            let compiling =
                std::thread::Builder::new().spawn_scoped(scope, || compiler.helper_image());
            let contexts = device.contexts(spec.lanes, spec.partitioned).and_then(|own| {
                Ok((own, if spec.has_halves() { device.contexts(2, true)? } else { Vec::new() }))
            });
            let helpers = compiling.ok().and_then(|thread| thread.join().ok());
            (contexts, helpers.unwrap_or_else(|| compiler.helper_image()))
        });
        let (helpers, (contexts, halves)) = (helpers?, contexts?);
        let shared = Arc::new(WorkerResources { device, compiler, helpers, spec: spec.clone() });
        let mut halves = halves.into_iter();
        let lane = |context| {
            let own = (Directory::default(), Arc::default());
            CudaQueue::open(&shared, context, halves.next(), own, 0)
        };
        contexts.into_iter().map(lane).collect()
    }
}

#[cfg(fuzzing)]
pub(crate) fn fuzz(text: &str, entry: &str) {
    (0..6).for_each(|count| _ = names::of(text, entry, count));
    let _ = host_code::host_code(text);
    variables::fuzz(text, entry);
    let answer = format!("4ListI{text}");
    layout::Probe::new(text).apply(&answer, &mut signature::decode(&answer).unwrap_or_default());
}
