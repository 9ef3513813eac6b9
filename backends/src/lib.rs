//! The interface between Tercet and a device, and the backends that implement it.
//!
//! A [`Backend`] finds devices and opens [`Lane`]s on them. It detects and classifies faults; it
//! never decides what to do about them.
//!
//! | Folder | Job |
//! |---|---|
//! | `lane/` | The traits that a backend implements |
//! | `registry.rs` | The list of backends |
//! | `cpu/`, `cuda/`, `opencl/` | The backends |
//! | `offload/` | What the GPU backends share: hashing and comparing on the device |
//! | `conformance/` | The test suite that every backend must pass |
//! | `checks/`, `test_kernel/` | The known-answer test, and its kernel |
//! | `device/`, `capability/` | Descriptions of a device, and of what it can do |
//! | `kernel/`, `prebuilt/` | A kernel as source, and as compiled code |
//! | `function/` | Host code that is called on a lane: a library, a model or a Rust `fn` |
//! | `caller/` | Arrays that the calling process has on a GPU |
//! | `compile/` | Running, cross-checking and caching compilers |
//! | `host/` | The host's memory, limits and folders |
//! | `sensors/` | Temperatures, error counts and other readings |
//! | `sync.rs` | Taking locks without panicking |

// What backends share is checked for dead code with these three, which between them use it.
#![cfg_attr(
    not(all(feature = "native", feature = "rust", feature = "opencl")),
    allow(dead_code, unused_imports)
)]

mod caller;
mod capability;
mod checks;
mod compile;
#[cfg(any(test, feature = "conformance"))]
pub mod conformance;
mod cpu;
#[cfg(feature = "cuda")]
mod cuda;
mod device;
mod function;
#[cfg(fuzzing)]
pub mod fuzzing;
mod host;
mod kernel;
mod lane;
#[cfg(any(feature = "cuda", feature = "opencl"))]
mod offload;
#[cfg(feature = "opencl")]
mod opencl;
mod prebuilt;
mod registry;
mod sensors;
mod sync;
mod test_kernel;

pub use caller::{CallerGpu, CallerSlab, DeviceArray, SlabPool};
pub use capability::{
    AddressSpace, Capabilities, Feature, Format, Language, Need, Progress, ProgressGuarantee,
    Scope, Standard, Version,
};
pub use checks::{HashRate, hash_rate, known_answer};
pub use compile::{
    Cache, Compilation, CompileChecker, CompileFor, WHEELS_VARIABLE, python_packages,
};
pub use cpu::closure::Closure;
pub use cpu::{segfault, with_strict_floats};
pub use device::{
    DeviceKind, Division, Form, Identity, NativeIds, Offer, ProcessSettings, Slot, WorkerSpec,
};
pub use function::{
    Argument, ArgumentError, Call, CallSite, Declared, Dim, Function, FunctionFile, FunctionKind,
    Invocation, Number, Resize, panicked,
};
pub use host::{
    HostLimit, Mapping, available_host_memory, oom_kills, or_host_limit, prefer_huge_pages,
    survive_failed_writes, thread_failure, total_host_memory, user_folder,
};
pub use kernel::{Code, Image, SourceReader, read_source};
pub use lane::{
    Backend, Binding, BufferExports, CopyDirection, ExportHandle, FIRST_PADDING, GUARD_LEN,
    Hashing, Inspection, Lane, MappedMemory, Memory, Program, Programs, QueueOpener, SharedSlab,
    Slab, StagingMemory, TestKernel, URGENT_QUEUE, VariableCopy, is_intact,
};
pub use prebuilt::{ExportedFunctions, Prebuilt};
pub use registry::{
    BUILT_IN_BACKENDS, backend, backend_names, backends, check_backend_names, known_backend_names,
};
pub use sensors::{MonitorSpec, Sensed, Sensors, watch_sensors};
pub use tercet_lang::launch::LaunchInfo;
pub use tercet_lang::lex::without_false_continuations;
pub use test_kernel::arithmetic;

// The other crates' types that the traits use, so that a backend needs only this dependency.
pub use tercet_core::{
    Element, Failure, Limits, Param, ParamKind, Range, Scalar, Signature, Type, Variable,
};
pub use tercet_policies::{Blame, ErrorKind};
pub use tercet_voter::{Digest, Float, Tolerance};

/// What [`register_backend!`] expands to.
#[doc(hidden)]
pub mod macro_support {
    pub use crate::registry::REGISTERED;
    pub use linkme;
}
